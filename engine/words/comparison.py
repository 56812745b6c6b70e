"""Several embeddings on the same words and subjects: who is right, and who errs alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..streams import Array, listed
from .folds import FEWEST_WORDS, Direction, Model
from .pairs import PairScores, leave_two_out, permutation_p
from .singles import best_voxels, rank_accuracy, voxel_scores
from .stability import VoxelCount
from .trials import WordTrials
from .vectors import Embedding, stacked_vectors


@dataclass(frozen=True, eq=False)
class EmbeddingScores:
    """One embedding in one subject: `leave_two_out`, `rank_accuracy` and `voxel_scores`.

    Only an encoder predicts voxels, so a decoder's are None.
    """

    pairs: PairScores
    ranks: Array
    voxels: Array | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare_embeddings` found.

    Attributes:
        words: Those that every embedding and every subject has.
        subjects: Their trials of these words.
        outcomes: By embedding, then by subject.
        notes: Sentences that name the words left out.
    """

    words: tuple[str, ...]
    direction: Direction
    subjects: Mapping[str, WordTrials]
    outcomes: Mapping[str, Mapping[str, EmbeddingScores]]
    notes: tuple[str, ...]

    def _of(self, name: str, subject: str | None) -> list[EmbeddingScores]:
        for key, known in [(name, self.outcomes), (subject, self.subjects)]:
            if key is not None and key not in known:
                raise ValueError(f"{key!r} is not among {listed(list(known))}.")
        return [own for key, own in self.outcomes[name].items() if subject in (None, key)]

    def accuracy(self, name: str, subject: str | None = None) -> float:
        """An embedding's leave-two-out accuracy in one subject, or averaged over all."""
        return float(np.mean([own.pairs.accuracy for own in self._of(name, subject)]))

    def rank_accuracy(self, name: str, subject: str | None = None) -> float:
        return float(np.mean([own.ranks for own in self._of(name, subject)]))

    def p_value(self, name: str, subject: str | None = None) -> float | None:
        """Of `accuracy`. Subjects share their words, so each shuffle is applied to all of them."""
        null = np.mean([own.pairs.null for own in self._of(name, subject)], axis=0)
        return permutation_p(self.accuracy(name, subject), null)

    def mismatches(self, name: str, subject: str | None = None) -> Array:
        """(n_words, n_words): the share of the subjects in whom each pair was swapped."""
        return np.mean([own.pairs.mismatches for own in self._of(name, subject)], axis=0)

    def mismatch_overlap(self, first: str, second: str, subject: str | None = None) -> float | None:
        """Of the errors that either embedding makes, the share that both make; None if none."""
        errors = [
            [own.pairs.mismatches for own in self._of(name, subject)] for name in (first, second)
        ]
        either = np.max(errors, axis=0).sum()
        return float(np.min(errors, axis=0).sum() / either) if either else None

    def best_voxels(self, name: str, subject: str, n: int = 50) -> Array:
        """The voxels that an embedding predicts best, best first."""
        if (scores := self._of(name, subject)[0].voxels) is None:
            raise ValueError('A decoder predicts no voxels. Compare with direction="encode".')
        return best_voxels(scores, n)

    def voxel_overlap(
        self, first: str, second: str, subject: str | None = None, n: int = 50
    ) -> float:
        """The share of their `n` best voxels that two embeddings have in common."""
        shares = []
        for key in self.subjects if subject is None else [subject]:
            own, other = (self.best_voxels(name, key, n) for name in (first, second))
            shares.append(np.isin(own, other).mean())
        return float(np.mean(shares))

    def summary(self) -> dict[str, Any]:
        """The scores and overlaps as JSON values."""
        names, encodes = list(self.outcomes), self.direction == "encode"

        def table(overlap: Callable[[str, str], float | None]) -> dict[str, Any]:
            return {a: {b: overlap(a, b) for b in names if b != a} for a in names}

        def subject(name: str, key: str) -> dict[str, Any]:
            pairs = self.outcomes[name][key].pairs
            swapped = np.argwhere(np.triu(pairs.mismatches) == 1)
            return self._scores(name, key) | {
                "n_voxels": pairs.n_voxels,
                "best_voxels": self.best_voxels(name, key).tolist() if encodes else None,
                "mismatched": [[self.words[i], self.words[j]] for i, j in swapped],
            }

        return {
            "direction": self.direction,
            "words": list(self.words),
            "embeddings": {
                name: self._scores(name, None)
                | {"subjects": {key: subject(name, key) for key in self.subjects}}
                for name in names
            },
            "mismatch_overlap": table(self.mismatch_overlap),
            "voxel_overlap": table(self.voxel_overlap) if encodes else None,
            "notes": list(self.notes),
        }

    def _scores(self, name: str, subject: str | None) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy(name, subject),
            "rank_accuracy": self.rank_accuracy(name, subject),
            "p": self.p_value(name, subject),
        }


def compare_embeddings(
    embeddings: Mapping[str, Embedding],
    subjects: WordTrials | Mapping[str, WordTrials],
    *,
    direction: Direction = "encode",
    model: Model = "ridge",
    n_voxels: VoxelCount = "auto",
    n_permutations: int = 0,
    seed: int = 0,
) -> Comparison:
    """Score every embedding in every subject, on the words that they all have.

    Args:
        embeddings: By name, each a mapping from words to dense or sparse vectors.
        subjects: One, or several by name. Each gets models of its own, so their voxels may differ.
            The other arguments are those of `leave_two_out`.
    """
    given = {"subject": subjects} if isinstance(subjects, WordTrials) else subjects
    everyone = {key: WordTrials.of(own) for key, own in given.items()}
    words, notes = _common_words(embeddings, everyone)
    everyone = {key: own.pick(words) for key, own in everyone.items()}
    matrices = {name: stacked_vectors(own, words) for name, own in embeddings.items()}
    options: dict[str, Any] = {"direction": direction, "model": model, "n_voxels": n_voxels}

    def outcome(vectors: Array, trials: WordTrials) -> EmbeddingScores:
        return EmbeddingScores(
            leave_two_out(vectors, trials, **options, n_permutations=n_permutations, seed=seed),
            rank_accuracy(vectors, trials, **options),
            voxel_scores(vectors, trials, model=model) if direction == "encode" else None,
        )

    outcomes = {
        name: {key: outcome(vectors, trials) for key, trials in everyone.items()}
        for name, vectors in matrices.items()
    }
    return Comparison(words, direction, everyone, outcomes, notes)


def _common_words(
    embeddings: Mapping[str, Embedding], subjects: Mapping[str, WordTrials]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if not (embeddings and subjects and all(isinstance(e, Mapping) for e in embeddings.values())):
        raise ValueError(
            "A comparison needs a subject and at least one embedding, each of which maps words "
            "to vectors. For a matrix, give dict(zip(words, matrix))."
        )
    shown = list(dict.fromkeys(word for own in subjects.values() for word in own.words))
    owners = [(name, "vector for", own) for name, own in embeddings.items()]
    owners += [(name, "response to", set(own.words)) for name, own in subjects.items()]
    notes = [
        f"{name} has no {what} {listed(missing, 60)}."
        for name, what, own in owners
        if (missing := [word for word in shown if word not in own])
    ]
    words = tuple(word for word in shown if all(word in own for *_, own in owners))
    if len(words) < FEWEST_WORDS:
        raise ValueError(
            " ".join([*notes, f"That leaves {len(words)} words, and {FEWEST_WORDS} are needed."])
        )
    if notes:
        notes.append(f"Every score is of the other {len(words)} words.")
    return words, tuple(notes)
