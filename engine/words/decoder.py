"""A decoder from single brain patterns to word vectors, and to the nearest words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ..streams import Array, finite_rows, listed
from .ridge import WordRidge
from .stability import Stability, VoxelCount
from .trials import WordTrials
from .vectors import Embedding, stacked_vectors, unit


@dataclass(frozen=True, eq=False)
class _Solution:
    """The vector of x is (x[voxels] - centre) @ basis @ dual + mean."""

    voxels: Array
    centre: Array
    basis: Array
    dual: Array
    mean: Array
    lengths: Array


class WordDecoder(BaseEstimator):
    """Ridge from each word's average pattern to its vector: the model that `leave_two_out` scores.

    It keeps its trials, and solves when next asked.

    Args:
        embeddings: Maps every candidate word, whether it is ever shown or not, to its vector.
        penalty: That of `WordRidge`: a multiple of the patterns' mean squared norm.
        n_voxels: How many of the most stable voxels to use. "auto" is 500 once every word seen so
            far has been repeated, and until then all, as is None.

    Attributes:
        classes_: The candidate words.
        vectors_: (n_candidates, n_dimensions).

    Example:
        >>> from neurill.engine import WordDecoder
        >>> decoder = WordDecoder({"dog": [1, 0], "car": [0, 1], "wolf": [1, 0.2]})
        >>> decoder.fit([[3, 0, 1], [0, 2, 1]], ["dog", "car"]).nearest([[2, 0, 1]], 2).tolist()
        [['dog', 'wolf']]
    """

    def __init__(
        self, embeddings: Embedding, *, penalty: float = 1.0, n_voxels: VoxelCount = "auto"
    ) -> None:
        self.embeddings = embeddings
        self.penalty = penalty
        self.n_voxels: VoxelCount = n_voxels

    def fit(self, X: ArrayLike, y: Sequence[str]) -> Self:
        """Learn from (n_trials, n_voxels) patterns and each one's word, forgetting earlier ones."""
        patterns, words = self._checked(X, y, None)
        self.classes_ = np.array(list(self.embeddings), str)
        self.vectors_ = stacked_vectors(self.embeddings, list(self.embeddings))
        self.n_features_in_ = patterns.shape[1]
        self._patterns, self._words = [patterns], words
        self._solution: _Solution | None = None
        return self

    def partial_fit(self, X: ArrayLike, y: Sequence[str]) -> Self:
        """Add trials."""
        if not hasattr(self, "classes_"):
            return self.fit(X, y)
        patterns, words = self._checked(X, y, self.n_features_in_)
        self._patterns.append(patterns)
        self._words += words
        self._solution = None
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The vectors, (n_trials, n_dimensions)."""
        fit = self._solved()
        centred = _patterns(X, self.n_features_in_)[:, fit.voxels] - fit.centre
        return centred @ fit.basis @ fit.dual + fit.mean

    def decision_function(self, X: ArrayLike) -> Array:
        """Cosines with each of `classes_`, (n_trials, n_candidates), about the training mean."""
        fit = self._solved()
        directions = unit(self.predict(X) - fit.mean)
        return (directions @ self.vectors_.T - (directions @ fit.mean)[:, None]) / fit.lengths

    def nearest(self, X: ArrayLike, n: int = 5) -> Array:
        """The `n` likeliest words, best first, (n_trials, n)."""
        order = np.argsort(-self.decision_function(X), axis=1, kind="stable")
        return self.classes_[order[:, :n]]

    def to_arrays(self) -> dict[str, Array]:
        """Everything, as arrays of numbers or text; `from_arrays` restores it."""
        self._solved()
        return {
            "candidates": self.classes_,
            "vectors": self.vectors_,
            "patterns": np.concatenate(self._patterns),
            "words": np.array(self._words, str),
            "penalty": np.array([self.penalty], float),
            "n_voxels": np.array([str(self.n_voxels)]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The decoder whose `to_arrays` gave these `arrays`."""
        embeddings = dict(zip(arrays["candidates"].tolist(), arrays["vectors"], strict=True))
        count = str(arrays["n_voxels"][0])
        n_voxels = "auto" if count == "auto" else None if count == "None" else int(count)
        decoder = cls(embeddings, penalty=float(arrays["penalty"][0]), n_voxels=n_voxels)
        return decoder.fit(arrays["patterns"], arrays["words"].tolist())

    def _checked(self, X: ArrayLike, y: Sequence[str], n: int | None) -> tuple[Array, list[str]]:
        patterns, words = _patterns(X, n), [str(word) for word in np.atleast_1d(np.asarray(y))]
        if len(words) != len(patterns) or not words:
            raise ValueError(f"{len(patterns)} patterns have {len(words)} words. Give each one.")
        if missing := [word for word in dict.fromkeys(words) if word not in self.embeddings]:
            raise ValueError(f"There is no vector for {listed(missing)}. Leave those trials out.")
        return patterns, words

    def _solved(self) -> _Solution:
        if not hasattr(self, "classes_"):
            raise NotFittedError("This WordDecoder has seen no trials. Call fit or partial_fit.")
        self._solution = self._solution or self._solve()
        return self._solution

    def _solve(self) -> _Solution:
        trials = WordTrials.from_trials(np.concatenate(self._patterns), self._words)
        stability = Stability.of(trials, self.n_voxels)
        everything = np.arange(self.n_features_in_)
        voxels = stability.select(np.empty((1, 0), np.intp))[0] if stability else everything
        rows = {word: row for row, word in enumerate(self.classes_.tolist())}
        x, y = trials.means[:, voxels], self.vectors_[[rows[word] for word in trials.words]]
        centre, mean = x.mean(axis=0), y.mean(axis=0)
        x = x - centre
        dual = WordRidge(self.penalty).weights(x @ x.T, (y - mean).T).T
        lengths = np.linalg.norm(self.vectors_ - mean, axis=1)
        return _Solution(voxels, centre, x.T, dual, mean, np.where(lengths > 0, lengths, 1))


def _patterns(X: ArrayLike, n_voxels: int | None) -> Array:
    patterns = np.array(X, float, ndmin=2)
    if patterns.ndim != 2 or n_voxels not in (None, patterns.shape[1]):
        wanted = n_voxels or "n_voxels"
        raise ValueError(f"The patterns have shape {patterns.shape}; give (n_trials, {wanted}).")
    if len(bad := np.flatnonzero(~finite_rows(patterns))):
        raise ValueError(f"Pattern {bad[0]} holds NaN or infinity. Leave that trial out.")
    return patterns
