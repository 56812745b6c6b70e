"""Zarr arrays that lack chunks. zarr itself reads those as the fill value, in silence."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.streams import Array

_KEY = re.compile(r"([/\\]c)?([./\\]\d+)+")
_NOT_IN_SHARD = 2**64 - 1
# Chunks that average fewer other values than this often hold the fill value alone.
_SPARSE_VALUES = 4
_INSPECTED_CHUNKS = 16


def complete(array: Any) -> Any:
    """An array of a neurill store, which has every chunk unless it is damaged."""
    if array.ndim and len(_written(array)) < math.prod(_grid(array)):
        raise ValueError(f"part of {array.path!r} is missing")
    return array


def without_absent(array: Any, where: str, notes: list[str]) -> Any:
    """Another program's samples, with NaN where none were written, and a note on how many.

    zarr also skips a chunk that holds nothing but the fill value. So the fill value stands in a
    sparse array, such as a train of impulses, and in channels that have no chunk at all.
    """
    if len(written := _written(array)) == math.prod(_grid(array)):
        return array
    # The extent of each written chunk along each axis. The last may be short.
    sizes = np.minimum(array.chunks, array.shape - written * array.chunks)
    if not len(written) or _is_sparse(array, written):
        notes.append(_filled(array, where, 1 - sizes.prod(axis=1).sum() / array.size))
        return array
    n_leading = max(array.ndim - 1, 1)  # the axes of trials and time
    _, columns = np.unique(written[:, n_leading:], axis=0, return_index=True)
    if n_flat := math.prod(array.shape[n_leading:]) - sizes[columns, n_leading:].prod(1).sum():
        notes.append(_filled(array, where, n_flat / array.shape[-1]))
    _, rows, counts = np.unique(written[:, :n_leading], True, return_counts=True, axis=0)
    n_times = math.prod(array.shape[:n_leading])
    if not (n_lost := n_times - sizes[rows[counts == len(columns)], :n_leading].prod(1).sum()):
        return array
    notes.append(
        f"{n_lost:,} of the {n_times:,} samples of {where} ({n_lost / n_times:.1%}) were never "
        "written, and are left out."
    )
    return _Holed(array, written)


def _filled(array: Any, where: str, share: float) -> str:
    return (
        f"{share:.1%} of the values of {where} were never written, and count as its fill value, "
        f"{array.fill_value or 0:g}."
    )


def _grid(array: Any) -> list[int]:
    return [-(-n // size) for n, size in zip(array.shape, array.chunks, strict=True)]


def _written(array: Any) -> Array:
    """(n, ndim): the index of each chunk that is on disk."""
    folder, found = str(array.store.root / array.path), []
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in names:
            key = f"{parent[len(folder) :]}/{name}"
            index = [*map(int, re.findall(r"\d+", key))]
            if _KEY.fullmatch(key) and len(index) == array.ndim:
                found += _in_shard(Path(parent, name), array, index) if array.shards else [index]
    written = np.array(sorted(found), int).reshape(-1, array.ndim)
    return written[(written < _grid(array)).all(axis=1)]


def _in_shard(file: Path, array: Any, shard: list[int]) -> list[list[int]]:
    """A shard's index has an offset and a length for each chunk, and may end in a checksum."""
    shape = np.array(array.shards) // array.chunks
    settings, n = array.metadata.codecs[0].to_dict()["configuration"], 2 * shape.prod()
    size = 8 * n + 4 * sum(codec["name"] == "crc32c" for codec in settings["index_codecs"])
    offset = 0 if settings["index_location"] == "start" else file.stat().st_size - size
    offsets = np.fromfile(file, np.uint64, n, offset=offset)[::2].reshape(shape)
    return (shape * shard + np.argwhere(offsets != _NOT_IN_SHARD)).tolist()


def _is_sparse(array: Any, written: Array) -> bool:
    starts = written[:: max(len(written) // _INSPECTED_CHUNKS, 1)] * array.chunks
    chunks = (array[*map(slice, start, start + array.chunks)] for start in starts)
    counts = [int(np.sum(chunk != (array.fill_value or 0))) for chunk in chunks]
    return sum(counts) < len(counts) * min(_SPARSE_VALUES, math.prod(array.chunks) / 2)


class _Holed:
    """An array that is read by integers and slices, with NaN in the chunks that it lacks."""

    def __init__(self, array: Any, written: Array) -> None:
        self._array, self.shape, self._grid = array, array.shape, _grid(array)
        self._written = np.ravel_multi_index(tuple(written.T), self._grid)
        self._columns = np.unique(written[:, -1])

    def __getitem__(self, key: tuple[int | slice, ...]) -> Array:
        values, key = self._array[key], (*key, *[slice(None)] * (len(self.shape) - len(key)))
        axes = [
            np.array(range(n)[own], int, ndmin=1) // size
            for n, own, size in zip(self.shape, key, self._array.chunks, strict=True)
        ]
        holes = ~np.isin(np.ravel_multi_index(np.ix_(*axes), self._grid), self._written)
        if len(axes) > 1:
            holes &= np.isin(axes[-1], self._columns)
        return np.where(holes.reshape(values.shape), np.float32("nan"), values)
