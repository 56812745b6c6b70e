"""Keeping the voxels inside a mask, and averaging those of an atlas's regions."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..references import ArraySettings
from ..stages import Pick, Processor, SignalProcessor, Stage
from ..streams import Array, Stream
from .volumes import Volume


@dataclass(frozen=True, eq=False)
class Mask(ArraySettings, Pick):
    """Of the voxels that `Pick` would keep, those inside a mask. Build one with `Mask.of`.

    Voxels are matched by their place in space, so the mask may be flipped, transposed or cropped.

    Attributes:
        names, types, exclude: The voxels to choose from, as in `Pick`; by default all good ones.
        volume: The mask, kept as True where it is above zero.

    Example:
        >>> from neurill import sources
        >>> from neurill.engine.fmri import Mask, Volume
        >>> study = sources.CategoryStudy(shape=(12, 6, 2))
        >>> len(Mask.of(Volume.of(study.stream, study.planted[0])).indices(study.stream))
        8
    """

    volume: Volume = field(kw_only=True, repr=False)

    def __post_init__(self) -> None:
        data, affine = self.volume.checked()
        object.__setattr__(self, "volume", Volume(data > 0, affine))

    @classmethod
    def of(cls, mask: Volume) -> Self:
        """Keep the voxels where the image `mask` is above zero."""
        return cls(volume=mask)

    def indices(self, stream: Stream) -> list[int]:
        picked, mask = np.array(super().indices(stream)), self.volume
        inside = _at_voxels(mask, stream.pick(picked.tolist()))
        if not inside.any():
            raise ValueError(
                f"None of the mask's {mask.data.sum():,} voxels lies in {stream.name!r}. Check "
                "that both are in the same space."
            )
        return picked[inside].tolist()


@dataclass(frozen=True, eq=False)
class RegionMeans(ArraySettings, Stage):
    """A channel for each region of an atlas: the mean of its voxels.

    Attributes:
        volume: The atlas, whose voxels are matched as a mask's are. Each whole number above zero
            labels a region.

    Example:
        >>> from neurill import sources
        >>> from neurill.engine.fmri import RegionMeans, Volume
        >>> study = sources.CategoryStudy(shape=(12, 6, 2))
        >>> atlas = Volume.of(study.stream, 7 * study.planted[0])
        >>> RegionMeans(atlas).bind(study.stream).stream.ch_names
        ('region 7',)
    """

    volume: Volume = field(repr=False)

    def __post_init__(self) -> None:
        data, affine = self.volume.checked()
        if not len(region_labels(data)):
            raise ValueError(
                "An atlas labels its regions with whole numbers from 1, and this image has others. "
                "If it was resampled, do that by nearest neighbour."
            )
        labels = np.rint(np.fmax(data, 0, dtype=float)).astype(np.int32)
        object.__setattr__(self, "volume", Volume(labels, affine))

    @classmethod
    def of(cls, atlas: Volume) -> Self:
        """Average within the regions of this `atlas`."""
        return cls(atlas)

    def bind(self, stream: Stream) -> Processor:
        return _Averager(stream, _at_voxels(self.volume, stream))


class _Averager(SignalProcessor):
    def __init__(self, source: Stream, labels: Array) -> None:
        self._order = np.argsort(labels, kind="stable")[(labels == 0).sum() :]
        if not len(self._order):
            raise ValueError(f"No voxel of {source.name!r} that is kept lies in the atlas.")
        regions, self._sizes = np.unique(labels[self._order], return_counts=True)
        self._firsts = np.cumsum(self._sizes) - self._sizes
        names = tuple(f"region {label}" for label in regions)
        one_each = source.pick(self._order[self._firsts].tolist())
        super().__init__(source, replace(one_each, ch_names=names, bads=(), grid=None))

    def process(self, x: Array) -> Array:
        return np.add.reduceat(x[:, self._order], self._firsts, axis=1, dtype=float) / self._sizes


def region_labels(data: Array) -> Array:
    """An image's values above zero, or none unless they are whole numbers."""
    values = np.unique(data[data > 0])
    return np.unique(values.round()) if np.allclose(values, values.round(), 0, 1e-3) else values[:0]


def _at_voxels(image: Volume, stream: Stream) -> Array:
    """The image's value at each of the stream's voxels; zero beyond its edges."""
    voxels = stream.voxels
    if not stream.grid or not stream.grid.is_volume:
        raise ValueError(f"{stream.name!r} lies on a surface, and a mask needs a volume.")
    onto = np.linalg.solve(image.affine, stream.grid.matrix)[:3]
    places = voxels @ onto[:, :3].T + onto[:, 3]
    nearest = np.rint(places).astype(np.intp)
    if np.abs(places - nearest).max() > 0.05:
        raise ValueError(
            f"The voxels of the mask or atlas do not coincide with those of {stream.name!r}: its "
            f"affine is {image.affine[:3].round(2).tolist()}, against "
            f"{stream.grid.matrix[:3].round(2).tolist()}. Resample it to the volumes' grid."
        )
    inside = np.asarray(((nearest >= 0) & (nearest < image.data.shape)).all(axis=1))
    values = np.zeros(len(voxels), image.data.dtype)
    values[inside] = image.data[*nearest[inside].T]
    return values


def brain_mask(volume: Volume) -> Volume:
    """The largest bright body in an echo-planar volume, with its holes filled.

    Args:
        volume: One of a run's volumes, or their mean.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.fmri import Volume, brain_mask
        >>> int(brain_mask(Volume(np.pad(np.ones((3, 3, 3)), 2), np.eye(4))).data.sum())
        27
    """
    from scipy import ndimage

    data = np.nan_to_num(volume.data)
    labels: np.ndarray = np.zeros(data.shape, np.int32)
    ndimage.label(data > 0.25 * np.percentile(data, 98), output=labels)
    largest = np.bincount(labels.ravel(), minlength=2)[1:].argmax() + 1
    return Volume(np.asarray(ndimage.binary_fill_holes(labels == largest)), volume.affine)
