"""Band-limited interpolation, shared by resampling and alignment."""

import math

import numpy as np

from ..compiling import njit
from ..streams import Array

LOBES = 6  # the half-width, in samples of the slower stream
_DENSITY = 1024  # table entries per lobe
_KAISER_BETA = 6.0
_NARROW = 8  # with fewer channels than this, it pays to vectorise over taps


def _tabulate() -> Array:
    """One side of the Kaiser-windowed sinc, followed by zeros for the taps that overhang it."""
    u = np.arange(LOBES * _DENSITY) / _DENSITY
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (u / LOBES) ** 2))
    return np.concatenate([np.sinc(u) * window, np.zeros(_DENSITY + 2)])


_TABLE = _tabulate()


class Sinc:
    """Evaluates a signal between its samples, cutting off at half the lower of two rates.

    Attributes:
        scale: Input samples per lobe.
        reach: The value at position i + fraction uses inputs i - reach + 1 to i + reach.
    """

    def __init__(self, sfreq_in: float, sfreq_out: float) -> None:
        self.scale = max(sfreq_in / sfreq_out, 1.0)
        self.reach = math.ceil(LOBES * self.scale)

    def __call__(self, x: Array, centres: Array, fractions: Array) -> Array:
        """Rows `centres + fractions` of x in float64; beyond its ends, x holds its level."""
        out = np.empty((len(centres), x.shape[1]))
        _interpolate(x, centres, fractions, self.scale, self.reach, _TABLE, out)
        return out

    def regular(self, x: Array, start: int, first: int, stop: int, step: float) -> Array:
        """The same at positions `k * step` for k in `first:stop`, where x begins at `start`."""
        return _regular(x, start, first, stop, step, self.scale, self.reach, _TABLE)


@njit(cache=True, nogil=True)
def _regular(
    x: Array, start: int, first: int, stop: int, step: float, scale: float, reach: int, table: Array
) -> Array:
    n = stop - first
    centres, fractions, out = np.empty(n, np.intp), np.empty(n), np.empty((n, x.shape[1]))
    for k in range(n):
        position = (first + k) * step
        centres[k], fractions[k] = int(position) - start, position - int(position)
    _interpolate(x, centres, fractions, scale, reach, table, out)
    return out


@njit(cache=True, nogil=True)
def _interpolate(
    x: Array, centres: Array, fractions: Array, scale: float, reach: int, table: Array, out: Array
) -> None:
    """Sum differences from the centre sample: offsets then cost no precision, even in float32."""
    n_times, n_channels = x.shape
    weights = np.empty(2 * reach, x.dtype)
    total = np.empty(n_channels, x.dtype)
    weighed = -1.0
    for k in range(len(centres)):
        level = x[min(max(centres[k], 0), n_times - 1)]
        total[:] = 0
        if fractions[k] != 0 or scale != 1:
            if fractions[k] != weighed:
                weighed = fractions[k]
                _weigh(weighed, scale, table, weights)
            first = centres[k] - reach + 1
            low, high = max(-first, 0), min(n_times - first, 2 * reach)
            window = x[first + low : first + high]
            if n_channels < _NARROW:
                _sum_narrow(window, weights[low:high], level, total)
            else:
                _sum_wide(window, weights[low:high], level, total)
            for j in range(low):
                _add_row(x[0], weights[j], level, total)
            for j in range(high, 2 * reach):
                _add_row(x[n_times - 1], weights[j], level, total)
        for c in range(n_channels):
            out[k, c] = np.float64(level[c]) + np.float64(total[c])


@njit(cache=True, nogil=True, fastmath=True)
def _weigh(fraction: float, scale: float, table: Array, weights: Array) -> None:
    """Read the taps for one fractional position from the table, and make them sum to one."""
    centre, stride = len(weights) // 2 - 1 + fraction, _DENSITY / scale
    total = 0.0
    for j in range(len(weights)):
        u = abs(j - centre) * stride
        i = np.uint32(u)
        weight = table[i] + (u - i) * (table[i + np.uint32(1)] - table[i])
        weights[j] = weight
        total += weight
    for j in range(len(weights)):
        weights[j] *= 1 / total


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add_row(row: Array, weight: float, level: Array, total: Array) -> None:
    for c in range(len(total)):
        total[c] += weight * (row[c] - level[c])


@njit(cache=True, nogil=True, fastmath={"contract"})
def _sum_wide(x: Array, weights: Array, level: Array, total: Array) -> None:
    """Four rows a pass, which quarters the traffic through `level` and `total`."""
    whole = len(weights) // 4 * 4
    for j in range(0, whole, 4):
        w0, w1, w2, w3 = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for c in range(len(total)):
            m = level[c]
            near = w0 * (x[j, c] - m) + w1 * (x[j + 1, c] - m)
            total[c] += near + (w2 * (x[j + 2, c] - m) + w3 * (x[j + 3, c] - m))
    for j in range(whole, len(weights)):
        _add_row(x[j], weights[j], level, total)


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _sum_narrow(x: Array, weights: Array, level: Array, total: Array) -> None:
    flat, n_channels = x.reshape(-1), len(total)
    for c in range(n_channels):
        m, running = level[c], total[c]
        if n_channels == 1:  # a stride known to be 1 lets the loop vectorise
            for j in range(len(weights)):
                running += weights[j] * (flat[j] - m)
        else:
            for j in range(len(weights)):
                running += weights[j] * (x[j, c] - m)
        total[c] = running
