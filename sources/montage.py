"""Sensor positions for streams that state none."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.streams import Stream, listed
from .base import reading
from .opening import is_path

_FEWEST = 8  # channels that make a map


def with_positions(stream: Stream, montage: Any) -> Stream:
    """Take positions from one of MNE's standard montages, a `DigMontage` or a FIF file.

    Channels are matched by name, whatever its case and spaces. A FIF file also gives their types
    and marks the bad ones.
    """
    import mne

    from ..engine.mne_objects import describe_info

    info: Any
    layout = montage if isinstance(montage, mne.channels.DigMontage) else None
    path = Path(montage if is_path(montage) else "").expanduser()
    if path.is_file():
        with reading(path, "a FIF file"):
            info = mne.io.read_info(path, verbose="error")
    elif (layout := _standard(str(montage)) if layout is None else layout) is not None:
        info = mne.create_info(layout.ch_names, 1.0, "eeg")
        info.set_montage(layout, verbose="error")
    else:
        standard = mne.channels.get_builtin_montages()
        raise ValueError(
            f"The montage {str(montage)!r} is neither a file nor one of {listed(standard, 50)}."
        )
    known = describe_info(info)
    place = {_key(name): i for i, name in enumerate(known.ch_names)}
    matches = {i: place[_key(n)] for i, n in enumerate(stream.ch_names) if _key(n) in place}
    if not matches:
        raise ValueError(
            f"{montage} has none of the channels of {stream.name!r}: it has "
            f"{listed(known.ch_names, 5)}, and the stream has {listed(stream.ch_names, 5)}."
        )
    positions, types, bads = list(stream.positions), list(stream.ch_types), list(stream.bads)
    for i, j in matches.items():
        positions[i] = known.positions[j] or positions[i]
        types[i] = known.ch_types[j] if path.is_file() or types[i] == "misc" else types[i]
        if known.ch_names[j] in known.bads and stream.ch_names[i] not in bads:
            bads.append(stream.ch_names[i])
    names = {known.ch_names[j]: stream.ch_names[i] for i, j in matches.items()}
    coils = tuple((names[name], *rest) for name, *rest in known.coils if name in names)
    placed = replace(stream, positions=tuple(positions), ch_types=tuple(types), bads=tuple(bads))
    return replace(placed, coils=coils or stream.coils)


def place_by_name(raw: Any) -> list[str]:
    """Give a Raw without positions those of the 10-05 system, if its EEG has those names."""
    types = zip(raw.info["chs"], raw.get_channel_types(), strict=True)
    eeg = [channel for channel, kind in types if kind == "eeg"]
    if len(eeg) < _FEWEST or any(np.nan_to_num(channel["loc"][:3]).any() for channel in eeg):
        return []
    layout, names = _standard("standard_1005"), {channel["ch_name"].lower() for channel in eeg}
    if len(names) < len(eeg) or len(names & {*map(str.lower, layout.ch_names)}) < 0.8 * len(eeg):
        return []
    raw.set_montage(layout, match_case=False, on_missing="ignore", verbose="error")
    return ["The recording has no sensor positions, so maps use those of the 10-05 system."]


def _standard(name: str) -> Any:
    """One of MNE's montages, or None. MNE 1.13 renamed "standard_1020" to "colin27_1020"."""
    import mne

    builtin: Any = mne.channels.get_builtin_montages()
    names = {own.replace("colin27", "standard"): own for own in builtin}
    own = names.get(name.replace("colin27", "standard"))
    return own and mne.channels.make_standard_montage(own)


def _key(name: str) -> str:
    return name.replace(" ", "").lower()
