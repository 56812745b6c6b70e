"""Band-limited interpolation, shared by resampling and alignment."""

import math

import numpy as np

from ..compiling import njit
from ..streams import Array

LOBES = 6  # the half-width, in samples of the slower stream
_DENSITY = 1024  # table entries per lobe
_KAISER_BETA = 6.0
_NARROW = 8  # with fewer channels than this, it pays to vectorise over taps
_SLOTS = 256
_FINEST = 2.0**24  # steps between two samples, so that rounding errors make no new fractions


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
    # Rates in a simple ratio repeat a few fractions, so each keeps its weights in a slot.
    n_slots = _SLOTS if len(centres) > 16 else 1
    kept, weighed = np.empty((n_slots, 2 * reach), x.dtype), np.full(n_slots, -1.0)
    total = np.empty(n_channels, x.dtype)
    for k in range(len(centres)):
        centre, first = min(max(centres[k], 0), n_times - 1), centres[k] - reach + 1
        if fractions[k] == 0 and scale == 1:
            for c in range(n_channels):
                out[k, c] = x[centre, c]
            continue
        fraction = np.rint(fractions[k] * _FINEST) / _FINEST
        slot = int(fraction * n_slots) & (n_slots - 1)
        if fraction != weighed[slot]:
            weighed[slot] = fraction
            _weigh(fraction, scale, table, kept[slot])
        low, high = max(-first, 0), min(n_times - first, 2 * reach)
        if n_channels < _NARROW and high - low == 2 * reach:
            for c in range(n_channels):
                out[k, c] = np.float64(x[centre, c]) + _sum_narrow(x, c, first, centre, kept, slot)
            continue
        level, weights = x[centre], kept[slot]
        total[:] = 0
        _sum_wide(x[first + low : first + high], weights[low:high], level, total)
        if high - low < 2 * reach:
            _add_row(x[0], weights[:low].sum(), level, total)
            _add_row(x[n_times - 1], weights[high:].sum(), level, total)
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
def _sum_narrow(x: Array, c: int, first: int, centre: int, weights: Array, slot: int) -> float:
    """One channel of a whole window. It takes no slices, whose upkeep would outweigh the sum."""
    level, total = x[centre, c], x.dtype.type(0)
    for j in range(weights.shape[1]):
        total += weights[slot, j] * (x[np.uint64(first + j), c] - level)
    return total
