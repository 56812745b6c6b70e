"""Perceptual propagation: visual embeddings for words that have no pictures."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..streams import Array, listed
from .spaces import check_words, unit_rows, z_rows

PRIORS = ("spherical", "images")
_PENALTIES = np.logspace(-6, 2, 17)  # times the largest squared singular value
_CLOSE = 0.02


class Propagation(NamedTuple):
    """Visual embeddings for all words, and how they were made.

    Attributes:
        visual: (n_words, n_dimensions), each row z-scored.
        associations: (n_words, n_pictured), the weight of each pictured word in each word.
        pictured: The words that have an image embedding, in the order of the vocabulary.
        penalties: λ for each prior.
    """

    visual: Array
    associations: Array
    pictured: list[str]
    penalties: dict[str, float]


def propagate(
    words: Sequence[str],
    linguistic: Array,
    images: Mapping[str, Array],
    *,
    priors: Sequence[str] = PRIORS,
    penalty: float | None = None,
) -> Propagation:
    """Rebuild each word from the pictured words' linguistic vectors, and mix their images alike.

    With those vectors P and a prior Ω, the weights are θ = L (PᵀΩP + λI)⁻¹ PᵀΩ, averaged over the
    priors: "spherical" is Ω = I, and "images" the products of the image embeddings.

    Args:
        words: The vocabulary.
        linguistic: L, (n_words, n_dimensions).
        images: The image embedding of each pictured word.
        priors: One or both of "spherical" and "images".
        penalty: λ. By default, for each prior, the smallest at which the first eigenvalue takes
            about the same share of the visual space as it does of the linguistic one.

    Returns:
        The `visual` embedding, and θ as `associations` with the `pictured` words.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import propagate
        >>> linguistic, images = np.array([[1, 0], [0, 1], [3, 1]]), {"dog": [1, 0], "car": [0, 1]}
        >>> found = propagate(["dog", "car", "loyal"], linguistic, images, penalty=1)
        >>> found.pictured, found.associations[2].round(2).tolist()
        (['dog', 'car'], [1.5, 0.5])
    """
    check_words(words=words, linguistic=linguistic)
    if not priors or set(priors) - set(PRIORS):
        raise ValueError(f"priors={priors!r} must be a list of some of {listed(PRIORS)}.")
    if penalty is not None and not 0 < penalty < np.inf:
        raise ValueError(f"penalty={penalty} must be positive, or None.")
    if len(rows := [i for i, word in enumerate(words) if word in images]) < 2:
        raise ValueError(f"At least two of the words need images; given {listed([*images])}.")
    pictures = np.array([images[words[i]] for i in rows], float)
    roots = {"spherical": np.eye(len(rows)), "images": _narrow(pictures)}
    fits = {prior: _fit(linguistic, rows, pictures, roots[prior], penalty) for prior in priors}
    theta = np.mean([weights for weights, _ in fits.values()], axis=0)
    penalties = {prior: chosen for prior, (_, chosen) in fits.items()}
    return Propagation(z_rows(theta @ pictures), theta, [words[i] for i in rows], penalties)


def _narrow(vectors: Array) -> Array:
    """Rows with the same inner products, in no more columns than rows."""
    return np.asarray(np.linalg.qr(vectors.T, mode="r")).T


def _fit(
    linguistic: Array, rows: list[int], pictures: Array, root: Array, penalty: float | None
) -> tuple[Array, float]:
    u, s, vt = np.linalg.svd(root.T @ linguistic[rows], full_matrices=False)
    left, right = linguistic @ vt.T, (root @ u).T
    if penalty is None:
        seen = _narrow(right @ (pictures - pictures.mean(axis=1, keepdims=True)))
        target = _first_share(linguistic)
        penalty = _smallest_match(
            lambda at: _first_share(left * (s / (s**2 + at)) @ seen) / target - 1,
            _PENALTIES * s[0] ** 2,
        )
    return left * (s / (s**2 + penalty)) @ right, penalty


def _first_share(space: Array) -> float:
    from scipy.linalg import eigvalsh

    units = unit_rows(space)
    last = units.shape[1] - 1
    return float(eigvalsh(units.T @ units, subset_by_index=(last, last))[0]) / len(units)


def _smallest_match(gap: Callable[[float], float], grid: Array) -> float:
    """The first place where the gap crosses zero, or else the first that is about the nearest."""
    from scipy.optimize import root_scalar

    gaps = [gap(grid[0])]
    for i in range(1, len(grid)):
        if abs(gaps[-1]) <= _CLOSE:
            return float(grid[i - 1])
        gaps.append(gap(grid[i]))
        if gaps[-1] * gaps[-2] < 0:
            return float(root_scalar(gap, bracket=grid[i - 1 : i + 1], rtol=1e-2).root)
    return float(grid[np.argmax(np.abs(gaps) <= np.abs(gaps).min() + _CLOSE)])
