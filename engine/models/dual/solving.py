"""Tuning and fitting ridge on some rows, a block of voxels at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...streams import Array
from ..kernel import LaggedWeights
from ..lags import Lags
from ..scores import N_TOTALS, Agreement
from ..solvers.basis import Basis
from ..solvers.ridge import Ridge
from ..solvers.tuning import Choice, search_groups
from .backend import Backend
from .blocks import Weighing
from .holdout import Holdout
from .samples import KeptRows
from .spectrum import LagMatrix, Spectrum
from .splits import Split, bootstrap_splits, fold_splits

_BLOCK_LENGTH = 40
_KEPT_VALUES = 2**27


class Problem:
    """A ridge on some rows. It keeps the latest decomposition, which is usually the only one.

    Attributes:
        choice: The penalties and gains of the penalty groups, once `tune` has been called.
    """

    def __init__(self, ridge: Ridge, lags: Lags, rows: KeptRows) -> None:
        self.ridge, self.rows, self.backend = ridge, rows, rows.backend
        self.inputs = rows.inputs()
        self.choice = Choice(rows.volumes.n_voxels, per_target=ridge.per_target)
        self._basis, self._groups = self.inputs.basis(ridge, lags), ridge.penalty_groups(lags)
        self._latest: tuple[Array, Basis, Spectrum] | None = None
        self._projections: Array | None = None

    def tune(self, gap: int) -> None:
        ridge, grid, n_groups = self.ridge, self.ridge.grid, self._groups.max() + 1
        if grid is not None and len(grid) == 1 and n_groups == 1:
            self.choice.fix(grid)
            return
        self.rows.require_folds("choose the penalty")
        if ridge.bootstraps:
            splits = bootstrap_splits(
                self.rows, ridge.bootstraps, ridge.block_length or _BLOCK_LENGTH, gap
            )
        else:
            splits = fold_splits(self.rows)

        def attempt(gains: Array) -> bool:
            spectrum = self._decomposed(gains)[1]
            alphas = spectrum.grid() if grid is None else grid
            judged = self.judge(spectrum, alphas, splits)
            if ridge.bootstraps and ridge.resizes:
                # The guards of many short blocks can take most of the training rows. A penalty
                # then shrinks far more than in the whole fit, and its slope would overcorrect.
                judged[1] = self.judge(spectrum, alphas, fold_splits(self.rows))[1]
            return self.choice.consider(gains, alphas, judged)

        search_groups(n_groups, attempt)

    def judge(self, spectrum: Spectrum, alphas: Array, splits: list[Split]) -> Array:
        """The held-out score and slope of each penalty and voxel."""
        voxels, rows = np.arange(len(self.choice.alpha)), self.rows
        totals = np.zeros((N_TOTALS, len(alphas), len(voxels)))
        # Keeping Uᵀy saves a product later, but a job that travels should not have to carry it.
        shape = len(spectrum.values), len(voxels)
        cheap = shape[0] * shape[1] <= _KEPT_VALUES and self.backend == Backend()
        self._projections = kept = np.empty(shape, rows.volumes.dtype) if cheap else None
        holdout = Holdout(spectrum, self.inputs.q, alphas, self.backend)
        for group, task in holdout.tasks(splits, self.inputs.x[0].nbytes * len(voxels)):
            n = np.array([len(split.test) for split in group])
            task = replace(task, kept=kept is not None)
            gains = np.stack([*map(self._gains, group)], axis=1) if rows.any_masked else None
            for block, (*sums, c) in rows.run(task, voxels):
                if kept is not None:
                    kept[:, as_slice(block)] = c
                if gains is not None:
                    sums = [a * g[:, None, block] for a, g in zip(sums, gains, strict=True)]
                totals[..., block] += Agreement(n, *(a.astype(float) for a in sums)).totals
            del task  # before the next is built
        return self.ridge.judged(totals)

    def _gains(self, split: Split) -> Array:
        """(3, n_voxels): what makes up for masked rows in a split's yᵀy, yᵀŷ and ŷᵀŷ."""
        places = np.arange(len(self.rows))
        test = self.rows.gains(np.isin(places, split.test))
        train = self.rows.gains(~np.isin(places, split.held))
        return np.array([test, test * train, train**2])

    def weighings(self) -> Iterator[tuple[Array, Weighing]]:
        """For each set of gains that was chosen, its voxels and the task that fits them."""
        for candidate in np.unique(self.choice.candidate)[::-1]:
            basis, spectrum = self._decomposed(self.choice.gains[candidate])
            matrices = (
                self.inputs.q,
                spectrum.vectors,
                spectrum.values,
                spectrum.to_weights(self.inputs, basis),
                spectrum.floored(self.choice.alpha),
                self.ridge.sizes(self.choice) * self.rows.gains(),
            )
            shared = (self.backend.put(matrix, self.rows.volumes.dtype) for matrix in matrices)
            task = Weighing(*shared, projections=self._projections)
            yield np.flatnonzero(self.choice.candidate == candidate), task

    def _decomposed(self, gains: Array) -> tuple[Basis, Spectrum]:
        if self._latest is None or not np.array_equal(self._latest[0], gains):
            self._latest = self._projections = None
            basis = self._basis.scaled(np.sqrt(gains[self._groups]))
            self._latest = gains, basis, Spectrum.of(self.inputs, basis)
        return self._latest[1:]


class Gathered:
    """The outputs of `Weighing` for some voxels, whose numbers ascend.

    Attributes:
        nuisance: (n_voxels, n_nuisance) weights.
        varies: False for a flat voxel.
    """

    def __init__(self, inputs: LagMatrix, voxels: Array) -> None:
        self._inputs, self._voxels, n = inputs, voxels, len(voxels)
        self._weights = np.empty((len(inputs.mean), n), inputs.x.dtype)
        self._intercept = np.empty(n)
        self.nuisance, self.varies = np.empty((n, len(inputs.root) - 1)), np.empty(n, dtype=bool)

    def take(self, block: Array, *outputs: Array) -> None:
        if not len(wanted := np.flatnonzero(np.isin(block, self._voxels))):
            return
        weights, level, removed, length = (output[..., as_slice(wanted)] for output in outputs)
        at, inputs = as_slice(np.searchsorted(self._voxels, block[wanted])), self._inputs
        self._weights[:, at], self.varies[at] = weights, length > 0
        explained = np.vstack([inputs.mean, inputs.removed]) @ weights
        self._intercept[at] = level.sum(axis=0, dtype=float) - explained[0]
        self.nuisance[at] = (inputs.root @ (removed - explained[1:]))[1:].T

    def kernel(self, lags: Lags) -> LaggedWeights:
        # `through` would copy all the weights to float64 for the intercepts, which are known.
        empty = LaggedWeights.through(lags, self._weights[:, :0], self._inputs.mean, np.empty(0))
        return replace(empty, weights=self._weights, intercept=self._intercept)


def as_slice(ascending: Array) -> Array | slice:
    """Consecutive numbers as a slice, which is far quicker to index with."""
    first, last = ascending[0], ascending[-1]
    return slice(first, last + 1) if last - first == len(ascending) - 1 else ascending
