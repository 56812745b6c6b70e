"""A table as a recording: events, a signal with one row per sample, or either."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..engine.streams import Events, Stream, listed
from .arrays import FAST_SFREQ, ArraySignal, Entry, from_entries
from .base import EventList, LazyStreams, ReadOptions, Recording, Source
from .bids_tables import sound_files, sound_track
from .cells import Table
from .events import as_labels, is_clock, is_onset, onset_columns, table_events, timed_by, unit_of
from .tables import read_table
from .timestamps import Sampling, clock_times, find_sampling

Openers = Mapping[str, Callable[[], Sequence[Source]]]

_MOST_VOLUMES = 3000  # more rows than this are no run of fMRI


def read_tabular(path: Path, options: ReadOptions) -> Recording:
    table = _as_fsl_events(read_table(path, decimal=options.decimal, is_heading=is_onset))
    clocks = [name for name in table.names if is_clock(name)] if table.has_header else []
    clock = min(clocks, key=lambda name: "sample" in name.lower(), default=None)
    others, notes = [name for name in table.names if name not in clocks], list[str]()
    if clock is None and not _lists_events(table, options):
        channels = _channels(table, others, notes)
        data = table.matrix(channels)
        entry = Entry(data.shape, lambda: data, ch_names=channels if table.has_header else ())
        return replace(from_entries(path, {"data": entry}, options), notes=notes)

    def events(name: str, own: Table) -> Callable[[], Sequence[Source]]:
        return lambda: [EventList.named(name, table_events(own, options, notes.append))]

    openers = {"events": events("events", table)}
    if len(onsets := onset_columns(table)) > 1 and _has_onsets(table):
        openers = {name: events(name, timed_by(table, name)) for name in onsets}
    elif sounds := sound_files(table):
        openers["audio"] = lambda: sound_track(
            table_events(table, options, notes.append, label="stim_file"), sounds, notes
        )
    elif clock and not _has_onsets(table):
        openers = {**_timed_streams(table, clock, others, options, notes, openers)}
    return Recording(LazyStreams(openers), notes)


def _channels(table: Table, names: list[str], notes: list[str]) -> list[str]:
    """All but the columns of words. A channel with a slip stays, and is refused with its line."""
    worded = [name for name in names if _is_words(table, name)]
    if worded == names or not worded:
        return names
    notes.append(f"The text in {listed(worded)} of {table.path.name} is no part of its signal.")
    return [name for name in names if name not in worded]


def _timed_streams(
    table: Table,
    clock: str,
    others: list[str],
    options: ReadOptions,
    notes: list[str],
    events: Openers,
) -> Openers:
    """A table with a column of times is a signal, its `events`, or either."""
    filled = [name for name in others if not table.missing(name).all()]
    channels = [name for name in filled if table.is_numeric(name) or _has_slips(table, name)]
    texts = [name for name in filled if name not in channels]
    marked = ~np.all([np.ones(len(table), bool), *map(table.missing, texts)], axis=0)
    if not channels:
        return events
    times = clock_times(table, clock, options)
    if (sampling := find_sampling(times)) is None:
        return events
    data: Openers = {"data": partial(_timed_signal, table, channels, sampling, notes)}
    steady = sampling.regular and sampling.sfreq >= FAST_SFREQ
    if 2 * marked.sum() > len(marked):  # a remark on most rows marks no moments
        return {**events, **data} if steady else events
    if sampling.sfreq <= 2 and len(times) > _MOST_VOLUMES and _may_be_ms(table, clock, options):
        raise ValueError(
            f"{clock!r} in {table.path} rises by {1 / sampling.sfreq:g} per row and names no unit, "
            "so it may not be in seconds. Give --time-unit s, ms or samples."
        )
    if sampling.sfreq < FAST_SFREQ or not (sampling.regular or marked.any()):
        return {**events, **data}
    if not marked.any():
        return data
    rows = zip(*(table.columns[name][marked] for name in texts), strict=True)
    labels = [" ".join(row).strip() for row in rows]
    markers = Events(times[marked], np.zeros(len(labels)), labels).take(np.argsort(times[marked]))
    return {**data, "events": lambda: [EventList.named("events", markers)]}


def _may_be_ms(table: Table, clock: str, options: ReadOptions) -> bool:
    return not (options.time_unit or unit_of(clock)) and table.is_numeric(clock)


def _has_slips(table: Table, name: str) -> bool:
    """A channel with a few cells of text is no column of labels."""
    return bool(table.text(name).str.match(r"[-+]?\d*[.,]\d").mean() > 0.9)


def _as_fsl_events(table: Table) -> Table:
    """Name FSL's three bare columns: onsets that rise from row to row, durations and weights."""
    if table.has_header or len(table.names) != 3 or not all(map(table.is_numeric, table.names)):
        return table
    onsets, durations, _ = table.matrix(table.names).T
    rising = (np.diff(onsets) > 0).all() and (durations >= 0).all() and onsets[0] >= 0
    # Audacity's second column is an end, and a signal's does not fit between its times.
    fits = (durations < onsets).any() and (durations[:-1] <= np.diff(onsets)).all()
    if not (rising and fits and len(table) > 2):
        return table
    names = dict(zip(table.names, ("onset", "duration", "weight"), strict=True))
    return replace(table.renamed(names), has_header=True)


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
        if not is_signal and any(map(is_onset, table.names)):
            return True
        return (all if is_signal else any)(_is_words(table, name) for name in table.names)
    # Two or three columns of numbers are labels only if they run forward without overlap.
    labels = as_labels(table)
    return labels is not None and (
        not all(map(table.is_numeric, table.names)) or _in_sequence(labels)
    )


def _is_words(table: Table, name: str) -> bool:
    if table.is_plain(name) or table.is_numeric(name):
        return False
    return not table.text(name).str.contains(r"^[-+.]?\d").any()


def _in_sequence(labels: Table) -> bool:
    return bool((labels.numbers("onset")[1:] >= labels.numbers("offset")[:-1]).all())


def _timed_signal(
    table: Table, channels: list[str], sampling: Sampling, notes: list[str]
) -> list[ArraySignal]:
    if not sampling.regular:
        notes.append(
            f"The times of {table.path.name} are uneven; its rows are interpolated to "
            f"{sampling.sfreq:g} Hz."
        )
    data = sampling.place(table.matrix(channels))
    signal = ArraySignal(data, Stream("data", sampling.sfreq, tuple(channels)))
    signal.offset, signal.timed = sampling.start, True
    return [signal]
