"""The recent samples of a signal, as its stages leave them."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import starmap

import numpy as np

from ..fmri import Provisional, Trim
from ..stages import Chain, Stage
from ..streams import Array, Chunk, Stream

HISTORY = 600.0  # seconds before a trial that count, unless the recipe waits for the whole run
SLACK = 1e-6


def is_prompt(stage: Stage) -> bool:
    """Whether a stage does without much of a run's future."""
    return not stage.end if isinstance(stage, Trim) else not isinstance(stage, Provisional)


class History:
    """Samples by time.

    Args:
        whole_run: Let every stage wait. Otherwise the first that would, and those after it, run
            anew for each request, as if the run ended there.

    Attributes:
        stream: What the stages put out.
        now: The time of the latest sample.
        reach: The seconds before a request that must have been kept.
    """

    def __init__(self, stages: Sequence[Stage], stream: Stream, *, whole_run: bool) -> None:
        slow = [i for i, stage in enumerate(stages) if not (whole_run or is_prompt(stage))]
        split = slow[0] if slow else len(stages)
        self.chain = Chain(stages[:split], stream)
        self._rerun = Chain(stages[split:], self.chain.stream)
        self.stream, self.reach = self._rerun.stream, HISTORY if slow else 0.0
        self.clear()

    def clear(self) -> None:
        self._chunks: list[Chunk] = []
        self.now = -np.inf

    def push(self, chunk: Chunk | None) -> None:
        """None ends the run."""
        for out in self.chain.flush() if chunk is None else self.chain.push(chunk):
            self._chunks += out.stretches()
            self.now = out.times[-1] if len(out) else self.now
        self.now = np.inf if chunk is None else self.now

    def forget(self, before: float) -> None:
        del self._chunks[: bisect_left(self._chunks, before, key=lambda chunk: chunk.times[-1])]

    def rows(self, start: float, stop: float) -> tuple[Array, Array]:
        """The times and samples with start <= time < stop."""
        parts = self._chunks
        if self.reach:
            past = starmap(Chunk.cut, _between(parts, min(start, stop - self.reach), stop))
            parts = [out for chunk in past for out in self._rerun.push(chunk)] + self._rerun.flush()
        if not (found := _between(parts, start, stop)):
            return np.empty(0), np.empty((0, self.stream.n_channels))
        times = [chunk.times[low:high] for chunk, low, high in found]
        data = [chunk.data[low:high] for chunk, low, high in found]
        return (times[0], data[0]) if len(found) == 1 else (np.hstack(times), np.vstack(data))


def _between(chunks: list[Chunk], start: float, stop: float) -> list[tuple[Chunk, int, int]]:
    """The chunks with rows at these times, each with the range of those rows."""
    start, stop = start - SLACK, stop - SLACK
    first = bisect_left(chunks, start, key=lambda chunk: chunk.times[-1])
    last = bisect_left(chunks, stop, key=lambda chunk: chunk.times[0])
    found = [(own, *own.times.searchsorted((start, stop)).tolist()) for own in chunks[first:last]]
    return [(chunk, low, high) for chunk, low, high in found if low < high]
