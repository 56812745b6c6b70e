"""Axial slices side by side, for showing a value per voxel."""

import math
from typing import NamedTuple

import numpy as np

from .streams import Array, Stream


class Mosaic(NamedTuple):
    """Slices seen from above: the front is up, and the subject's left on the left.

    Attributes:
        channels: (n_rows, n_columns), the top row first: each pixel's channel, or -1.
        aspect: A pixel's height over its width.
        labels: For each slice, the column and row of its lower left corner, and its height in mm.
    """

    channels: Array
    aspect: float
    labels: list[tuple[int, int, float]]

    def image(self, values: Array) -> Array:
        """A value per channel as pixels: NaN outside, and 0 for a channel that has none."""
        return np.append(np.nan_to_num(values), np.nan)[self.channels]


def has_slices(stream: Stream) -> bool:
    return bool(stream.grid and stream.grid.is_volume and set(stream.ch_types) == {"bold"})


class Slicer:
    """Cuts a stream's volume along whichever of its axes is nearest to upright."""

    def __init__(self, stream: Stream) -> None:
        assert stream.grid
        affine, voxels = stream.grid.matrix, stream.voxels
        sizes = np.linalg.norm(affine[:3, :3], axis=0)
        closeness, axes = np.abs(affine[:3, :3]) / sizes, []
        for direction in closeness:
            axes.append(max(set(range(3)) - set(axes), key=direction.__getitem__))
        places = voxels[:, axes] * np.where(affine[range(3), axes] < 0, -1, 1)
        self._places = places - places.min(axis=0)
        self._heights = voxels @ affine[2, :3] + affine[2, 3]
        self._aspect = float(sizes[axes[1]] / sizes[axes[0]])

    def mosaic(self, n_slices: int, n_columns: int, *, through: int | None = None) -> Mosaic:
        """Evenly spaced slices from the bottom up, one of which holds the channel `through`."""
        x, y, z = self._places.T
        present = np.unique(z)
        n = min(n_slices, len(present))
        levels = present[((np.arange(n) + 0.5) * len(present) / n).astype(int)]
        if through is not None:
            levels[np.abs(levels - z[through]).argmin()] = z[through]
        margin = 2 + int(y.max()) // 6  # for the label
        n_columns, width, height = min(n_columns, n), int(x.max()) + 2, int(y.max()) + 1 + margin
        channels, labels = np.full((math.ceil(n / n_columns) * height, n_columns * width), -1), []
        for i, level in enumerate(levels):
            own = np.flatnonzero(z == level)
            left, bottom = i % n_columns * width, (i // n_columns + 1) * height
            channels[bottom - 1 - margin - y[own], left + x[own]] = own
            labels.append((left, bottom, float(self._heights[own].mean())))
        return Mosaic(channels, self._aspect, labels)
