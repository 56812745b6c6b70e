"""One-against-rest hinge-loss SVMs on the trials' Gram matrix, with and without elimination."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..compiling import njit
from ..streams import Array
from ..threads import map_threads
from .linear import LinearClassifier, balance, tuning_folds

MOST_TRIALS = 10_000
# The tolerance on the margins and the most passes: while ranking, and for the final weights.
_ROUGH, _FINE = (0.02, 25), (1e-3, 1000)


class SVMRFE(LinearClassifier):
    """A linear SVM with recursive feature elimination.

    Each step trains one SVM per class, ranks the features by their squared weights summed over
    the classes, and keeps the better half. Cross-validation repeats scaling and elimination in
    each fold, and chooses the step with the best balanced accuracy, then the lowest hinge loss.
    There it takes the lowest cost within a standard error of the best.

    Args:
        cv: The number of tuning folds.
        C: The cost of a margin error times the number of features, which are standardised; or a
            grid of them, whose lowest ranks the features.

    Attributes:
        support_: (n_features,) True for the features kept.
        C_: The cost chosen.
        sizes_, cv_scores_: For each step, the number of features and each cost's tuning accuracy.
            The best of these scores is optimistic; test on other trials.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import SVMRFE
        >>> X, y = np.random.default_rng(0).normal(size=(60, 32)), np.arange(60) % 2
        >>> X[:, 7] += 6 * y
        >>> np.flatnonzero(SVMRFE().fit(X, y).support_).tolist()
        [7]
    """

    def __init__(self, cv: int = 5, *, C: float | Sequence[float] = (0.1, 1.0, 10.0)) -> None:
        self.cv, self.C = cv, C

    def _learn(self, data: Array, codes: Array, groups: Array | None) -> None:
        folds = tuning_folds(self.classes_, codes, groups, self.cv)
        features, grid = _features(data), np.unique(np.asarray(self.C, float))
        job = partial(_eliminate, features, codes, grid)
        (_, kept), *tuned = map_threads(job, [np.zeros(len(codes), bool), *folds])
        self.sizes_ = np.array([len(own) for own in kept])
        merits = sum((own for own, _ in tuned), np.zeros((len(kept), len(grid), 2))) / len(codes)
        self.cv_scores_, (hits, loss) = merits[..., 0], merits.reshape(-1, 2).T
        step = np.lexsort((loss, -hits.round(9)))[0] // len(grid)
        error = np.sqrt(max(hits.max() * (1 - hits.max()), 0) / len(codes))
        cost = np.argmax(self.cv_scores_[step] >= hits.max() - error - 1e-9)
        self.support_, self.C_ = np.isin(np.arange(data.shape[1]), kept[step]), float(grid[cost])
        _finish(self, data, features, codes, kept[step], self.C_)


class OnlineSVM(LinearClassifier):
    """The SVM of `SVMRFE` on all features, which also learns from trials as they come.

    Args:
        C: The cost of a margin error times the number of features.
        memory: How many of the latest trials `partial_fit` keeps and learns from.

    Attributes:
        classes_, weights_, biases_: The labels, (n_classes, n_features) and (n_classes,).

    Example:
        >>> from neurill.engine.decoding import OnlineSVM
        >>> model = OnlineSVM().partial_fit([[1, 0], [0, 1]], ["face", "house"])
        >>> model.partial_fit([[-1, -1]], ["tool"]).predict([[-2, -2]]).tolist()
        ['tool']
    """

    def __init__(self, *, C: float = 3.0, memory: int = 500) -> None:
        self.C, self.memory = C, memory

    def _learn(self, data: Array, codes: Array, groups: Array | None) -> None:
        self._seen = data[-self.memory :].copy(), self.classes_[codes[-self.memory :]]
        _finish(self, data, _features(data), codes, np.arange(data.shape[1]), self.C)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add labelled trials. A new class may appear at any time, so `classes` is not needed."""
        seen = getattr(self, "_seen", None)
        data, labels = self._checked(X, y=y, reset=seen is None)
        if seen:
            data, labels = np.vstack([seen[0], data]), np.concatenate([seen[1], labels])
        self.classes_, codes = np.unique(labels[-self.memory :], return_inverse=True)
        self._learn(data[-self.memory :], codes, None)
        return self


def _features(data: Array) -> Array:
    """(n_features, n_trials) in float32, without the level that would cost precision."""
    if len(data) > MOST_TRIALS:
        raise ValueError(
            f"{len(data):,} trials are more than the {MOST_TRIALS:,} that this SVM takes. "
            "Average them, or use the classifier 'svm'."
        )
    features = np.empty(data.shape[::-1], np.float32)
    _transpose(data, features)
    return features


def _finish(
    model: LinearClassifier, data: Array, features: Array, codes: Array, kept: Array, C: float
) -> None:
    z, model.mean_, model.scale_ = _standardized(features, np.ones(len(codes), np.float32))
    model.mean_ += data[0]
    z, (signs, costs) = z[kept], _problem(codes, C, np.ones(len(codes), bool))
    duals = np.zeros(signs.shape)
    _ascend(_gram(z), signs, costs, duals, *_FINE)
    model.weights_ = np.zeros((codes.max() + 1, len(features)))
    model.weights_[:, kept] = _each_class(duals.astype(np.float32) @ z.T / len(z), codes)
    model.biases_ = _each_class(duals.sum(axis=1), codes)


def _each_class(values: Array, codes: Array) -> Array:
    """Two classes need one machine, which serves the first with its sign turned."""
    return np.concatenate([-values, values]) if codes.max() == 1 else values


def _problem(codes: Array, C: float, train: Array) -> tuple[Array, Array]:
    """Each machine's targets of ±1, and its costs: 0 if held out, and equal in sum for ±1."""
    if not 0 < C < np.inf:
        raise ValueError(f"C={C} must be positive.")
    n, weights = codes.max() + 1, np.zeros(len(codes))
    weights[train] = C * balance(codes[train]) * n / 2
    own = codes == np.arange(n == 2, n)[:, None]
    return np.where(own, 1.0, -1.0), np.where(own, weights, weights / max(n - 1, 1))


def _gram(z: Array) -> Array:
    """The mean product of each two trials' features, plus 1 for the bias."""
    return z.T @ z / len(z) + 1


def _eliminate(
    features: Array, codes: Array, grid: Array, held: Array
) -> tuple[Array, list[Array]]:
    """Held-out (hits, hinge loss) for each step and cost, and the features left at each step."""
    problems = [_problem(codes, C, ~held) for C in (grid if held.any() else grid[:1])]
    z = _standardized(features, (~held).astype(np.float32))[0]
    signs, weights = (own[:, held] for own in _problem(codes, 1, np.ones(len(codes), bool)))
    shares, merits, supports = balance(codes)[held], [], []
    for kept, each in _halvings(z, problems):
        for scores in (own[:, held] for own in each):
            hits = _each_class(scores, codes).argmax(axis=0) == codes[held]
            merits.append((hits @ shares, np.vdot(np.maximum(1 - signs * scores, 0), weights)))
        supports.append(kept)
    return np.reshape(merits, (len(supports), len(problems), 2)), supports


def _halvings(z: Array, problems: list[tuple[Array, Array]]) -> Iterator[tuple[Array, list[Array]]]:
    """The features left at each step, and for each problem the scores, (n_machines, n_trials)."""
    kept, duals = np.arange(len(z)), [np.zeros(signs.shape) for signs, _ in problems]
    while True:
        gram = _gram(z)
        each = zip(problems, duals, strict=True)
        yield kept, [_ascend(gram, *problem, own, *_ROUGH) for problem, own in each]
        if len(kept) == 1:
            return
        weights = z @ duals[0].T.astype(np.float32)
        rank, n_out = np.einsum("fk,fk->f", weights, weights), len(kept) // 2
        better = np.sort(np.argpartition(rank, n_out)[n_out:])
        kept, z = kept[better], _compacted(z, better)


@njit(cache=True, nogil=True)
def _compacted(z: Array, rows: Array) -> Array:
    """`z[rows]` for ascending rows, in z's own memory."""
    for i, row in enumerate(rows):
        source, target = z[row], z[i]
        for t in range(len(source)):
            target[t] = source[t]
    return z[: len(rows)]


@njit(cache=True, nogil=True)
def _transpose(data: Array, out: Array) -> None:
    """`(data - data[0]).T`, in tiles that stay in the cache."""
    for start in range(0, data.shape[1], 32):
        for t in range(data.shape[0]):
            for f in range(start, min(start + 32, data.shape[1])):
                out[f, t] = data[t, f] - data[0, f]


@njit(cache=True, nogil=True, fastmath=True)
def _standardized(features: Array, train: Array) -> tuple[Array, Array, Array]:
    """Rows z-scored by the trials where `train` is 1, their means, and their SDs.

    A row that is constant in those trials becomes zero.
    """
    z, n = np.empty_like(features), train.sum()
    means, scales = np.empty(len(features)), np.empty(len(features))
    for f in range(len(features)):
        row, total, squares = features[f], 0.0, 0.0
        for t in range(len(row)):
            value = np.float64(row[t] * train[t])
            total += value
            squares += value * value
        means[f] = total / n
        variance = squares / n - means[f] ** 2
        varies = variance > 1e-12 * means[f] ** 2
        scales[f] = np.sqrt(variance) if varies else 1.0
        mean, gain = np.float32(means[f]), np.float32(varies / scales[f])
        for t in range(len(row)):
            z[f, t] = (row[t] - mean) * gain
    return z, means, scales


@njit(cache=True, nogil=True, fastmath=True)
def _ascend(
    gram: Array, signs: Array, costs: Array, duals: Array, tolerance: float, passes: int
) -> Array:
    """Coordinate ascent on each machine's dual, in place; returns the scores `duals @ gram`.

    It maximises Σ sᵢdᵢ − ½ dᵀGd over 0 <= sᵢdᵢ <= costᵢ. The bias is a constant in G.
    """
    scores, order, seed = duals.astype(gram.dtype) @ gram, np.flatnonzero(costs[0]), 1
    for k in range(len(signs)):
        own = scores[k]
        for _ in range(passes):
            for j in range(len(order) - 1, 0, -1):  # a fixed order converges far more slowly
                seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
                other = (seed * (j + 1)) >> 31
                order[j], order[other] = order[other], order[j]
            worst = 0.0
            for i in order:
                sign, row = signs[k, i], gram[i]
                wanted = sign * duals[k, i] + (1 - sign * own[i]) / row[i]
                change = sign * min(max(wanted, 0.0), costs[k, i]) - duals[k, i]
                if change != 0:
                    duals[k, i] += change
                    worst = max(worst, abs(change) * row[i])
                    step = np.float32(change)
                    for t in range(len(own)):
                        own[t] += step * row[t]
            if worst < tolerance:
                break
    return scores
