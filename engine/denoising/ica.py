"""Virtual reference sensors from independent components."""

import warnings

import numpy as np

from ..models.solvers.basis import reciprocal
from ..streams import Array
from .spatial import scatter

_MOST_COMPONENTS = 30
_MOST_ROWS = 20_000


def broadband_filters(x: Array, count: int) -> Array:
    """(n_channels, count) weights that extract the components with the most unstructured power.

    That power is the geometric mean of a component's spectrum, which peaks and slopes do not
    raise, times the variance that the component gives the standardised channels.
    """
    from scipy.signal import welch
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    mean, products = scatter([x])
    scale = reciprocal(np.sqrt(np.diagonal(products)))
    values, vectors = np.linalg.eigh(products * np.outer(scale, scale))
    kept = np.flatnonzero(values > 1e-10)[-_MOST_COMPONENTS:]
    if len(kept) <= count:
        raise ValueError(
            f"n_virtual={count} must be below {len(kept)}, the number of components in the data."
        )
    whitening = scale[:, None] * vectors[:, kept] * np.sqrt(len(x) / values[kept])
    white = (x - mean) @ whitening
    with warnings.catch_warnings():  # Gaussian components never settle, and need not
        warnings.simplefilter("ignore", ConvergenceWarning)
        ica = FastICA(whiten=False, max_iter=100, random_state=0)  # pyright: ignore[reportArgumentType]
        rotation = ica.fit(white[:: -(-len(x) // _MOST_ROWS)]).components_.T
    _, spectra = welch(white @ rotation, nperseg=min(len(x), 256), axis=0)
    power = np.log(spectra[1:]).mean(axis=0) + np.log(values[kept] @ rotation**2)
    return whitening @ rotation[:, np.argsort(-power)[:count]]
