"""XDF files, as LabRecorder writes them."""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.streams import Array
from ..base import LazyStreams, ReadOptions, Recording, Signal, Source, reading
from ..limits import check_file
from ..trigger_channels import trigger_streams
from .lsl_headers import Header, distinct
from .stamped import Log

_JUMP = 1.0  # seconds by which a clock must change to count as another
_BRAIN = {"eeg", "mag", "grad", "ecog", "seeg"}


def read_xdf(path: Path, options: ReadOptions) -> Recording:
    """Read every stream into memory. Time 0 is the first sample of the brain signal."""
    import pyxdf

    check_file(path)
    notes = options.notes
    with reading(path, "an XDF file"), _WholeChunks(path) as file:
        raw, _ = pyxdf.load_xdf(
            io.BufferedReader(file), synchronize_clocks=False, dejitter_timestamps=False
        )
        headers = [Header(stream["info"]) for stream in raw]
    if file.n_cut:
        notes.append(
            f"{path.name} is cut short or damaged; its last {file.n_cut:,} bytes are lost."
        )
    logs = []
    names = distinct([header.stream.name for header in headers])
    for name, header, stream in zip(names, headers, raw, strict=True):
        stamps, data = stream["time_stamps"], header.convert(stream.pop("time_series"))
        corrections = _corrections(stream) - [0, header.lag, 0]
        logs.append(Log.of(replace(header.stream, name=name), data, stamps, corrections))
        notes += header.notes
    filled = [log for log in logs if log.n_times]
    signals = [log for log in filled if log.stream.kind == "signal"]
    brain = [log for log in signals if _BRAIN & set(log.stream.ch_types)] or signals
    origin = min((log.start for log in brain or filled), default=0.0)
    candidates = {"response": brain, "stimulus": [log for log in filled if log not in brain]}
    roles = {role: found[0].stream.name for role, found in candidates.items() if len(found) == 1}
    streams: dict[str, list[Source]] = {log.stream.name: log.sources(origin, notes) for log in logs}
    openers: dict[str, Any] = {name: partial(streams.__getitem__, name) for name in streams}
    recording = Recording(LazyStreams(openers), notes, roles)
    if response := [s for s in streams.get(roles.get("response", ""), []) if isinstance(s, Signal)]:
        for name, read in trigger_streams(recording, response).items():
            openers.setdefault(name, read)
    return recording


class _WholeChunks(io.FileIO):
    """A file up to the end of its last whole chunk. pyxdf makes up the rest of a cut sample."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._end, size = 4, path.stat().st_size
        while self.seek(self._end) < size:
            width, *_ = head = self.read(9)
            end = self._end + 1 + width + int.from_bytes(head[1 : 1 + width], "little")
            if width not in (1, 4, 8) or end > size or end < self._end + 1 + width + 2:
                break
            self._end = end
        self.n_cut = max(size - self._end, 0)
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        return super().readinto(memoryview(buffer)[: max(self._end - self.tell(), 0)])


def _corrections(stream: dict[str, Any]) -> Array:
    """For each measured offset, the first row that it applies to, as in a live recording.

    A sender that restarts has another clock. Its first samples come before that clock's first
    measurement, so each run of stamps takes the measurements that were made nearest to it.
    """
    stamps = stream["time_stamps"]
    times, values = np.array(stream["clock_times"]), np.array(stream["clock_values"])
    if not len(times) or not len(stamps):
        return np.zeros((1, 3))
    clocks = np.split(np.arange(len(times)), np.flatnonzero(np.abs(np.diff(values)) > _JUMP) + 1)
    starts = [0, *(np.flatnonzero(np.abs(np.diff(stamps)) > _JUMP) + 1)]
    rows: dict[int, tuple[float, int]] = {}
    current = 0
    for start, stop in zip(starts, [*starts[1:], len(stamps)], strict=True):
        if start and stamps[start] < stamps[start - 1] - _JUMP:
            current = min(current + 1, len(clocks) - 1)
        away = [np.abs(times[own] - stamps[start]).min() for own in clocks[current:]]
        current += next(i for i, seconds in enumerate(away) if seconds <= min(away) + 10)
        own, run = clocks[current], np.maximum.accumulate(stamps[start:stop])
        rows[start] = float(values[own[0]]), current
        for row, value in zip(start + run.searchsorted(times[own]), values[own], strict=True):
            if row < stop:
                rows[int(row)] = value, current
    return np.array([(row, *timing) for row, timing in sorted(rows.items())], float)
