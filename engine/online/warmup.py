"""Compiling everything on the real-time path before the first sample arrives."""

from contextlib import suppress

import numpy as np

from ..models.fit import Fit
from ..models.kernel import LaggedWeights
from ..streams import Chunk, Events, Stream
from .engine import OnlineEngine

_SECONDS = 4.0
_PIECES = 8


def warm_up(online: OnlineEngine) -> None:
    """Run noise of both precisions through a twin, leaving this engine untouched.

    A stage may refuse noise, as `Realign` does. That says nothing about the data to come.
    """
    engine, lags = online.engine, online.lags
    inputs, outputs = engine.learner.inputs, engine.learner.outputs
    weights = np.broadcast_to(np.float32(1), (lags.n_weights, outputs.n_channels))
    kernel = LaggedWeights(lags, weights, np.ones(outputs.n_channels), np.zeros(lags.n_inputs))
    blank = Fit(kernel, inputs, outputs, {}, np.empty(0), None, 1)
    seconds = online.lookahead + lags.n_lags / lags.sfreq + _SECONDS
    for dtype in (np.float32, np.float64):
        twin = OnlineEngine(
            engine.pipeline, engine.streams, start=blank, frozen=True, attention=online.attention
        )
        with suppress(ValueError):
            _push_noise(twin, seconds, dtype)
    engine.learner.compile()


def _push_noise(twin: OnlineEngine, seconds: float, dtype: type[np.float32 | np.float64]) -> None:
    rng = np.random.default_rng(0)
    for i in range(_PIECES):
        for role, stream in twin.inputs.items():
            n = int(seconds / _PIECES * stream.sfreq) + 1
            if stream.kind == "events":
                twin.push(role, _event(stream, i * seconds / _PIECES, seconds / _PIECES))
            else:
                noise = rng.random((n, stream.n_channels), dtype)
                twin.push(role, Chunk.regular(noise, stream.sfreq, start=i * n))
    twin.end_run()


def _event(stream: Stream, onset: float, seconds: float) -> Events:
    label, values = (*stream.ch_names, "")[0], {name: np.ones(1) for name in stream.columns}
    return Events(np.array([onset]), np.zeros(1), [label], values, onset + seconds)
