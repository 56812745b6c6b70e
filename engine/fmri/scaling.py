"""Z-scores over a whole run."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..stages import Processor, Stage, Standardize
from ..stages.base import check_width
from ..streams import Chunk, Stream
from .provisional import Provisional


@dataclass(frozen=True)
class ZScore(Provisional):
    """Give each channel mean 0 and variance 1 in each run. One that never varies gives zero.

    A run is held back until it ends; gaps do not divide it.

    Example:
        >>> from neurill.engine import Chunk, Stream, fmri
        >>> running = fmri.ZScore().bind(Stream("rois", 0.5, ("A1",)))
        >>> running.push(Chunk.regular([[10.0], [30.0]], 0.5)), running.flush()[0].data.tolist()
        ([], [[-1.0], [1.0]])
    """

    def bind(self, stream: Stream) -> Processor:
        if stream.kind == "events":
            raise ValueError(f"{stream.name!r} holds events, and ZScore needs a sampled signal.")
        return _Scorer(stream)

    def stand_in(self) -> list[Stage]:
        return [Standardize()]


class _Scorer(Processor):
    def __init__(self, source: Stream) -> None:
        super().__init__(replace(source, units=()), lookahead=math.inf)
        self._held: list[Chunk] = []

    def push(self, chunk: Chunk, /) -> list[Chunk]:
        check_width(self.stream, chunk)
        ended = len(chunk) and self._held and self._held[0].segment != chunk.segment
        out = self.flush() if ended else []
        self._held += chunk.stretches()
        return out

    def flush(self) -> list[Chunk]:
        held, self._held = self._held, []
        if not held:
            return []
        n, level = sum(map(len, held)), held[0].data[0].copy()
        total, squares, runs = np.zeros(len(level)), np.zeros(len(level)), []
        held.reverse()
        while held:  # each input is let go as its copy is made, so the run is held only once
            chunk = held.pop()
            data = chunk.data - level
            total += data.sum(axis=0, dtype=np.float64)
            squares += np.einsum("tc,tc->c", data, data, dtype=np.float64)
            runs.append((replace(chunk, data=data), data))
        sd = np.sqrt(np.maximum(squares / n - (total / n) ** 2, 0))
        gain = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0).astype(level.dtype)
        mean = (total / n).astype(level.dtype)
        for _, data in runs:
            data -= mean
            data *= gain
        return [chunk for chunk, _ in runs]
