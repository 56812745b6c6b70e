"""What a solver sees: the moments of some folds, centred, with nuisance regressors taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from ...streams import Array
from ..folds import AssignedSpan, Part
from .gram import Gram
from .sums import Moments, Sums

# An output that is masked in more of the rows than this leaves counts as flat there.
_LEAST_KEPT = 0.1


class Centred:
    """Sums after regressing W = [1, nuisance] out of X and Y, on these rows alone.

    By the Frisch–Waugh theorem, fitting these equals fitting W alongside X with no penalty.

    A masked sample of an output adds nothing to these sums, so they are scaled up to what all the
    rows would give. One XᵀX then serves every output.

    Args:
        whole: For held-out rows, all the rows. The nuisance weights are then those of the whole,
            so that the regressors cost their degrees of freedom once, and not in every fold.

    Attributes:
        n: The number of rows, weighted if old ones are forgotten.
        cross: XᵀY, (n_weights, n_outputs).
        yy: diag(YᵀY), exactly 0 for an output that is constant to within rounding.
        removed, restored: As for `Gram`.
        leak: WᵀX of the residuals, (1 + n_nuisance, n_weights). It is 0 without a `whole`.
    """

    def __init__(self, sums: Sums, whole: Self | None = None) -> None:
        k = len(sums.wt)
        self.sums, self.n = sums, float(sums.tt[0])
        self.root = root = inverse_root(sums.wt[:, :k])
        self.removed, self._y_removed = sums.xt[:, :k] @ root, root.T @ sums.wt[:, k:]
        cross = sums.xt[:, k:] - self.removed @ self._y_removed
        yy = sums.tt[k:] - (self._y_removed**2).sum(axis=0)
        self.restored, self.leak = self.removed[:, :0], np.zeros((k, len(cross)))
        if whole is not None and k > 1:
            w = root.T @ sums.wt[:, :k]  # W in the coordinates of its own orthonormal basis
            centring = np.eye(len(w)) - np.outer(w[:, 0], w[:, 0]) / self.n
            x = centring @ (self.removed.T - w @ whole.root @ whole.removed.T)
            y = centring @ (self._y_removed - w @ whole.root @ whole._y_removed * sums.kept)
            cross, yy = cross + x.T @ y, yy + (y**2).sum(axis=0)
            self.restored, self.leak = x.T, w.T @ x
        gain = (yy > 1e-12 * sums.tt[k:]) * making_up(sums.kept)
        self.cross, self.yy = np.multiply(cross, gain, out=cross), np.maximum(yy, 0) * gain
        self._y_removed *= gain

    def nuisance_weights(self, weights: Array) -> Array:
        """(n_nuisance, n_outputs), to go with these weights on X."""
        return (self.root @ (self._y_removed - self.removed.T @ weights))[1:]


def making_up(kept: Array) -> Array:
    """The factor on the sums of an output that is unmasked in this share of the rows."""
    return (kept >= _LEAST_KEPT) / np.maximum(kept, _LEAST_KEPT)


def inverse_root(matrix: Array) -> Array:
    """R with RRᵀ a generalised inverse, whatever the units of the columns."""
    norms = np.sqrt(np.abs(np.diagonal(matrix)))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    kept = values > 1e-12
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


class Census(NamedTuple):
    """Facts about the whole recording, whichever of its folds are in use.

    Attributes:
        n_rows, n_invalid: The rows used, and the samples that were NaN.
        extent: (2, n_inputs) the least and the greatest value of each input.
        repeated: Whether trials repeat a stimulus.
    """

    n_rows: int
    n_invalid: int
    extent: Array
    repeated: bool


@dataclass(frozen=True)
class Training:
    """The rows of some folds, and of the guards that lie between two of them.

    Attributes:
        folds: The folds that have rows to score.
        parts: The sums of each part among these rows.
        hands: The samples themselves, for a solver that needs them.
        whole: For the rows of one fold, the sums that they were held out of.
        mirror: For a decoder, the same recording as an encoder's data, if that was kept.
    """

    moments: Moments
    folds: tuple[int, ...]
    parts: dict[Part, Sums]
    hands: Sequence[AssignedSpan]
    census: Census
    whole: Centred | None = None
    mirror: "Training | None" = None

    @classmethod
    def of(cls, moments: Moments, hands: Sequence[AssignedSpan], census: Census) -> Self:
        """All the rows of closed moments."""
        parts = {
            part: reduce(add, (sums for (own, _), sums in moments.cells.items() if own == part))
            for part in sorted(moments.firsts, key=sorted)
        }
        folds = tuple(min(part) for part in parts if len(part) == 1)
        return cls(moments, folds, parts, hands, census)

    def unfolded(self) -> Self:
        """The same rows, to be fitted but not validated."""
        return replace(self, folds=())

    def without(self, fold: int) -> Self:
        """The rows that may train a model to be scored on this fold."""
        return self._keep([part for part in self.parts if fold not in part])

    def only(self, fold: int) -> Self:
        whole = self.centred if self.moments.n_nuisance else None
        return replace(self._keep([frozenset([fold])]), whole=whole)

    def outputs(self, chosen: Array) -> Self:
        """The same rows for some of the outputs, for a solver that works on sums."""
        return replace(self, parts={part: own.outputs(chosen) for part, own in self.parts.items()})

    def _keep(self, parts: list[Part]) -> Self:
        return replace(
            self,
            folds=tuple(fold for fold in self.folds if frozenset([fold]) in parts),
            parts={part: self.parts[part] for part in parts},
            hands=[hand for hand in self.hands if hand.part in parts],
        )

    @cached_property
    def centred(self) -> Centred:
        return Centred(reduce(add, self.parts.values()), self.whole)

    @cached_property
    def gram(self) -> Gram:
        first = reduce(add, (self.moments.firsts[part] for part in self.parts))
        edges, signs = [np.empty((0, len(first) - first.shape[1]))], [np.empty(0)]
        for (stopping, starting), blocks in self.moments.edges.items():
            # An edge between two of these parts is no edge of their union.
            if sign := (stopping in self.parts) - (starting in self.parts):
                edges += [rows[:, :-1] for rows in blocks]
                signs.append(np.full(sum(map(len, blocks)), sign))
        sums = self.centred
        return Gram(first, np.vstack(edges), np.concatenate(signs), sums.removed, sums.restored)

    @property
    def x_mean(self) -> Array:
        """The mean of each column of the lag matrix."""
        origin = np.tile(self.moments.x_origin, self.moments.n_lags)
        return origin + self.centred.sums.xt[:, 0] / self.centred.n

    @property
    def y_mean(self) -> Array:
        means = self.moments.y_origin + self.centred.sums.wt[0, 1:] / self.centred.n
        return means[self.moments.n_nuisance :]

    def require_folds(self, purpose: str) -> None:
        if len(self.folds) < 2:
            raise too_few_folds(purpose, self.census.n_rows, self.moments.n_lags)


class TooLittleData(ValueError):
    """There are not yet enough valid rows for what was asked."""


def too_few_folds(purpose: str, n_rows: int, n_lags: int) -> TooLittleData:
    return TooLittleData(
        f"Too little data to {purpose}: {n_rows:,} rows with {n_lags} lags do not fill enough "
        "cross-validation folds. Give more data or more groups, or shorten the lag window."
    )
