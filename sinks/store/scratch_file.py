"""Keeping volumes in a temporary file while a model is fitted."""

import tempfile
import weakref
from dataclasses import dataclass
from threading import Lock
from typing import IO

import numpy as np

from ...engine.streams import Array

_TILE = 256


class ScratchFile:
    """A `Scratch` whose file has no name, so it vanishes however the process ends.

    Slabs are written voxel by voxel, so a block of voxels is one read. They are not mapped,
    because mapped pages would count as this process's memory.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = Lock()

    def __call__(self, volumes: Array) -> "ScratchSlab":
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="neurill-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            try:
                for start in range(0, volumes.shape[1], _TILE):
                    self._file.write(volumes[:, start : start + _TILE].T.tobytes())
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"The volumes could not be kept in {tempfile.gettempdir()} ({error}). Set "
                    "TMPDIR to a folder with room for the whole recording."
                ) from error
        return ScratchSlab(self, offset, volumes.shape, volumes.dtype)

    def read(self, offset: int, n_bytes: int) -> bytes:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            return self._file.read(n_bytes)


@dataclass(frozen=True)
class ScratchSlab:
    file: ScratchFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, slice], /) -> Array:
        start, stop, _ = key[1].indices(self.shape[1])
        voxel = self.shape[0] * self.dtype.itemsize
        data = self.file.read(self.offset + start * voxel, (stop - start) * voxel)
        return np.frombuffer(data, self.dtype).reshape(-1, self.shape[0]).T[key[0]]
