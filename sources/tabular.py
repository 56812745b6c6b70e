"""A table as a recording: events, a signal with one row per sample, or either."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..engine.streams import Array, Stream
from .arrays import FAST_SFREQ, ArraySignal, Entry, from_entries
from .base import EventList, LazyStreams, ReadOptions, Recording, Source
from .events import as_labels, is_clock, is_onset, seconds, table_events
from .tables import Table, read_table


def read_tabular(path: Path, options: ReadOptions) -> Recording:
    table = read_table(path, decimal=options.decimal, is_heading=is_onset)
    clock = next(filter(is_clock, table.names), None)
    channels = [name for name in table.names if not is_clock(name)]
    openers: dict[str, Callable[[], Sequence[Source]]] = {
        "events": lambda: [EventList.named("events", table_events(table, options))]
    }
    if table.has_header and any(map(is_onset, channels)):
        return Recording(LazyStreams(openers))
    if clock is None:
        # Two or three columns of numbers are labels only if they run forward without overlap.
        labels = as_labels(table)
        if labels and (not all(map(table.is_numeric, channels)) or _in_sequence(labels)):
            return Recording(LazyStreams(openers))
        if not all(map(table.is_numeric, channels)) and table.has_header:
            _explain(table, channels, options)
        data = _samples(table, channels)
        entry = Entry(data.shape, lambda: data, ch_names=channels if table.has_header else ())
        return from_entries(path, {"data": entry}, options)
    if channels and all(map(table.is_numeric, channels)):
        times = seconds(table, clock, options)
        table.refuse(clock, ~np.isfinite(times), "is no time. Fill it in, or delete the row")
        if grid := _grid(np.sort(times)):
            if grid[1] >= FAST_SFREQ:
                openers.clear()
            openers["data"] = partial(_timed_signal, table, channels, times, *grid)
    return Recording(LazyStreams(openers))


def _explain(table: Table, channels: list[str], options: ReadOptions) -> None:
    """Refuse a table with a column of words as events without onsets, rather than as a signal."""
    if any(not table.column(name).str.contains(r"^[-+.]?\d").any() for name in channels):
        table_events(table, options)


def _in_sequence(labels: Table) -> bool:
    return bool((labels.numbers("onset")[1:] >= labels.numbers("offset")[:-1]).all())


def _samples(table: Table, channels: list[str]) -> Array:
    if table.cells.empty:
        raise ValueError(f"{table.path} has a header but no rows.")
    return np.column_stack([table.numbers(name) for name in channels])


def _grid(times: Array) -> tuple[Array, float] | None:
    """Each row's sample index and the rate, if the times are regular apart from a few gaps."""
    steps = np.diff(times)
    if len(steps) < 2 or steps.min() <= 0:
        return None
    # Rounded timestamps make single steps uneven, so gaps are measured in their mean.
    usual = steps[steps < 1.75 * np.median(steps)]
    counts = np.rint(steps / usual.mean()).astype(int)
    if counts.min() < 1 or np.mean(counts == 1) < 0.9 or counts.sum() > 10 * len(times):
        return None
    indices = np.concatenate([[0], np.cumsum(counts)])
    return indices, float(f"{1 / np.polyfit(indices, times - times[0], 1)[0]:.9g}")


def _timed_signal(
    table: Table, channels: list[str], times: Array, indices: Array, sfreq: float
) -> list[ArraySignal]:
    data = np.full((indices[-1] + 1, len(channels)), np.nan)
    data[indices] = _samples(table, channels)[np.argsort(times)]
    signal = ArraySignal(data, Stream("data", sfreq, tuple(channels)))
    signal.offset, signal.timed = float(times.min()), True
    return [signal]
