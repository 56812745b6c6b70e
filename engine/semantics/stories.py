"""Encoding models of stories under a semantic space, and the scores that compare them."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..models.estimators import Encoder
from ..models.scores import correlations
from ..models.solvers.basis import reciprocal
from ..models.solvers.ridge import Ridge
from ..streams import Array
from .spaces import check_words


class Story(NamedTuple):
    """One run.

    Attributes:
        words: (n_times, n_words), from `word_matrix`.
        response: (n_times, n_voxels).
        day: The label of the day on which it was recorded.
    """

    words: Array
    response: Array
    day: Hashable = 0


class HeldOut(NamedTuple):
    """What the models that each left out one day predict.

    Attributes:
        r: (n_stories, n_voxels), each story by the model that never saw its day.
        prediction: (n_times, n_voxels) of a further story by their mean weights, if one was given.
    """

    r: Array
    prediction: Array | None


def fit_space(model: Encoder, space: Array, stories: Sequence[Story]) -> Encoder:
    """A copy of a ridge model, fitted with the space's similarities as its prior over words.

    Its inputs are `story.words @ space`. They share one scale, because standardising each would
    undo the balance between the visual and the linguistic dimensions.
    """
    if not stories or {story.words.shape[1] for story in stories} != {len(space)}:
        raise ValueError(f"Give stories with a column for each of the space's {len(space)} words.")
    solver: Any = clone(model.solver or Ridge(per_target=True))
    fitted: Any = clone(model)
    fitted.set_params(solver=solver.set_params(prior=np.eye(space.shape[1])))
    return fitted.fit([s.words @ space for s in stories], [s.response for s in stories])


def story_correlations(fitted: Encoder, space: Array, stories: Sequence[Story]) -> Array:
    """(n_stories, n_voxels): r within each story."""
    return np.array([fitted.correlate(story.words @ space, story.response) for story in stories])


def repeat_correlation(repeats: Sequence[Array], prediction: Array) -> Array:
    """(n_voxels,): r with the mean response to the repeats of one story."""
    if (shapes := {repeat.shape for repeat in repeats}) != {prediction.shape}:
        raise ValueError(f"The repeats are {shapes}, but the prediction is {prediction.shape}.")
    return correlations(np.mean(repeats, axis=0), prediction)


def leave_one_day_out(
    model: Encoder, space: Array, stories: Sequence[Story], *, predict: Array | None = None
) -> HeldOut:
    """Score each day's stories with a model that was tuned and fitted on the other days.

    Args:
        predict: The word matrix of a story outside these, such as the repeated one.
    """
    days = list(dict.fromkeys(story.day for story in stories))
    if len(days) < 2:
        raise ValueError(f"Leaving out a day needs stories of two or more days, not of {days}.")
    r, total = np.empty((len(stories), stories[0].response.shape[1])), None
    for day in days:
        fitted = fit_space(model, space, [story for story in stories if story.day != day])
        held = [i for i, story in enumerate(stories) if story.day == day]
        r[held] = story_correlations(fitted, space, [stories[i] for i in held])
        if predict is not None:
            total = fitted.predict(predict @ space) / len(days) + (0 if total is None else total)
    return HeldOut(r, total)


def grounding_scores(grounded: Array, linguistic: Array) -> Array:
    """(n_voxels,): the mean r that a grounded space gains; both are (n_stories, n_voxels)."""
    return np.atleast_2d(grounded - linguistic).mean(axis=0)


def concrete_selectivity(weights: Array, concreteness: Array) -> Array:
    """(n_voxels,) from -1 to 1: Σ wc / Σ |w| over words, positive where concrete ones excite.

    Args:
        weights: (n_voxels, n_words), from `word_weights`.
    """
    check_words(weights=weights.T, concreteness=concreteness)
    return weights @ concreteness * reciprocal(np.abs(weights).sum(axis=1))
