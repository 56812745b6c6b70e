"""Reading kernels: their time course, their peaks, and what to compare them with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..models.lags import Lags
from ..streams import Array, finite_rows

# Where each auditory component is sought, in seconds, and its sign relative to the others.
COMPONENTS = {"50": (0.02, 0.09, 1), "100": (0.07, 0.16, -1), "200": (0.14, 0.3, 1)}


@dataclass(frozen=True)
class Peak:
    """Seconds and signed height for each band; NaN where the window holds no such peak."""

    latency: Array
    amplitude: Array


def collapse(strf: ArrayLike) -> Array:
    """The TRF of an STRF: its sum over the bands.

    Args:
        strf: (..., n_bands, n_lags).

    Example:
        >>> from neurill.engine.analysis import collapse
        >>> collapse([[0, 1, 0], [0, 2, 1]]).tolist()
        [0, 3, 1]
    """
    return np.sum(strf, axis=-2)


def find_peaks(
    strf: ArrayLike,
    times: Array,
    *,
    components: Mapping[str, tuple[float, float, int]] = COMPONENTS,
    polarity: int | None = None,
) -> dict[str, Peak]:
    """The highest turning point of each band in each window, between the samples by a spline.

    Args:
        strf: (n_bands, n_lags), or (n_lags,) for one band.
        times: (n_lags,) seconds.
        components: By name, the window's start and end in seconds, and the peak's sign.
        polarity: −1 flips every sign. A sensor's sign is arbitrary, so by default it is the one
            with which the TRF shows the components best.

    Returns:
        For each component, its `latency` and `amplitude`, (n_bands,); NaN without such a peak.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.analysis import find_peaks
        >>> times = np.arange(40) / 100
        >>> trf = -np.exp(-(((times - 0.104) / 0.02) ** 2))
        >>> find_peaks(trf, times, polarity=1)["100"].latency.round(3).tolist()
        [0.104]
    """
    bands = np.atleast_2d(np.asarray(strf, dtype=float))
    if bands.shape != (len(bands), len(times)):
        raise ValueError(f"The STRF is {bands.shape}, but must be (n_bands, {len(times)} lags).")

    def strength(flip: int) -> float:
        trf = flip * collapse(bands)
        tops = [_summit(sign * trf, times, a, b)[1] for a, b, sign in components.values()]
        return float(np.nansum(np.square(tops)))

    flip, peaks = polarity or max((1, -1), key=strength), {}
    for name, (start, stop, sign) in components.items():
        latency, height = np.transpose(
            [_summit(flip * sign * b, times, start, stop) for b in bands]
        )
        peaks[name] = Peak(latency, flip * sign * height)
    return peaks


def _summit(y: Array, times: Array, start: float, stop: float) -> tuple[float, float]:
    """Where the highest positive local maximum within start..stop lies, and its height."""
    from scipy.interpolate import CubicSpline

    scale = np.abs(y).max() or 1.0
    spline = CubicSpline(times, y / scale)
    turns = np.asarray(spline.derivative().roots(extrapolate=False))
    turns = turns[(turns >= start) & (turns <= stop)]
    turns = turns[(spline(turns, 2) < 0) & (spline(turns) > 0)]
    if not len(turns):
        return np.nan, np.nan
    best = turns[spline(turns).argmax()]
    return float(best), float(spline(best) * scale)


def evoked_average(
    response: ArrayLike, onsets: ArrayLike, sfreq: float, *, tmin: float = -0.1, tmax: float = 0.5
) -> tuple[Array, Array]:
    """The lags, and the mean response around the onsets less its mean before them.

    Args:
        response: (n_times, ...). Epochs that reach beyond it, or hold NaN, are left out.
        onsets: Seconds from its first sample, rounded to samples.
        sfreq: The response's rate in Hz.
        tmin, tmax: The epoch, in seconds from each onset.

    Returns:
        (n_lags,) seconds, and (..., n_lags) like a kernel.

    Example:
        >>> from neurill.engine.analysis import evoked_average
        >>> times, mean = evoked_average([1, 1, 3, 1, 1, 5], [1, 4], sfreq=1, tmin=-1, tmax=1)
        >>> times.tolist(), mean.tolist()
        ([-1.0, 0.0, 1.0], [0.0, 0.0, 3.0])
    """
    y, times = np.asarray(response), Lags.of(tmin, tmax, sfreq, ["onset"], backward=False).times
    starts = np.rint(np.ravel(onsets) * sfreq).astype(int) + round(times[0] * sfreq)
    valid, n = finite_rows(y.reshape(len(y), -1)), len(times)
    starts = [i for i in starts if i >= 0 and valid[i : i + n].sum() == n]
    if not starts:
        raise ValueError(
            f"No onset has {tmin:g}..{tmax:g} s of valid data around it. Onsets are seconds from "
            f"the first of the response's {len(y) / sfreq:g} s."
        )
    average = sum((y[i : i + n] for i in starts), np.zeros((n, *y.shape[1:]))) / len(starts)
    if (times < 0).any():
        average -= average[times < 0].mean(axis=0)
    return times, np.moveaxis(average, 0, -1)


def delay(first: ArrayLike, second: ArrayLike, sfreq: float, *, limit: float = 0.2) -> Array:
    """Seconds by which `second` follows `first`, per column: the peak of their cross-correlation.

    Args:
        first, second: (n_times,) or (n_times, n_bands), such as onsets and their envelope.
        sfreq: Their rate in Hz.
        limit: The longest delay sought, in seconds. With no peak inside it, the result is NaN.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.analysis import delay
        >>> x = np.random.default_rng(0).normal(size=1000)
        >>> delay(x, np.roll(x, 5), sfreq=100).round(3).tolist()
        [0.05]
    """
    from scipy.signal import correlate

    a, b = (np.asarray(x, dtype=float) for x in (first, second))
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise ValueError(f"Both must be finite and of one shape; they are {a.shape} and {b.shape}.")
    a, b = ((x - x.mean(axis=0)).reshape(len(x), -1).T for x in (a, b))
    lags = np.arange(1 - a.shape[1], a.shape[1]) / sfreq
    near = np.abs(lags) <= limit + 4 / sfreq
    curves = (correlate(y, x)[near] for x, y in zip(a, b, strict=True))
    return np.array([_summit(curve, lags[near], -limit, limit)[0] for curve in curves])
