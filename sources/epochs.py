"""MNE's Epochs, as one trial each."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..engine.mne_objects import describe_info
from ..engine.streams import Array, Events, Stream
from .base import EventList, ReadOptions, Recording, Signal, Source, reading


class _Epoch(Signal):
    def __init__(self, path: Path, epochs: Any, index: int, stream: Stream) -> None:
        super().__init__(stream, len(epochs.times))
        self._path, self._epochs, self._index = path, epochs, index

    def read(self, start: int, stop: int) -> Array:
        with reading(self._path, "MNE epochs"):
            picks = np.arange(self.stream.n_channels)
            data = self._epochs.get_data(picks, item=self._index, verbose="error")[0]
        return np.ascontiguousarray(data.T[start:stop])


def read_epochs(path: Path, options: ReadOptions) -> Recording:
    """Times count from each epoch's first sample. Projectors are applied."""
    with reading(path, "MNE epochs"):
        epochs: Any = mne.read_epochs(path, preload=False, verbose="error")
        stream = replace(describe_info(epochs.info), start_time=float(epochs.tmin))
        trials = [_Epoch(path, epochs, i, stream) for i in range(len(epochs))]
    if not trials:
        raise ValueError(f"{path} holds no epochs: all were dropped.")
    trials[-1].read(0, 1)
    return Recording({"signal": [*trials], "events": _events(epochs)})


def _events(epochs: Any) -> list[Source]:
    """Each epoch's own event, with the numbers in its row of the metadata."""
    names = {code: name for name, code in epochs.event_id.items()}
    labels = [names[code] for code in epochs.events[:, 2]]
    table = {} if epochs.metadata is None else epochs.metadata.select_dtypes(["number", "bool"])
    values = {str(name): table[name].to_numpy(float) for name in table}
    events = Events(np.full(len(labels), -epochs.tmin), np.zeros(len(labels)), labels, values)
    stream = replace(EventList.named("events", events).stream, start_time=float(epochs.tmin))
    return [EventList(stream, events.take([i])) for i in range(len(events))]
