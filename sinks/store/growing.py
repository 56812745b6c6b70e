"""Arrays that grow by rows, such that a killed writer leaves them shorter and never false."""

from functools import partial
from typing import Any

import numpy as np
import zarr

from ...engine import layout
from ...engine.streams import Array

CHUNK_BYTES = 2**22


class GrowingArray:
    """An uncompressed zarr array that grows by rows with the shape and type of those in `like`."""

    def __init__(
        self, group: zarr.Group, name: str, *, like: Array, chunk_bytes: int = CHUNK_BYTES
    ) -> None:
        row = like.shape[1:]
        per_chunk = int(np.clip(chunk_bytes // (like.itemsize * np.prod(row)), 1, 2**15))
        if like.dtype.kind == "T":  # texts can be long, and each flush rewrites their chunk
            per_chunk = min(per_chunk, 256)
        self._array = group.create_array(
            name,
            shape=(0, *row),
            chunks=(per_chunk, *row),
            dtype=str if like.dtype.kind == "T" else like.dtype,
            fill_value=np.nan if like.dtype.kind == "f" else None,
            compressors=None,
        )
        self._buffer = np.empty((per_chunk, *row), like.dtype)
        self._start = self._filled = 0

    @property
    def room(self) -> int:
        """How many more rows cause a write."""
        return len(self._buffer) - self._filled

    def append(self, rows: Array) -> None:
        while len(rows):
            n = min(self.room, len(rows))
            self._buffer[self._filled : self._filled + n] = rows[:n]
            self._filled, rows = self._filled + n, rows[n:]
            if not self.room:
                self.flush()
                self._start, self._filled = self._start + self._filled, 0

    def flush(self) -> None:
        stop = self._start + self._filled
        if stop == self._array.shape[0]:
            return
        # The larger shape exists only in memory until the rows are on disk. `Array.append`
        # resizes first, and a kill in between leaves fill values that pass for data.
        metadata: Any = self._array.metadata.update_shape((stop, *self._buffer.shape[1:]))
        config: Any = {"write_empty_chunks": True}
        grown = zarr.Array(zarr.AsyncArray(metadata, self._array.store_path, config))
        grown[self._start : stop] = self._buffer[: self._filled]
        self._array = grown.update_attributes({})


class GrowingArrays:
    """The growing arrays under one group, each created by its first rows."""

    def __init__(self, group: zarr.Group, *, chunk_bytes: int = CHUNK_BYTES) -> None:
        self._create = partial(GrowingArray, group, chunk_bytes=chunk_bytes)
        self._arrays: dict[str, GrowingArray] = {}

    def append(self, path: str, rows: Array) -> None:
        if path not in self._arrays:
            self._arrays[path] = self._create(path, like=rows)
        self._arrays[path].append(rows)
        # No sample may reach the disk before the correction that applies to it.
        if path.rpartition("/")[2] == layout.CORRECTIONS:
            self._arrays[path].flush()

    def flush(self) -> None:
        for array in self._arrays.values():
            array.flush()
