"""Channels without one finite value. As they are, they would cost every row; as zeros, none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ..engine.denoising import Silence
from ..engine.pipeline import RESPONSE, Pipeline
from ..engine.stages import Pick, Rereference
from ..engine.streams import Array, Chunk, Stream, listed
from ..sources.base import Signal
from ..sources.runs import Run, common_streams


def zero_empty_channels(runs: Sequence[Run], wanted: Stream) -> Sequence[Run]:
    """The runs, in which those of the `wanted` channels of the response are flat instead."""
    empty = _empty_channels(runs, wanted.ch_names)
    return zeroed(runs, empty) if len(empty) < wanted.n_channels else runs


def silenced(pipeline: Pipeline, runs: Sequence[Run]) -> Pipeline:
    """The pipeline, such that no reference takes in or fills a channel that was zeroed."""
    stages, zeros = [*pipeline.response], zeroed_channels(runs[0])
    if zeros and any(isinstance(stage, Rereference) for stage in stages):
        stream = common_streams(runs)[RESPONSE]
        picks = [stage for stage in stages[:1] if isinstance(stage, Pick)]
        stream = stream.pick(picks[0].indices(stream)) if picks else stream
        silence = Silence(tuple(name for name in zeros if name in stream.ch_names))
        if silence not in stages:
            stages.insert(len(picks), silence)
    return replace(pipeline, response=stages)


def zeroed_channels(run: Run) -> list[str]:
    return sorted(run.response.names) if isinstance(run.response, _Zeroed) else []


def zeroed(runs: Sequence[Run], empty: Sequence[str]) -> Sequence[Run]:
    if not empty:
        return runs
    note, names = f"Channels without a finite value are taken as flat: {listed(empty)}.", {*empty}
    return [
        replace(
            run,
            sources=run.sources | {RESPONSE: _Zeroed(run.response, names)},
            notes=[*run.notes, note],
        )
        for run in runs
    ]


def _empty_channels(runs: Sequence[Run], names: Sequence[str]) -> Sequence[str]:
    """The first sample usually settles it. Only the channels still in doubt are read further."""
    for run, size in [(runs[0], 1), *((run, None) for run in runs)]:
        response, empty = run.response, np.ones(len(names), bool)
        for chunk in response.pick(response.stream.indices(names)).chunks(size):
            empty &= ~np.isfinite(chunk.data).any(axis=0)
            if size or not empty.any():
                break
        if not (names := [*compress(names, empty)]):
            break
    return names


class _Zeroed(Signal):
    """A signal whose other channels alone decide which rows are valid."""

    def __init__(self, whole: Signal, names: set[str]) -> None:
        super().__init__(whole.stream, whole.n_times)
        self.offset, self.rate, self.timed = whole.offset, whole.rate, whole.timed
        self._whole, self.names = whole, names
        self._kept = [i for i, name in enumerate(whole.stream.ch_names) if name not in names]

    @property
    def span(self) -> tuple[float, float]:
        return self._whole.span

    def read(self, start: int, stop: int) -> Array:
        return self._widened(self._whole.read_channels(start, stop, self._kept))

    def pick(self, indices: Sequence[int]) -> Signal:
        return _Zeroed(self._whole.pick(indices), self.names)

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        for chunk in self._whole.pick(self._kept).chunks(size):
            yield replace(chunk, data=self._widened(chunk.data))

    def _widened(self, kept: Array) -> Array:
        data = np.zeros((len(kept), self.stream.n_channels), kept.dtype)
        data[:, self._kept] = kept
        return data
