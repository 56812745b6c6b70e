"""Choosing MNE's reader for a file, and what it has to be told."""

from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..base import ReadOptions, RefusalError
from .edf import EdfHeader, annotation_encoding

_CNT_WORDS = 2**18


def open_with_mne(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    """A Raw whose samples are not loaded yet, or Epochs."""
    suffix = ".fif" if is_fif(path) else path.suffix.lower()
    readers = {".fif": _fif, ".edf": _edf, ".bdf": _edf, ".set": _eeglab, ".cnt": _cnt}
    with mne.use_log_level("warning"):
        if suffix in readers:
            return readers[suffix](path, options, notes)
        if suffix == ".raw":
            return mne.io.read_raw_egi(path)
        if suffix == ".data":
            return mne.io.read_raw_nicolet(path, "eeg")
        return _any_other(path)


def is_fif(path: Path) -> bool:
    return path.name.lower().endswith((".fif", ".fif.gz"))


def is_kit(path: Path) -> bool:
    return path.suffix.lower() in (".sqd", ".con")


def _fif(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    try:
        return mne.io.read_raw_fif(path, allow_maxshield="yes")
    except ValueError as error:
        if "No raw data" not in str(error):
            raise
        if (kind := mne.what(path)) == "epochs":
            return mne.read_epochs(path, preload=False)
        if kind == "unknown":
            raise
        raise RefusalError(f"{path} is MNE's {kind} file. Give a recording, or epochs.") from None


def shielding_notes(raw: Any, path: Path, options: ReadOptions) -> list[str]:
    """Refuse MEG that was recorded with active shielding, unless it is allowed."""
    if raw.info.get("maxshield"):
        fact = "was recorded with active shielding (MaxShield), which distorts its MEG channels"
        if not options.allow_maxshield:
            raise RefusalError(
                f"{path} {fact}. Run MaxFilter on it, or give `allow_maxshield` to use it as it is."
            )
        options.used.add("allow_maxshield")
        return [f"{path.name} {fact}."]
    return []


def _edf(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    if (header := EdfHeader(path)).cut_short:
        raise ValueError("it is shorter than its header says")
    read: Any = mne.io.read_raw_bdf if path.suffix.lower() == ".bdf" else mne.io.read_raw_edf
    encoding = annotation_encoding(options.encoding)
    options.used.add("encoding")
    try:
        return read(path, stim_channel=header.stim_channels() or None, encoding=encoding)
    except Exception as error:
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
        raise RefusalError(
            f"The annotations of {path} are not {encoding} text. Name their encoding, as with "
            "`encoding=latin1`."
        ) from None


def _eeglab(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    try:
        return mne.io.read_raw_eeglab(path)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
    return mne.io.read_epochs_eeglab(path)


def _cnt(path: Path, options: ReadOptions, notes: list[str]) -> Any:
    """ANT Neuro and Neuroscan share the suffix. Neuroscan's header often hides a sample's size."""
    with path.open("rb") as file:
        head = file.read(900)
    if head.startswith((b"RIFF", b"RF64")):
        return mne.io.read_raw_ant(path)
    first = 900 + 75 * int.from_bytes(head[370:372], "little")
    last, size = int.from_bytes(head[886:890], "little"), path.stat().st_size
    if not (huge := size >= 2e9) and not first < last <= size:
        raise ValueError("its samples do not end where its header says")
    try:
        return mne.io.read_raw_cnt(path)
    except RuntimeError:
        n_pairs = min(((size if huge else last) - first) // 4, _CNT_WORDS)
    # The upper half of a 32-bit sample hardly varies beside the lower one.
    lower, upper = np.fromfile(path, "<i2", 2 * n_pairs, offset=first).reshape(-1, 2).std(axis=0)
    bits = 32 if lower > 8 * upper else 16
    notes.append(f"{path.name} does not state the size of a sample. Its values suit {bits} bits.")
    form: Any = f"int{bits}"
    return mne.io.read_raw_cnt(path, data_format=form, recompute_n_samples=not huge)


def _any_other(path: Path) -> Any:
    try:
        raw: Any = mne.io.read_raw(path)
    except (ValueError, TypeError) as error:
        if "contains epochs" in str(error):
            raise RefusalError(f"{path} holds KIT's epochs. Give the continuous file.") from None
        if "Unsupported file type" not in str(error):
            raise
        raise RefusalError(
            f"neurill reads no format with the suffix of {path}. If its recording has a header "
            "file, name that. Otherwise convert it, for example to FIF, EDF or a table."
        ) from None
    if is_kit(path):  # MNE would read zeros past the end
        first_byte = int(np.fromfile(path, "<u4", 1, offset=9 * 16)[0])  # from its directory
        if path.stat().st_size < first_byte + 2 * raw.n_times * (raw.info["nchan"] - 1):
            raise ValueError("it is shorter than its header says")
    return raw
