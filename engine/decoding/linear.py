"""What the linear classifiers share: validation, scaling, scores and folds for tuning."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..streams import Array, listed


class LinearClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Scores classes by `(X - mean_) / scale_ @ weights_.T + biases_`; the highest wins.

    Attributes:
        weights_: (n_classes, n_features), on standardised features.
        mean_, scale_: (n_features,), of the training trials.
    """

    classes_: Array
    weights_: Array
    biases_: Array

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn (n_trials, n_features). Tuning holds out whole `groups`, such as runs."""
        data, labels = self._checked(X, y=y)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"There is one class, {listed([*self.classes_])}; two are needed.")
        if groups is not None and np.shape(groups) != codes.shape:
            raise ValueError(f"groups has shape {np.shape(groups)}, for {len(codes)} trials.")
        self._learn(data, codes, None if groups is None else np.asarray(groups))
        return self

    @abstractmethod
    def _learn(self, data: Array, codes: Array, groups: Array | None) -> None:
        """Set the weights, the biases and the scaling."""

    def _checked(self, X: ArrayLike, **options: Any) -> Any:
        return validate_data(self, cast(Any, X), dtype=[np.float64, np.float32], **options)

    def _standardize(self, data: Array) -> Array:
        self.mean_, self.scale_ = scaling(data)
        z = data - self.mean_
        z /= self.scale_
        return z

    def class_scores(self, X: ArrayLike) -> Array:
        """(n_trials, n_classes), also for two classes."""
        check_is_fitted(self)
        data = self._checked(X, reset=False)
        return (data - self.mean_) @ (self.weights_ / self.scale_).T + self.biases_

    def decision_function(self, X: ArrayLike) -> Array:
        scores = self.class_scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]


def scaling(data: Array) -> tuple[Array, Array]:
    """Each column's mean and SD, which is taken as 1 where the column is constant."""
    deviations = np.subtract(data, data[0], dtype=np.float64)
    mean = deviations.mean(axis=0)
    deviations -= mean
    sd = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(data))
    return data[0] + mean, np.where(sd > 0, sd, 1.0)


def balance(codes: Array) -> Array:
    """Trials' weights that average 1 and give every class the same total."""
    counts = np.bincount(codes)
    return len(codes) / (np.count_nonzero(counts) * counts[codes])


def check_training(classes: Sequence[object], present: Array, held_out: str) -> None:
    """Refuse a fold that would have to predict a class it never saw."""
    if missing := [name for name in classes if name not in present]:
        raise ValueError(
            f"With {held_out} held out, no trial of {listed(missing)} is left to train on. "
            "Add data with that class, or choose the others with `labels`."
        )


def tuning_folds(classes: Array, codes: Array, groups: Array | None, cv: int) -> list[Array]:
    """Masks of held-out trials: whole groups, or else consecutive trials of each class."""
    if cv < 2:
        raise ValueError(f"cv={cv} must be at least 2.")
    if groups is not None and len(names := np.unique(groups)) > 1:
        parts = [names[i::cv] for i in range(min(cv, len(names)))]
        folds = [np.isin(groups, part) for part in parts]
        for part, held in zip(parts, folds, strict=True):
            where = f"the groups {listed([*part])} of the tuning folds"
            check_training([*classes], classes[np.unique(codes[~held])], where)
        return folds
    fold = np.full(len(codes), -1)  # a class's only trial always trains
    for code in np.flatnonzero(np.bincount(codes) > 1):
        own = np.flatnonzero(codes == code)
        fold[own] = np.arange(len(own)) * cv // len(own)
    return [fold == i for i in range(cv) if i in fold]
