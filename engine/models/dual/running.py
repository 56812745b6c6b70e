"""`LiveRidge` as the live engine needs it: on windows of rows, beside a saved model."""

import numpy as np

from ...streams import Array
from ..kernel import LaggedWeights
from ..products import lag_matrix
from ..response import true_size
from .learner import VoxelwiseLearner
from .live import LiveRidge

# Multiplications that showing the weights may cost in each block.
_SHOWING = 2.5e8


class RunningRidge:
    """Predicts and learns rows in the engine's own thread, so a replay repeats it exactly.

    Args:
        saved_rows: The rows behind a saved model, which counts in that proportion.

    Attributes:
        kernel: The live model in force, for the voxels `shown`; None until there is one.
        response: The same kernels in their true size.
        shown: Ascending. All voxels if that is cheap, and otherwise those with the best scores.
    """

    def __init__(self, learner: VoxelwiseLearner, gap: int, block: int, saved_rows: int) -> None:
        self.model = LiveRidge(
            learner.lags,
            learner.ridge,
            learner.outputs.n_channels,
            gap=gap,
            block=block,
            n_nuisance=learner.n_nuisance,
            dtype=np.float32 if learner.single else np.float64,
        )
        self._saved_rows, self._n_shown = saved_rows, 0
        self.kernel: LaggedWeights | None = None
        self.response: Array | None = None
        self.shown = np.arange(0)

    @property
    def alerts(self) -> tuple[str, ...]:
        if self.model.n_learned < self.model.limit:
            return ()
        return (f"The live model has stopped learning at {self.model.limit:,} volumes.",)

    def __call__(self, window: Array, y: Array, nuisance: Array, saved: Array) -> Array:
        """Predict y from its rows' lag windows. `saved` holds a saved model's answer, or NaN."""
        model, predictions = self.model, saved.copy()
        for i, x in enumerate(lag_matrix(window, model.lags.n_lags)):
            own = model.step(x, y[i], nuisance[i])
            if model.n_used:
                share = self._saved_rows / (self._saved_rows + model.n_used)
                predictions[i] = own + share * (saved[i] - own) if share else own
        return predictions

    def show(self, r: Array) -> None:
        """Renew `kernel` if the model in force has changed."""
        if (n := self.model.n_used) != self._n_shown:
            most = max(int(_SHOWING / (n * (n + self.model.lags.n_weights))), 1)
            self._n_shown, self.shown = n, np.sort(np.argsort(-r)[:most])
            self.kernel = kernel = self.model.kernel(self.shown)
            equations = self.model.equations(self.shown)
            sized = true_size(kernel.weights, equations, kernel.lags)
            self.response = kernel.lags.to_coef(sized)
