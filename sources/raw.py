"""Continuous recordings in any format that MNE reads."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..engine.mne_objects import describe_info
from ..engine.streams import Array, Events, listed
from .base import EventList, LazyStreams, ReadOptions, Recording, Signal, Source, reading
from .bids import companion
from .montage import place_by_name

_BAD = re.compile(r"bad|edge", re.IGNORECASE)
# Where EEGLAB cut data out, and where a BrainVision recording was paused.
_SEAM = re.compile(r"boundary$|New Segment")
_NOT_EEG = re.compile(r"[vhlr]?(eog|ecg|ekg|emg)", re.IGNORECASE)
_BRAINVISION_CODE = re.compile(r"Stimulus/S *(\d+)")
_COMBINED_TRIGGERS = ("STI101", "STI 014", "Status", "UPPT001")


def read_raw(path: Path, options: ReadOptions) -> Recording:
    # BrainVision's samples and markers are opened through their header.
    if path.suffix.lower() in (".eeg", ".vmrk") and path.with_suffix(".vhdr").exists():
        path = path.with_suffix(".vhdr")
    fif = path.name.lower().endswith((".fif", ".fif.gz"))
    with (
        reading(path, "a recording"),
        warnings.catch_warnings(record=True) as caught,
        redirect_stdout(io.StringIO()),
    ):
        warnings.simplefilter("always")
        # `read_raw` would import the reader of every format.
        raw: Any = (mne.io.read_raw_fif if fif else mne.io.read_raw)(path, verbose="warning")
        # MNE's warnings can quote the patient's fields, so none is passed on verbatim.
        warned = " ".join(str(warning.message) for warning in caught)
        if _is_cut_short(path, raw, warned):
            raise ValueError("its size is not what its header says")
        raw.get_data(start=raw.n_times - 1, verbose="error")
    # FIF says what its channels are. Other formats leave MNE to call them all EEG.
    notes = [] if fif else _type_by_name(raw)
    if channels := companion(path, "channels.tsv"):
        from .bids_tables import apply_channels

        notes += apply_channels(raw, channels, options.encoding)
    if not fif:
        notes += place_by_name(raw)
    recording = from_mne(raw)
    recording.notes += notes
    if re.search("Omitted .* annotation", warned):
        recording.notes.append(f"{path.name} has markers outside its data; is it cut short?")
    return recording


def _type_by_name(raw: Any) -> list[str]:
    types = {
        name: found[1].lower().replace("ekg", "ecg")
        for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True)
        if kind == "eeg" and (found := _NOT_EEG.match(name))
    }
    raw.set_channel_types(types, on_unit_change="ignore", verbose="error")
    return [f"By their names, {listed([*types])} are not taken as EEG."] if types else []


def _is_cut_short(path: Path, raw: Any, warned: str) -> bool:
    """MNE opens these files all the same, and reads zeros past the end of a KIT file."""
    if path.suffix.lower() in (".sqd", ".con"):
        first_byte = int(np.fromfile(path, "<u4", 1, offset=9 * 16)[0])  # from its directory
        return path.stat().st_size < first_byte + 2 * raw.n_times * (raw.info["nchan"] - 1)
    if "match the file size" in warned:  # EDF or BDF; a recorder that was not stopped puts -1
        with path.open("rb") as file:
            return file.read(244)[236:].strip() not in (b"-1", b"0")
    return "Invalid tag" in warned


def from_mne(raw: Any) -> Recording:
    """The streams of an `mne.io.Raw`, which is neither copied nor changed.

    They are "signal", and "triggers" and "annotations" where it has them. Times count from the
    first sample, whatever `first_samp` is.
    """
    signal, notes = RawSignal(raw), []
    if pending := [proj["desc"] for proj in raw.info["projs"] if not proj["active"]]:
        notes.append(f"Applied the recording's projectors: {listed(pending)}.")
    if raw.info["comps"]:
        notes.append(f"Gradient compensation stays as stored, at grade {raw.compensation_grade}.")
    openers: dict[str, Callable[[], Sequence[Source]]] = {"signal": lambda: [signal]}
    stream = signal.stream
    stims = [n for n, kind in zip(stream.ch_names, stream.ch_types, strict=True) if kind == "stim"]
    stims = [name for name in _COMBINED_TRIGGERS if name in stims][:1] or stims
    for channel in stims:
        name = "triggers" if len(stims) == 1 else f"triggers {channel}"
        openers[name] = partial(_triggers, raw, channel, name, notes)
    marks = _annotations(raw)
    kept = [i for i, text in enumerate(marks.labels) if not (_BAD.match(text) or _SEAM.match(text))]
    codes = {i: m[1] for i in kept if (m := _BRAINVISION_CODE.fullmatch(marks.labels[i]))}
    if codes and not stims:
        pulses = Events(marks.onsets[[*codes]], np.zeros(len(codes)), [*codes.values()])
        openers["triggers"] = lambda: [EventList.named("triggers", pulses)]
    if kept:
        openers["annotations"] = lambda: [EventList.named("annotations", marks.take(kept))]
    return Recording(LazyStreams(openers), notes)


class RawSignal(Signal):
    """All channels of a Raw, with its projectors applied and its bad spans invalid."""

    def __init__(self, raw: Any) -> None:
        super().__init__(describe_info(raw.info), int(raw.n_times))
        self._raw = raw
        self._bad_spans = _bad_spans(_annotations(raw), self.rate)
        self._removed = _removed_directions(raw.info)
        self._coupled = np.abs(self._removed @ self._removed.T) > 1e-12
        narrow = not raw.preload and raw.orig_format in ("short", "single")
        self._dtype = np.float32 if narrow else np.float64

    def read(self, start: int, stop: int) -> Array:
        return self.read_channels(start, stop, range(self.stream.n_channels))

    def read_channels(self, start: int, stop: int, indices: Sequence[int]) -> Array:
        picks = np.asarray(indices)
        mixed = np.asarray(self._coupled[picks].any(axis=0))
        needed = np.union1d(picks, np.flatnonzero(mixed))
        data = _get_data(self._raw, needed, start, stop)
        if mixed.any():
            removed, rows = self._removed[mixed], mixed[needed]
            data[rows] -= removed @ (removed.T @ data[rows])
        if not np.array_equal(needed, picks):
            data = data[np.searchsorted(needed, picks)]
        return np.ascontiguousarray(data.T, self._dtype)

    def valid(self, start: int, stop: int) -> Array:
        valid = np.ones(stop - start, bool)
        spans = self._bad_spans - start
        for first, last in spans[(spans[:, 1] > 0) & (spans[:, 0] < len(valid))]:
            valid[max(first, 0) : last] = False
        return valid


def _get_data(raw: Any, picks: Array, start: int, stop: int) -> Array:
    with reading(raw.filenames[0] or "the Raw object", "a recording"):
        data = raw.get_data(picks, start=start, stop=stop, verbose="error")
    return data.copy() if raw.preload and not data.flags.owndata else data


def _removed_directions(info: Any) -> Array:
    """U of shape (n_channels, rank) such that `apply_proj` multiplies by I − UUᵀ."""
    n = info["nchan"]
    if all(proj["active"] for proj in info["projs"]):
        return np.empty((n, 0))
    probe: Any = mne.io.RawArray(np.eye(n), info.copy(), verbose="error")
    weights, directions = np.linalg.eigh(np.eye(n) - probe.apply_proj(verbose="error").get_data())
    return directions[:, weights > 0.5]


def _annotations(raw: Any) -> Events:
    marks = raw.annotations
    labels = [str(text) for text in marks.description]
    return Events(marks.onset - raw.first_time, marks.duration.copy(), labels)


def _bad_spans(marks: Events, sfreq: float) -> Array:
    """(n_spans, 2) sample ranges. A seam has no length, and takes one sample to break there."""
    spans = []
    for onset, duration, text in zip(marks.onsets, marks.durations, marks.labels, strict=True):
        start = round(onset * sfreq)
        if _BAD.match(text):
            spans.append((start, max(round((onset + duration) * sfreq), start + 1)))
        elif _SEAM.match(text) and start > 0:
            spans.append((start, start + 1))
    return np.array(spans, int).reshape(-1, 2)


def _triggers(raw: Any, channel: str, name: str, notes: list[str]) -> list[EventList]:
    """An instant wherever the channel steps up, labelled with the new code."""
    pick, size = np.array([raw.ch_names.index(channel)]), 2**16
    samples, labels, previous = [], [], None
    for start in range(0, raw.n_times, size):
        values = _get_data(raw, pick, start, min(start + size, raw.n_times))[0]
        codes = np.rint(np.nan_to_num(values)).astype(np.int64)
        # BioSemi keeps the amplifier's state above bit 16; Neuromag stores bit 16 as a sign.
        codes = np.where((codes < 0) | (channel == "Status"), codes & 0xFFFF, codes)
        if previous is None and codes[0]:
            notes.append(f"{channel!r} starts at {codes[0]}, which is not counted as a trigger.")
        previous = codes[0] if previous is None else previous
        steps = np.flatnonzero(np.diff(codes, prepend=previous) > 0)
        samples.append(start + steps)
        labels += map(str, codes[steps].tolist())
        previous = codes[-1]
    onsets = np.concatenate(samples) / raw.info["sfreq"]
    return [EventList.named(name, Events(onsets, np.zeros(len(onsets)), labels))]
