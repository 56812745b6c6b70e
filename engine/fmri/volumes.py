"""Single volumes, and their form as a stage's setting."""

import base64
import io
import zlib
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..streams import Array, Stream


class Volume(NamedTuple):
    """An image of shape (ni, nj, nk), and its affine from indices to millimetres."""

    data: Array
    affine: Array

    @classmethod
    def of(cls, stream: Stream, values: ArrayLike) -> Self:
        """One value per channel as an image, zero elsewhere."""
        data = to_grid(stream, values, fill=0)
        if not stream.grid or data.ndim != 3:
            raise ValueError(f"{stream.name!r} gives shape {data.shape}, not one volume.")
        return cls(data, stream.grid.matrix)

    def pack(self) -> str:
        """The volume as text, so that a saved pipeline holds it and needs no other file."""
        buffer = io.BytesIO()
        for array in self:
            np.save(buffer, array, allow_pickle=False)
        return base64.b64encode(zlib.compress(buffer.getvalue(), 1)).decode()

    @classmethod
    def unpack(cls, text: str) -> Self:
        try:
            buffer = io.BytesIO(zlib.decompress(base64.b64decode(text)))
            return cls(np.load(buffer), np.load(buffer))
        except (ValueError, EOFError, zlib.error):
            raise ValueError(
                f"{text[:40]!r} is not a packed volume. Give a file with `mask` or `template`."
            ) from None


def to_grid(stream: Stream, values: ArrayLike, *, fill: float = np.nan) -> Array:
    """Spread (n_channels, ...) values over the grid, as float32 of shape (*grid.shape, ...)."""
    values, voxels = np.asarray(values, np.float32), stream.voxels
    if not stream.grid or values.shape[:1] != (stream.n_channels,):
        raise ValueError(
            f"A map needs one value or row for each of {stream.n_channels:,} channels, but the "
            f"values have shape {values.shape}. Put the channels first."
        )
    image = np.full((*stream.grid.shape, *values.shape[1:]), fill, np.float32)
    image[*voxels.T] = values
    return image
