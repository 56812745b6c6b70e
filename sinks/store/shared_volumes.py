"""Volumes in a file that other machines can read."""

from pathlib import Path

import numpy as np

from ...engine.models.dual.volumes import VolumeStore
from ...engine.streams import Array

_STRIPE_VALUES = 2**23


class SharedVolumes(VolumeStore):
    """A copy of the volumes for reading, of which only the path travels.

    It is written voxel by voxel, so a block of voxels is one read.
    """

    def __init__(self, volumes: VolumeStore, path: Path) -> None:
        super().__init__()
        self.path, self.n_rows, self.dtype = path, volumes.n_rows, volumes.dtype
        rows, step = np.arange(self.n_rows), max(_STRIPE_VALUES // self.n_rows, 1)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for start in range(0, volumes.n_voxels, step):
                stripe = volumes.read(rows, slice(start, start + step))
                file.write(stripe.astype(self.dtype, copy=False).T.tobytes())

    def read(self, rows: Array, voxels: slice) -> Array:
        if not self.path.exists():
            raise FileNotFoundError(
                f"A worker cannot see {self.path}. Put `out` on a file system that all share."
            )
        count, first = (voxels.stop - voxels.start) * self.n_rows, voxels.start * self.n_rows
        values = np.fromfile(self.path, self.dtype, count, offset=first * self.dtype.itemsize)
        return values.reshape(-1, self.n_rows).T[rows]
