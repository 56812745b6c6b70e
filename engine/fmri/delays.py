"""Delayed copies of a signal, for regressors that get no lags from the model."""

import math
from dataclasses import dataclass

import numpy as np

from ..stages import Processor, SignalProcessor, Stage
from ..streams import Array, Stream


@dataclass(frozen=True)
class Delays(Stage):
    """A copy of each channel for each whole sample of delay. Before a stretch it is zero.

    Attributes:
        tmin, tmax: The first and last delay in seconds.
    """

    tmin: float = 2.0
    tmax: float = 8.0

    def bind(self, stream: Stream) -> Processor:
        if stream.kind == "events" or not 0 <= self.tmin <= self.tmax < math.inf:
            raise ValueError(
                f"Delays need a sampled signal and 0 <= tmin <= tmax, not {stream.kind} with "
                f"tmin={self.tmin} and tmax={self.tmax}."
            )
        first, last = round(self.tmin * stream.sfreq), round(self.tmax * stream.sfreq)
        return _Delayer(stream, range(first, last + 1))


class _Delayer(SignalProcessor):
    def __init__(self, source: Stream, delays: range) -> None:
        names = tuple(f"{name}+{delay}" for delay in delays for name in source.ch_names)
        stream = Stream(source.name, source.sfreq, names)
        super().__init__(source, stream, memory=delays[-1] / source.sfreq)
        self._delays = delays

    def begin(self, first: Array, start: int) -> None:
        self._past = np.zeros((self._delays[-1], len(first)), first.dtype)

    def process(self, x: Array) -> Array:
        held = np.concatenate([self._past, x])
        self._past = held[len(x) :]
        return np.hstack([held[len(self._past) - d : len(held) - d] for d in self._delays])
