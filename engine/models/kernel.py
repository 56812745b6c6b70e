"""A fitted lagged model, and its predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..streams import Array
from .lags import Lags
from .products import convolve


@dataclass(frozen=True)
class LaggedWeights:
    """y[t] = intercept + x[t + first : t + last + 1].ravel() @ weights.

    Attributes:
        weights: (n_weights, n_outputs).
        intercept: (n_outputs,), with any nuisance regressors at their means.
        x_mean: (n_inputs,), which stands in for inputs that are missing.
        x_limit: (n_inputs,). An input further than this from its mean fades back to it.
    """

    lags: Lags
    weights: Array
    intercept: Array
    x_mean: Array
    x_limit: Array | None = None

    @classmethod
    def through(cls, lags: Lags, weights: Array, x_mean: Array, y_mean: Array) -> Self:
        """With the intercept that takes the mean row of the lag matrix to the mean target."""
        level = np.mean(x_mean.reshape(lags.mask.shape), axis=0, where=lags.mask)
        return cls(lags, weights, y_mean - x_mean @ weights, level)

    def outputs(self, chosen: Array) -> Self:
        return replace(self, weights=self.weights[:, chosen], intercept=self.intercept[chosen])

    def scaled(self, factors: Array) -> Self:
        """With each weight times its factor, and the same prediction for mean inputs."""
        weights = self.weights * factors[:, None]
        means = np.tile(self.x_mean, self.lags.n_lags)
        intercept = self.intercept + means @ (self.weights - weights)
        return replace(self, weights=weights, intercept=intercept)

    @cached_property
    def coef(self) -> Array:
        """(n_outputs, n_inputs, n_lags), in the order of `lags.times`."""
        return self.lags.to_coef(self.weights)

    @cached_property
    def level(self) -> Array:
        """(n_outputs,), the prediction when every input is at its mean."""
        means = np.tile(self.x_mean, self.lags.n_lags)
        # Unlike @, einsum makes no float64 copy of float32 weights.
        return self.intercept + np.einsum("i,io->o", means, self.weights)

    def apply(self, x: Array) -> Array:
        """Predict the rows whose whole window lies in x; NaN counts as the mean."""
        centred = np.subtract(x, self.x_mean, order="C")
        centred[~np.isfinite(centred)] = 0
        if self.x_limit is not None:
            centred /= np.maximum(np.abs(centred) / self.x_limit, 1) ** 4
        prediction = convolve(centred, self.weights)
        prediction += self.level
        return prediction

    def predict(self, x: Array, *, pad: bool = False) -> Array:
        """One row for each of x's, with the mean, or with `pad` zero, beyond the edges."""
        first, last = self.lags.first, self.lags.last
        before, after = max(-first, 0), max(last, 0)
        extended = np.full((before + len(x) + after, x.shape[1]), 0.0 if pad else np.nan)
        extended[before : before + len(x)] = x
        return self.apply(extended[before + first : before + len(x) + last])

    @property
    def peak_latency(self) -> Array:
        """For each output, the lag with the largest sum of squared weights; NaN if all are 0."""
        power = np.einsum("oil,oil->ol", self.coef, self.coef)
        return np.where(power.any(axis=1), self.lags.times[power.argmax(axis=1)], np.nan)
