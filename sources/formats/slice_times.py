"""When the slices of a DICOM volume were acquired, from wherever its scanner recorded that."""

import math
import re
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from ...engine.streams import Array

DAY = 86_400
_ABSENT = (AttributeError, LookupError, TypeError, ValueError, zlib.error)
_SIEMENS_PROTOCOL, _SIEMENS_TIMES = (0x0029, 0x1020), (0x0019, 0x1029)
_GE_PROTOCOL, _GE_TIMER = (0x0025, 0x101B), (0x0021, 0x105E)
_GE_GROUP_DELAY, _GE_MULTIBAND = (0x0043, 0x107C), (0x0043, 0x10B6)


def slice_times(files: list[Any], tr: float) -> tuple[float, ...]:
    """Seconds from the earliest slice to each; none if the files do not tell them apart.

    Args:
        files: nibabel's wrappers of a volume's one file, or of its slices from bottom to top.
        tr: In seconds, without `ge_pause`.
    """
    sources = [_stamps]
    if files[0].is_mosaic:
        sources = [_mosaic_header, _mosaic_tag, _siemens_protocol]
    elif is_made_by(files[0], "GE"):  # in its acquisition time, all slices of a series are alike
        sources = [_ge_protocol, _ge_triggers, _ge_timer, _stamps]
    for source in sources:
        with suppress(*_ABSENT):
            times = np.unwrap(source(files, tr), period=DAY)  # they may pass midnight
            if 0 < (times := (times - times.min()).round(4)).max() < (tr or 60):
                return tuple(times)
    return ()


def is_made_by(file: Any, maker: str) -> bool:
    return str(file.get("Manufacturer", "")).upper().startswith(maker)


def acquisition_time(file: Any) -> float | None:
    """The seconds since midnight at which a file's image, or a frame, was acquired."""
    from pydicom.valuerep import DT, TM

    kinds = {"FrameAcquisitionDateTime": DT, "AcquisitionDateTime": DT, "AcquisitionTime": TM}
    for name, kind in kinds.items():
        with suppress(*_ABSENT):
            time: Any = kind(file.get(name))
            return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    return None


def ge_pause(file: Any) -> float:
    """The seconds that a GE scanner waits after each volume, and leaves out of its TR."""
    if is_made_by(file, "GE"):
        with suppress(*_ABSENT):
            settings = _ge_settings(file)
            if "MPh" in settings["IOPT"] and settings.get("DELACQ") != "Minimum":
                return max(float(settings["DELACQNOAV"]), 0)
        with suppress(*_ABSENT):
            return max(_number(file, _GE_GROUP_DELAY), 0)
    return 0.0


def _number(file: Any, tag: tuple[int, int]) -> float:
    """A private tag's first value. Where the file names no types, it comes as bytes."""
    value = file[tag].value
    if isinstance(value, bytes):
        is_float = tag == _GE_GROUP_DELAY
        return float(np.frombuffer(value, "<f4")[0] if is_float else value.split(b"\\")[0])
    return float(np.ravel(value)[0])


def _stamps(files: list[Any], _: float) -> Array:
    if (first := files[0]).is_multiframe:
        places = [frame.PlanePositionSequence[0].ImagePositionPatient for frame in first.frames]
        order = np.argsort(np.array(places, float) @ first.affine[:3, 2])
        files = [first.frames[i].FrameContentSequence[0] for i in order]
    return np.array([*map(acquisition_time, files)], float)


def _mosaic_header(files: list[Any], _: float) -> Array:
    return np.array(files[0].csa_header["tags"]["MosaicRefAcqTimes"]["items"], float) / 1e3


def _mosaic_tag(files: list[Any], _: float) -> Array:
    value = files[0].dcm_data[_SIEMENS_TIMES].value
    return (np.frombuffer(value, "<f8") if isinstance(value, bytes) else np.array(value)) / 1e3


def _siemens_protocol(files: list[Any], tr: float) -> Array:
    """Old mosaics record only the order of their slices."""
    text, n = files[0].dcm_data[_SIEMENS_PROTOCOL].value.decode("latin1"), files[0].n_mosaic
    found = re.findall(r"^([\w.]+)\s*=\s*(0x[\da-f]+|\d+)\s*$", text, re.MULTILINE)
    settings = {name: int(value, 0) for name, value in found}
    if settings.get("sSliceAcceleration.lMultiBandFactor", 1) > 1:
        raise ValueError
    # Interleaving starts with the second slice if their number is even.
    slices = np.arange(n)
    orders = {1: slices, 2: slices[::-1], 4: np.r_[slices[1 - n % 2 :: 2], slices[n % 2 :: 2]]}
    busy = tr - settings.get("lDelayTimeInTR", 0) / 1e6
    return np.argsort(orders[settings["sSliceArray.ucMode"]]) * busy / n


def _ge_settings(file: Any) -> dict[str, str]:
    """Its protocol is gzipped lines of NAME "value", after four bytes of length."""
    text = zlib.decompressobj(31).decompress(file[_GE_PROTOCOL].value[4:], 2**20)
    return dict(re.findall(r'^(\w+) "(.*)"', text.decode("latin1"), re.MULTILINE))


def _ge_protocol(files: list[Any], tr: float) -> Array:
    """GE spreads its excitations evenly over the TR, and counts slices as it numbers the files."""
    first, n = files[0].dcm_data, len(files)
    settings = _ge_settings(first)
    bands = max(int(settings.get("MBACCEL") or 1), 1)
    with suppress(*_ABSENT):
        bands = max(bands, int(_number(first, _GE_MULTIBAND)))
    shots, swapped = math.ceil(n / bands), False
    if bands > 1 and shots % 2 == 0:
        # So that neighbours are never excited in turn, older software adds an excitation, and
        # from 27.0 R03 on it swaps the last two.
        version = re.findall(r"(\d+)\.(\d+)_(?:R(\d+))?", str(first.SoftwareVersions))[0]
        swapped = [int(part or 0) for part in version] >= [27, 0, 3]
        shots += not swapped
    order = [*range(shots)]
    if int(settings["SLICEORDER"]):
        order = order[::2] + order[1::2]
        order[-2:] = order[-2:][::-1] if swapped and shots > 2 else order[-2:]
    times = np.argsort(order)[np.arange(n) % shots] * tr / shots
    return times if first.InstanceNumber < files[-1].get("InstanceNumber") else times[::-1]


def _ge_triggers(files: list[Any], _: float) -> Array:
    return np.array([file.get("TriggerTime") for file in files], float) / 1e3


def _ge_timer(files: list[Any], tr: float) -> Array:
    """It counts seconds or, in old software, tenths of a millisecond."""
    times = np.array([_number(file.dcm_data, _GE_TIMER) for file in files])
    return times / 1e4 if np.ptp(times) > 100 * tr else times
