"""Classifiers without elimination: scikit-learn's two linear SVMs, and penalised LDA."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from ..streams import Array, listed
from .linear import LinearClassifier, balance, scaling, tuning_folds
from .svm import SVMRFE

# In units of 1 / sqrt(n_features), the size of a weight when all are alike.
_PENALTIES = (0.0, 0.5, 1.0, 2.0, 3.0, 4.5, 7.0)


class LinearSVM(LinearClassifier):
    """scikit-learn's L2-regularised hinge-loss SVM on standardised features.

    It stops after 10,000 iterations.

    Args:
        C: The cost of a margin error. Every class weighs the same in total.
        crammer_singer: Solve for all classes jointly, not for each against the rest.

    Attributes:
        classes_, weights_, biases_: The labels, (n_classes, n_features) and (n_classes,).

    Example:
        >>> from neurill.engine.decoding import LinearSVM
        >>> LinearSVM().fit([[0.0], [1.0]], ["house", "face"]).predict([[0.9]]).tolist()
        ['face']
    """

    def __init__(self, *, C: float = 1.0, crammer_singer: bool = False) -> None:
        self.C, self.crammer_singer = C, crammer_singer

    def _learn(self, data: Array, codes: Array, groups: Array | None) -> None:
        kind = "crammer_singer" if self.crammer_singer else "ovr"
        svm: Any = LinearSVC(loss="hinge", C=self.C, multi_class=kind, tol=0.01, random_state=0)
        svm.set_params(class_weight="balanced", max_iter=10_000)
        z = self._standardize(data)
        rotated = z.shape[1] > len(z)  # only the trials' inner products matter
        x = np.linalg.cholesky(z @ z.T + 1e-10 * z.shape[1] * np.eye(len(z))) if rotated else z
        # Overlapping classes can use up the iterations. The weights are then scored as they are.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            coef = svm.fit(x, codes).coef_
        if rotated:
            coef = solve_triangular(x, coef.T, lower=True, trans=1).T @ z
        signs = np.array([-1.0, 1.0] if len(coef) == 1 else [1.0])
        self.weights_, self.biases_ = signs[:, None] * coef, signs * svm.intercept_


class PenalizedLDA(LinearClassifier):
    """Fisher's discriminants with an L1 penalty and a diagonal within-class covariance.

    On features scaled by their within-class SD, each discriminant maximises
    bᵀBb − penalty · λ · |b|₁ over |b|₂ <= 1. B is the between-class covariance without what
    earlier discriminants explain, and λ its largest eigenvalue. The nearest class mean wins.

    Args:
        penalty: The weight of the L1 norm; by default chosen by cross-validation.
        cv: The number of folds for that.

    Attributes:
        discriminants_: (n_classes - 1, n_features).
        support_: (n_features,) True where some discriminant has a weight.
        penalty_: The one used.

    Example:
        >>> from neurill.engine.decoding import PenalizedLDA
        >>> X = [[0, 0], [1, 1], [5, 1], [6, 0.2]]
        >>> PenalizedLDA(0.5).fit(X, ["a", "a", "b", "b"]).support_.tolist()
        [True, False]
    """

    def __init__(self, penalty: float | None = None, *, cv: int = 5) -> None:
        self.penalty, self.cv = penalty, cv

    def _learn(self, data: Array, codes: Array, groups: Array | None) -> None:
        self.penalty_ = self._tune(data, codes, groups) if self.penalty is None else self.penalty
        self.mean_, self.scale_, means = _class_means(data, codes)
        self.discriminants_ = _discriminants(means, self.penalty_)
        self.weights_, self.biases_ = _nearest_mean(means, self.discriminants_)
        self.support_ = self.discriminants_.any(axis=0)

    def _tune(self, data: Array, codes: Array, groups: Array | None) -> float:
        grid, hits = np.array(_PENALTIES) / np.sqrt(data.shape[1]), np.zeros(len(_PENALTIES))
        for held in tuning_folds(self.classes_, codes, groups, self.cv):
            mean, scale, means = _class_means(data[~held], codes[~held])
            z = (data[held] - mean) / scale
            for i, penalty in enumerate(grid):
                weights, biases = _nearest_mean(means, _discriminants(means, penalty))
                right = (z @ weights.T + biases).argmax(axis=1) == codes[held]
                hits[i] += right @ balance(codes)[held]
        return float(grid[hits.argmax()])


def _class_means(data: Array, codes: Array) -> tuple[Array, Array, Array]:
    """The mean of the class means, the within-class SD, and the class means in those terms."""
    means = np.array([data[codes == k].mean(axis=0, dtype=float) for k in range(codes.max() + 1)])
    within, total = scaling(data - means[codes])[1], scaling(data)[1]
    centre, scale = means.mean(axis=0), np.clip(within, 1e-6 * total, total)
    return centre, scale, (means - centre) / scale


def _discriminants(means: Array, penalty: float) -> Array:
    """Each by soft-thresholded power iterations, which never lower its objective."""
    left, found = means.copy(), np.zeros((len(means) - 1, means.shape[1]))
    for b in found:
        values, vectors = np.linalg.eigh(left @ left.T)
        if values[-1] <= 1e-12:
            break
        b[:] = vectors[:, -1] @ left / np.sqrt(values[-1])
        for _ in range(50):
            pull = (left @ b) @ left
            pull -= pull.clip(-penalty * values[-1] / 2, penalty * values[-1] / 2)
            before, b[:] = b.copy(), pull / (np.linalg.norm(pull) or 1)
            if np.linalg.norm(b - before) < 1e-4:
                break
        if not b.any():
            break
        explained = left @ b
        left -= np.outer(explained, explained @ left) / (explained @ explained)
    return found


def _nearest_mean(means: Array, discriminants: Array) -> tuple[Array, Array]:
    centres = means @ discriminants.T
    return centres @ discriminants, -(centres**2).sum(axis=1) / 2


def named_classifier(name: str) -> LinearClassifier:
    """A classifier with its defaults.

    Args:
        name: "rfe", "svm", "crammer-singer" or "plda".

    Example:
        >>> from neurill.engine.decoding import named_classifier
        >>> named_classifier("crammer-singer")
        LinearSVM(crammer_singer=True)
    """
    known = {
        "rfe": SVMRFE(),
        "svm": LinearSVM(),
        "crammer-singer": LinearSVM(crammer_singer=True),
        "plda": PenalizedLDA(),
    }
    if name not in known:
        raise ValueError(f"The classifier {name!r} is none of {listed([*known])}.")
    return known[name]
