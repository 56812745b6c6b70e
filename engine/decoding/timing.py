"""Choosing the haemodynamic delay from the training trials."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ..streams import Array
from .linear import LinearClassifier, scaling

# Seconds. Responses come early where events were timed to the response, or dummy volumes cut.
SHIFTS = (-6.0, -4.0, -2.0, 0.0, 2.0)


class BestShift(LinearClassifier):
    """A classifier on the one of a recipe's `shifts` at which the classes differ most.

    The shift nearest to 0 stays unless another is better by three standard errors over the voxels.

    Args:
        classifier: A copy of it is fitted to the betas of the chosen shift.
        shifts: Seconds, as in the recipe. Each voxel has a column for each, side by side.

    Attributes:
        shift_: The choice, in seconds.
        classifier_: The fitted classifier, which reads that shift's betas alone.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.decoding import BestShift, LinearSVM
        >>> betas, y = np.random.default_rng(0).normal(size=(40, 50, 2)), np.arange(40) % 2
        >>> betas[y == 1, :, 1] += 2
        >>> BestShift(LinearSVM(), shifts=(0, 2)).fit(betas.reshape(40, -1), y).shift_
        2.0
    """

    def __init__(self, classifier: LinearClassifier, shifts: Sequence[float] = SHIFTS) -> None:
        self.classifier, self.shifts = classifier, shifts

    def _learn(self, data: Array, codes: Array, groups: Array | None) -> None:
        n, usual = len(self.shifts), np.abs(self.shifts).argmin()
        if data.shape[1] % n:
            raise ValueError(f"{data.shape[1]} features are not betas at each of {n} shifts.")
        merits = np.array([_explained(data[:, i::n], codes) ** 2 for i in range(n)])
        gains = merits - merits[usual]
        clear = gains.mean(axis=1) > 3 * gains.std(axis=1) / np.sqrt(gains.shape[1])
        best = np.where(clear, gains.mean(axis=1), 0).argmax() if clear.any() else usual
        model: Any = clone(self.classifier)
        model.fit(np.ascontiguousarray(data[:, best::n]), self.classes_[codes], groups=groups)
        self.classifier_, self.biases_ = model, model.biases_
        self.shift_ = float(self.shifts[int(best)])
        self.mean_, self.scale_ = np.repeat(model.mean_, n), np.repeat(model.scale_, n)
        self.weights_ = np.zeros((len(self.classes_), data.shape[1]))
        self.weights_[:, best::n] = model.weights_


def _explained(data: Array, codes: Array) -> Array:
    """The share of each column's variance that lies between the classes."""
    (mean, scale), counts = scaling(data), np.bincount(codes)
    sums = (codes == np.arange(len(counts))[:, None]) @ (data - mean) / scale
    return (1 / counts) @ sums**2 / len(codes)
