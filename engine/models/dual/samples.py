"""The accumulator of the voxelwise solver, which keeps rows where the other one sums them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from ...streams import Array, finite_rows
from ..folds import AssignedSpan
from ..moments.accumulator import Accumulator
from ..moments.training import Census, inverse_root, making_up, too_few_folds
from ..products import lag_matrix
from .backend import Backend
from .blocks import Measuring
from .spectrum import MAX_VALUES, LagMatrix
from .volumes import Slab, VolumeStore, pieces

_LEND_ABOVE = 2**24


class Samples(Accumulator):
    """Windows and deals as its parent does, with each volume's row on the shelf in its stead.

    So the `y` of a hand holds the nuisance regressors and then that row's number.

    Args:
        single: Keep what is pushed in float32, whatever it comes in.
    """

    def __init__(
        self, first: int, last: int, *, n_nuisance: int = 0, single: bool = False, **options: Any
    ) -> None:
        super().__init__(first, last, **options)
        self.shelf, self._n_nuisance = VolumeStore(), n_nuisance
        self._single = single

    def push(
        self,
        x: Array,
        y: Array,
        *,
        groups: Array | None = None,
        start: int | None = None,
        masked: Array | None = None,
        borrowed: bool = False,
    ) -> None:
        nuisance, volumes = y[:, : self._n_nuisance], y[:, self._n_nuisance :]
        volumes = volumes.astype(np.float32 if self._single else y.dtype, copy=borrowed)
        self._refer(x, nuisance, finite_rows(volumes), groups, start, masked)
        self.shelf.append(volumes)

    def lend(
        self, x: Array, volumes: Slab, nuisance: Array, living: Array, groups: Array | None
    ) -> None:
        """Continue with as many of the caller's volumes as x has rows; large arrays stay its own.

        Voxels that are not `living` count as flat.
        """
        valid = [np.isfinite(piece).all(axis=1, where=living) for piece in pieces(volumes, len(x))]
        self._refer(x, nuisance, np.concatenate([np.empty(0, bool), *valid]), groups)
        if len(x) * volumes.shape[1] > _LEND_ABOVE:
            self.shelf.lend(volumes, len(x))
        else:
            self.shelf.append(np.array(volumes[: len(x), :]))

    def _refer(
        self,
        x: Array,
        nuisance: Array,
        valid: Array,
        groups: Array | None,
        start: int | None = None,
        masked: Array | None = None,
    ) -> None:
        numbers = np.where(valid, self.shelf.n_rows + np.arange(len(x)), np.nan)
        x = x.astype(np.float32 if self._single else x.dtype)
        y = np.column_stack([nuisance, numbers])
        super().push(x, y, groups=groups, start=start, masked=masked)

    def snapshot(self) -> Any:
        """The `KeptRows` so far."""
        twin = self._finished()
        twin._require_rows()
        hands = sorted(twin._hands, key=lambda hand: hand.span.y[0, -1])
        shelf, n_lags = self.shelf.frozen(), self._moments.n_lags
        return KeptRows(hands, shelf, n_lags, twin._census())

    def merge(self, other: Accumulator) -> None:
        assert isinstance(other, Samples)
        other = other._finished()
        self.new_trial()
        self._extend(other._extent)
        self._repetition.absorb(other._repetition.totals())
        shift = np.append(np.zeros(self._n_nuisance), self.shelf.n_rows)
        for hand in other._hands:
            span = replace(hand.span, y=hand.span.y + shift, trial=hand.span.trial + self._trial)
            self._hands.append(replace(hand, span=span))
        self._trial += other._trial + 1
        self.n_rows += other.n_rows
        self._windower.n_invalid += other._windower.n_invalid
        self.shelf.extend(other.shelf)

    def _add(self, hands: list[AssignedSpan]) -> None:
        self._hands += hands
        for hand in hands:
            self.n_rows += len(hand.span)
            if self.on_deal is not None:
                self.on_deal(hand)
        if hands:
            check_lag_matrix(self.n_rows, self._moments.n_lags * hands[0].span.x.shape[1])


def check_lag_matrix(n_rows: int, n_weights: int) -> None:
    if n_rows * n_weights > MAX_VALUES:
        raise ValueError(
            f"{n_rows:,} rows of {n_weights:,} weights pass the voxelwise solver's limit "
            f"of {MAX_VALUES:,} values. Use fewer inputs, or Ridge(form='primal')."
        )


class Spread(NamedTuple):
    """The number of rows, and each voxel's sum of squares once W is regressed out."""

    n: int
    yy: Array


class Diagonal(NamedTuple):
    """The same sums of squares for each column of the lag matrix."""

    diagonal: Array


@dataclass(frozen=True)
class KeptRows:
    """The rows of some folds and of the guards between them, in the order of the shelf.

    Attributes:
        folded: False if they may be fitted but not validated.
    """

    hands: list[AssignedSpan]
    shelf: VolumeStore
    n_lags: int
    census: Census
    folded: bool = True

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def folds(self) -> list[int]:
        own = {min(hand.part) for hand in self.hands if len(hand.part) == 1}
        return sorted(own) if self.folded else []

    def unfolded(self) -> Self:
        return replace(self, folded=False)

    def without(self, fold: int) -> Self:
        return replace(self, hands=[hand for hand in self.hands if fold not in hand.part])

    def only(self, fold: int) -> Self:
        return replace(self, hands=[hand for hand in self.hands if hand.part == {fold}])

    def require_folds(self, purpose: str) -> None:
        if len(self.folds) < 2:
            raise too_few_folds(purpose, self.census.n_rows, self.n_lags)

    def spread(self, values: list[Any]) -> Array:
        """One value for each hand as one for each row."""
        return np.repeat(values, [len(hand.span) for hand in self.hands])

    @cached_property
    def numbers(self) -> Array:
        """Each row's place on the shelf."""
        return np.concatenate([hand.span.y[:, -1] for hand in self.hands]).astype(int)

    @cached_property
    def _masks(self) -> list[tuple[int, Array]]:
        """The first row and the mask of each hand that has one."""
        spans = [hand.span for hand in self.hands]
        starts = accumulate(map(len, spans), initial=0)
        return [(i, s.masked) for i, s in zip(starts, spans, strict=False) if s.masked is not None]

    def gains(self, chosen: Array | None = None) -> Array:
        """For each voxel, the factor that makes up for its masked rows among the `chosen`."""
        chosen = np.ones(len(self), bool) if chosen is None else chosen
        counts = (masked[chosen[i : i + len(masked)]].sum(axis=0) for i, masked in self._masks)
        return making_up(1 - sum(counts, np.zeros(self.shelf.n_voxels)) / max(chosen.sum(), 1))

    @property
    def any_masked(self) -> bool:
        return bool(self._masks)

    @cached_property
    def unpenalised(self) -> Array:
        """W: a column of ones, and the centred nuisance regressors."""
        nuisance = np.concatenate([hand.span.y[:, :-1] for hand in self.hands])
        moved = nuisance - nuisance[:1]
        return np.column_stack([np.ones(len(moved)), moved - moved.mean(axis=0)])

    @cached_property
    def centred(self) -> Spread:
        task = Measuring(orthonormal(self.unpenalised).astype(self.shelf.dtype))
        outcomes = Backend().run(task, self.shelf, self.numbers, np.arange(self.shelf.n_voxels))
        lengths = np.concatenate([length for _, [length] in outcomes], dtype=float)
        return Spread(len(self), lengths**2)

    @cached_property
    def gram(self) -> Diagonal:
        inputs = LagMatrix(self.lagged(), self.unpenalised, self.shelf.dtype)
        return Diagonal(inputs.variance * len(self))

    def lagged(self) -> Array:
        """The lag matrix, (n_rows, n_weights)."""
        return np.concatenate([lag_matrix(hand.span.x, self.n_lags) for hand in self.hands])


def orthonormal(columns: Array) -> Array:
    """An orthonormal basis of their span."""
    return columns @ inverse_root(columns.T @ columns)
