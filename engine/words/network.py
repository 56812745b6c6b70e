"""A one-layer tanh network with drop-connect, trained for a stack of folds at once."""

from dataclasses import dataclass

import numpy as np

from ..streams import Array

_USUAL_L2 = 0.001
_MOMENTUM = 0.8
_REACH = 0.9  # of the targets, within tanh's range


@dataclass(frozen=True)
class WordNetwork:
    """y = tanh(xW + b), minimising each word's summed squared error, averaged, plus l2 ‖W‖².

    Drop-connect gives every word its own mask on the weights. A unit's input is then a sum of
    many independent terms, so training draws it from the Gaussian with the same mean, xW + b, and
    the same variance, x²W² (1 - keep) / keep, in place of drawing a mask. Prediction uses the mean.

    What `l2` means depends on the inputs' units, so each fold's training words scale them until
    the default shrinks as much as `WordRidge`'s does; they also scale each target into ±0.9.
    Descent is on the whole batch, with momentum and a step that falls to zero.

    Attributes:
        keep: The probability that a weight is kept.
        l2: The weight of the squared norm.
        epochs: The number of steps.
        seed: Of the noise, which all folds share; a fold's result ignores the rest of its stack.

    Example:
        >>> from neurill.engine import WordNetwork, leave_two_out
        >>> from neurill.sources import simulate_nouns
        >>> study = simulate_nouns(n_words=15, n_voxels=50, noise=0.5)
        >>> usage, trials = study.embeddings["usage"], study.subjects["P1"]
        >>> leave_two_out(usage, trials, model=WordNetwork(keep=0.9)).accuracy > 0.7
        True
    """

    keep: float = 0.7
    l2: float = _USUAL_L2
    epochs: int = 30
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.keep <= 1 and 0 <= self.l2 < np.inf and self.epochs >= 1):
            raise ValueError(f"{self} needs 0 < keep <= 1, l2 >= 0 and at least one epoch.")

    def predict(self, inputs: Array, targets: Array, queries: Array) -> Array:
        """Train on each fold's centred `inputs` and `targets`, and answer its `queries`.

        Every array is (n_folds, n_rows, n_columns).
        """
        size = np.linalg.norm(inputs, axis=(1, 2), keepdims=True) / inputs.shape[1] / _USUAL_L2**0.5
        reach = np.abs(targets).max(axis=1, keepdims=True) / _REACH
        size = np.where(size > 0, size, 1)
        x, y = inputs / size, targets / np.where(reach > 0, reach, 1)
        weights, bias = self.train(x.astype(np.float32), y.astype(np.float32))
        return reach * np.tanh((queries / size).astype(np.float32) @ weights + bias)

    def train(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Weights (n_folds, n_inputs, n_outputs) from `x` to `y`, and biases (n_folds, 1, ...)."""
        weights = np.zeros((len(x), x.shape[2], y.shape[2]), x.dtype)
        bias, velocity = np.zeros_like(y[:, :1]), np.zeros_like(weights)
        scratch = np.empty((2, *weights.shape), x.dtype)
        step, random = 1 / self._curvature(x), np.random.default_rng(self.seed)
        # Each epoch reads its noise from a new place in one pool: drawing it afresh costs more
        # than the matrix products do.
        pool = random.standard_normal(2 * y[0].size, x.dtype)
        for epoch, start in enumerate(random.integers(y[0].size, size=self.epochs)):
            noise = pool[start : start + y[0].size].reshape(y.shape[1:])
            slope, bias_slope = self.gradients(weights, bias, x, y, noise, scratch)
            pace = min(1, 2 * (1 - epoch / self.epochs))
            slope *= pace * step
            velocity *= _MOMENTUM
            velocity += slope
            weights -= velocity
            bias -= pace / 2 * bias_slope
        return weights, bias

    def gradients(
        self, weights: Array, bias: Array, x: Array, y: Array, noise: Array, scratch: Array
    ) -> tuple[Array, Array]:
        """The derivatives of the loss on `x` and `y` by the `weights` and by the `bias`.

        `noise` is standard normal. The first is returned in `scratch`, (2, *weights.shape).
        """
        slope, shrink = scratch
        squares = x**2 * ((1 - self.keep) / self.keep)
        spread = np.sqrt(squares @ np.square(weights, out=shrink) + 1e-20)
        output = np.tanh(x @ weights + bias + spread * noise)
        error = (output - y) * (1 - output**2) * (2 / x.shape[1])
        np.matmul(x.swapaxes(1, 2), error, out=slope)
        np.matmul(squares.swapaxes(1, 2), error * noise / spread, out=shrink)
        shrink += 2 * self.l2
        shrink *= weights
        slope += shrink
        return slope, error.sum(axis=1, keepdims=True)

    def _curvature(self, x: Array) -> Array:
        """The most that the expected loss bends along any weights near zero, (n_folds, 1, 1)."""
        fit = np.linalg.eigvalsh(x @ x.swapaxes(1, 2))[:, -1]
        masks = (x**2).sum(axis=1).max(axis=1) * ((1 - self.keep) / self.keep)
        return 2 * ((fit + masks) / x.shape[1] + self.l2 + 1e-12)[:, None, None]
