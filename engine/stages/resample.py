"""Changing a stream's rate by any ratio."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..streams import Array, Stream
from .backlog import Backlog
from .base import Processor, SignalProcessor, Stage, first_output
from .channels import Selection
from .sinc import Sinc


@dataclass(frozen=True)
class Resample(Stage):
    """Resample with a centred, anti-aliased windowed sinc; the output is float64.

    Output k is the input at position k * sfreq_in / sfreq, so nothing drifts. The look-ahead is
    six samples of the slower rate. At equal rates the data pass untouched.

    Attributes:
        sfreq: The new rate in Hz.

    Example:
        >>> from neurill.engine import Chunk, Stream, stages
        >>> running = stages.Resample(100).bind(Stream("eeg", 512, ("Cz",)))
        >>> sum(map(len, running.push(Chunk.regular([[0.0]] * 1024, 512)) + running.flush()))
        200
    """

    sfreq: float
    independent_runs = True

    def __post_init__(self) -> None:
        if not 0 < self.sfreq < math.inf:
            raise ValueError(f"sfreq={self.sfreq} must be a positive rate in Hz.")

    def bind(self, stream: Stream) -> Processor:
        if stream.sfreq == self.sfreq:
            return Selection(stream, range(stream.n_channels))
        return _Resampler(stream, self.sfreq)


class _Resampler(SignalProcessor):
    def __init__(self, source: Stream, sfreq: float) -> None:
        self._sinc = Sinc(source.sfreq, sfreq)
        reach = self._sinc.reach / source.sfreq
        super().__init__(source, replace(source, sfreq=sfreq), lookahead=reach, memory=reach)

    def begin(self, first: Array, start: int) -> None:
        self._held = Backlog(np.empty((0, len(first)), first.dtype), start)
        self._next = first_output(start, self.step)

    def process(self, x: Array) -> Array:
        reach, start = self._sinc.reach, self._held.stop
        width = 2 * reach + 2
        self._held.append(x[:width])
        out = self._evaluate(self._held.rows, self._held.start, self._held.stop - reach)
        if len(x) > width:  # past the join with the held rows, read the chunk where it lies
            stop = start + len(x)
            rest = self._evaluate(np.ascontiguousarray(x), start, stop - reach)
            out = np.concatenate([out, rest])
            self._held = Backlog(x[-width:], stop - width)
        self._held.drop_before(self._held.stop - width)
        return out

    def end(self) -> Array:
        return self._evaluate(self._held.rows, self._held.start, self._held.stop)

    def _evaluate(self, x: Array, start: int, until: int) -> Array:
        """The next outputs that lie before input `until`, from rows that begin at `start`."""
        first, self._next = self._next, max(first_output(until, self.step), self._next)
        return self._sinc.regular(x, start, first, self._next, self.step)
