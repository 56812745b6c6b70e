"""Leave-two-out: does a model tell apart two words that it never saw?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..streams import Array
from ..threads import map_threads
from .folds import Direction, Model, Task, pick
from .ridge import GramSpectrum, WordRidge
from .stability import VoxelCount
from .trials import WordTrials
from .vectors import unit

_TIE = 1e-9
_STACK = 2**14  # pairs times words


@dataclass(frozen=True, eq=False)
class PairScores:
    """The outcome of every pair of held-out words.

    Attributes:
        words: In the order of the matrices.
        margins: (n_words, n_words), the two cosines of the right match less those of the wrong one.
        null: The accuracy under each permutation of the words.
        n_voxels: How many each fold used.
    """

    words: tuple[str, ...]
    margins: Array
    null: Array
    n_voxels: int

    @property
    def accuracy(self) -> float:
        """The share of pairs that were matched rightly. A tie counts half, and chance is 0.5."""
        return float(_credit(self.margins[np.triu_indices(len(self.words), 1)]).mean())

    @property
    def p_value(self) -> float | None:
        """Of `accuracy`; None without permutations."""
        return permutation_p(self.accuracy, self.null)

    @property
    def mismatches(self) -> Array:
        """(n_words, n_words), 1 for a pair that was swapped and 0.5 for a tie."""
        return (1 - _credit(self.margins)) * (1 - np.eye(len(self.words)))

    def __repr__(self) -> str:
        return f"PairScores(accuracy={self.accuracy:.3f}, p_value={self.p_value})"


def leave_two_out(
    embeddings: Any,
    responses: Any,
    *,
    words: Sequence[str] | None = None,
    direction: Direction = "encode",
    model: Model = "ridge",
    n_voxels: VoxelCount = "auto",
    n_permutations: int = 0,
    seed: int = 0,
) -> PairScores:
    """Train without each pair of words, and match its two predictions by summed cosine similarity.

    Both sides are centred on the fold's training words, and neither is rescaled.

    Args:
        embeddings: (n_words, n_dimensions), dense or sparse, or a mapping from words to vectors.
        responses: (n_words, n_voxels), (n_words, n_repeats, n_voxels), a mapping from words to
            their patterns, or `WordTrials`. Repeats are averaged.
        words: The names of an array's rows; of other responses, the words to use.
        direction: "encode" predicts patterns from vectors, and "decode" vectors from patterns.
        model: "ridge", "network", or a `WordRidge` or `WordNetwork` with other settings.
        n_voxels: How many of the most stable voxels each fold keeps. "auto" is 500 if every word
            was repeated, and otherwise all, as is None.
        n_permutations: How often to repeat everything with shuffled words, for `p_value`.
        seed: Of the shuffles.

    Returns:
        The `accuracy`, where chance is 0.5, its `p_value`, and each pair's `margins`.

    Example:
        >>> from neurill.engine import leave_two_out
        >>> from neurill.sources import simulate_nouns
        >>> study = simulate_nouns(n_words=20, n_voxels=200, noise=1)
        >>> leave_two_out(study.embeddings["usage"], study.subjects["P1"], n_permutations=99)
        PairScores(accuracy=0.911, p_value=0.01)
    """
    if n_permutations < 0:
        raise ValueError(f"n_permutations={n_permutations} must be 0 or more.")
    task = Task.of(embeddings, WordTrials.of(responses, words), direction, model, n_voxels)
    n, random = len(task.words), np.random.default_rng(seed)
    orders = [np.arange(n), *(random.permutation(n) for _ in range(n_permutations))]
    pairs = np.column_stack(np.triu_indices(n, 1))
    if isinstance(task.model, WordRidge):
        margins_of = _ClosedForm(task, task.model).margins
        stacks = np.array_split(pairs, -(-len(pairs) * n // _STACK))
    else:
        margins_of, stacks = partial(_trained_margins, task), task.stacks(pairs)

    def score(stack: Array) -> tuple[Array, list[float]]:
        margins = margins_of(stack, orders)
        return next(margins), [_credit(shuffled).sum() for shuffled in margins]

    true, shuffled = zip(*map_threads(score, stacks), strict=True)
    upper = np.zeros((n, n))
    upper[*pairs.T] = np.concatenate(true)
    null = np.sum(shuffled, axis=0) / len(pairs)
    return PairScores(task.words, upper + upper.T, null, task.n_voxels)


def permutation_p(accuracy: float, null: Array) -> float | None:
    """How often shuffled words do as well, counting the true order among them."""
    return (1 + int(np.sum(null >= accuracy - 1e-12))) / (1 + len(null)) if len(null) else None


def _credit(margins: Array) -> Array:
    return np.where(np.abs(margins) < _TIE, 0.5, margins > 0)


def _margins(cosines: Array) -> Array:
    return cosines[:, 0, 0] + cosines[:, 1, 1] - cosines[:, 0, 1] - cosines[:, 1, 0]


def _trained_margins(task: Task, pairs: Array, orders: Sequence[Array]) -> Iterator[Array]:
    patterns = task.fold_patterns(pairs)
    for order in orders:
        inputs, targets = task.sides(task.fold_vectors(pairs, order), patterns)
        predicted = task.predict(inputs, targets, pairs, pick(inputs, pairs))
        yield _margins(unit(predicted) @ unit(pick(targets, pairs)).swapaxes(1, 2))


class _ClosedForm:
    """Ridge's predictions are weighted sums of the targets, so Gram matrices give every cosine."""

    def __init__(self, task: Task, ridge: WordRidge) -> None:
        self.task, self.ridge = task, ridge
        self.word_gram = task.vectors @ task.vectors.T
        self.brain_gram = task.patterns @ task.patterns.T
        self.spectrum = GramSpectrum.of(task.sides(self.word_gram, self.brain_gram)[0])

    def margins(self, pairs: Array, orders: Sequence[Array]) -> Iterator[Array]:
        """Shuffles move the vectors alone, so a fold's voxels and Gram matrix serve for all."""
        task, brain = self.task, self.brain_gram
        if task.stability:
            stacks = map(task.fold_patterns, task.stacks(pairs))
            brain = np.concatenate([own @ own.swapaxes(1, 2) for own in stacks])
        held = np.zeros((len(pairs), 2, len(task.words)))
        np.put_along_axis(held, pairs[..., None], 1, axis=2)
        mean = (1 - held.sum(axis=1, keepdims=True)) / (len(task.words) - 2)
        observed = held - mean
        if task.direction == "encode":
            truth = _Targets(brain, observed)
            for order in orders:
                shuffled = GramSpectrum(self.spectrum.values, self.spectrum.vectors[order])
                yield truth.margins(self.ridge.pair_weights(shuffled, pairs) - mean)
        else:
            if task.stability:
                predicted = self._refitted(brain, pairs)
            else:
                predicted = self.ridge.pair_weights(self.spectrum, pairs) - mean
            for order in orders:
                yield _Targets(self.word_gram[np.ix_(order, order)], observed).margins(predicted)

    def _refitted(self, grams: Array, pairs: Array) -> Array:
        """The weights of the targets where each fold has inputs of its own."""
        training = self.task.training(pairs)
        columns = pick(grams, training).swapaxes(1, 2)
        own = self.ridge.weights(pick(columns, training), pick(columns, pairs))
        weights = np.zeros((len(pairs), 2, grams.shape[1]))
        np.put_along_axis(weights, training[:, None], own, axis=2)
        return weights


class _Targets:
    """Held-out targets, as weights (n_pairs, 2, n_words) on the rows whose Gram matrix is given."""

    def __init__(self, gram: Array, observed: Array) -> None:
        self._gram = gram
        self._observed = self._normalised(observed)[1].swapaxes(1, 2)

    def margins(self, predicted: Array) -> Array:
        return _margins(self._normalised(predicted)[0] @ self._observed)

    def _normalised(self, weights: Array) -> tuple[Array, Array]:
        """The weights of unit vectors, and those vectors' inner products with every row."""
        shared = self._gram.ndim == 2
        rows = weights.reshape(-1, weights.shape[2]) if shared else weights
        products = (rows @ self._gram).reshape(weights.shape)
        squares = np.einsum("phw,phw->ph", products, weights)[..., None]
        # What is left of a vector of zeros is rounding error, which has no direction.
        floor = 1e-20 * np.trace(self._gram, axis1=-2, axis2=-1)[..., None, None]
        scale = np.where(squares > floor, squares, np.inf) ** -0.5
        return weights * scale, products * scale
