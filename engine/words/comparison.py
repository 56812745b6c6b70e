"""Several embeddings on the same words and subjects: who is right, and who errs alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ..results.notebook import card
from ..streams import Array, listed
from .folds import FEWEST_WORDS, Direction, Model
from .pairs import PairScores, leave_two_out, permutation_p
from .singles import best_voxels, rank_accuracy, voxel_scores
from .stability import VoxelCount
from .trials import WordTrials
from .vectors import Embedding, stacked_vectors

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ..figures.drawing import Ax

TASKS = {"encode": "Words to brain patterns", "decode": "Brain patterns to words"}


@dataclass(frozen=True, eq=False)
class EmbeddingScores:
    """One embedding in one subject: `leave_two_out`, `rank_accuracy` and `voxel_scores`.

    Only an encoder predicts voxels, so a decoder's are None.
    """

    pairs: PairScores
    ranks: Array
    voxels: Array | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare_embeddings` found.

    Attributes:
        words: Those that every embedding and every subject has.
        direction: "encode", from words to patterns, or "decode".
        subjects: Their trials of these words.
        outcomes: By embedding, then by subject.
        notes: Sentences that name the words left out.

    Example:
        >>> from neurill import engine, sources
        >>> nouns = sources.simulate_nouns(n_words=8, n_voxels=27, n_repeats=2, n_dimensions=4)
        >>> frame = engine.compare_embeddings(nouns.embeddings, nouns.subjects).to_frame()
    """

    words: tuple[str, ...]
    direction: Direction
    subjects: Mapping[str, WordTrials]
    outcomes: Mapping[str, Mapping[str, EmbeddingScores]]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        scores = ", ".join(f"{name!r} {self.accuracy(name):.1%}" for name in self.outcomes)
        return f"<Comparison on {self._extent()}: {scores}>"

    def _repr_html_(self) -> str:
        text = f"Held-out pairs of {self._extent()}; chance is 0.5."
        tables = score_rows(self), overlap_rows(self)
        return card(TASKS[self.direction], [text], tables, self.notes)

    def _extent(self) -> str:
        n = len(self.subjects)
        return f"{len(self.words):,} words in {n:,} subject{'s' * (n != 1)}"

    def plot(self, ax: "Ax" = None) -> "Figure":
        """A bar for each embedding's accuracy and a line for each subject, on `ax` if given."""
        from ..figures.accuracy import plot_embeddings

        each = {key: [self.accuracy(name, key) for name in self.outcomes] for key in self.subjects}
        return plot_embeddings([*self.outcomes], each, TASKS[self.direction], ax)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each `embedding` and `subject`, with `accuracy`, `rank_accuracy` and `p`."""
        import pandas as pd

        pairs = [(name, key) for name in self.outcomes for key in self.subjects]
        rows = [{"embedding": n, "subject": key, **self._scores(n, key)} for n, key in pairs]
        return pd.DataFrame(rows).astype({"p": float})

    def _of(self, name: str, subject: str | None) -> list[EmbeddingScores]:
        for key, known in [(name, self.outcomes), (subject, self.subjects)]:
            if key is not None and key not in known:
                raise ValueError(f"{key!r} is not among {listed(list(known))}.")
        return [own for key, own in self.outcomes[name].items() if subject in (None, key)]

    def accuracy(self, name: str, subject: str | None = None) -> float:
        """The leave-two-out accuracy of the embedding `name` in one `subject`, or over all."""
        return float(np.mean([own.pairs.accuracy for own in self._of(name, subject)]))

    def rank_accuracy(self, name: str, subject: str | None = None) -> float:
        """The rank accuracy of the embedding `name` in one `subject`, or over all."""
        return float(np.mean([own.ranks for own in self._of(name, subject)]))

    def p_value(self, name: str, subject: str | None = None) -> float | None:
        """Of `accuracy(name, subject)`. Subjects share their words, and so each shuffle."""
        null = np.mean([own.pairs.null for own in self._of(name, subject)], axis=0)
        return permutation_p(self.accuracy(name, subject), null)

    def mismatches(self, name: str, subject: str | None = None) -> Array:
        """(n_words, n_words): how often `name` swapped each pair, in one `subject` or over all."""
        return np.mean([own.pairs.mismatches for own in self._of(name, subject)], axis=0)

    def mismatch_overlap(self, first: str, second: str, subject: str | None = None) -> float | None:
        """Of the errors of `first` or `second`, in one `subject` or all, the share of both."""
        errors = [
            [own.pairs.mismatches for own in self._of(name, subject)] for name in (first, second)
        ]
        either = np.max(errors, axis=0).sum()
        return float(np.min(errors, axis=0).sum() / either) if either else None

    def best_voxels(self, name: str, subject: str, n: int = 50) -> Array:
        """The `n` voxels of a `subject` that the embedding `name` predicts best, best first."""
        if (scores := self._of(name, subject)[0].voxels) is None:
            raise ValueError('A decoder predicts no voxels. Compare with direction="encode".')
        return best_voxels(scores, n)

    def voxel_overlap(
        self, first: str, second: str, subject: str | None = None, n: int = 50
    ) -> float:
        """The share of their `n` best voxels that `first` and `second` share, by `subject`."""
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


def score_rows(comparison: Comparison) -> list[list[str]]:
    """Headings, then each embedding's scores, averaged over the subjects."""
    rows = [["Embedding", "Leave-two-out", "Rank accuracy", "p"]]
    for name in comparison.outcomes:
        scores, p = (
            (comparison.accuracy(name), comparison.rank_accuracy(name)),
            comparison.p_value(name),
        )
        rows.append([name, *(f"{score:.3f}" for score in scores), f"{p:.2g}" if p else "-"])
    return rows


def overlap_rows(comparison: Comparison) -> list[list[str]]:
    """Headings, then for every two embeddings the errors and best voxels that they share."""
    rows = [["Embedding", "Other", "Shared errors", "Shared best voxels"]]
    for names in combinations(comparison.outcomes, 2):
        voxels = comparison.voxel_overlap(*names) if comparison.direction == "encode" else None
        shares = comparison.mismatch_overlap(*names), voxels
        rows.append([*names, *("-" if share is None else f"{share:.0%}" for share in shares)])
    return rows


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
        direction: "encode" predicts patterns from words, and "decode" words from patterns.
        model: "ridge" or "network", or a `WordRidge` or `WordNetwork` with its settings.
        n_voxels: How many of the most stable voxels each fold keeps; None keeps all.
        n_permutations: How many shuffles of the words give the p-values.
        seed: That of the shuffles.

    Example:
        >>> from neurill import engine, sources
        >>> nouns = sources.simulate_nouns(n_words=8, n_voxels=27, n_repeats=2, n_dimensions=4)
        >>> engine.compare_embeddings(nouns.embeddings, nouns.subjects)
        <Comparison on 8 words in 1 subject: ...>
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
