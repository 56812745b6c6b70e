"""DICOM images: Siemens mosaics, enhanced multi-frame files and classic slices.

Only geometry, timing and numbers leave this module. File names, library warnings and library
errors can all quote a patient's details, so none is passed on.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.geometry import Grid
from ...engine.streams import Array
from .slice_times import acquisition_time, ge_pause, is_made_by, slice_times

_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's axes point left, posterior and superior


@dataclass(frozen=True)
class Part:
    """One complete file of a series: a volume or, with a `height`, a slice.

    Attributes:
        series: Tells series apart. It may identify the patient, so it is never shown.
        label: The series' number at the console, if the format has one.
        number: Its place in the series, from 1.
        height: Millimetres along the slices' normal.
        volume: The number of a slice's volume, where the file states it.
        acquisition: Siemens' number of the volume. Their `number` may count echoes too.
        time: When it was acquired, in seconds since midnight.
    """

    path: Path
    series: str
    label: int | None
    number: int
    height: float | None = None
    volume: int | None = None
    acquisition: int | None = None
    time: float | None = None


@dataclass(frozen=True)
class Image:
    """A volume, (ni, nj, nk), with its grid and its repetition time in seconds if known.

    If it `is_3d`, it was excited whole in several shots, and `tr` may be that of one shot.
    """

    data: Array
    grid: Grid
    tr: float | None
    is_3d: bool = False


@contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _read(path: Path) -> Any:
    stat = path.stat()
    return _parsed(path, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=2)
def _parsed(path: Path, *_: int) -> Any:
    """A live volume is inspected and then loaded, and parsing an enhanced file takes 50 ms."""
    from pydicom import dcmread

    return dcmread(path)


def inspect_dicom(path: Path) -> Part:
    """Say what a file holds. Raises whatever pydicom does if it is cut short or is no image."""
    from pydicom.pixels.utils import get_expected_length

    file = _read(path)
    size = len(file.PixelData)  # the last element; a cut compressed one is absent
    if not file.file_meta.TransferSyntaxUID.is_compressed and size < get_expected_length(file):
        raise EOFError
    kinds = list(file.get("ImageType", ()))
    frames, echo = file.get("PerFrameFunctionalGroupsSequence"), file.get("EchoNumbers")
    echoes = frames[0].get("MREchoSequence", ()) if frames else ()
    echo_times = [file.get("EchoTime"), *(own.get("EffectiveEchoTime") for own in echoes)]
    series = f"{file.get('SeriesInstanceUID')} {echo} {echo_times} {kinds}"
    label = int(file.get("SeriesNumber") or 0) + 1000 * (max(int(np.min(echo or 1)), 1) - 1)
    counted = file.get("AcquisitionNumber") if is_made_by(file, "SIEMENS") else None
    acquisition, time = int(counted) if counted else None, acquisition_time(file)
    part = Part(path, series, label, int(file.InstanceNumber), acquisition=acquisition, time=time)
    if "MOSAIC" in kinds or frames is not None:
        return part
    axes = np.array(file.ImageOrientationPatient, float)
    normal = np.cross(axes[:3], axes[3:])
    height = round(float(normal @ np.array(file.ImagePositionPatient, float)), 2)
    volume = file.get("TemporalPositionIdentifier")
    return replace(part, height=height, volume=int(volume) if volume else None)


def load_dicom(parts: list[Part]) -> Image:
    """The volume that one file holds, or that these slices form."""
    from nibabel.nicom.dicomwrappers import wrapper_from_data

    ordered = sorted(parts, key=lambda part: part.height or 0)
    files: list[Any] = [wrapper_from_data(_read(part.path)) for part in ordered]
    first = files[0]
    if parts[0].height is None:
        data, affine = first.get_data(), first.affine
    else:
        data, affine = np.dstack([_pixels(file.dcm_data) for file in files]), _stack_affine(files)
    if data.ndim != 3:
        raise ValueError
    timing = first.shared.MRTimingAndRelatedParametersSequence[0] if first.is_multiframe else first
    tr = float(timing.get("RepetitionTime") or 0) / 1e3
    is_3d = first.get("MRAcquisitionType") == "3D"
    grid = Grid(data.shape, _TO_RAS @ affine, () if is_3d else slice_times(files, tr), raw=True)
    return Image(data, grid, tr + ge_pause(first.dcm_data) if tr else None, is_3d)


def _pixels(file: Any) -> Array:
    """Not through nibabel, which searches every slice for each vendor's private tags."""
    from pydicom.pixels.processing import apply_modality_lut

    return apply_modality_lut(file.pixel_array, file)


def _stack_affine(files: list[Any]) -> Array:
    affine, first, last = np.eye(4), files[0].image_position, files[-1].image_position
    affine[:3, :3], affine[:3, 3] = files[0].affine[:3, :3], first
    if len(files) > 1:
        affine[:3, 2] = (last - first) / (len(files) - 1)
    return affine
