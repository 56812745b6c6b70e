"""A table as a recording: events, a signal with one row per sample, or either."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.streams import Array, Events, Stream
from .arrays import FAST_SFREQ, ArraySignal, Entry, from_entries
from .base import EventList, LazyStreams, ReadOptions, Recording, Source
from .bids_tables import sound_files, sound_track
from .events import as_labels, is_clock, is_onset, table_events, unit_of
from .tables import Table, read_table
from .timestamps import Sampling, clock_times, find_sampling

Openers = Mapping[str, Callable[[], Sequence[Source]]]

_MOST_VOLUMES = 3000  # more rows than this are no run of fMRI


def read_tabular(path: Path, options: ReadOptions) -> Recording:
    table = read_table(path, decimal=options.decimal, is_heading=is_onset)
    clock = min(filter(is_clock, table.names), key=lambda n: "sample" in n.lower(), default=None)
    channels = [name for name in table.names if not is_clock(name)]
    if clock is None and not _lists_events(table, options):
        data = _samples(table, channels)
        entry = Entry(data.shape, lambda: data, ch_names=channels if table.has_header else ())
        return from_entries(path, {"data": entry}, options)
    notes: list[str] = []
    openers: dict[str, Callable[[], Sequence[Source]]] = {
        "events": lambda: [EventList.named("events", table_events(table, options, notes.append))]
    }
    if sounds := sound_files(table):
        openers["audio"] = lambda: sound_track(
            table_events(table, options, notes.append, label="stim_file"), sounds, notes
        )
    elif clock and not _has_onsets(table):
        openers = {**_timed_streams(table, clock, options, notes, openers)}
    return Recording(LazyStreams(openers), notes)


def _timed_streams(
    table: Table, clock: str, options: ReadOptions, notes: list[str], events: Openers
) -> Openers:
    """A table with a column of times is a signal, its `events`, or either."""
    others = [name for name in table.names if not is_clock(name)]
    channels = [name for name in others if table.is_numeric(name)]
    texts = [name for name in others if name not in channels]
    marked: Any = ~table.cells[texts].isin(("", "n/a")).to_numpy(bool).all(axis=1)
    if not channels or 2 * marked.sum() > len(marked):
        _refuse_slips(table, texts)
        return events
    times = clock_times(table, clock, options)
    if (sampling := find_sampling(times)) is None:
        return events
    if sampling.sfreq <= 2 and len(times) > _MOST_VOLUMES and _may_be_ms(table, clock, options):
        raise ValueError(
            f"{clock!r} in {table.path} rises by {1 / sampling.sfreq:g} per row and names no unit, "
            "so it may not be in seconds. Give --time-unit s, ms or samples."
        )
    data: Openers = {"data": partial(_timed_signal, table, channels, sampling, notes)}
    if sampling.sfreq < FAST_SFREQ or not (sampling.regular or marked.any()):
        return {**events, **data}
    if not marked.any():
        return data
    _refuse_slips(table, texts)
    labels = [" ".join(row).strip() for row in table.cells[texts].to_numpy()[marked]]
    markers = Events(times[marked], np.zeros(len(labels)), labels).take(np.argsort(times[marked]))
    return {**data, "events": lambda: [EventList.named("events", markers)]}


def _may_be_ms(table: Table, clock: str, options: ReadOptions) -> bool:
    return not (options.time_unit or unit_of(clock)) and table.is_numeric(clock)


def _refuse_slips(table: Table, names: list[str]) -> None:
    """A channel with a few cells of text is no column of labels."""
    for name in names:
        cells = table.column(name)
        if len(cells) > _MOST_VOLUMES and cells.str.match(r"[-+]?\d*[.,]\d").mean() > 0.99:
            table.numbers(name)


def _has_onsets(table: Table) -> bool:
    """Whether a column gives onset times. Beside an envelope, "onsets" is a feature instead."""
    names = [name for name in table.names if is_onset(name) and not is_clock(name)]
    if not names or not all(map(table.is_numeric, table.names)):
        return bool(names)
    if any(name.lower().startswith("dur") for name in table.names):
        return True
    # Times mostly rise from row to row, and a feature falls or rests as often as it rises.
    steps = [np.diff(table.numbers(name)) for name in names]
    return any(len(step) < 500 or (step > 0).sum() > 3 * (step < 0).sum() for step in steps)


def _lists_events(table: Table, options: ReadOptions) -> bool:
    if table.has_header:
        is_signal = options.sfreq is not None and not _has_onsets(table)
        has_onsets = any(map(is_onset, table.names)) and not is_signal
        return has_onsets or any(_is_words(table, name) for name in table.names)
    # Two or three columns of numbers are labels only if they run forward without overlap.
    labels = as_labels(table)
    return labels is not None and (
        not all(map(table.is_numeric, table.names)) or _in_sequence(labels)
    )


def _is_words(table: Table, name: str) -> bool:
    return not table.is_numeric(name) and not table.column(name).str.contains(r"^[-+.]?\d").any()


def _in_sequence(labels: Table) -> bool:
    return bool((labels.numbers("onset")[1:] >= labels.numbers("offset")[:-1]).all())


def _samples(table: Table, channels: list[str]) -> Array:
    if table.cells.empty:
        raise ValueError(f"{table.path} has a header but no rows.")
    return np.column_stack([table.numbers(name) for name in channels])


def _timed_signal(
    table: Table, channels: list[str], sampling: Sampling, notes: list[str]
) -> list[ArraySignal]:
    if not sampling.regular:
        notes.append(
            f"The times of {table.path.name} are uneven; its rows are interpolated to "
            f"{sampling.sfreq:g} Hz."
        )
    data = sampling.place(_samples(table, channels))
    signal = ArraySignal(data, Stream("data", sampling.sfreq, tuple(channels)))
    signal.offset, signal.timed = sampling.start, True
    return [signal]
