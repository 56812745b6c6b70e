"""Where the volumes are kept: they arrive by rows, and are read back by blocks of voxels."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from ...streams import Array

MAX_HELD_BYTES = 8 * 2**30

_SLAB_VALUES = 2**24


class Slab(Protocol):
    """Consecutive volumes, (n_rows, n_voxels), such as a NumPy or zarr array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: tuple[slice, slice], /) -> Any: ...


class Keeper(Protocol):
    """Puts volumes somewhere other than in memory, and returns the means to read them."""

    def __call__(self, volumes: Array, /) -> Slab: ...


class VolumeStore:
    """A growing (n_rows, n_voxels) array in slabs.

    Attributes:
        keeper: Takes each full slab. With None they stay in memory, up to `MAX_HELD_BYTES`.
        dtype: The precision of the volumes.
    """

    def __init__(self) -> None:
        self.keeper: Keeper | None = None
        self.n_rows, self.dtype = 0, np.dtype(np.float32)
        self._slabs: list[tuple[Slab, int]] = []
        self._loose: list[Array] = []
        self._lent: list[tuple[Slab, Array]] = []
        self._held_bytes = 0

    def append(self, volumes: Array) -> None:
        """Keep an array that never changes."""
        self._count(len(volumes), volumes.dtype)
        self._loose.append(volumes)
        self._held_bytes += volumes.nbytes
        if sum(part.size for part in self._loose) >= _SLAB_VALUES:
            self._settle(self.keeper)
        if self._held_bytes > MAX_HELD_BYTES:
            raise ValueError(
                f"The voxelwise solver keeps its samples, and they have passed the limit of "
                f"{MAX_HELD_BYTES / 2**30:g} GB. Use `neurill fit`, which keeps them on disk, or "
                "a mask, or Ridge(form='primal')."
            )

    def lend(self, volumes: Any, n_rows: int) -> None:
        """Refer to the first rows of the caller's own array."""
        self._settle(None)
        self._count(n_rows, volumes.dtype)
        self._slabs.append((volumes, n_rows))
        self._lent.append((volumes, _sample(volumes)))

    def extend(self, other: "VolumeStore") -> None:
        self._settle(None)
        other._settle(None)
        self._count(other.n_rows, other.dtype)
        self._slabs, self._lent = self._slabs + other._slabs, self._lent + other._lent

    def frozen(self) -> "VolumeStore":
        """The rows so far, which later ones do not affect."""
        twin = VolumeStore()
        twin.extend(self)
        return twin

    def check(self) -> None:
        """Refuse to go on if the caller has visibly changed an array that it lent."""
        if not all(np.array_equal(_sample(a), then, equal_nan=True) for a, then in self._lent):
            raise ValueError(
                "y has changed since `fit`, which keeps no copy of so large an array. Fit again, "
                "or ask for `scores_` before changing it."
            )

    @property
    def n_voxels(self) -> int:
        return self._slabs[0][0].shape[1]

    @property
    def chunk_width(self) -> int:
        """How many voxels a read decodes, however few it asks for."""
        return max(getattr(slab, "chunks", (1, 1))[1] for slab, _ in self._slabs)

    def read(self, rows: Array, voxels: slice) -> Array:
        """(n_rows, n_voxels), for ascending row numbers."""
        parts, start = [], 0
        for slab, n in self._slabs:
            low, high = np.searchsorted(rows, [start, start + n])
            if high > low:
                first, last = int(rows[low] - start), int(rows[high - 1] - start)
                part = np.asarray(slab[first : last + 1, voxels])
                whole = len(part) == high - low
                parts.append(part if whole else part[rows[low:high] - start - first])
            start += n
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _count(self, n_rows: int, dtype: np.dtype) -> None:
        self.n_rows, self.dtype = self.n_rows + n_rows, np.promote_types(self.dtype, dtype)

    def _settle(self, keeper: Keeper | None) -> None:
        if self._loose:
            slab, self._loose = np.concatenate(self._loose), []
            self._slabs.append((slab if keeper is None else keeper(slab), len(slab)))
            self._held_bytes -= 0 if keeper is None else slab.nbytes


def _sample(volumes: Slab) -> Array:
    """Every voxel of a few volumes, and a few voxels of every volume that is quick to reach."""
    n_rows, n_voxels = volumes.shape
    rows = np.array(volumes[:: max(n_rows // 4, 1), :])
    cheap = isinstance(volumes, np.ndarray)
    return np.append(rows, volumes[:, :: max(n_voxels // 4, 1)] if cheap else [])


def pieces(volumes: Slab, n_rows: int) -> Iterator[Array]:
    """The first rows of an array, a bounded number at a time."""
    step = max(_SLAB_VALUES // volumes.shape[1], 1)
    for start in range(0, n_rows, step):
        yield np.asarray(volumes[start : min(start + step, n_rows), :])


def living_voxels(trials: Sequence[Slab]) -> Array:
    """False for a voxel that is NaN throughout, unless all are."""
    living = np.zeros(trials[0].shape[1], dtype=bool)
    for trial in trials:
        for piece in pieces(trial, trial.shape[0]):
            living[~living] = np.isfinite(piece[:1, ~living]).any(axis=0)
            living[~living] = np.isfinite(piece[:, ~living]).any(axis=0)
            if living.all():
                return living
    return living if living.any() else ~living


def stand_ins(y: Any) -> tuple[Any, list[Any]]:
    """For arrays that live in a store: ones of their shape that take no memory, and themselves.

    Anything else comes back as it is, with an empty list.
    """
    trials = list(y) if isinstance(y, list | tuple) else [y]
    if not trials or not all(map(_is_stored, trials)):
        return y, []
    shaped = [np.broadcast_to(np.float32(0), trial.shape) for trial in trials]
    return shaped if isinstance(y, list | tuple) else shaped[0], trials


def _is_stored(value: Any) -> bool:
    chunks = getattr(value, "chunks", None)
    regular = isinstance(chunks, tuple) and len(chunks) == 2 and isinstance(chunks[1], int)
    return regular and value.dtype.kind in "fiu"
