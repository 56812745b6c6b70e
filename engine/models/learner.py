"""A model at work on a stream: it takes rows, and solves when it is asked."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import psutil

from ..streams import Array, Stream, listed
from .fit import Fit
from .kernel import LaggedWeights
from .lags import Lags
from .moments.accumulator import Accumulator, check_kept
from .moments.gram import DENSE_LIMIT
from .moments.training import TooLittleData, Training, inverse_root
from .moments.validation import OnFold, OnSolved, cross_validate
from .quiet import input_limits
from .response import Equations, Jackknife, Response, true_size
from .scores import Scores
from .separability import MOST_INPUTS, Confusion, confusion
from .solvers.base import Solver

_LEAST_GAP_SECONDS = 0.5
_LEAST_GAP_SAMPLES = 4
_SLOT_BYTES = 2**29


class Learner:
    """The accumulator of one model, with its solver. The options are those of `Encoder`.

    Attributes:
        mirror: For a decoder, the encoder that gives the brain's response, if there is one.
    """

    def __init__(
        self,
        lags: Lags,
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
        self.lags, self.solver, self.inputs, self.outputs = lags, solver, inputs, outputs
        self.n_nuisance, self.cv = n_nuisance, cv
        self.mirror: Learner | None = None
        self._check(gap, half_life)
        least = max(lags.n_lags, round(_LEAST_GAP_SECONDS * lags.sfreq), _LEAST_GAP_SAMPLES)
        self.gap = max(least, round((gap or 0) * lags.sfreq))
        self.accumulator = self._start(half_life, pad)

    def _start(self, half_life: float | None, pad: bool) -> Accumulator:
        lags, solver, outputs = self.lags, self.solver, self.outputs
        n_nuisance, cv = self.n_nuisance, self.cv
        slot = 8 * lags.n_weights * (1 + n_nuisance + outputs.n_channels)
        n_slots = int(np.clip(_SLOT_BYTES // (slot * cv), 3, 6))
        self.memory = (
            slot * cv * (n_slots + 4)
            + 8 * lags.n_weights * lags.n_inputs * 3 * cv
            + solver.memory(lags, outputs.n_channels, cv)
        )
        self._check_memory()
        return Accumulator(
            lags.first,
            lags.last,
            n_folds=cv,
            gap=self.gap,
            n_nuisance=n_nuisance,
            n_slots=n_slots,
            half_life=np.inf if half_life is None else half_life * lags.sfreq,
            pad=pad,
            backward=lags.backward,
            keep_samples=solver.needs_samples,
        )

    def _check(self, gap: float | None, half_life: float | None) -> None:
        self.solver.check(self.lags)
        if not isinstance(self.cv, int | np.integer) or not 3 <= self.cv <= 100:
            raise ValueError(
                f"cv={self.cv!r} must be a number of folds from 3 to 100: one to score, one to "
                "tune and one to train. To set the folds yourself, pass `groups` when fitting."
            )
        if gap is not None and not 0 <= gap < np.inf:
            raise ValueError(f"gap={gap} must be 0 or more seconds.")
        window = self.lags.n_lags / self.lags.sfreq
        if half_life is not None and not window <= half_life:
            raise ValueError(f"half_life={half_life} s must exceed the lag window, {window:g} s.")
        if half_life is not None and self.solver.needs_samples:
            raise ValueError(f"{self.solver} keeps its samples and cannot forget. Drop half_life.")

    def _check_memory(self) -> None:
        if self.memory > (installed := psutil.virtual_memory().total):
            raise ValueError(
                f"{self.lags.n_inputs:,} inputs × {self.lags.n_lags:,} lags for "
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
        solution = self.solver.solve(self._validatable(data), self.lags)
        weights = solution.weights
        kernel = LaggedWeights.through(self.lags, weights, data.x_mean, data.y_mean)
        limits = input_limits(data.gram.diagonal, data.census.extent, self.lags)
        patterns = self.lags.to_coef(_patterns(data, weights)) if self.lags.backward else None
        notes = self._remarks(data.census.n_invalid, data.gram.diagonal > 0, data.centred.yy > 0)
        return Fit(
            replace(kernel, x_limit=limits),
            self.inputs,
            self.outputs,
            solution.tuned,
            data.centred.nuisance_weights(weights).T,
            patterns,
            data.census.n_rows,
            [*notes, *solution.notes],
            repeated=data.census.repeated,
        )

    def score(
        self,
        data: Training,
        *,
        on_fold: OnFold | None = None,
        watched: Any = None,
        on_solved: OnSolved | None = None,
    ) -> Scores:
        """Nested scores. `on_fold` sees the kernels of the `watched` outputs, by default all."""

        def narrowed(fold: int, kernel: LaggedWeights) -> None:
            if on_fold is not None:
                on_fold(fold, kernel if watched is None else kernel.outputs(watched))

        data = self._validatable(data)
        scores = cross_validate(self.solver, data, self.lags, narrowed, on_solved)
        return replace(scores, ch_names=self.outputs.ch_names)

    def evaluate(
        self, data: Training, *, on_fold: OnFold | None = None, watched: Any = None
    ) -> Fit:
        """A fit with its scores, and with its response and the errors of that."""
        jackknife = Jackknife()

        def note(rows: Training, weights: Array) -> None:
            jackknife.add(self._sized(rows, weights))

        # Scoring comes first, so that its work arrays and the weights are never held together.
        on_solved = note if self._has_errors else None
        scores = self.score(data, on_fold=on_fold, watched=watched, on_solved=on_solved)
        fit = replace(self.solve(data), scores=scores)
        if self.mirror and data.mirror:
            with suppress(TooLittleData):
                rows = self.mirror._validatable(data.mirror)
                for train in map(rows.without, rows.folds):
                    weights = self.mirror.solver.solve(train, self.mirror.lags).weights
                    jackknife.add(self.mirror._sized(train, weights))
        return self.explain(data, fit, jackknife)

    def explain(self, data: Training, fit: Fit, jackknife: Jackknife | None = None) -> Fit:
        """The fit with the response in its true size, and with what the design cannot separate."""
        if (response := self.response(data, fit.kernel.weights)) is None:
            return fit
        encoder, rows = (self.mirror, data.mirror) if self.mirror else (self, data)
        found = encoder.confusion(rows)
        if jackknife:
            errors = jackknife.errors(encoder.lags.window).astype(response.shape.dtype)
            # A kernel that was never fitted does not move either, which is no sign of precision.
            errors[~(response.shape.any(axis=2) & errors.any(axis=2))] = np.nan
            response = replace(response, errors=np.where(found.mixed, np.inf, errors))
        notes = [*dict.fromkeys([*fit.notes, *found.notes])]
        return replace(fit, response=response, unresolved=found.shifted, notes=notes)

    def response(self, data: Training, weights: Array) -> Response | None:
        """The brain's response, without errors. A decoder has one only through its `mirror`."""
        if not self.lags.backward:
            return Response(self._sized(data, weights))
        with suppress(TooLittleData):
            if self.mirror and data.mirror:
                return self.mirror.response(
                    data.mirror, self.mirror.solve(data.mirror).kernel.weights
                )
        return None

    @property
    def _has_errors(self) -> bool:
        return not self.lags.backward

    def _equations(self, data: Any) -> Equations:
        dense = data.gram.dense if self.lags.n_weights <= DENSE_LIMIT else None
        return Equations(data.centred.cross, data.gram.dot, dense)

    def _sized(self, data: Any, weights: Array) -> Array:
        sized = true_size(weights, self._equations(data), self.lags)
        return self.lags.to_coef(sized.astype(weights.dtype, copy=False))

    def confusion(self, data: Any) -> Confusion:
        """What an encoder's design cannot separate, if it is small enough to search."""
        lags = self.lags
        if lags.backward or lags.n_inputs > MOST_INPUTS or lags.n_weights > DENSE_LIMIT:
            return Confusion(none := np.zeros_like(lags.window), none, [])
        gram, n_rows = self._gram(data), data.census.n_rows
        return confusion(gram, lags, self.inputs.ch_names, n_rows)

    def _gram(self, data: Any) -> Array:
        return data.gram.dense()

    def _validatable(self, data: Training) -> Training:
        """Folds shorter than the lag window would validate nothing, so they do not count."""
        enough = data.census.n_rows >= self.cv * max(self.lags.n_lags, 2 * _LEAST_GAP_SAMPLES)
        return data if enough else data.unfolded()

    def _remarks(self, n_invalid: int, columns_vary: Array, outputs_vary: Array) -> list[str]:
        notes = []
        if n_invalid:
            notes.append(f"{n_invalid:,} samples hold NaN or infinity and were left out.")
        varies = (columns_vary.reshape(self.lags.mask.shape) & self.lags.mask).any(axis=0)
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
