"""A table as a recording: events, a signal with one row per sample, or either."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...engine.streams import Events, Stream, listed
from ..base import EventList, LazyStreams, ReadOptions, Recording, Source
from ..channel_types import type_by_name
from ..datasets.bids_tables import sound_files, sound_track
from ..formats.arrays import FAST_SFREQ, ArraySignal, Entry, from_entries
from .cells import Table
from .events import NO_UNIT, is_clock, is_onset, onset_columns, open_table, table_events, unit_of
from .reader import Tabular
from .timestamps import Sampling, clock_times, find_sampling

Openers = Mapping[str, Callable[[], Sequence[Source]]]

_MOST_VOLUMES = 3000  # more rows than this are no run of fMRI
_RATE = re.compile(r"(?im)^\W*sampl(?:e|ing)[ _](?:rate|frequency)[ :=,;\t]+([1-9][\d.]*\d) *Hz")


def read_tabular(source: Tabular, options: ReadOptions) -> Recording:
    table, notes = open_table(source, options), options.notes
    path = table.path

    def events(name: str, chosen: str = "") -> Sequence[Source]:
        return [EventList.named(name, table_events(table, options, notes.append, chosen=chosen))]

    openers: Openers = {"events": partial(events, "events")}
    if sounds := sound_files(table):
        played = partial(table_events, table, options, notes.append, label="stim_file")
        openers = {**openers, "audio": lambda: sound_track(played(), sounds, notes)}
    if table.time_unit or _has_onsets(table):
        # Where several things are timed each is a stream, and a log's only one has its name too.
        each = {name: partial(events, name, name) for name in onset_columns(table)}
        named = {name: opener for name, opener in each.items() if "." in name}
        return Recording(LazyStreams(each if len(each) > 1 else {**openers, **named}), notes)

    clocks = [name for name in table.names if is_clock(name)]
    others = [n for n in table.names if n not in clocks and n.lower() != "sample index"]
    if table.has_header and others[:1] in (["column1"], ["index"]) and table.is_numeric(others[0]):
        others = others[1:] if (np.diff(table.numbers(others[0])) == 1).all() else others
    worded = [name for name in others if not table.is_mostly_numeric(name)]
    channels = [name for name in others if name not in worded]
    sfreq = float(stated[1]) if (stated := _RATE.search(table.title)) else None
    if clocks and channels:
        clock = min(clocks, key=lambda name: [w in name.lower() for w in ("sample", "formatted")])
        sampling = _sampling(table, clock, replace(options, sfreq=sfreq or options.sfreq))
        if sampling and (sampling.regular or not sfreq):
            return Recording(LazyStreams(_timed(table, others, sampling, notes, openers)), notes)
    labelled = table.has_header and any(_are_labels(table, name) for name in worded)
    listing = not options.sfreq and (labelled or any(map(is_onset, table.names)))
    if not channels or (not sfreq and (clocks or listing)):
        return Recording(LazyStreams(openers), notes)
    if worded:
        notes.append(f"In {path.name}, {listed(worded)} holds no samples, and is left out.")
    data = table.matrix(channels)
    entry = Entry(data.shape, lambda: data, sfreq, channels if table.has_header else ())
    return from_entries(path, {"data": entry}, options)


def _sampling(table: Table, clock: str, options: ReadOptions) -> Sampling | None:
    sampling = find_sampling(clock_times(table, clock, options))
    bare = not (options.time_unit or unit_of(clock)) and table.is_numeric(clock)
    if sampling and sampling.rate <= 2 and len(table) > _MOST_VOLUMES and bare:
        step = 1 / sampling.rate
        raise ValueError(f"{clock!r} in {table.path} rises by {step:g} per row and {NO_UNIT}")
    return sampling


def _timed(
    table: Table, names: list[str], sampling: Sampling, notes: list[str], events: Openers
) -> Openers:
    """A table with a column of times is a signal, its `events`, or either."""
    fast = sampling.rate >= FAST_SFREQ
    # Between markers that are words, some recorders write 0.
    worded = [n for n in names if fast and type_by_name(n) == "stim" and not table.is_numeric(n)]
    cleared = {n: table.text(n).replace(["0", "0.0"], "").to_numpy(object) for n in worded}
    table = replace(table, columns={**table.columns, **cleared})
    shares = {name: share for name in names if (share := 1 - table.missing(name).mean())}
    channels = [name for name in shares if name not in worded and table.is_mostly_numeric(name)]
    for name in [name for name in channels if fast and shares[name] <= 0.1]:
        if not table.text(name).str.contains(r"[.,]\d*[1-9]").any():  # codes, now and then
            channels.remove(name)
    marks = [name for name in shares if shares[name] <= 0.5 and name not in channels]
    labelled = any(_are_labels(table, name) for name in shares.keys() - {*channels, *marks})
    if not channels or (labelled and not (fast and sampling.regular)):
        return events
    data: Openers = {"data": partial(_timed_signal, table, channels, sampling, notes)}
    if labelled or not fast or not (sampling.regular or marks):
        return {**events, **data}
    if not marks:
        return data
    marked = ~np.all([table.missing(name) for name in marks], axis=0)[sampling.rows]
    cells = [table.text(name).replace("n/a", "")[sampling.rows[marked]] for name in marks]
    labels = [" ".join(row).strip() for row in zip(*cells, strict=True)]
    onsets = sampling.start + sampling.positions[marked] / sampling.rate
    markers = EventList.named("events", Events(onsets, np.zeros(len(labels)), labels))
    return {**data, "events": lambda: [markers]}


def _are_labels(table: Table, name: str) -> bool:
    """Whether text tells the rows apart. A date does not, nor a remark that rarely changes."""
    cells = table.text(name).to_numpy()
    varied = 50 * (1 + (cells[1:] != cells[:-1]).sum()) > len(cells)
    return name == "trial_type" or (varied and not re.match(r"\d+[-/:.]\d", "".join(cells[:1])))


def _has_onsets(table: Table) -> bool:
    """Whether a column gives onset times. Beside an envelope, "onsets" is a feature instead."""
    names = [name for name in table.names if is_onset(name) and not is_clock(name)]
    if not names or len(table) < 500 or any(n.lower().startswith("dur") for n in table.names):
        return bool(names)
    if not all(map(table.is_numeric, names)):
        return any(table.text(name).nunique() > 1 for name in names)
    # Times mostly rise from row to row, and a feature falls or rests as often as it rises.
    steps = [np.diff(times[~np.isnan(times)]) for times in map(table.numbers, names)]
    labelled = any(_are_labels(table, n) for n in table.names if not table.is_mostly_numeric(n))
    return labelled or any((step > 0).sum() > 3 * (step < 0).sum() for step in steps)


def _timed_signal(
    table: Table, channels: list[str], sampling: Sampling, notes: list[str]
) -> list[ArraySignal]:
    name, rate = table.path.name, sampling.rate
    if not sampling.regular:
        notes.append(f"The times of {name} are uneven; its rows are interpolated to {rate:g} Hz.")
    # A rate that differs from a whole one by a clock's drift is that one, which runs can share.
    sfreq = float(round(rate)) if abs(round(rate) / rate - 1) < 5e-4 else rate
    data = sampling.place(table.matrix(channels))
    # OpenBCI's other columns, such as a photodiode's, would pass for a response.
    types = tuple("eeg" if own.startswith("EXG Channel") else "misc" for own in channels)
    signal = ArraySignal(data, Stream("data", sfreq, tuple(channels), types), timed=True)
    signal.offset, signal.rate = sampling.start, rate
    return [signal]
