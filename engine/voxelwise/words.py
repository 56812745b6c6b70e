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
        X: A list with each run's inputs, such as its word rate.
        responses: Each (n_times, n_voxels).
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
    """
    if coef.ndim != 3 or embeddings.ndim != 2 or coef.shape[1] != embeddings.shape[1]:
        raise ValueError(
            f"coef is {coef.shape} and embeddings {embeddings.shape}, but they must be (n_voxels, "
            "n_dimensions, n_lags) and (n_words, n_dimensions). Take `kernels_[predictor]`."
        )
    return coef.mean(axis=2) @ embeddings.T.astype(coef.dtype)
