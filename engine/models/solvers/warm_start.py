"""Starting a new listener from the kernels of earlier ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from ...streams import Array
from ..folds import Part
from ..lags import Lags
from ..moments.sums import Sums
from ..moments.training import Training
from .adaptive import AdaptiveRidge
from .base import Solution, Solver
from .basis import reciprocal
from .systems import column_dots


@dataclass(eq=False, repr=False)
class WarmStart(Solver):
    """Scales earlier kernels to this listener, and lets a solver fit what they leave.

    So the weights shrink towards the earlier ones rather than towards zero. Kernels that do not
    suit this listener get a gain near 0.

    Args:
        earlier: Shaped like `coef_`, such as the mean over earlier listeners.
        solver: One that works on moments.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, WarmStart
        >>> x = np.random.default_rng(0).normal(size=2000)
        >>> model = Encoder(0, 0.03, 100, solver=WarmStart([[[0, 0, 1, 0]]]))
        >>> model.fit(x, 3 * np.roll(x, 2)).fit_.tuned["earlier_gain"].round(1)
        array([3.])
    """

    earlier: Sequence[Sequence[Sequence[float]]] | Array
    solver: Solver = field(default_factory=AdaptiveRidge)

    def check(self, lags: Lags) -> None:
        self.solver.check(lags)
        if self.solver.needs_samples:
            raise ValueError(f"A warm start works on moments, which {self.solver} does not.")

    def memory(self, lags: Lags, n_outputs: int, n_folds: int) -> float:
        return self.solver.memory(lags, n_outputs, n_folds)

    def solve(self, data: Training, lags: Lags) -> Solution:
        coef, yy = np.asarray(self.earlier, dtype=float), data.centred.yy
        shape = (len(yy), lags.n_inputs, lags.n_lags)
        if coef.shape != shape or not np.isfinite(coef).all():
            raise ValueError(f"earlier has shape {coef.shape}; it must be finite, and {shape}.")
        start = lags.to_weights(coef) * lags.mask.reshape(-1, 1) * (yy > 0)
        product, power = (
            column_dots(start, side) @ reciprocal(yy)
            for side in (data.centred.cross, data.gram.dot(start))
        )
        gain = np.maximum(product, 0) * reciprocal(power)
        parts = {part: _residual(data, part, gain * start) for part in data.parts}
        solver = copy(self.solver)
        if "criterion" in solver.get_params():  # it is added to the start, so its size matters
            solver.set_params(criterion="r2")
        rest = solver.solve(replace(data, parts=parts), lags)
        tuned = rest.tuned | {"earlier_gain": np.reshape(gain, 1)}
        return Solution(gain * start + rest.weights, tuned, rest.notes)


def _residual(data: Training, part: Part, weights: Array) -> Sums:
    """The sums of one part, with Y - Xw in place of Y."""
    own = replace(data, parts={part: data.parts[part]})
    sums, removed = data.parts[part], own.centred.removed
    weights = weights * sums.kept  # a stand-in holds no response
    k, image = len(sums.wt), own.gram.dot(weights) + removed @ (removed.T @ weights)
    xt, wt, tt = sums.xt.copy(), sums.wt.copy(), sums.tt.copy()
    xt[:, k:] -= image
    wt[:, k:] -= sums.xt[:, :k].T @ weights
    tt[k:] -= column_dots(weights, 2 * sums.xt[:, k:] - image * reciprocal(sums.kept))
    return Sums(xt, wt, tt, sums.masked)
