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
    """One run, in which a story was told.

    Attributes:
        words: (n_times, n_words), from `word_matrix`.
        response: (n_times, n_voxels).
        day: The label of the day on which it was recorded.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Events, features, semantics
        >>> told = Events(np.array([2.0, 6.0]), np.zeros(2), ["dog", "dog"])
        >>> words = features.word_matrix(told, ["cat", "dog"], n_times=5, sfreq=0.5)
        >>> semantics.Story(words, np.zeros((5, 1000)), day="Monday").words[:, 1].tolist()
        [0.0, 1.0, 0.0, 1.0, 0.0]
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

    Args:
        model: Its settings; without a solver, each voxel gets a ridge penalty of its own.
        space: (n_words, n_dimensions).
        stories: Those to train on.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, semantics
        >>> words, space = np.random.default_rng(0).random((200, 9)), np.eye(9, 3)
        >>> story = semantics.Story(words, np.roll(words[:, :1], 2, axis=0))  # two volumes later
        >>> fitted = semantics.fit_space(Encoder(2, 8, 0.5), space, [story])
        >>> print(fitted.times_[fitted.coef_[0, 0].argmax()])
        4.0
    """
    if not stories or {story.words.shape[1] for story in stories} != {len(space)}:
        raise ValueError(f"Give stories with a column for each of the space's {len(space)} words.")
    solver: Any = clone(model.solver or Ridge(per_target=True))
    fitted: Any = clone(model)
    fitted.set_params(solver=solver.set_params(prior=np.eye(space.shape[1])))
    return fitted.fit([s.words @ space for s in stories], [s.response for s in stories])


def story_correlations(fitted: Encoder, space: Array, stories: Sequence[Story]) -> Array:
    """(n_stories, n_voxels): r within each story.

    Args:
        fitted, space: A model from `fit_space`, and the space that it was fitted in.
        stories: Those to test on.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, semantics
        >>> told, space = np.random.default_rng(0).random((2, 100, 9)), np.eye(9, 3)
        >>> train, test = ([semantics.Story(words, words[:, :1])] for words in told)
        >>> fitted = semantics.fit_space(Encoder(0, 0, 0.5), space, train)
        >>> semantics.story_correlations(fitted, space, test).round(2).tolist()
        [[1.0]]
    """
    return np.array([fitted.correlate(story.words @ space, story.response) for story in stories])


def repeat_correlation(repeats: Sequence[Array], prediction: Array) -> Array:
    """(n_voxels,): r with the mean response to the repeats of one story.

    Args:
        repeats, prediction: Each repeat, like the prediction, is (n_times, n_voxels).

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import repeat_correlation
        >>> signal, noise = np.random.default_rng(0).normal(size=(2, 50, 1))
        >>> repeat_correlation([signal + noise, signal - noise], signal).round(2).tolist()
        [1.0]
    """
    if (shapes := {repeat.shape for repeat in repeats}) != {prediction.shape}:
        raise ValueError(f"The repeats are {shapes}, but the prediction is {prediction.shape}.")
    return correlations(np.mean(repeats, axis=0), prediction)


def leave_one_day_out(
    model: Encoder, space: Array, stories: Sequence[Story], *, predict: Array | None = None
) -> HeldOut:
    """Score each day's stories with a model that was tuned and fitted on the other days.

    Args:
        model, space: The ridge settings and the (n_words, n_dimensions) space for `fit_space`.
        stories: Of two or more days.
        predict: The word matrix of a story outside these, such as the repeated one.

    Returns:
        `r`, (n_stories, n_voxels), and the models' mean `prediction` of that story, or None.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, semantics
        >>> told = np.random.default_rng(0).random((2, 100, 9))
        >>> stories = [semantics.Story(words, words[:, :1], day) for day, words in enumerate(told)]
        >>> semantics.leave_one_day_out(Encoder(0, 0, 0.5), np.eye(9, 3), stories).r.round(2).T
        array([[1., 1.]])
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
    """(n_voxels,): the mean r that a grounded space gains over the linguistic one.

    Args:
        grounded, linguistic: The held-out r under each, (n_stories, n_voxels).

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import grounding_scores
        >>> grounding_scores(np.array([[0.4], [0.3]]), np.array([[0.2], [0.3]])).round(2).tolist()
        [0.1]
    """
    return np.atleast_2d(grounded - linguistic).mean(axis=0)


def concrete_selectivity(weights: Array, concreteness: Array) -> Array:
    """(n_voxels,) from -1 to 1: Σ wc / Σ |w| over words, positive where concrete ones excite.

    Args:
        weights: (n_voxels, n_words), from `word_weights`.
        concreteness: (n_words,) from 0 to 1.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import concrete_selectivity
        >>> concrete_selectivity(np.array([[3, 1], [-1, 1]]), np.array([1, 0])).tolist()
        [0.75, -0.5]
    """
    check_words(weights=weights.T, concreteness=concreteness)
    return weights @ concreteness * reciprocal(np.abs(weights).sum(axis=1))
