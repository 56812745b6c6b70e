"""The learner for many voxels and few volumes, and when to prefer it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..models.basis import reciprocal
from ..models.design import Design
from ..models.fit import Fit
from ..models.learner import Learner
from ..models.ridge import Ridge
from ..models.scores import Agreement, Scores
from ..models.solver import Solver
from ..models.validation import OnFold
from ..streams import Array
from .backend import Backend
from .blocks import Pairing, Scoring, Weighing
from .samples import Rows, Samples, check_lag_matrix, orthonormal
from .solving import Gathered, Problem, as_slice
from .spectrum import Inputs, Spectrum

# At this rate even a day in the scanner is few rows, so the length need not be known.
_SLOW_HZ = 4.0
_MANY_OUTPUTS = 256
_MANY_WEIGHTS = 1000
_N_SLOTS = 6


def prefers_dual(solver: Solver, design: Design, n_outputs: int, half_life: float | None) -> bool:
    """Whether keeping the samples will cost less than keeping the moments of every fold."""
    if type(solver) is not Ridge or solver.form == "primal":
        return False
    if solver.form == "dual" or solver.bootstraps or solver.device == "cuda":
        return True
    large = n_outputs >= _MANY_OUTPUTS or design.n_weights >= _MANY_WEIGHTS
    return large and design.sfreq <= _SLOW_HZ and half_life is None and not design.backward


class VoxelwiseLearner(Learner):
    """Gives the results of its parent from the samples, in memory that the voxels hardly affect.

    Attributes:
        backend: Where the blocks of voxels are computed.
    """

    backend = Backend()

    @property
    def ridge(self) -> Ridge:
        assert isinstance(self.solver, Ridge)
        return self.solver

    @property
    def samples(self) -> Samples:
        assert isinstance(self.accumulator, Samples)
        return self.accumulator

    @property
    def single(self) -> bool:
        """Whether the outputs come from a scanner, whose precision float32 exceeds."""
        return set(self.outputs.ch_types) == {"bold"}

    def _start(self, half_life: float | None, pad: bool) -> Samples:
        if half_life is not None or self.design.backward:
            raise ValueError(
                "form='dual', device='cuda' and bootstraps are for encoders that never forget. "
                "Drop them, or use an Encoder without half_life."
            )
        if self.ridge.device == "cuda":
            self.backend = self.backend.on_gpu()
        design = self.design
        self.memory = 4 * design.n_weights * self.outputs.n_channels
        self._check_memory()
        options = {"n_folds": self.cv, "gap": self.gap, "pad": pad, "single": self.single}
        return Samples(design.first, design.last, n_nuisance=self.n_nuisance, **options)

    def check_rows(self, n_rows: int) -> None:
        check_lag_matrix(n_rows, self.design.n_weights)

    def solve(self, data: Any) -> Fit:
        data.shelf.check()
        problem = self._tuned(self._validatable(data))
        found = Gathered(problem.inputs, np.arange(self.outputs.n_channels))
        for voxels, task in problem.weighings():
            for block, outputs in self.backend.run(task, data.shelf, data.numbers, voxels):
                found.take(block, *outputs)
        notes = self._remarks(data.n_invalid, problem.inputs.variance > 0, found.varies)
        notes += self.ridge.edge_notes(problem.choice.alpha[found.varies])
        kernel, tuned = found.kernel(self.design), self.ridge.tuned(problem.choice, self.design)
        streams = self.inputs, self.outputs
        return Fit(kernel, *streams, tuned, found.nuisance, None, data.n_rows, notes)

    def _tuned(self, rows: Any) -> Problem:
        problem = Problem(self.ridge, self.design, rows, self.outputs.n_channels, self.backend)
        problem.tune(self.gap)
        return problem

    def score(
        self,
        data: Any,
        *,
        on_fold: OnFold | None = None,
        watched: Array | Callable[[Array], Array] | None = None,
    ) -> Scores:
        """`watched` may also be a function of the p-values, which are known first."""
        data.shelf.check()
        data = self._validatable(data)
        data.require_folds("score the model")
        names, n_voxels = list(dict.fromkeys(self.design.predictors)), self.outputs.n_channels
        sums, parts = np.zeros((3, len(data.folds), n_voxels)), np.zeros((len(names), n_voxels))
        p = self._p_values(data)
        if watched is None:
            watched = np.arange(n_voxels if on_fold else 0)
        seen = watched if isinstance(watched, np.ndarray) else watched(p)
        shown = np.isin(np.arange(n_voxels), seen)

        def held_out(i: int, fold: int) -> None:
            problem = self._tuned(data.without(fold))
            scoring, found = self._scoring(data, fold, names, shown), Gathered(problem.inputs, seen)
            for voxels, task in problem.weighings():
                outcomes = self.backend.run(scoring(task), data.shelf, data.numbers, voxels)
                for block, (unit, own, shares, *trained) in outcomes:
                    sums[:, i, block] = own * unit.astype(float) ** 2
                    parts[:, as_slice(block)] += shares * unit.astype(float) ** 2
                    found.take(block[shown[block]], *trained)
            if on_fold is not None:
                on_fold(fold, found.kernel(self.design))

        for i, fold in enumerate(data.folds):
            held_out(i, fold)
        whole = Agreement(np.array([len(data.only(fold)) for fold in data.folds]), *sums)
        total = whole.yy.sum(axis=0)
        defined = np.where(total > 0, 1, np.nan)
        parts *= reciprocal(total) * defined
        return Scores(
            r=whole.score("r") * defined,
            r2=whole.score("r2") * defined,
            p=p * defined,
            shares=dict(zip(names, parts, strict=True)),
        )

    def _scoring(
        self, data: Any, fold: int, names: list[str], shown: Array
    ) -> Callable[[Weighing], Scoring]:
        train, test, dtype = data.without(fold), data.only(fold), data.shelf.dtype
        inputs, put = Inputs(test.lagged(), test.unpenalised, dtype), self.backend.put
        places = [put(np.searchsorted(data.numbers, side.numbers)) for side in (train, test)]
        membership = np.array(names)[:, None] == np.array(self.design.predictors)
        matrices = [put(matrix, dtype) for matrix in (inputs.q, inputs.x, membership)]
        return lambda weighing: Scoring(weighing, *places, *matrices, seen=put(shown))

    def _p_values(self, data: Any) -> Array:
        """The test of `validation.p_values`, with bᵤᵀ(G + nI)⁻¹bᵥ in the eigenvectors."""
        rows: Rows = data
        dtype, put = rows.shelf.dtype, self.backend.put
        inputs = Inputs(rows.lagged(), rows.unpenalised, dtype)
        spectrum = Spectrum.of(inputs, inputs.standardising(self.design))
        gains = np.sqrt(spectrum.values / (spectrum.values + 1)).astype(dtype)
        slots = rows.spread([min(h.part) * _N_SLOTS + h.turn % _N_SLOTS for h in rows.hands])
        slots[rows.spread([len(hand.part) > 1 for hand in rows.hands])] = -1
        used, sizes = np.unique(slots[slots >= 0], return_counts=True)
        blocks = [
            (put(at), put(orthonormal(inputs.q[at]), dtype), put(spectrum.vectors[at] * gains))
            for at in (np.flatnonzero(slots == slot) for slot in used)
        ]
        task, voxels = Pairing(blocks, used // _N_SLOTS, sizes), np.arange(self.outputs.n_channels)
        outcomes = self.backend.run(task, rows.shelf, rows.numbers, voxels)
        return np.concatenate([p for _, [p] in outcomes])
