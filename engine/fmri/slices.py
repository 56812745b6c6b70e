"""Slice timing correction."""

from dataclasses import dataclass, replace

import numpy as np

from ..stages import Processor, SignalProcessor, Stage
from ..stages.backlog import Backlog
from ..stages.scatter import lanczos
from ..streams import Array, Stream

_LOBES = 3


@dataclass(frozen=True)
class SliceTiming(Stage):
    """Interpolate every slice to the start of its volume, by a 3-lobe Lanczos kernel.

    The run's clock is unchanged. It looks two volumes ahead, and goes before `Realign`.

    Attributes:
        times: Seconds from the start of a volume to each slice; by default those of the file.

    Example:
        >>> from neurill.engine.fmri import SliceTiming
        >>> from neurill.sources import CategoryStudy
        >>> bold = CategoryStudy().stream  # 8 slices, at a TR of 3 s
        >>> SliceTiming([0.25 * k for k in range(8)]).bind(bold).lookahead
        6.0
    """

    times: tuple[float, ...] = ()

    def bind(self, stream: Stream) -> Processor:
        voxels, grid = stream.voxels, stream.grid
        assert grid
        times = np.array(self.times or grid.slice_times) * stream.sfreq
        if not grid.is_volume or not len(times):
            raise ValueError(
                f"{stream.name!r} has no slice times, or is already corrected. Add SliceTiming to "
                "its sidecar, or leave the correction out."
            )
        if len(times) != grid.shape[grid.slice_axis] or not ((times >= 0) & (times < 1)).all():
            raise ValueError(
                f"There are {len(times)} slice times, up to {times.max() / stream.sfreq:g} s, but "
                f"{stream.name!r} needs {grid.shape[grid.slice_axis]}, each in seconds from 0 to "
                f"below its TR of {1 / stream.sfreq:g} s."
            )
        weights = lanczos(np.arange(-_LOBES, _LOBES)[:, None] + times)
        weights = weights.take(voxels[:, grid.slice_axis], axis=1)
        return _Shifter(stream, replace(stream, grid=replace(grid, slice_times=())), weights)


class _Shifter(SignalProcessor):
    def __init__(self, source: Stream, stream: Stream, weights: Array) -> None:
        tr = 1 / source.sfreq
        super().__init__(source, stream, lookahead=(_LOBES - 1) * tr, memory=_LOBES * tr)
        self._weights = weights

    def begin(self, first: Array, start: int) -> None:
        self._held = Backlog(np.tile(first, (_LOBES, 1)))
        self._taps = self._weights.astype(first.dtype)

    def process(self, x: Array) -> Array:
        self._held.append(x)
        rows, n = self._held.rows, len(self._taps)
        out = np.empty((max(len(rows) - n + 1, 0), rows.shape[1]), rows.dtype)
        for t, volume in enumerate(out):
            np.einsum("kc,kc->c", self._taps, rows[t : t + n], out=volume)
        self._held.drop_before(self._held.start + len(out))
        return out

    def end(self) -> Array:
        return self.process(np.tile(self._held.rows[-1], (_LOBES - 1, 1)))
