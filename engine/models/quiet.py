"""Inputs that are nearly silent in training, and so get weights that say nothing of louder ones."""

import numpy as np

from ..streams import Array
from .lags import Lags
from .solvers.basis import reciprocal

# A held-out column with this many times its variance in training begins to lose its weight.
_LOUDER = 25.0
# An input with under this share of the largest variance is trusted to this many times its range.
_QUIET, _REACH = 0.01, 1.5
# An input with this share of its energy in one fold cannot be checked on another.
_CONFINED = 0.95


def fading(trained: Array, tested: Array) -> Array:
    """For each weight, the factor that it is scored with, from its column's two variances."""
    return np.where(tested > _LOUDER * trained, _LOUDER * trained * reciprocal(tested), 1.0)


def input_limits(variance: Array, extent: Array, lags: Lags) -> Array | None:
    """How far each input may leave its mean before it fades from a prediction; None if any may.

    Args:
        variance: Of each column of the lag matrix.
        extent: (2, n_inputs) the least and the greatest value in training.
    """
    variance = variance.reshape(lags.mask.shape).max(axis=0)
    quiet = (variance > 0) & (variance < _QUIET * variance.max())
    return np.where(quiet, _REACH * (extent[1] - extent[0]), np.inf) if quiet.any() else None


def testable(energies: Array, lags: Lags) -> Array:
    """Which inputs occur in several folds, from each column's (n_folds, n_weights) energy.

    The others cannot show that blocks of time agree, and would only add their noise to the test.
    """
    energies = energies.reshape(-1, *lags.mask.shape).sum(axis=1)
    spread = energies.max(axis=0) < _CONFINED * energies.sum(axis=0)
    return spread | ~spread.any()
