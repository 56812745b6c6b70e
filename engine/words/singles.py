"""Leave-one-out: a word's rank among all candidates, and how well each voxel is predicted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..streams import Array
from ..threads import map_threads
from .folds import Direction, Model, Task, pick
from .stability import VoxelCount
from .trials import WordTrials
from .vectors import unit


def rank_accuracy(
    embeddings: Any,
    responses: Any,
    *,
    words: Sequence[str] | None = None,
    direction: Direction = "encode",
    model: Model = "ridge",
    n_voxels: VoxelCount = "auto",
    candidates: Sequence[str] = (),
) -> Array:
    """For each held-out word, the share of the other candidates that it beats; chance is 0.5.

    Args:
        embeddings, responses, words: The vectors, the patterns and the names of their rows, in any
            of the forms that `leave_two_out` takes.
        direction: "encode" ranks every candidate's predicted pattern by its cosine with the
            observed one; "decode" ranks every candidate's vector by its cosine with the predicted
            one.
        model: "ridge", "network", or a `WordRidge` or `WordNetwork` with other settings.
        n_voxels: How many of the most stable voxels each fold keeps; "auto" is 500 if every word
            was repeated, and otherwise all.
        candidates: Words of the embedding that compete besides those with responses.

    Example:
        >>> from neurill.engine import rank_accuracy
        >>> from neurill.sources import simulate_nouns
        >>> study = simulate_nouns(n_words=20, n_voxels=200, noise=1)
        >>> print(rank_accuracy(study.embeddings["usage"], study.subjects["P1"]).mean().round(2))
        0.84
    """
    trials = WordTrials.of(responses, words)
    task = Task.of(embeddings, trials, direction, model, n_voxels, candidates)

    def ranks(held_out: Array) -> Array:
        vectors, patterns = task.fold_vectors(held_out), task.fold_patterns(held_out)
        observed = pick(patterns, held_out)
        if direction == "encode":
            compared = task.predict(vectors, patterns, held_out, vectors)
        else:
            compared, observed = vectors, task.predict(patterns, vectors, held_out, observed)
        cosines = unit(compared) @ unit(observed).swapaxes(1, 2)
        lead = np.round(pick(cosines, held_out) - cosines, 9)
        return 0.5 + np.sign(lead).sum(axis=(1, 2)) / (2 * (len(task.vectors) - 1))

    return np.concatenate(map_threads(ranks, _each_word(task)))


def voxel_scores(
    embeddings: Any, responses: Any, *, words: Sequence[str] | None = None, model: Model = "ridge"
) -> Array:
    """Each voxel's correlation over held-out words between prediction and response, (n_voxels,).

    Both are taken relative to the fold's training mean, since that mean alone would correlate
    negatively with the word it leaves out. A constant voxel has NaN.

    Args:
        embeddings, responses, words: The vectors, the patterns and the names of their rows, in any
            of the forms that `leave_two_out` takes.
        model: "ridge", "network", or a `WordRidge` or `WordNetwork` with other settings.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import voxel_scores
        >>> vectors, noise = np.random.default_rng(0).normal(size=(2, 60, 2))
        >>> (voxel_scores(vectors, np.column_stack([vectors[:, 0], noise[:, 0]])) > 0.5).tolist()
        [True, False]
    """
    trials = WordTrials.of(responses, words)
    task = Task.of(embeddings, trials, "encode", model, None)

    def sums(held_out: Array) -> Array:
        vectors, patterns = task.fold_vectors(held_out), task.fold_patterns(held_out)
        predicted = task.predict(vectors, patterns, held_out, pick(vectors, held_out))
        observed = pick(patterns, held_out)
        return np.sum([predicted * observed, predicted**2, observed**2], axis=(1, 2))

    product, predicted, observed = np.sum(map_threads(sums, _each_word(task)), axis=0)
    size = np.sqrt(predicted * observed)
    return product / np.where((size > 0) & (np.ptp(trials.means, axis=0) > 0), size, np.nan)


def best_voxels(scores: Array, n: int = 50) -> Array:
    """The indices of the `n` highest scores, best first."""
    return np.argsort(-scores, kind="stable")[: min(n, np.isfinite(scores).sum())]


def _each_word(task: Task) -> list[Array]:
    return task.stacks(np.arange(len(task.words))[:, None])
