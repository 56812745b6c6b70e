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
    if clock and channels and not _has_onsets(table) and all(map(table.is_numeric, channels)):
        times = seconds(table, clock, options)
        table.refuse(clock, ~np.isfinite(times), "is no time. Fill it in, or delete the row")
        if grid := _grid(np.sort(times)):
            if grid[1] >= FAST_SFREQ:
                openers.clear()
            openers["data"] = partial(_timed_signal, table, channels, times, *grid)
    return Recording(LazyStreams(openers), notes)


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
