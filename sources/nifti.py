"""NIfTI time series and single volumes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.fmri import Volume
from ..engine.fmri.mask import region_labels
from ..engine.streams import Array, Stream, listed
from .base import ReadOptions, Recording, Signal, existing, reading
from .datasets.sidecars import bold_stream, header_tr, image_grid, image_path, read_sidecar
from .limits import MOST_VOXELS, check_count
from .opening import Spec, is_path, spec_name, split_spec


class NiftiSignal(Signal):
    """The volumes of a 4-D image, a channel per voxel. Reading in order inflates gzip only once."""

    def __init__(self, source: Any, image: Any, stream: Stream) -> None:
        super().__init__(stream, image.shape[3])
        self._source, self._image = source, image
        self._proxy: Any = None

    def read(self, start: int, stop: int) -> Array:
        stop = min(stop, self.n_times)
        with reading(image_path(self._source), "NIfTI"):
            if (proxy := self._proxy) is None:
                proxy = _load(self._source, keep_file_open=True).dataobj
            volumes = proxy[:, :, :, start:stop]
        self._proxy = proxy if stop < self.n_times else None  # that closes the file
        rows = volumes.T.reshape(-1, self.stream.n_channels)
        return rows.astype(np.float64 if self._image.get_data_dtype().itemsize > 4 else np.float32)


def read_nifti(source: Any, options: ReadOptions) -> Recording:
    with reading(path := image_path(source), "NIfTI"):
        image = _load(source)
    if len(image.shape) < 4 or image.shape[3] < 2 or math.prod(image.shape[4:]) > 1:
        raise ValueError(
            f"{path} has shape {image.shape}, but a time series has four axes, the last being "
            "time. For one file per volume, give their folder."
        )
    check_count(path, math.prod(image.shape[:3]), MOST_VOXELS, "voxels")
    with reading(path, "NIfTI"):
        blank = ~np.isfinite(image.dataobj[:, :, :, 0]).ravel(order="F")
    blank &= not blank.all()  # a first volume that is missing says nothing of the voxels
    grid = image_grid(image, sidecar := read_sidecar(path))
    stream = bold_stream(path.name, grid, header_tr(image), sidecar, blank, options)
    on_disk = getattr(image.dataobj, "file_like", None) == str(path)
    signal = NiftiSignal(path if on_disk else source, image, stream)
    return Recording({"bold": [signal]}, options.notes)


def read_volume(path: Spec) -> Volume:
    """A mask or a template: the first volume, as `data` and `affine`.

    Args:
        path: A NIfTI file, a scanner folder or a nibabel image.

    Example:
        >>> import nibabel, numpy as np
        >>> from neurill.sources import read_volume
        >>> read_volume(nibabel.Nifti1Image(np.ones((4, 5, 6, 2)), np.eye(4))).data.shape
        (4, 5, 6)
    """
    if isinstance(path, Volume):
        return path
    if is_path(path):
        if (path := existing(path)).is_dir():
            from .formats.scanner import first_volume

            return first_volume(path)
    elif not hasattr(path, "dataobj"):
        raise ValueError(f"A volume is a path or a nibabel image, not {type(path).__name__}.")
    with reading(image_path(path), "NIfTI"):
        image = _load(path)
        data = image.dataobj[(slice(None),) * 3 + (0,) * (len(image.shape) - 3)]
    return Volume(np.array(data, np.float32), image.affine.copy())


def read_mask(spec: Spec, note: Callable[[str], object], *, advice: str = "") -> Volume:
    """The voxels of an image or, as PATH:3,7, those of some of an atlas's regions.

    Args:
        advice: What else can be done with an atlas, to end the note about one.
    """
    path, names = split_spec(spec) if is_path(spec) else (spec, None)
    data, affine = read_volume(path)
    labels = [f"{label:.0f}" for label in region_labels(data)]
    if not names:
        if len(labels) > 1:
            some = f" To keep some, write `mask={spec_name(path)}:{','.join(labels[:2])}`."
            note(
                f"The mask {spec_name(path)} looks like an atlas, and all its {len(labels):,} "
                f"regions are kept as one.{some if is_path(spec) else ''} {advice}".strip()
            )
        return Volume(data, affine)
    if unknown := [name for name in names.split(",") if name.strip() not in labels]:
        raise ValueError(f"{path} has no region {listed(unknown)}. It has {listed(labels)}.")
    return Volume(np.isin(data.round(), [*map(int, names.split(","))]), affine)


def _load(source: Any, **options: bool) -> Any:
    import nibabel

    image: Any = nibabel.load(source, mmap=False, **options) if is_path(source) else source
    if not hasattr(image, "affine"):
        raise ValueError("it is CIFTI; split it into GIFTI with wb_command -cifti-separate")
    if image.affine is None:
        raise ValueError("it has no affine")
    return image
