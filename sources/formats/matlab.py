"""MATLAB files of every version: matrices, cells of trials, and structs such as FieldTrip's."""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.streams import Array, listed
from ..base import LazyStreams, ReadOptions, Recording, reading
from ..datasets.cnd import is_cnd, read_cnd
from ..limits import check_bytes, check_file
from .arrays import FAST_SFREQ, RATE_NAMES, ArraySignal, describe, holds_samples, settled_rate
from .matlab_values import items, matrices, numbers, texts

_LABELS = ("ch_names", "label", "labels", "channels", "channel_names")
_SAMPLES = ("data", "trial", "individual", "avg")
_NOT_SIGNALS = ("time", "times", "t", "cfg", "hdr", "chanlocs", "sampleinfo", "trialinfo")
_COMPRESSED = 15


def read_matlab(path: Path, options: ReadOptions) -> Recording:
    with reading(path, "a MATLAB file"):
        from pymatreader import read_mat

        check_mat(path)
        content = {k: v for k, v in sorted(read_mat(path).items()) if k[0] not in "_#"}
    if structs := {name: value for name, value in content.items() if is_cnd(value)}:
        return read_cnd(path, structs, options)
    if not (found := list(_variables(content))):
        raise ValueError(
            f"{path} holds no matrix of real numbers, cell of matrices or struct with either. "
            "Tables and other objects cannot be read: save their numbers."
        )
    openers = {name: partial(_signals, name, *rest, path, options) for name, *rest in found}
    labelled = [name for name, _, scope in found if "trial" in scope]
    roles = {"response": labelled[0]} if len(labelled) == 1 else {}
    return Recording(LazyStreams(openers), options.notes, roles)


def check_mat(path: Path) -> None:
    """Refuse a file that is cut short, or too large once unpacked."""
    check_file(path)
    with path.open("rb") as file:
        mark = file.read(128)[124:]
    if mark == b"\0\2IM":
        check_bytes(f"{path}, unpacked,", _hdf5_bytes(path))
    elif mark in (b"\0\1IM", b"\1\0MI"):
        sizes = _variable_bytes(path, "<II" if mark.endswith(b"IM") else ">II")
        check_bytes(f"{path}, unpacked,", sum(sizes))


def _hdf5_bytes(path: Path) -> int:
    import h5py

    sizes: list[int] = []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)


def _variable_bytes(path: Path, tag: str) -> Iterator[int]:
    start, end = 128, path.stat().st_size
    with path.open("rb") as file:
        while file.seek(start) < end:
            kind, size = struct.unpack(tag, file.read(8))
            if (start := start + 8 + size) > end:
                raise ValueError("it ends inside a variable")
            if kind == _COMPRESSED:
                _, size = struct.unpack(tag, zlib.decompressobj().decompress(file.read(4096), 8))
            yield size


def _variables(
    fields: Mapping[str, Any], parent: str = "", rate: Any = None
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each signal's name, its value, and the fields beside it with the nearest "sfreq"."""
    scope = {key.lower(): value for key, value in fields.items()}
    scope["sfreq"] = next((numbers(scope[key]) for key in RATE_NAMES if key in scope), rate)
    main = next((key for key in _SAMPLES if _is_signal(scope.get(key))), None)
    # In FieldTrip's and EEGLAB's structs, the rest describes the samples.
    if main and ((parent and _labels(scope)) or {"pnts", "dimord"} & {*scope}):
        yield parent or main, scope[main], scope
        return
    for key, value in fields.items():
        name = f"{parent}.{key}" if parent else key
        if key.lower() in (*_NOT_SIGNALS, *_LABELS, *RATE_NAMES):
            continue
        if isinstance(value, Mapping):
            yield from _variables(value, name, scope["sfreq"])
        elif _is_signal(value):
            yield name, value, scope


def _is_signal(value: Any) -> bool:
    return bool(cells := items(value)) and all(
        hasattr(cell, "dtype") and holds_samples(cell.shape, cell.dtype) for cell in cells
    )


def _labels(scope: Mapping[str, Any]) -> list[str]:
    if isinstance(places := scope.get("chanlocs"), Mapping):
        return texts(places.get("labels"))
    return next(filter(None, (texts(scope.get(key)) for key in _LABELS)), [])


def _signals(
    name: str, value: Any, scope: Mapping[str, Any], path: Path, options: ReadOptions
) -> list[ArraySignal]:
    where, labels, times = f"{name!r} in {path}", _labels(scope), items(scope.get("time"))
    stated, fieldtrip = scope["sfreq"], bool(labels and {"trial", "avg", "dimord"} & {*scope})
    clock = numbers(times[0]) if fieldtrip and times and _is_signal(times[0]) else None
    if stated is None and clock is not None and np.ptp(clock) > 0:
        stated = float(f"{(clock.size - 1) / np.ptp(clock):.9g}")
    sfreq = settled_rate(stated, options.sfreq, where)
    trials = matrices(value, where, volumes=not isinstance(value, list))
    if not isinstance(value, list) and (axes := _stated_axes(scope, len(labels), clock)):
        trials = _as_stated(trials[0], axes, where)
    elif trials[0].ndim == 3:
        trials = _unstacked(trials[0], len(labels), where)
        options.notes.append(f"{name!r} in {path.name} is read as {len(trials):,} trials.")
    elif _channels_first(trials, len(labels), sfreq, fieldtrip):
        if not fieldtrip and len(labels) != len(trials[0]):
            options.notes.append(f"{name!r} in {path.name} is read as channels by samples.")
        trials = [trial.T for trial in trials]
    if len(widths := sorted({trial.shape[1] for trial in trials})) > 1:
        raise ValueError(f"The trials of {where} have {listed(widths)} channels; they must agree.")
    if not labels and "pnts" in scope:  # so that a short epoch is not taken to be transposed
        labels = [f"{name}{i}" for i in range(widths[0])]
    stream = describe(name, trials[0].shape, sfreq, labels, where)
    start = (numbers(scope.get("xmin")) if clock is None else clock).min()
    # Trials count their time from their events. One stretch may count it from anywhere before.
    if start < 0 or (start > 0 and len(trials) > 1 and not isinstance(value, list)):
        stream = replace(stream, start_time=float(start))
    if start < 0 and isinstance(value, list) and len(times) == len(trials):  # each has its clock
        own = (replace(stream, start_time=float(numbers(time).min())) for time in times)
        return [*map(ArraySignal, trials, own)]
    return [ArraySignal(trial, stream) for trial in trials]


def _stated_axes(scope: Mapping[str, Any], n_labels: int, clock: Array | None) -> dict[str, int]:
    """The axes in EEGLAB's or FieldTrip's order, with their lengths; -1 for the trials'."""
    if (n_times := numbers(scope.get("pnts"))[0]) > 0:
        n_channels = numbers(scope.get("nbchan", n_labels or np.nan))[0]
        return {"chan": int(n_channels), "time": int(n_times), "rpt": -1} if n_channels > 0 else {}
    order = "".join(texts(scope.get("dimord"))).replace("subj", "rpt").split("_")
    if clock is None or sorted({*order} - {"rpt"}) != ["chan", "time"]:
        return {}
    lengths = {"chan": n_labels, "time": clock.size, "rpt": -1}
    return {axis: lengths[axis] for axis in (order if "rpt" in order else ["rpt", *order])}


def _as_stated(array: Array, axes: Mapping[str, int], where: str) -> list[Array]:
    """Trials of (n_times, n_channels). The array has lost its axes of length 1."""
    shape = [n if n > 0 else array.size // (axes["chan"] * axes["time"]) for n in axes.values()]
    joined = shape[0], shape[1] * shape[2]  # EEGLAB may store its epochs end to end
    found, *legal = ([n for n in own if n != 1] for own in (array.shape, shape, joined))
    if found not in legal[: 1 + ([*axes][-1] == "rpt")]:
        raise ValueError(
            f"{where} has shape {array.shape}, but its struct states {axes['chan']} channels of "
            f"{axes['time']} samples, in the order {'_'.join(axes)}. Make the two agree."
        )
    order = [[*axes].index(axis) for axis in ("rpt", "time", "chan")]
    return list(array.reshape(shape, order="F").transpose(order))


def _channels_first(trials: Sequence[Array], n_labels: int, sfreq: float, fieldtrip: bool) -> bool:
    rows, columns = ({trial.shape[axis] for trial in trials} for axis in (0, 1))
    if len(rows) > 1 or len(columns) > 1:  # only time can differ between trials
        return len(rows) == 1
    if n_labels in rows | columns:
        return n_labels in rows and (fieldtrip or n_labels not in columns)
    return sfreq >= FAST_SFREQ and max(rows) < max(columns)


def _unstacked(array: Array, n_labels: int, where: str) -> list[Array]:
    """Toolboxes order three axes in every way, so the channels' names must tell them apart."""
    if array.shape.count(n_labels) != 1:
        raise ValueError(
            f"{where} has shape {array.shape}, and nothing says which axis is which. Save a cell "
            "with one matrix per trial, or the channels' names as `ch_names`."
        )
    array = np.moveaxis(array, array.shape.index(n_labels), 2)
    return list(array if array.shape[1] >= len(array) else array.swapaxes(0, 1))
