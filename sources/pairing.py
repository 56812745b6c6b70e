"""Opening runs: each response with its stimulus, placed on its clock."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..engine import layout
from ..engine.features.scales import band_name
from ..engine.models.arrays import common_length
from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.stages.events import MOST_LABELS
from ..engine.streams import Stream, listed
from .bad_spans import WithBadSpans, split_bad_rows
from .base import EventList, MissingRateError, Recording, Signal, Source
from .formats.arrays import FAST_SFREQ
from .opening import Spec, own_triggers, select, spec_name, split_spec, unused_options
from .placement import Moment, Placer
from .runs import Run
from .trigger_channels import as_stim

Item = TypeVar("Item")


def open_runs(
    responses: "Spec | Sequence[Spec]",
    stimuli: "Spec | Sequence[Spec]" = (),
    *,
    starts: Moment | Sequence[Moment] = (),
    ends: Moment | Sequence[Moment] = (),
    sounds: Path | str | None = None,
    delay: float | None = None,
    tr: float | None = None,
    **options: Any,
) -> list[Run]:
    """Pair each response with its stimulus. A file of trials gives one run for each.

    Args:
        responses, stimuli: PATH, PATH:STREAM or an `mne.io.Raw`, alone or in a list. One stimulus
            may serve all responses; with none, each response's own triggers or annotations do,
            and a live run's sounds and delay.
        starts: When each stimulus starts (or one value for all): seconds from the response's
            first sample, the label of a trigger, or "channel:NAME" to find it in that channel.
        ends: When each ends, as seconds or a trigger. Its rate is corrected to match.
        sounds: A table of triggers and sound files. The stimuli are then those triggers.
        delay: Seconds that are added to the stimulus's times; by default none, or a live run's.
        tr: The response's repetition time in seconds. `sfreq` is then the stimulus's alone.
        options: Those of `open_recording`.
    """
    responses, stimuli, starts, ends = map(_as_list, (responses, stimuli, starts, ends))
    paths, as_recorded = [_origin(spec) for spec in responses], not stimuli
    stimuli = stimuli or [own_stimulus(p) if isinstance(p, Path) else p for p in paths]
    each = zip(
        responses,
        _for_each(stimuli, len(responses), "`stimulus`", "`response`"),
        _for_each(starts or [None], len(responses), "`stimulus_start`", "`response`"),
        _for_each(ends or [None], len(responses), "`stimulus_end`", "`response`"),
        strict=True,
    )
    runs, tables, rate, opened = [], {}, rate_of(tr), []
    for path, specs in zip(paths, each, strict=True):
        own_table, own_delay = _live_playback(path) if as_recorded else (None, 0.0)
        if (table := sounds or own_table) and table not in tables:
            from .sounds import read_sounds

            tables[table] = read_sounds(table, encoding=options.get("encoding"))
        played = tables[table][0] if table else {}
        own_delay = own_delay if delay is None else delay
        runs += _open_pair(*specs, played, own_delay, rate, options, opened)
    if as_recorded and (lone := next((run for run in runs if run.shared), None)):
        raise ValueError(
            f"{lone.names[RESPONSE]} holds no events, and a signal cannot be its own stimulus. "
            "Name one with `stimulus`: another file, or one of its channels as FILE:CHANNEL."
        )
    runs[0].notes += [note for _, notes in tables.values() for note in notes]
    rates = [source.stream.sfreq for run in runs for source in run.sources.values()]
    runs[0].notes += unused_options(
        options | {"encoding": None} if tables else options, opened, rates
    )
    return runs


def _as_list(value: Any) -> list[Any]:
    several = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return list(value) if several else [value]


def _origin(spec: Spec) -> Any:
    """Its file, or the Raw itself."""
    return split_spec(spec)[0] if isinstance(spec, Path | str) else spec


def _live_playback(recording: Any) -> tuple[Path | None, float]:
    """The table of sounds and the audio delay that a live run was given."""
    if not (isinstance(recording, Path) and (recording / layout.LIVE / "zarr.json").exists()):
        return None, 0.0
    from .store.reading import open_store

    settings: Any = open_store(recording).attrs.get(layout.SESSION, {})
    table = settings.get("sounds")
    return table and (recording / table).resolve(), settings.get("audio_delay", 0.0)


def rate_of(tr: float | None) -> float | None:
    if tr is not None and not 0 < tr < np.inf:
        raise ValueError(f"`tr={tr}` must be a positive number of seconds.")
    return tr and 1 / tr


def own_stimulus(recording: Path) -> Path:
    """Where a recording's stimulus is. A live run keeps a stimulus file as a store inside it."""
    inner = recording / STIMULUS
    return inner if (inner / "zarr.json").exists() else recording


def _for_each(values: Sequence[Item], n: int, what: str, other: str) -> list[Item]:
    if len(values) not in (1, n):
        wanted = f"1 or {n}" if n > 1 else "1"
        raise ValueError(f"There are {len(values)} of {what} for {n} of {other}; give {wanted}.")
    return list(values) * (n // len(values))


def _open_pair(
    response: Spec,
    stimulus: Spec,
    start: Moment | None,
    end: Moment | None,
    sounds: Mapping[str, Signal],
    delay: float,
    rate: float | None,
    options: dict[str, Any],
    opened: list[Recording],
) -> list[Run]:
    own: dict[str, Any] = options | {"sfreq": rate} if rate else options
    trials, recording = select(response, role="response", **own)
    try:
        stimuli, other = select(stimulus, role="stimulus", **options)
    except MissingRateError:
        if start is not None and not rate:
            raise
        # If the response's rate is the wrong one, the lengths will not agree.
        options = options | {"sfreq": trials[0].stream.sfreq}
        stimuli, other = select(stimulus, role="stimulus", **options)
    opened += [recording, other]
    names = {RESPONSE: spec_name(response), STIMULUS: spec_name(stimulus)}
    files = [own for own in map(_origin, (response, stimulus)) if isinstance(own, Path)]
    together = files[0].samefile(files[1]) if len(files) == 2 else response is stimulus
    if together and isinstance(stimuli[0], Signal):
        trials, stimuli = _told_apart(trials, stimuli, other, names[RESPONSE])
    first = stimuli[0]
    shared = together and isinstance(first, Signal) and first.stream.name == trials[0].stream.name
    stimuli = _for_each(stimuli, len(trials), f"trials of {names[STIMULUS]}", names[RESPONSE])
    pairs = enumerate(zip(trials, stimuli, strict=True))
    empty = {i for i, pair in pairs if any(getattr(own, "n_times", 2) < 2 for own in pair)}
    if len(empty) == len(trials):
        raise ValueError(f"{names[RESPONSE]} or {names[STIMULUS]} holds no samples.")
    if empty:
        numbers = listed(sorted(i + 1 for i in empty))
        recording.notes.append(f"Left out the empty trials of {names[RESPONSE]}: {numbers}.")
    runs = []
    for i, (trial, source) in enumerate(zip(trials, stimuli, strict=True)):
        assert isinstance(trial, Signal)
        if i in empty:
            continue
        notes = [] if start is not None else _length_notes(trial, source, names)
        notes += [] if start is not None else _start_notes(recording, trial, source, names)
        placer = Placer(recording, i, 0.0 if together else trial.offset)
        if not trial.stream.grid:
            lead = _epoch_lead(trial.stream, source) if start is None else 0.0
        else:  # a live run's markers were put on its clock as they came
            lead = 0.0 if together and recording.roles else scan_lead(trial.stream, source)
        source = placer.place(source, start, end, delay - lead)
        trial, source = _without_bad_rows(trial, source, names, notes)
        _check_overlap(trial, source, names)
        source = placer.play(source, sounds, trial.span[1]) if sounds else _by_frequency(source)
        notes = [*recording.notes, *other.notes, *notes, *placer.notes]
        if began := trial.stream.start_time:  # the stimulus has been moved, and must not be again
            trial = copy(trial)
            trial.stream = replace(trial.stream, start_time=0.0)
        runs.append(Run({RESPONSE: trial, STIMULUS: source}, names, notes, began, shared))
    return runs


def _told_apart(
    trials: list[Source], stimuli: list[Source], recording: Recording, name: str
) -> tuple[list[Source], list[Source]]:
    """Within one file, the stimulus is its triggers, or channels that the response leaves out."""
    response, stimulus = trials[0].stream, stimuli[0].stream
    if stimulus.grid:
        raise ValueError(f"{name} holds only volumes. Name a stimulus with `stimulus`.")
    if stimulus.name != response.name:
        return trials, stimuli
    if stimulus.ch_names == response.ch_names:
        triggers = own_triggers(recording)
        return trials, recording.streams[triggers] if triggers else stimuli
    for trial in trials:
        assert isinstance(trial, Signal)
        trial.stream = as_stim(trial.stream, stimulus.ch_names)
    return trials, stimuli


def _without_bad_rows(
    response: Signal, stimulus: Source, names: dict[str, str], notes: list[str]
) -> tuple[Signal, Source]:
    """In fMRI, which has no such convention, "bad_outcome" is a condition."""
    if not isinstance(stimulus, EventList) or response.rate < FAST_SFREQ:
        return response, stimulus
    events, bad = split_bad_rows(stimulus.events)
    if not len(bad):
        return response, stimulus
    labels = set(bad.labels)
    notes.append(f"{listed(sorted(labels))} in {names[STIMULUS]} are bad spans, not events.")
    kept = [i for i, label in enumerate(stimulus.stream.ch_names) if label not in labels]
    return WithBadSpans(response, bad), EventList(stimulus.stream.pick(kept), events)


def scan_lead(response: Stream, stimulus: Source) -> float:
    """How long the stimulus's clock has run at the response's first sample.

    It starts with the scan, unless the stimulus is a bare array with a row for each volume.
    """
    bare = isinstance(stimulus, Signal) and not stimulus.timed
    return (
        0.0 if bare and np.isclose(stimulus.stream.sfreq, response.sfreq) else response.start_time
    )


def _epoch_lead(response: Stream, stimulus: Source) -> float:
    """A timed stimulus starts at an epoch's event, and a bare array spans the epoch."""
    bare = isinstance(stimulus, Signal) and not stimulus.timed
    return 0.0 if bare else response.start_time - stimulus.stream.start_time


def _length_notes(response: Signal, stimulus: Source, names: dict[str, str]) -> list[str]:
    """A bare array says nothing of its timing, so it must be as long as the response."""
    if isinstance(stimulus, EventList) or stimulus.timed:
        return []
    sfreq = min(response.rate, stimulus.rate)
    lengths = [round(signal.n_times / signal.rate * sfreq) for signal in (response, stimulus)]
    try:
        common_length(lengths, f"At {sfreq:g} Hz, {names[RESPONSE]} and {names[STIMULUS]}")
    except ValueError as error:
        raise ValueError(f"{error} To use their overlap, give `stimulus_start`.") from None
    extra = max(lengths) - min(lengths)
    return [f"Response and stimulus differ in length; {extra} samples were trimmed."] * (extra > 0)


def _start_notes(
    recording: Recording, response: Signal, stimulus: Source, names: dict[str, str]
) -> list[str]:
    """A sound that is shorter than a recording with triggers seldom starts with it."""
    marks = [name for name in ("triggers", "annotations") if name in recording.streams]
    if not marks or isinstance(stimulus, EventList) or stimulus.stream.kind != "audio":
        return []
    if (extra := response.span[1] - stimulus.span[1]) < 1:
        return []
    return [
        f"{names[STIMULUS]} is taken to start with {names[RESPONSE]}, which is {extra:,.0f} s "
        f"longer. If one of its {marks[0]} marks the start, name it with `stimulus_start`."
    ]


def _by_frequency(source: Source) -> Source:
    """Label tones by their frequency column, unless the events have labels of their own."""
    if not isinstance(source, EventList):
        return source
    events = source.events
    for name, values in events.values.items():
        usable = (values > 0).all() and len(set(values)) <= MOST_LABELS
        if usable and name.lower().startswith(("freq", "pitch")) and len(set(events.labels)) == 1:
            labelled = replace(events, labels=[*map(band_name, values)])
            return EventList.named(source.stream.name, labelled)
    return source


def _check_overlap(response: Signal, stimulus: Source, names: dict[str, str]) -> None:
    start, stop = response.span
    if isinstance(stimulus, Signal):
        first, last = stimulus.span
    elif len(stimulus.events):
        first, last = stimulus.events.onsets[[0, -1]]
    else:
        raise ValueError(f"{names[STIMULUS]} holds no events.")
    if not (first < stop and last >= start):
        raise ValueError(
            f"{names[STIMULUS]} runs from {first:g} to {last:g} s and {names[RESPONSE]} from "
            f"{start:g} to {stop:g} s, so they do not overlap. Check `stimulus_start`, and that "
            "times are in seconds."
        )
