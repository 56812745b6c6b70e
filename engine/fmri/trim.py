"""Leaving out the ends of each run."""

import math
from collections import deque
from dataclasses import dataclass

from ..stages import Processor, Stage
from ..stages.base import check_width
from ..streams import Chunk, Stream
from .provisional import Provisional


@dataclass(frozen=True)
class Trim(Provisional):
    """Drop each run's first and last seconds. The other samples keep their times.

    Attributes:
        start, end: Seconds, rounded to whole samples.

    Example:
        >>> from neurill.engine import Chunk, Stream, fmri
        >>> running = fmri.Trim(4, 2).bind(Stream("rois", 0.5, ("A1",)))
        >>> running.push(Chunk.regular([[0.0]] * 6, 0.5))[0].times.tolist()
        [4.0, 6.0, 8.0]
    """

    start: float = 20.0
    end: float = 20.0

    def bind(self, stream: Stream) -> Processor:
        if not (0 <= self.start < math.inf and 0 <= self.end < math.inf):
            raise ValueError(f"start={self.start} and end={self.end} s must not be negative.")
        return _Trimmer(stream, round(self.start * stream.sfreq), round(self.end * stream.sfreq))

    def stand_in(self) -> list[Stage]:
        return [Trim(self.start, 0.0)]


class _Trimmer(Processor):
    def __init__(self, stream: Stream, first: int, last: int) -> None:
        super().__init__(stream, lookahead=last / stream.sfreq)
        self._first, self._last = first, last
        self._held: deque[Chunk] = deque()

    def push(self, chunk: Chunk, /) -> list[Chunk]:
        check_width(self.stream, chunk)
        if not len(chunk):
            return []
        if self._held and self._held[0].segment != chunk.segment:
            self.flush()
        self._held.extend(chunk.cut(max(self._first - chunk.start, 0), len(chunk)).stretches())
        out, safe = [], chunk.stop - self._last
        while self._held and self._held[0].start < safe:
            part = self._held.popleft()
            out.append(part.cut(0, safe - part.start))
            if part.stop > safe:
                self._held.appendleft(part.cut(safe - part.start, len(part)))
        return out

    def flush(self) -> list[Chunk]:
        self._held.clear()
        return []
