"""Processors that learn from the opening seconds of a stream."""

import math
from collections.abc import Callable

import numpy as np

from ..stages.base import Processor, check_width
from ..streams import Array, Chunk, Stream

# Gives the processor that these gapless arrays call for, and adds its remarks to the second list.
Learn = Callable[[list[Array], list[str]], Processor]


class OpeningLearner(Processor):
    """Holds back the first valid samples, learns from them, then lets them and all others through.

    Only the opening waits. What was learned stays across gaps and runs. A run that ends sooner is
    served by the data so far, and the next one goes on collecting.
    """

    def __init__(
        self, source: Stream, stream: Stream, seconds: float, learn: Learn, *, reach: float = 0.0
    ) -> None:
        if source.kind == "events":
            raise ValueError(f"{source.name!r} holds events, and only signals can be denoised.")
        if not 0 < seconds < math.inf:
            raise ValueError(f"calibration={seconds} must be a positive number of seconds.")
        self.source, self._missing = source, math.ceil(seconds * source.sfreq)
        super().__init__(stream, lookahead=self._missing / source.sfreq + reach, memory=reach)
        self._learn = learn
        self._stretches: list[list[Array]] = []
        self._held: list[Chunk] = []
        self._inner: Processor | None = None
        self._notes: list[str] = []

    def push(self, chunk: Chunk, /) -> list[Chunk]:
        if self._inner and not self._missing:
            return self._inner.push(chunk)
        check_width(self.source, chunk)
        for part in chunk.stretches():
            if self._missing:
                last = self._held[-1] if self._held else None
                if not last or (last.segment, last.stop) != (part.segment, part.start):
                    self._stretches.append([])
                self._stretches[-1].append(part.data[: self._missing])
                self._missing = max(self._missing - len(part), 0)
            self._held.append(part)
        return [] if self._missing else self._release()

    def flush(self) -> list[Chunk]:
        out = self._release() if self._held else []
        return out + self._inner.flush() if self._inner else out

    def notes(self) -> list[str]:
        return self._notes + (self._inner.notes() if self._inner else [])

    def _release(self) -> list[Chunk]:
        stretches = [np.concatenate(p) if len(p) > 1 else p[0] for p in self._stretches]
        self._notes = []
        inner = self._inner = self._learn(stretches, self._notes)
        if not self._missing:
            self._stretches = []
        held, self._held = self._held, []
        return [out for chunk in held for out in inner.push(chunk)]
