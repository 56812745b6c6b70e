"""What every stage is: frozen settings that, bound to a stream, give a running processor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..streams import Array, Chunk, Stream


class Processor(ABC):
    """A stage at work on one stream. Its output never depends on how the input was cut.

    Attributes:
        stream: What it puts out.
        lookahead: Seconds of later input that it needs before it can put out a sample.
        memory: Seconds for which an input sample noticeably affects later output.
    """

    def __init__(self, stream: Stream, *, lookahead: float = 0.0, memory: float = 0.0) -> None:
        self.stream = stream
        self.lookahead = lookahead
        self.memory = memory

    @abstractmethod
    def push(self, chunk: Any, /) -> list[Chunk]:
        """Take a `Chunk` (or `Events`); return the samples that are now ready, all valid."""

    @abstractmethod
    def flush(self) -> list[Chunk]:
        """End the run: return what was held back, and be ready for a run with a new clock."""

    def notes(self) -> list[str]:
        """Sentences about the data so far that the user should read."""
        return []


@dataclass(frozen=True)
class Stage(ABC):
    """The settings of one streaming operation. Fields are JSON values, so pipelines serialise."""

    @abstractmethod
    def bind(self, stream: Stream) -> Processor:
        """Check the settings against the stream and start with fresh state."""


def first_output(start: int, step: float) -> int:
    """The first output index k whose input position, k * step, is not before `start`."""
    return math.ceil(start / step - 1e-9)


class SignalProcessor(Processor):
    """Keeps the books on gaps, indices and times, so that a stage is only arithmetic.

    Each stretch is processed on its own: `begin`, any number of `process`, then `end`. Output
    sample k stands for input position `k * step`, where step is the ratio of the two rates, so a
    centred filter just returns its samples late. Over a stretch of inputs `start:stop`, the calls
    must return outputs `first_output(start, step):first_output(stop, step)`.
    """

    def __init__(
        self, source: Stream, stream: Stream, *, lookahead: float = 0.0, memory: float = 0.0
    ) -> None:
        super().__init__(stream, lookahead=lookahead, memory=memory)
        self.source = source
        self.step = source.sfreq / stream.sfreq
        self._open = False
        self._segment = self._stop = self._emitted = 0
        self._times = np.empty(0)  # of the inputs just before `_stop`

    def begin(self, first: Array, start: int) -> None:
        """A stretch begins at input index `start` with the sample `first`, (n_channels,)."""

    @abstractmethod
    def process(self, x: Array) -> Array:
        """Take (n_times >= 1, n_channels); return the next output rows, in a new array."""

    def end(self) -> Array:
        """The stretch is over; return its remaining output rows."""
        return np.empty((0, self.stream.n_channels))

    def push(self, chunk: Chunk, /) -> list[Chunk]:
        if chunk.data.shape[1] != self.source.n_channels:
            raise ValueError(
                f"{self.source.name!r} had {self.source.n_channels} channels and now has "
                f"{chunk.data.shape[1]}. A stream cannot change while it runs."
            )
        out: list[Chunk] = []
        for part in chunk.stretches():
            if self._open and (part.segment, part.start) != (self._segment, self._stop):
                out += self._close()
            if not self._open:
                self._open, self._segment = True, part.segment
                self._emitted = first_output(part.start, self.step)
                self._times = np.empty(0)
                self.begin(part.data[0], part.start)
            self._stop = part.stop
            self._times = np.concatenate([self._times, part.times])
            out += self._label(self.process(part.data))
        if len(chunk) and not chunk.valid[-1]:
            out += self._close()
        return out

    def flush(self) -> list[Chunk]:
        return self._close()

    def _close(self) -> list[Chunk]:
        if not self._open:
            return []
        self._open = False
        return self._label(self.end())

    def _label(self, y: Array) -> list[Chunk]:
        if not len(y):
            return []
        start, self._emitted = self._emitted, self._emitted + len(y)
        first = self._stop - len(self._times)
        if self.step == 1:
            times = self._times[start - first : self._emitted - first]
        else:
            times = self._times_at(np.arange(start, self._emitted) * self.step - first)
        self._times = self._times[max(int(self._emitted * self.step) - first - 1, 0) :]
        return [Chunk(y, start, times, np.ones(len(y), dtype=bool), self._segment)]

    def _times_at(self, positions: Array) -> Array:
        """Step forward from the sample before, so that no later timestamp is needed."""
        before = np.minimum(positions.astype(np.intp), len(self._times) - 1)
        return self._times[before] + (positions - before) / self.source.sfreq


class Chain(Processor):
    """Stages applied one after another."""

    def __init__(self, stages: Sequence[Stage], stream: Stream) -> None:
        self.processors: list[Processor] = []
        for stage in stages:
            self.processors.append(stage.bind(stream))
            stream = self.processors[-1].stream
        super().__init__(
            stream,
            lookahead=sum(p.lookahead for p in self.processors),
            memory=sum(p.memory for p in self.processors),
        )

    def push(self, chunk: Any, /) -> list[Chunk]:
        chunks = [chunk]
        for processor in self.processors:
            chunks = [out for c in chunks for out in processor.push(c)]
        return chunks

    def flush(self) -> list[Chunk]:
        chunks: list[Chunk] = []
        for processor in self.processors:
            chunks = [out for c in chunks for out in processor.push(c)] + processor.flush()
        return chunks

    def notes(self) -> list[str]:
        return [note for processor in self.processors for note in processor.notes()]
