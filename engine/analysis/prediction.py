"""How much of the repeatable response a model predicts, with and without a nonlinearity."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..models.estimators import Encoder
from ..models.scores import explained_variance
from ..streams import Array, finite_rows
from .power import as_repeats, response_power

_LEAST_GAP = 1.0  # seconds


@dataclass(frozen=True)
class PredictivePower:
    """Powers as shares of the signal's, each (n_channels,), and NaN where nothing repeats.

    Attributes:
        training: The upper bound, from a model that saw the data that it is scored on.
        validated: The lower bound, from held-out time.
        noise: The noise power of a single repeat.
        model: Fitted to the whole average.
        prediction: (n_times, n_channels), held out.
    """

    training: Array
    validated: Array
    noise: Array
    model: Encoder
    prediction: Array


def predictive_power(model: Encoder, stimulus: Any, repeats: ArrayLike) -> PredictivePower:
    """The share of the repeatable response that a model predicts.

    It is (Var(average) − Var(average − prediction)) / signal power.

    Args:
        model: The settings to fit with; its `cv` blocks of time are held out in turn.
        stimulus: (n_times, n_features), the same for every repeat.
        repeats: (n_repeats, n_times) or (n_repeats, n_times, n_channels); NaN is left out.

    Returns:
        Its upper bound `training` and its lower bound `validated`, (n_channels,).

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, analysis
        >>> x, *noise = np.random.default_rng(0).normal(size=(5, 3000))
        >>> power = analysis.predictive_power(Encoder(0, 0.05, 100), x, np.roll(x, 2) + noise)
        >>> print(power.validated.round(1))
        [1.]
    """
    power, average = response_power(repeats), as_repeats(repeats).mean(axis=0)
    whole = _fitted(model, stimulus, average)
    held_out = np.empty_like(average)
    for test, _, prediction in _folds(whole, stimulus, average):
        held_out[test] = prediction[test]
    valid = finite_rows(average)
    training, validated = (
        power.normalised(average[valid].var(axis=0) - (average - p)[valid].var(axis=0))
        for p in (whole.predict(stimulus), held_out)
    )
    return PredictivePower(training, validated, power.normalised(power.noise), whole, held_out)


@dataclass(frozen=True)
class Nonlinearity:
    """A polynomial after the linear model.

    Attributes:
        curves: For each channel, from the linear prediction to the response; fitted on all data.
        linear, nonlinear: Held-out R² after a straight line and after the polynomial,
            (n_channels,). Both undo the solver's shrinkage, so only the bend tells them apart.
    """

    curves: list[Polynomial]
    linear: Array
    nonlinear: Array


def static_nonlinearity(
    model: Encoder, stimulus: Any, response: ArrayLike, *, degree: int = 2
) -> Nonlinearity:
    """Fit a linear-nonlinear model. Neither part sees the block of time that it is scored on.

    Args:
        model: The settings to fit with; its `cv` blocks of time are held out in turn.
        stimulus: (n_times, n_features).
        response: (n_times,) or (n_times, n_channels), such as the average of the repeats.
        degree: That of the polynomial after the linear model.

    Returns:
        Each channel's polynomial in `curves`, and the held-out R², `linear` and `nonlinear`.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, analysis
        >>> x = np.random.default_rng(0).normal(size=3000)
        >>> fit = analysis.static_nonlinearity(Encoder(0, 0.05, 100), x, x + x**2 / 2)
        >>> print(fit.linear.round(1), fit.nonlinear.round(1))
        [0.7] [1.]
    """
    y = np.asarray(response, dtype=float)
    y = y.reshape(len(y), -1)
    whole, linear, bent = _fitted(model, stimulus, y), np.empty_like(y), np.empty_like(y)
    for test, seen, prediction in _folds(whole, stimulus, y):
        for held_out, order in [(linear, 1), (bent, degree)]:
            for i, curve in enumerate(_curves(prediction, seen, order)):
                held_out[test, i] = curve(prediction[test, i])
    valid = finite_rows(y)
    scores = (explained_variance(y[valid], p[valid]) for p in (linear, bent))
    return Nonlinearity(_curves(whole.predict(stimulus), y, degree), *scores)


def _curves(prediction: Array, y: Array, degree: int) -> list[Polynomial]:
    valid = finite_rows(y)
    pairs = zip(prediction[valid].T, y[valid].T, strict=True)
    return [Polynomial.fit(p, t, degree) if np.ptp(p) else Polynomial([t.mean()]) for p, t in pairs]


def _fitted(model: Encoder, stimulus: Any, y: Array) -> Encoder:
    """Unlike `fit`, `partial_fit` insists on equal lengths and does not warn of hidden rows."""
    fresh: Any = clone(model)
    return fresh.partial_fit(stimulus, y)


def _folds(whole: Encoder, stimulus: Any, y: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Each block, the targets without it and its surroundings, and what they predict."""
    learner = whole.learner_
    gap = max(learner.gap, round(_LEAST_GAP * learner.lags.sfreq))
    valid = np.flatnonzero(finite_rows(y))
    borders = [0, *(int(block[0]) for block in np.array_split(valid, whole.cv)[1:]), len(y)]
    for start, stop in pairwise(borders):
        seen = y.copy()
        seen[max(start - gap, 0) : stop + gap] = np.nan
        yield slice(start, stop), seen, _fitted(whole, stimulus, seen).predict(stimulus)
