"""A model at work on a stream: it takes rows, and solves when it is asked."""

from dataclasses import replace
from itertools import compress

import numpy as np
import psutil

from ..streams import Array, Stream, listed
from .accumulator import Accumulator, check_kept
from .design import Design
from .fit import Fit
from .kernel import Kernel
from .scores import Scores
from .solver import Solver
from .training import Training, inverse_root
from .validation import OnFold, cross_validate

_LEAST_GAP_SECONDS = 0.5
_LEAST_GAP_SAMPLES = 4
_SLOT_BYTES = 2**29


class Learner:
    """The accumulator of one model, with its solver. The options are those of `Encoder`."""

    def __init__(
        self,
        design: Design,
        solver: Solver,
        inputs: Stream,
        outputs: Stream,
        *,
        n_nuisance: int,
        cv: int,
        gap: float | None,
        half_life: float | None,
        pad: bool,
    ) -> None:
        self.design, self.solver, self.inputs, self.outputs = design, solver, inputs, outputs
        self.n_nuisance, self.cv = n_nuisance, cv
        self._check(gap, half_life)
        least = max(design.n_lags, round(_LEAST_GAP_SECONDS * design.sfreq), _LEAST_GAP_SAMPLES)
        self.gap = max(least, round((gap or 0) * design.sfreq))
        self.accumulator = self._start(half_life, pad)

    def _start(self, half_life: float | None, pad: bool) -> Accumulator:
        design, solver, outputs = self.design, self.solver, self.outputs
        n_nuisance, cv = self.n_nuisance, self.cv
        slot = 8 * design.n_weights * (1 + n_nuisance + outputs.n_channels)
        n_slots = int(np.clip(_SLOT_BYTES // (slot * cv), 3, 6))
        self.memory = (
            slot * cv * (n_slots + 4)
            + 8 * design.n_weights * design.n_inputs * 3 * cv
            + solver.memory(design, outputs.n_channels, cv)
        )
        self._check_memory()
        return Accumulator(
            design.first,
            design.last,
            n_folds=cv,
            gap=self.gap,
            n_nuisance=n_nuisance,
            n_slots=n_slots,
            half_life=np.inf if half_life is None else half_life * design.sfreq,
            pad=pad,
            keep_samples=solver.needs_samples,
        )

    def _check(self, gap: float | None, half_life: float | None) -> None:
        self.solver.check(self.design)
        if not isinstance(self.cv, int | np.integer) or not 3 <= self.cv <= 100:
            raise ValueError(
                f"cv={self.cv!r} must be a number of folds from 3 to 100: one to score, one to "
                "tune and one to train. To set the folds yourself, pass `groups` when fitting."
            )
        if gap is not None and not 0 <= gap < np.inf:
            raise ValueError(f"gap={gap} must be 0 or more seconds.")
        window = self.design.n_lags / self.design.sfreq
        if half_life is not None and not window <= half_life:
            raise ValueError(f"half_life={half_life} s must exceed the lag window, {window:g} s.")
        if half_life is not None and self.solver.needs_samples:
            raise ValueError(f"{self.solver} keeps its samples and cannot forget. Drop half_life.")

    def _check_memory(self) -> None:
        if self.memory > (installed := psutil.virtual_memory().total):
            raise ValueError(
                f"{self.design.n_inputs:,} inputs × {self.design.n_lags:,} lags for "
                f"{self.outputs.n_channels:,} outputs need about {self.memory / 1e9:,.0f} GB with "
                f"{self.solver}, and this machine has {installed / 1e9:.0f} GB. Shorten the lag "
                "window, resample, or pick fewer channels."
            )

    def check_rows(self, n_rows: int) -> None:
        """Refuse now as many rows as would later pass a limit on kept samples, even in float32."""
        if self.solver.needs_samples:
            check_kept(4 * n_rows * (self.inputs.n_channels + self.outputs.n_channels))

    def solve(self, data: Training) -> Fit:
        """Fit a snapshot of the accumulator."""
        solution = self.solver.solve(self._validatable(data), self.design)
        weights = solution.weights
        kernel = Kernel.through(self.design, weights, data.x_mean, data.y_mean)
        patterns = self.design.to_coef(_patterns(data, weights)) if self.design.backward else None
        return Fit(
            kernel,
            self.inputs,
            self.outputs,
            solution.tuned,
            data.centred.nuisance_weights(weights).T,
            patterns,
            data.n_rows,
            [*self._notes(data), *solution.notes],
        )

    def score(
        self, data: Training, *, on_fold: OnFold | None = None, watched: Array | None = None
    ) -> Scores:
        """Nested scores. `on_fold` sees the kernels of the `watched` outputs, by default all."""

        def narrowed(fold: int, kernel: Kernel) -> None:
            if on_fold is not None:
                kept = slice(None) if watched is None else watched
                weights, intercept = kernel.weights[:, kept], kernel.intercept[kept]
                on_fold(fold, replace(kernel, weights=weights, intercept=intercept))

        return cross_validate(self.solver, self._validatable(data), self.design, narrowed)

    def _validatable(self, data: Training) -> Training:
        """Folds shorter than the lag window would validate nothing, so they do not count."""
        enough = data.n_rows >= self.cv * max(self.design.n_lags, 2 * _LEAST_GAP_SAMPLES)
        return data if enough else data.unfolded()

    def _notes(self, data: Training) -> list[str]:
        return self._remarks(data.n_invalid, data.gram.diagonal > 0, data.centred.yy > 0)

    def _remarks(self, n_invalid: int, columns_vary: Array, outputs_vary: Array) -> list[str]:
        notes = []
        if n_invalid:
            notes.append(f"{n_invalid:,} samples hold NaN or infinity and were left out.")
        varies = (columns_vary.reshape(self.design.mask.shape) & self.design.mask).any(axis=0)
        if flat := list(compress(self.inputs.ch_names, np.ravel(~varies))):
            notes.append(f"Constant inputs get no weight: {listed(flat)}.")
        if flat := list(compress(self.outputs.ch_names, ~outputs_vary)):
            notes.append(f"Flat channels get no score: {listed(flat)}.")
        return notes


def _patterns(data: Training, weights: Array) -> Array:
    """Haufe's forward model of a decoder: Cov(x) W Cov(ŷ)⁻¹."""
    mixed = data.gram.dot(weights)
    root = inverse_root(weights.T @ mixed)
    return mixed @ root @ root.T
