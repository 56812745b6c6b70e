"""What callers pass to an estimator, brought to one form: a list of (n_times, n) arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol, Self

import numpy as np

from ..mne_objects import describe_info, is_mne, mne_trials
from ..stages.channels import Pick
from ..streams import Array, Stream, listed

SLAB_VALUES = 2**24


class Slab(Protocol):
    """Consecutive samples, (n_rows, n_channels), such as a NumPy or zarr array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: tuple[slice, slice], /) -> Any: ...


# Puts samples somewhere other than in memory, and returns the means to read them.
Scratch = Callable[[Array], Slab]


@dataclass(frozen=True)
class TrialArrays:
    """Arrays that share their columns.

    Attributes:
        arrays: Each (n_times, n_channels).
        stream: The columns; its rate counts only if `timed`.
        predictors: For each column, the key under which a dictionary held it, or else its name.
        named: Whether the caller named the columns.
        keyed: Whether a dictionary named the predictors.
        timed: Whether the caller's object knew its rate.
        several: Whether the caller passed trials rather than one array.
        vector: Whether the arrays had one axis.
    """

    arrays: list[Array]
    stream: Stream
    predictors: tuple[str, ...]
    named: bool = False
    keyed: bool = False
    timed: bool = False
    several: bool = False
    vector: bool = False

    @classmethod
    def of(cls, value: Any, name: str) -> Self:
        """Take an array, DataFrame or MNE object; trials of them; or a dictionary of predictors."""
        if isinstance(value, Mapping):
            return cls._beside({str(key): cls.of(v, str(key)) for key, v in value.items()}, name)
        if is_mne(value):
            stream, arrays = describe_info(value.info, name), mne_trials(value)
            several = hasattr(value, "drop_log")
            return cls(arrays, stream, stream.ch_names, named=True, timed=True, several=several)
        if _holds_trials(value):
            return cls._after([cls.of(trial, name) for trial in value], name)
        array = _numbers(value, name)
        columns = array[:, None] if array.ndim == 1 else array
        named = all(isinstance(column, str) for column in getattr(value, "columns", [0]))
        stream = Stream(name, 1, tuple(value.columns)) if named else _plain(name, columns.shape[1])
        return cls([columns], stream, stream.ch_names, named, vector=array.ndim == 1)

    @classmethod
    def _after(cls, parts: list[Self], name: str) -> Self:
        first = parts[0]
        if len({part.stream.sfreq for part in parts}) > 1:
            raise ValueError(f"The trials of {name} differ in rate. Resample them to one.")
        arrays = [array for part in parts for array in part.matched(first.stream).arrays]
        bads = tuple(dict.fromkeys(bad for part in parts for bad in part.stream.bads))
        return replace(first, arrays=arrays, stream=replace(first.stream, bads=bads), several=True)

    @classmethod
    def _beside(cls, parts: dict[str, Self], name: str) -> Self:
        lengths = {key: [len(array) for array in part.arrays] for key, part in parts.items()}
        if len({tuple(n) for n in lengths.values()}) != 1:
            raise ValueError(f"The predictors of {name} must be equally long, not {lengths}.")
        together = zip(*(part.arrays for part in parts.values()), strict=True)
        names = {key: _numbered(key, part.stream.n_channels) for key, part in parts.items()}
        return cls(
            [np.hstack(arrays) for arrays in together],
            Stream(name, 1, tuple(column for own in names.values() for column in own)),
            tuple(key for key, own in names.items() for _ in own),
            named=True,
            keyed=True,
            several=any(part.several for part in parts.values()),
        )

    def good(self) -> Self:
        """An MNE object's good data channels; all the columns of anything else."""
        return self._pick(Pick().indices(self.stream)) if self.timed else self

    def matched(self, stream: Stream, *, by_name: bool = True) -> Self:
        """The columns of `stream`: by name if the caller gave names, and else by position."""
        if self.named and by_name:
            return self._pick(self.stream.indices(stream.ch_names))
        good = self.good()
        if good.stream.n_channels != stream.n_channels:
            raise ValueError(
                f"{self.stream.name} has shape {good.arrays[0].shape}, but (n_times, "
                f"{stream.n_channels}) is needed, for {listed(stream.ch_names, 4)}."
            )
        return good

    def _pick(self, indices: list[int]) -> Self:
        if indices == list(range(self.stream.n_channels)):
            return self
        return replace(
            self,
            arrays=[array[:, indices] for array in self.arrays],
            stream=self.stream.pick(indices),
            predictors=tuple(self.predictors[i] for i in indices),
        )

    def without_dead_columns(self) -> Self:
        """A column that is NaN throughout counts as flat, rather than costing every row."""
        living = living_columns(self.arrays)
        return replace(self, arrays=[zero_dead(array, living) for array in self.arrays])

    @property
    def shapes(self) -> str:
        return ", ".join(str(a.shape) for a in self.arrays[:3]) + ", ..." * (len(self.arrays) > 3)


def _holds_trials(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(map(_is_trial, value))
    return getattr(value, "ndim", 0) == 3 and len(value) > 0


def _is_trial(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0 or is_mne(value) or isinstance(value, Mapping)


def _numbers(value: Any, name: str) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not all(array.shape[1:]):
        raise ValueError(
            f"{name} is {array.dtype} of shape {array.shape}. Give real numbers as (n_times,) or "
            "(n_times, n_channels), or a list of such trials."
        )
    return as_floats(array)


def as_floats(array: Array) -> Array:
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def zero_dead(array: Array, living: Array) -> Array:
    """A row that all the living columns lack stays without a sample."""
    if living.all():
        return array
    return np.where(~living & np.isfinite(array).any(axis=1, keepdims=True), 0, array)


@lru_cache(16)  # a thousand trials share one
def _plain(name: str, n: int) -> Stream:
    return Stream(name, 1, _numbered(name, n))


def _numbered(name: str, n: int) -> tuple[str, ...]:
    return (name,) if n == 1 else tuple(f"{name}{i}" for i in range(n))


def pair_up(*sides: TrialArrays) -> list[tuple[Array, ...]]:
    """The arrays of each trial. One that was passed alone is repeated for every trial."""
    n = max(len(side.arrays) for side in sides)
    if any(side.several and len(side.arrays) != n for side in sides):
        counts = " and ".join(f"{side.stream.name} has {len(side.arrays)}" for side in sides)
        raise ValueError(f"The numbers of trials differ: {counts}.")
    return list(zip(*(side.arrays * (n // len(side.arrays)) for side in sides), strict=True))


def common_length(lengths: Sequence[int], what: str, *, exact: bool = False) -> int:
    """The shortest, if the others are longer only by what rounding in a resampler explains."""
    shortest = min(lengths)
    if max(lengths) - shortest > (0 if exact else max(min(2, shortest // 20), shortest // 1000)):
        raise ValueError(
            f"{what} differ in length: {' and '.join(map(str, lengths))} samples. Time is the "
            "first axis; both need the same rate and must cover the same time."
        )
    return shortest


def pieces(array: Slab, n_rows: int) -> Iterator[Array]:
    """The first rows of an array, a bounded number at a time."""
    step = max(SLAB_VALUES // array.shape[1], 1)
    for start in range(0, n_rows, step):
        yield np.asarray(array[start : min(start + step, n_rows), :])


def living_columns(trials: Sequence[Slab]) -> Array:
    """False for a column that is NaN throughout, unless all are."""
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
