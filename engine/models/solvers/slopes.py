"""Giving weights the size that predicts best.

r ignores the size of a prediction, so the penalty with the best r may shrink the weights to
nothing. The slope of held-out targets on their predictions is the factor that undoes this.
"""

import numpy as np

from ...streams import Array
from .basis import reciprocal

# Over this range of its logarithm, a slope goes from being ignored to being corrected in full.
_ABOUT_RIGHT = (0.08, 0.16)
# Slopes come from rough solves. Rounding them keeps the final weights exact.
_STEP = 0.02


def slopes(totals: Array, *, shared: bool) -> Array:
    """The factor for each output, from an `Agreement`'s totals; exactly 1 if it is about right.

    Predictions that do no better than chance are kept smaller than chance.

    Args:
        shared: Whether the outputs have one penalty. Their slopes are then drawn towards the common
            one, as far as their differences may be noise.
    """
    n, _, _, _, product, power, yy = totals
    size = np.sqrt(np.maximum(power, 0) * reciprocal(yy))
    r, common = product * reciprocal(yy * size), 1.0
    if shared:
        total = reciprocal((size**2).sum(axis=-1, keepdims=True))
        common = (r * size).sum(axis=-1, keepdims=True) * total
        apart, noise = r - common * size, _noise(totals) * (size > 0)
        real = np.maximum((apart**2 - noise).sum(axis=-1, keepdims=True), 0) * total * size**2
        r = r - apart * noise * reciprocal(real + noise)
    chance = np.sqrt(reciprocal(n))
    best = np.where(r > chance, r, np.minimum(chance, np.maximum(common, 1) * size))
    logs = np.log(np.where(best * size > 0, best * reciprocal(size), 1))
    logs *= np.interp(np.abs(logs), _ABOUT_RIGHT, (0, 1))
    return np.exp(np.rint(logs / _STEP) * _STEP)


def _noise(totals: Array) -> Array:
    """The variance of an output's held-out r, from the folds of all outputs."""
    n, nn, nr, nrr = totals[:4]
    spread = (nrr - nr**2 * reciprocal(n)) * reciprocal(n)
    variance = spread * nn * reciprocal(n**2 - nn)
    return variance.sum(axis=-1, keepdims=True) / np.maximum((n > 0).sum(axis=-1, keepdims=True), 1)
