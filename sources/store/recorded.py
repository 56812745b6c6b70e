"""A live run, read back exactly as it arrived."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...engine import layout
from ...engine.run import Delivery
from ...engine.streams import Array, Stream
from ...engine.timing.batches import Batch
from ...engine.timing.timeline import Timeline
from ..base import existing, reading
from ..formats.stamped import Log
from ..pairing import open_runs, own_stimuli
from ..runs import Run
from .chunk_files import complete
from .reading import open_store, read_log, read_rows, stream_groups
from .results import read_attributes

_PULLS_AT_ONCE = 2**15


def can_be_rerun(path: Path | str, *, with_sounds: bool = False) -> bool:
    """Whether this is a live recording that holds the settings of its run."""
    try:
        settings: Any = open_store(path).attrs.get(layout.SESSION)
    except (OSError, ValueError):
        return False
    return bool(settings and (settings["sounds"] or not with_sounds))


def recorded_run(
    path: Path | str, *, sounds: Path | None = None, delay: float = 0.0, **options: Any
) -> Run:
    """A live recording with all its stimuli, but with these sounds and this delay."""
    (run,) = open_runs([path], own_stimuli(Path(path)), sounds=sounds, delay=delay, **options)
    return run


class LiveRecording:
    """What a `Recorder` wrote.

    Attributes:
        streams: By role, as the live run saw them.
        attrs: The root's attributes.
        has_result: Whether its run ended with a fitted model.
    """

    def __init__(self, path: Path | str) -> None:
        self._path = existing(path)
        root: Any = open_store(path)
        if layout.ROLES not in root.attrs:
            raise ValueError(f"{path} is not a live recording. Give it as `response` instead.")
        self.attrs, self._live = read_attributes(path), root[layout.LIVE]
        self.has_result = layout.RESULT in root and bool(root[layout.RESULT].attrs)
        with reading(path, "a neurill store"):
            self._logs = {name: read_log(self._path, g) for name, g in stream_groups(root).items()}
        roles = self.attrs[layout.ROLES]
        self.streams = {role: self._logs[name].stream for role, name in roles.items()}

    def deliveries(self, inputs: Mapping[str, Stream]) -> Iterator[Delivery]:
        """Those of the live run, piece for piece, if `inputs` are the same."""
        timeline = Timeline(self.streams, inputs, allowance=self.attrs[layout.ALLOWANCE])
        for batch in self._batches():
            yield from timeline.push(batch)
        yield from timeline.flush()

    def array(self, name: str) -> Array | None:
        """All that was given to `Recorder.append` under this name; None if nothing was."""
        with reading(self._path, "a neurill store"):
            return complete(self._live[name])[:] if name in self._live else None

    def records(self, name: str) -> list[Any]:
        """All that was given to `Recorder.record` under this name."""
        texts = self.array(name)
        return [] if texts is None else [json.loads(text) for text in texts.tolist()]

    def _batches(self) -> Iterator[Batch]:
        cursors = [_Cursor(self._logs[name]) for name in sorted(self._logs)]
        pulls = self._live.get(layout.PULLS)
        n_pulls = 0 if pulls is None else pulls.shape[0]
        for start in range(0, n_pulls, _PULLS_AT_ONCE):
            rows = read_rows(self._path, pulls, start, min(start + _PULLS_AT_ONCE, n_pulls))
            for stream, n_times in rows.tolist():
                if (batch := cursors[stream].take(n_times)) is None:
                    return  # the run was killed before these rows reached the disk
                yield batch


class _Cursor:
    """Gives a log's rows in small batches, from large reads."""

    def __init__(self, log: Log) -> None:
        self._log, self._row = log, 0
        self._size = max(2**19 // max(log.stream.n_channels, 16), 1)
        self._start = self._stop = 0
        self._changes = log.corrections[:, 0].astype(int)

    def take(self, n_times: int) -> Batch | None:
        log, start, stop = self._log, self._row, self._row + n_times
        if stop > log.n_times:
            return None
        if stop > self._stop:
            self._start, self._stop = start, min(max(stop, start + self._size), log.n_times)
            self._data, self._stamps = log.data(start, self._stop), log.stamps(start, self._stop)
        self._row, rows = stop, slice(start - self._start, stop - self._start)
        _, correction, connection = log.corrections[self._changes.searchsorted(start, "right") - 1]
        return Batch(
            log.stream.name, self._data[rows], self._stamps[rows], correction, int(connection)
        )
