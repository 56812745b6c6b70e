"""A scanner's finished export folder as a recording."""

from functools import partial
from pathlib import Path

import numpy as np

from ...engine.fmri import Volume
from ...engine.streams import Array
from ..base import LazyStreams, ReadOptions, Recording, Signal
from ..datasets.bids import is_bids
from .series import Folder, Series, companions


class SeriesSignal(Signal):
    """The volumes of one series in order; a missing one is a gap."""

    def __init__(self, series: Series, sfreq: float | None, notes: list[str]) -> None:
        self._series, self._numbers = series, series.span()
        super().__init__(series.stream(sfreq, notes), len(self._numbers))
        notes += series.notes([n for n in self._numbers if n not in series.volumes])

    def read(self, start: int, stop: int) -> Array:
        numbers = self._numbers[start:stop]
        rows = np.full((len(numbers), self.stream.n_channels), np.nan, np.float32)
        for row, number in zip(rows, numbers, strict=True):
            if number in self._series.volumes:
                row[:] = self._series.row(number, self.stream)
        return rows

    def files(self) -> list[list[Path]]:
        """The files of each volume."""
        volumes = [self._series.volumes.get(number, []) for number in self._numbers]
        return [[f for p in parts for f in (p.path, *companions(p.path))] for parts in volumes]


def read_scanner_folder(path: Path, options: ReadOptions) -> Recording:
    """A stream for each series of several volumes, named by its number."""
    if is_bids(path):
        raise ValueError(f"{path} is a BIDS folder. `neurill info` lists its runs; name one.")
    folder, notes = _finished(path), options.notes
    if folder.n_unreadable:
        notes.append(f"{folder.n_unreadable:,} files are incomplete or no volumes; left out.")
    scans = [series for series in folder.series if len(series.volumes) > 1] or folder.series

    def signals(series: Series) -> list[SeriesSignal]:
        return [SeriesSignal(series, options.sfreq, notes)]

    return Recording(LazyStreams({str(s.label): partial(signals, s) for s in scans}), notes)


def first_volume(path: Path) -> Volume:
    """The earliest volume of a folder's only series."""
    folder = _finished(path)
    if len(folder.series) > 1:
        raise ValueError(f"The folder holds {folder.contents()}. Give one with a single series.")
    series = folder.series[0]
    image = series.load(min(series.volumes))
    return Volume(image.data.astype(np.float32), image.grid.matrix)


def _finished(path: Path) -> Folder:
    folder = Folder(path)
    folder.poll(finished=True)
    if not folder.series:
        raise ValueError(
            "The folder holds no complete volume. It needs DICOM files, or one numbered NIfTI or "
            "PAR/REC file for each volume."
        )
    return folder
