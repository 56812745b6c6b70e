"""Starting from a model that was fitted earlier."""

from dataclasses import replace

import numpy as np

from ..models.fit import Fit
from ..models.kernel import LaggedWeights
from ..models.learner import Learner
from ..streams import Array, Stream, match_names


def conform(saved: Fit, learner: Learner) -> LaggedWeights:
    """The saved kernel on a learner's channels, matched by name. New channels get no weight."""
    old, lags = saved.kernel, learner.lags
    shapes = [(d.backward, d.first, d.n_lags, round(d.sfreq, 2)) for d in (old.lags, lags)]
    if shapes[0] != shapes[1]:
        was, now = (
            f"{'a decoder' if d.backward else 'an encoder'} of {d.times[0]:g} to {d.times[-1]:g} s "
            f"at {d.sfreq:g} Hz"
            for d in (old.lags, lags)
        )
        raise ValueError(
            f"The saved model is {was}, but this one is {now}. Use the saved pipeline, and "
            "resample to its rate."
        )
    inputs = _positions(saved.inputs, learner.inputs, brain=lags.backward)
    outputs = _positions(saved.outputs, learner.outputs, brain=not lags.backward)
    n_outputs = learner.outputs.n_channels
    coef = np.zeros((n_outputs, lags.n_inputs, lags.n_lags))
    intercept, x_mean = np.zeros(n_outputs), np.zeros(lags.n_inputs)
    coef[np.ix_(outputs, inputs)] = old.coef
    intercept[outputs], x_mean[inputs] = old.intercept, old.x_mean
    x_limit = np.full(lags.n_inputs, np.inf)
    x_limit[inputs] = np.inf if old.x_limit is None else old.x_limit
    return LaggedWeights(lags, lags.to_weights(coef), intercept, x_mean, x_limit)


def conform_response(saved: Fit, learner: Learner) -> Array | None:
    """The saved response on a learner's channels, if it has one."""
    if saved.response is None or saved.response.gains is not None:
        return None
    sides = [(saved.outputs, learner.outputs), (saved.inputs, learner.inputs)]
    brain, stimulus = sides[::-1] if learner.lags.backward else sides
    values = np.zeros((brain[1].n_channels, stimulus[1].n_channels, learner.lags.n_lags))
    places = _positions(*brain, brain=True), _positions(*stimulus, brain=False)
    values[np.ix_(*places)] = saved.response.values
    return values


def _positions(saved: Stream, present: Stream, *, brain: bool) -> list[int]:
    if not brain and saved.n_channels == present.n_channels == 1:
        return [0]  # a lone feature is often named after its file
    owner = "The response" if brain else "The stimulus"
    return match_names(saved.ch_names, present.ch_names, f"{owner}, unlike the saved model,")


def blend(saved: LaggedWeights, new: LaggedWeights, share: float) -> LaggedWeights:
    """Give the saved weights this share, and keep the level of the new data."""
    change = share * (saved.weights - new.weights)
    intercept = new.intercept - np.tile(new.x_mean, new.lags.n_lags) @ change
    return replace(new, weights=new.weights + change, intercept=intercept)
