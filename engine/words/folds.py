"""Holding words out: everything that a fold learns, it learns from its training words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..streams import Array
from .network import WordNetwork
from .ridge import WordRidge
from .stability import Stability, VoxelCount
from .trials import WordTrials
from .vectors import stacked_vectors

Direction = Literal["encode", "decode"]
Model = Literal["ridge", "network"] | WordRidge | WordNetwork

FEWEST_WORDS, MOST_WORDS = 4, 1000
_MODELS = {"ridge": WordRidge(), "network": WordNetwork()}
_STACK = 2**18  # numbers in the largest array of a stack of folds, which then stays in the cache


@dataclass(frozen=True, eq=False)
class Task:
    """Checked inputs of a cross-validation over words.

    Attributes:
        words: Those with responses.
        vectors: A row for each of them, and then one for each further candidate.
        patterns: (n_words, n_voxels).
        stability: What chooses each fold's voxels; None keeps them all.
    """

    words: tuple[str, ...]
    vectors: Array
    patterns: Array
    stability: Stability | None
    direction: Direction
    model: WordRidge | WordNetwork

    @classmethod
    def of(
        cls,
        embeddings: Any,
        trials: WordTrials,
        direction: Direction,
        model: Model,
        n_voxels: VoxelCount,
        candidates: Sequence[str] = (),
    ) -> "Task":
        if direction not in ("encode", "decode"):
            raise ValueError(f'direction={direction!r} must be "encode" or "decode".')
        if not isinstance(fitter := _MODELS.get(str(model), model), WordRidge | WordNetwork):
            raise ValueError(
                f'model={model!r} must be "ridge", "network", a WordRidge or a WordNetwork.'
            )
        if not FEWEST_WORDS <= (n := len(trials.words)) <= MOST_WORDS:
            raise ValueError(
                f"There are {n} words, but holding words out takes {FEWEST_WORDS} to "
                f"{MOST_WORDS:,}. Check that words run along the first axis."
            )
        vectors = stacked_vectors(embeddings, list(dict.fromkeys([*trials.words, *candidates])))
        for name, rows in [("vector", vectors[:n]), ("response", trials.means)]:
            if (rows == rows[0]).all():
                raise ValueError(f"Every word has the same {name}, so none can be told apart.")
        # Every fold removes its own mean; removing this one first only keeps precision.
        vectors, patterns = vectors - vectors[:n].mean(axis=0), trials.means - trials.means.mean(0)
        stability = Stability.of(trials, n_voxels)
        return cls(trials.words, vectors, patterns, stability, direction, fitter)

    @property
    def n_voxels(self) -> int:
        """How many each fold uses."""
        return self.stability.n_voxels if self.stability else self.patterns.shape[1]

    def stacks(self, held_out: Array) -> list[Array]:
        """Split the folds into stacks that are trained at once."""
        rows, columns = len(self.vectors), self.vectors.shape[1]
        size = max(rows * max(rows, columns, self.n_voxels), columns * self.n_voxels)
        return np.array_split(held_out, min(-(-len(held_out) * size // _STACK), len(held_out)))

    def training(self, held_out: Array) -> Array:
        """Each fold's other words, (n_folds, n_train)."""
        kept = np.ones((len(held_out), len(self.words)), bool)
        np.put_along_axis(kept, held_out, False, axis=1)
        return np.nonzero(kept)[1].reshape(len(held_out), -1)

    def fold_patterns(self, held_out: Array) -> Array:
        """All words' patterns in each fold's voxels, centred on its training words."""
        if self.stability is None:
            return self._centred(self.patterns[None], held_out)
        voxels = self.stability.select(held_out)
        return self._centred(np.stack([self.patterns.take(own, 1) for own in voxels]), held_out)

    def fold_vectors(self, held_out: Array, order: Array | None = None) -> Array:
        """All vectors, given to the words in `order`, centred on each fold's training words."""
        return self._centred(
            (self.vectors if order is None else self.vectors[order])[None], held_out
        )

    def _centred(self, rows: Array, held_out: Array) -> Array:
        return rows - pick(rows, self.training(held_out)).mean(axis=1, keepdims=True)

    def sides(self, vectors: Array, patterns: Array) -> tuple[Array, Array]:
        """The inputs and the targets."""
        return (vectors, patterns) if self.direction == "encode" else (patterns, vectors)

    def predict(self, inputs: Array, targets: Array, held_out: Array, queries: Array) -> Array:
        """Each fold's answers to its queries."""
        training = self.training(held_out)
        return self.model.predict(pick(inputs, training), pick(targets, training), queries)


def pick(stack: Array, rows: Array) -> Array:
    """Each fold's own rows, (n_folds, n_rows), of a stack; a stack of one serves every fold."""
    return stack[np.arange(len(stack))[:, None], rows]
