"""What a solver sees: the moments of some folds, centred, with nuisance regressors taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from ..streams import Array
from .folds import Hand, Part
from .gram import Gram
from .moments import Moments, Sums


class Centred:
    """Sums after regressing W = [1, nuisance] out of X and Y, on these rows alone.

    By the Frisch–Waugh theorem, fitting these equals fitting W alongside X with no penalty.

    Attributes:
        n: The number of rows, weighted if old ones are forgotten.
        cross: XᵀY, (n_weights, n_outputs).
        yy: diag(YᵀY), exactly 0 for an output that is constant to within rounding.
    """

    def __init__(self, sums: Sums) -> None:
        k = len(sums.wt)
        self.sums, self.n = sums, float(sums.tt[0])
        self._root = inverse_root(sums.wt[:, :k])
        self.removed, self._y_removed = sums.xt[:, :k] @ self._root, self._root.T @ sums.wt[:, k:]
        yy = sums.tt[k:] - (self._y_removed**2).sum(axis=0)
        self.yy = np.where(yy > 1e-12 * sums.tt[k:], yy, 0)
        self.cross = (sums.xt[:, k:] - self.removed @ self._y_removed) * (self.yy > 0)

    def nuisance_weights(self, weights: Array) -> Array:
        """(n_nuisance, n_outputs), to go with these weights on X."""
        return (self._root @ (self._y_removed - self.removed.T @ weights))[1:]


def inverse_root(matrix: Array) -> Array:
    """R with RRᵀ a generalised inverse, whatever the units of the columns."""
    norms = np.sqrt(np.abs(np.diagonal(matrix)))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    kept = values > 1e-12
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


@dataclass(frozen=True)
class Training:
    """The rows of some folds, and of the guards that lie between two of them.

    Attributes:
        folds: The folds that have rows to score.
        parts: The sums of each part among these rows.
        hands: The samples themselves, for a solver that needs them.
        n_rows, n_invalid: Of the whole recording, the rows used and the samples that were NaN.
    """

    moments: Moments
    folds: tuple[int, ...]
    parts: dict[Part, Sums]
    hands: Sequence[Hand]
    n_rows: int
    n_invalid: int

    @classmethod
    def of(cls, moments: Moments, hands: Sequence[Hand], n_rows: int, n_invalid: int) -> Self:
        """All the rows of closed moments."""
        parts = {
            part: reduce(add, (sums for (own, _), sums in moments.cells.items() if own == part))
            for part in sorted(moments.firsts, key=sorted)
        }
        folds = tuple(min(part) for part in parts if len(part) == 1)
        return cls(moments, folds, parts, hands, n_rows, n_invalid)

    def unfolded(self) -> Self:
        """The same rows, to be fitted but not validated."""
        return replace(self, folds=())

    def without(self, fold: int) -> Self:
        """The rows that may train a model to be scored on this fold."""
        return self._keep([part for part in self.parts if fold not in part])

    def only(self, fold: int) -> Self:
        return self._keep([frozenset([fold])])

    def _keep(self, parts: list[Part]) -> Self:
        return replace(
            self,
            folds=tuple(fold for fold in self.folds if frozenset([fold]) in parts),
            parts={part: self.parts[part] for part in parts},
            hands=[hand for hand in self.hands if hand.part in parts],
        )

    @cached_property
    def centred(self) -> Centred:
        return Centred(reduce(add, self.parts.values()))

    @cached_property
    def gram(self) -> Gram:
        first = reduce(add, (self.moments.firsts[part] for part in self.parts))
        edges, signs = [np.empty((0, len(first) - first.shape[1]))], [np.empty(0)]
        for (stopping, starting), blocks in self.moments.edges.items():
            # An edge between two of these parts is no edge of their union.
            if sign := (stopping in self.parts) - (starting in self.parts):
                edges += [rows[:, :-1] for rows in blocks]
                signs.append(np.full(sum(map(len, blocks)), sign))
        return Gram(first, np.vstack(edges), np.concatenate(signs), self.centred.removed)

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
            raise too_few_folds(purpose, self.n_rows, self.moments.n_lags)


class TooLittleData(ValueError):
    """There are not yet enough valid rows for what was asked."""


def too_few_folds(purpose: str, n_rows: int, n_lags: int) -> TooLittleData:
    return TooLittleData(
        f"Too little data to {purpose}: {n_rows:,} rows with {n_lags} lags do not fill enough "
        "cross-validation folds. Give more data or more groups, or shorten the lag window."
    )
