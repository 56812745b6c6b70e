"""The trigger channels inside a signal, as streams of events."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..engine.streams import Array, Stream
from ..engine.timing.triggers import (
    TriggerReader,
    TriggerRules,
    as_levels,
    level_changes,
    trigger_settings,
)
from .base import EventList, LazyStreams, Recording, Signal, Source
from .channel_types import type_by_name
from .formats.arrays import FAST_SFREQ

TRIGGERS = "triggers"
_UNTYPED = ("misc", "eeg")
_COMBINED = ("sti101", "sti 014", "status", "uppt001", "trigger")


def trigger_channels(stream: Stream) -> list[str]:
    """The channel that combines all lines or, without one, each."""
    stims = [n for n, kind in zip(stream.ch_names, stream.ch_types, strict=True) if kind == "stim"]
    return [name for usual in _COMBINED for name in stims if name.lower() == usual][:1] or stims


def channel_names(text: str, stream: Stream) -> list[str]:
    """What follows the colon of FILE:CHANNEL or FILE:A,B."""
    return [text] if text in stream.ch_names else text.split(",")


def is_trigger(chosen: Stream, rules: str | None) -> bool:
    """Whether it is one trigger channel, or any other one that the rules declare to be that."""
    return chosen.ch_types == ("stim",) or is_declared(chosen, rules)


def is_declared(chosen: Stream, rules: str | None) -> bool:
    single = chosen.kind == "signal" and chosen.n_channels == 1
    return single and "auto" in trigger_settings(rules)


def as_stim(stream: Stream, names: Collection[str]) -> Stream:
    """With these channels typed as stimuli, which keeps them out of the default response."""
    channels = zip(stream.ch_names, stream.ch_types, strict=True)
    return replace(stream, ch_types=tuple("stim" if n in names else kind for n, kind in channels))


def trigger_streams(
    recording: Recording, trials: Sequence[Signal]
) -> dict[str, Callable[[], Sequence[Source]]]:
    """An opener for "triggers", or for "triggers NAME" of each among several channels."""
    channels = trigger_channels(trials[0].stream)
    names = [TRIGGERS] if len(channels) == 1 else [f"{TRIGGERS} {own}" for own in channels]
    return {
        name: partial(read_triggers, recording, trials, channel, name)
        for name, channel in zip(names, channels, strict=True)
    }


def with_triggers(recording: Recording) -> Recording:
    """Find the trigger channels of a table or an array, which only their names mark."""
    streams, trials = recording.streams, []
    name, *others = [*streams] or ["events"]
    if name != "events" and (not others or (name, others) == ("data", ["events"])):
        with suppress(ValueError):  # whoever wants the stream is told
            trials = [trial for trial in streams[name] if isinstance(trial, Signal)]
    if not trials or (stream := trials[0].stream).sfreq < FAST_SFREQ:
        return recording
    channels = zip(stream.ch_names, stream.ch_types, strict=True)
    named = [n for n, kind in channels if kind in _UNTYPED and type_by_name(n) == "stim"]
    if len({*named, *trigger_channels(stream)}) in (0, stream.n_channels):
        return recording
    for trial in trials:
        trial.stream = as_stim(trial.stream, named)
    openers = {own: partial(streams.__getitem__, own) for own in streams}
    both = LazyStreams(openers | trigger_streams(recording, trials))
    # Beside another file's response, its columns are features as they are.
    roles = {"stimulus": "events" if others else name, **recording.roles}
    return replace(recording, streams=both, roles=roles)


def read_triggers(
    recording: Recording, trials: Sequence[Signal], channel: str, name: str = TRIGGERS
) -> list[EventList]:
    """Each trial's events in this channel, by the known rules and those that suit all trials."""
    settings, notes = trigger_settings(recording.trigger_rules), recording.notes
    recording.used.add("triggers")
    found = [_levels(trial.pick(trial.stream.indices([channel]))) for trial in trials]
    values, lengths, _ = np.hstack(found)
    finite, n_times = values[np.isfinite(values)], lengths.sum()
    scale = _scale(finite, n_times)
    if (threshold := _threshold(finite * scale, n_times)) is not None:
        notes.append(f"{channel!r} is a noisy voltage, whose high state is read as the code 1.")
        for own in (values, *(own[0] for own in found)):
            own[:] = np.heaviside(own * scale - threshold, 0) / scale
    elif not _holds_codes(finite * scale, n_times) and "auto" not in settings:
        notes.append(f"{channel!r} varies like a signal, so it is not read as triggers.")
        found = [own[:, :0] for own in found]
    levels = partial(as_levels, channel=channel, settings=settings)
    sfreq, events = trials[0].stream.sfreq, []
    rules = TriggerRules.of(levels(values * scale), lengths.astype(int), sfreq, settings)
    for values, lengths, onsets in found:
        reader = TriggerReader(channel, sfreq, settings, rules)
        events.append(reader.push_levels(levels(values * scale), lengths, onsets, last=True))
        notes += [note for note in reader.notes() if len(values) > 1 and note not in notes]
    codes = tuple(sorted({label for own in events for label in own.labels}))
    stream = Stream(name, 0, codes, kind="events", start_time=trials[0].stream.start_time)
    return [EventList(stream, own) for own in events]


def _levels(channel: Signal) -> Array:
    """(3, n_levels): each successive value, the samples that it lasts, and its time."""
    parts, last, n_times = [np.empty((3, 0))], np.inf, 0
    for chunk in channel.chunks():
        samples = chunk.data[:, 0]
        rows = level_changes(samples, last)
        parts.append(np.array([samples[rows], n_times + rows, chunk.times[rows]]))
        last, n_times = samples[-1], n_times + len(samples)
    values, starts, onsets = np.hstack(parts)
    return np.array([values, np.diff(starts, append=n_times), onsets])


def _holds_codes(values: Array, n_times: int) -> bool:
    """Whether it keeps its values for a while or, as a noisy voltage does, their whole parts."""
    return 2 * len(values) <= n_times or 20 * len(level_changes(np.rint(values))) <= n_times


def _scale(values: Array, n_times: int) -> float:
    """The factor that gives whole codes, where a file has scaled them as it does its EEG."""
    if len(distinct := np.unique(values)) < 2:
        return 1.0
    scale, step = 1e6 if np.ptp(distinct) < 0.1 else 1.0, np.diff(distinct).min()
    counts_steps = np.ptp(distinct) < 256 * step and 10 * len(values) <= n_times
    return 1 / step if counts_steps and step * scale < 0.9 else scale


def _threshold(values: Array, n_times: int) -> float | None:
    """Halfway between the two states of a voltage, if its noise would pass for further codes."""
    if 4 * len(values) <= n_times or not np.ptp(values):
        return None
    high = values > (middle := float(values.min() + values.max()) / 2)
    low, top = np.median(values[~high]), np.median(values[high])
    n_switches, n_doubtful = len(level_changes(high)), (abs(values - values.round()) > 0.4).sum()
    n_between = (abs(values - np.where(high, top, low)) > (top - low) / 4).sum()
    # Pulses last, unlike the spikes of a signal, and only their edges lie between the states.
    pulsed = n_between / 2 <= n_switches <= high.sum()
    return middle if pulsed and (n_doubtful > n_switches / 2 or top - low < 0.5) else None
