"""Keeping the time that a stage learned from out of the model."""

from dataclasses import dataclass, replace

from ..stages.base import Processor, Stage
from ..streams import Chunk, Stream


@dataclass(frozen=True)
class Withhold(Stage):
    """Turn spans of time into gaps.

    Attributes:
        spans: For each run, its (start, stop) pairs in seconds. Further runs begin the list again.

    Example:
        >>> from neurill.engine import Chunk, Stream, denoising
        >>> running = denoising.Withhold([[(1, 3)]]).bind(Stream("eeg", 1, ("Cz",)))
        >>> [out.times.tolist() for out in running.push(Chunk.regular([[0.0]] * 5, 1))]
        [[0.0], [3.0, 4.0]]
    """

    spans: tuple[tuple[tuple[float, ...], ...], ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "spans", tuple(tuple(map(tuple, run)) for run in self.spans))
        if not self.spans or any(len(span) != 2 for run in self.spans for span in run):
            raise ValueError(f"spans={self.spans} must list (start, stop) pairs for each run.")

    def bind(self, stream: Stream) -> Processor:
        return _Withholder(stream, self)


class _Withholder(Processor):
    def __init__(self, stream: Stream, stage: Withhold) -> None:
        super().__init__(stream)
        self._spans, self._run, self._running, self._n_withheld = stage.spans, 0, False, 0

    def push(self, chunk: Chunk, /) -> list[Chunk]:
        self._running |= bool(chunk.valid.any())
        valid = chunk.valid.copy()
        for span in self._spans[self._run % len(self._spans)]:
            valid[slice(*chunk.times.searchsorted(span))] = False
        self._n_withheld += int(chunk.valid.sum() - valid.sum())
        return list(replace(chunk, valid=valid).stretches())

    def flush(self) -> list[Chunk]:
        self._run, self._running = self._run + self._running, False
        return []

    def notes(self) -> list[str]:
        seconds = self._n_withheld / self.stream.sfreq
        return [f"{seconds:,.1f} s served calibration and were left out."] if seconds else []
