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

    An encoder predicts every candidate's pattern, and these are ranked by their cosine with the
    observed one. A decoder's one predicted vector is compared with every candidate's.

    Args:
        candidates: Words of the embedding that compete besides those with responses. The other
            arguments are those of `leave_two_out`.
    """
    trials = WordTrials.of(responses, words)
    task = Task.of(embeddings, trials, direction, model, n_voxels, candidates)

    def ranks(held_out: Array) -> Array:
        vectors, patterns = task.fold_vectors(held_out), task.fold_patterns(held_out)
        observed = pick(patterns, held_out)
        if direction == "encode":
            rivals = task.predict(vectors, patterns, held_out, vectors)
        else:
            rivals, observed = vectors, task.predict(patterns, vectors, held_out, observed)
        cosines = unit(rivals) @ unit(observed).swapaxes(1, 2)
        lead = np.round(pick(cosines, held_out) - cosines, 9)
        return 0.5 + np.sign(lead).sum(axis=(1, 2)) / (2 * (len(task.vectors) - 1))

    return np.concatenate(map_threads(ranks, _each_word(task)))


def voxel_scores(
    embeddings: Any, responses: Any, *, words: Sequence[str] | None = None, model: Model = "ridge"
) -> Array:
    """Each voxel's correlation over held-out words between prediction and response, (n_voxels,).

    Both are taken relative to the fold's training mean, since that mean alone would correlate
    negatively with the word it leaves out. A constant voxel has NaN.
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
