"""MNE's Epochs, as one trial each."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ...engine.mne_objects import describe_info
from ...engine.streams import Array, Events, Stream
from ..base import EventList, ReadOptions, Recording, Signal, Source, reading

_BLOCK = 2**20  # values, since each call to MNE costs as much as reading a short epoch


class _Epoch(Signal):
    def __init__(self, stream: Stream, n_times: int, load: Callable[[], Array]) -> None:
        super().__init__(stream, n_times)
        self._load = load

    def read(self, start: int, stop: int) -> Array:
        return self._load()[:, start:stop].T.copy()


def read_epochs(source: Any, options: ReadOptions) -> Recording:
    epochs: Any = source
    path = source if isinstance(source, Path) else Path("Epochs")
    with reading(path, "MNE epochs"), redirect_stdout(io.StringIO()), mne.use_log_level("warning"):
        if source is path:
            epochs = mne.read_epochs(path, preload=False)
        elif not all(proj["active"] for proj in epochs.info["projs"]):
            epochs = epochs.copy().load_data().apply_proj()
        elif not epochs.preload:  # reading them would drop the bad ones from the caller's
            epochs = epochs.copy().drop_bad()
    return Recording(from_epochs(epochs, path))


def from_epochs(epochs: Any, path: Path) -> dict[str, list[Source]]:
    """Times count from each epoch's first sample. Projectors are applied."""
    stream = replace(describe_info(epochs.info), start_time=float(epochs.tmin))
    picks, n_times = np.arange(stream.n_channels), len(epochs.times)
    size = max(_BLOCK // (n_times * stream.n_channels), 1)

    @lru_cache(1)
    def block(start: int) -> Array:
        with reading(path, "MNE epochs"):
            return epochs.get_data(picks, item=slice(start, start + size), verbose="error")

    def load(index: int) -> Array:
        return block(index - index % size)[index % size]

    trials = [_Epoch(stream, n_times, partial(load, i)) for i in range(len(epochs))]
    if not trials:
        raise ValueError(f"{path} holds no epochs: all were dropped.")
    with reading(path, "MNE epochs"):
        epochs.get_data(picks, item=-1, verbose="error")  # the file may be cut short
    return {"signal": [*trials], "events": _events(epochs)}


def _events(epochs: Any) -> list[Source]:
    """Each epoch's own event, with the numbers in its row of the metadata."""
    names = {code: name for name, code in epochs.event_id.items()}
    labels = [names[code] for code in epochs.events[:, 2]]
    table = {} if epochs.metadata is None else epochs.metadata.select_dtypes(["number", "bool"])
    values = {str(name): table[name].to_numpy(float) for name in table}
    events = Events(np.full(len(labels), -epochs.tmin), np.zeros(len(labels)), labels, values)
    stream = replace(EventList.named("events", events).stream, start_time=float(epochs.tmin))
    return [EventList(stream, events.take([i])) for i in range(len(events))]
