"""Keeping the voxels inside a mask."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..stages import Pick
from ..streams import Stream
from .volumes import Volume


@dataclass(frozen=True)
class Mask(Pick):
    """Of the voxels that `Pick` would keep, those inside a mask. Build one with `Mask.of`.

    Voxels are matched by their place in space, so the mask may be flipped, transposed or cropped.

    Attributes:
        volume: The packed mask.
    """

    volume: str = field(default="", repr=False)

    @classmethod
    def of(cls, mask: Volume) -> Self:
        """Keep the voxels where the image is above zero."""
        return cls(volume=Volume(mask.data > 0, mask.affine).pack())

    def indices(self, stream: Stream) -> list[int]:
        picked, mask = np.array(super().indices(stream)), Volume.unpack(self.volume)
        voxels = stream.pick(picked.tolist()).voxels
        if not stream.grid or not stream.grid.is_volume:
            raise ValueError(f"{stream.name!r} lies on a surface, and a mask needs a volume.")
        onto = np.linalg.solve(mask.affine, stream.grid.matrix)[:3]
        places = voxels @ onto[:, :3].T + onto[:, 3]
        nearest = np.rint(places).astype(np.intp)
        if np.abs(places - nearest).max() > 0.05:
            raise ValueError(
                f"The mask's voxels do not coincide with those of {stream.name!r}: its affine is "
                f"{mask.affine[:3].round(2).tolist()}, against "
                f"{stream.grid.matrix[:3].round(2).tolist()}. Resample it to the volumes' grid."
            )
        inside = np.asarray(((nearest >= 0) & (nearest < mask.data.shape)).all(axis=1))
        inside[inside] = mask.data[*nearest[inside].T]
        if not inside.any():
            raise ValueError(
                f"None of the mask's {mask.data.sum():,} voxels lies in {stream.name!r}. Check "
                "that both are in the same space."
            )
        return picked[inside].tolist()


def brain_mask(volume: Volume) -> Volume:
    """The largest bright body in an echo-planar volume, with its holes filled."""
    from scipy import ndimage

    data = np.nan_to_num(volume.data)
    labels: np.ndarray = np.zeros(data.shape, np.int32)
    ndimage.label(data > 0.25 * np.percentile(data, 98), output=labels)
    largest = np.bincount(labels.ravel(), minlength=2)[1:].argmax() + 1
    return Volume(np.asarray(ndimage.binary_fill_holes(labels == largest)), volume.affine)
