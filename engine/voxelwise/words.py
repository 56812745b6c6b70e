"""Word rate as a nuisance, and weights on embeddings as weights on words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ..models.estimators import Encoder
from ..models.solvers.basis import reciprocal
from ..streams import Array


def regress_out(model: Encoder, X: Any, responses: Sequence[Array]) -> list[Array]:
    """Each run's response without what a copy of `model` predicts from X, z-scored again.

    Args:
        model: An encoder, which stays as it is.
        X: A list with each run's inputs, such as its word rate.
        responses: Each (n_times, n_voxels).

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, regress_out
        >>> x = np.random.default_rng(0).normal(size=2000)
        >>> regress_out(Encoder(2, 8, 0.5), [x], [(np.roll(x, 2) + x[::-1])[:, None]])[0].shape
        (2000, 1)
    """
    fitted: Any = clone(model)
    fitted.fit(list(X), list(responses))
    corrected = []
    for x, response in zip(X, responses, strict=True):
        left = response - fitted.predict([x])[0].reshape(response.shape)
        valid = np.isfinite(left)
        n = np.maximum(valid.sum(axis=0), 1)
        left -= left.sum(axis=0, where=valid) / n
        left *= reciprocal(np.sqrt((left**2).sum(axis=0, where=valid) / n))
        corrected.append(left.astype(np.promote_types(response.dtype, np.float32)))
    return corrected


def word_weights(coef: Array, embeddings: Array) -> Array:
    """The response that each word evokes in each voxel, averaged over the delays.

    Args:
        coef: (n_voxels, n_dimensions, n_lags), the weights of an embedding predictor.
        embeddings: (n_words, n_dimensions), scaled as the predictor was.

    Returns:
        (n_voxels, n_words).

    Example:
        >>> import numpy as np
        >>> from neurill.engine import word_weights
        >>> word_weights(np.array([[[1.0, 3.0], [0.0, 1.0]]]), np.eye(2))
        array([[2. , 0.5]])
    """
    if coef.ndim != 3 or embeddings.ndim != 2 or coef.shape[1] != embeddings.shape[1]:
        raise ValueError(
            f"coef is {coef.shape} and embeddings {embeddings.shape}, but they must be (n_voxels, "
            "n_dimensions, n_lags) and (n_words, n_dimensions). Take `kernels_[predictor]`."
        )
    return coef.mean(axis=2) @ embeddings.T.astype(coef.dtype)
