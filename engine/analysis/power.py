"""Signal and noise power from repeats (Sahani and Linden, 2003)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..streams import Array


@dataclass(frozen=True)
class Power:
    """The variance of a single repeat, split in two; each is (n_channels,).

    `signal` is unbiased, so where nothing repeats it may be negative. Ratios are then NaN.
    """

    signal: Array
    noise: Array
    n_repeats: int

    def normalised(self, power: Array) -> Array:
        """A power as a share of the signal's."""
        return power / np.where(self.signal > 0, self.signal, np.nan)

    def ceiling(self, n_averaged: int = 1) -> Array:
        """The r that a perfect model would reach with the average of this many repeats."""
        return np.nan_to_num(1 / np.sqrt(1 + self.normalised(self.noise) / n_averaged))


def as_repeats(repeats: Any) -> Array:
    """(n_repeats, n_times, n_channels) in float64."""
    shapes = {np.shape(x) for x in repeats}
    if len(shapes) != 1 or len(shape := np.shape(repeats)) not in (2, 3) or shape[0] < 2:
        raise ValueError(
            "Give two or more repeats of one shape, (n_times,) or (n_times, n_channels); these "
            f"are {sorted(shapes)}."
        )
    return np.atleast_3d(np.asarray(repeats, dtype=float))


def response_power(repeats: ArrayLike) -> Power:
    """Split the variance of a response into what repeats and what does not.

    signal = (N Var(average) − mean Var(repeat)) / (N − 1), and noise is the rest.

    Args:
        repeats: (n_repeats, n_times) or (n_repeats, n_times, n_channels). A time that is not
            finite in one repeat is left out of all.

    Returns:
        `signal` and `noise`, (n_channels,), and with `ceiling()` the r of a perfect model.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.analysis import response_power
        >>> rng = np.random.default_rng(0)
        >>> power = response_power(rng.normal(size=5000) + 2 * rng.normal(size=(10, 5000)))
        >>> print(power.signal.round(), power.noise.round())
        [1.] [4.]
    """
    x = as_repeats(repeats)
    x = x[:, np.isfinite(x).all(axis=(0, 2))]
    if x.shape[1] < 2:
        raise ValueError("The repeats need at least two times at which all of them are finite.")
    n, x = len(x), x - x[:, :1]
    total = x.var(axis=1).mean(axis=0)
    signal = (n * x.mean(axis=0).var(axis=0) - total) / (n - 1)
    return Power(signal, total - signal, n)


@dataclass(frozen=True)
class Extrapolation:
    """A straight line of predictive power against noise power, read at zero noise.

    Attributes:
        limit, error, interval: The intercept, its standard error and its confidence interval.
        r2, p: Of the regression.
    """

    limit: float
    error: float
    interval: tuple[float, float]
    slope: float
    r2: float
    p: float


def extrapolate(noise: ArrayLike, power: ArrayLike, *, confidence: float = 0.95) -> Extrapolation:
    """The predictive power that the model class would have without noise.

    Args:
        noise, power: Normalised, one value for each independent data set. NaN is left out.
        confidence: The level of the interval.

    Returns:
        The `limit` at zero noise, with its `error` and `interval`; the line's `slope`, `r2`, `p`.

    Example:
        >>> from neurill.engine.analysis import extrapolate
        >>> round(extrapolate(noise=[1, 2, 3], power=[0.5, 0.4, 0.3]).limit, 3)
        0.6
    """
    from scipy import stats

    x, y = np.ravel(noise).astype(float), np.ravel(power).astype(float)
    if len(x) != len(y) or not 0 < confidence < 1:
        raise ValueError(
            f"Give as many noise powers ({len(x)}) as predictive powers ({len(y)}), and a "
            f"confidence ({confidence}) between 0 and 1."
        )
    known = np.isfinite(x) & np.isfinite(y)
    if known.sum() < 3 or not np.ptp(x[known]):
        raise ValueError(f"A line needs 3 data sets that differ in noise; got {x[known].tolist()}.")
    line: Any = stats.linregress(x[known], y[known])
    limit, error = float(line.intercept), float(line.intercept_stderr)
    margin = error * float(stats.t.ppf((1 + confidence) / 2, known.sum() - 2))
    figures = map(float, (line.slope, line.rvalue**2, line.pvalue))
    return Extrapolation(limit, error, (limit - margin, limit + margin), *figures)
