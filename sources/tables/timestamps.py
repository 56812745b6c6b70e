"""From a column of timestamps to samples on a regular grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...engine.streams import Array
from ..base import ReadOptions
from .cells import Table
from .events import seconds, unit_of

_DAY = 86_400
_FEWEST_UNEVEN = 100  # fewer rows at uneven times are events
_CATCH_UP = 2.0  # seconds within which late stamps catch up again, unless samples were lost


def clock_times(table: Table, name: str, options: ReadOptions) -> Array:
    """Seconds; for dates, since 1970."""
    if not table.is_plain(name) and table.text(name).head(1).str.match(r"\d{4}-\d\d-\d\d").any():
        dates = pd.to_datetime(table.text(name), format="ISO8601", utc=True, errors="coerce")
        times = np.array((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1), float)
    else:
        times = seconds(table, name, options)
    table.refuse(name, ~np.isfinite(times), "is no time. Fill it in, or delete the row")
    if unit_of(name) or options.time_unit:
        return times
    # Unix times show their unit by their size, and times of day start again at midnight.
    times = times / next((k for k in (1e3, 1e6, 1e9) if k * 1e9 < times.min() < k * 4e9), 1)
    return np.unwrap(times, period=_DAY) if ":" in str(table.columns[name][0])[:3] else times


@dataclass(frozen=True)
class Sampling:
    """Where rows fall on a grid.

    Attributes:
        rate: Samples per second of the table's clock.
        start: The first one's time, or 0 on a clock that has run for over a day.
        rows: The table's rows in order of time.
        positions: Theirs on the grid: integers, unless they need interpolation.
        longest: Rows that are further apart than this many samples have a gap between them.
    """

    rate: float
    start: float
    rows: Array
    positions: Array
    longest: float = 1

    @property
    def regular(self) -> bool:
        return self.positions.dtype.kind == "i"

    def place(self, values: Array) -> Array:
        """(n_rows, n_channels) on the grid, with NaN in the gaps."""
        grid, values = np.arange(int(self.positions[-1]) + 1), values[self.rows]
        after = self.positions.searchsorted(grid)
        data = values[after]
        for j, column in enumerate(() if self.regular else values.T):
            if np.mean(np.diff(column) == 0) < 0.9:
                data[:, j] = np.interp(grid, self.positions, column)
            else:  # codes are never blended, and a short one is not lost
                data[self.positions[column != 0].astype(int), j] = column[column != 0]
        steps = np.diff(self.positions, prepend=0)
        data[(steps[after] > self.longest) & (self.positions[after] - grid > 1e-6)] = np.nan
        return data


def find_sampling(times: Array) -> Sampling | None:
    """None if the times are not those of a signal."""
    start, times = float(times.min()) if times.min() < _DAY else 0.0, times - times.min()
    order, rows, lag = np.argsort(times, kind="stable"), np.arange(len(times)), len(times) // 10
    if exact := _exact(times[order]):
        return Sampling(exact[0], start, order, exact[1])
    steps, setbacks = np.diff(times[order]), np.maximum.accumulate(times) - times
    if len(times) < _FEWEST_UNEVEN or (steps > 0).sum() < 5:
        return None
    period = np.median(times[lag:] - times[:-lag]) / lag
    setback, most = setbacks.max(), max(_CATCH_UP, 32 * period)
    if not times.max() < 10 * period * len(times) or np.quantile(setbacks, 0.9) > most:
        return None
    # Stamps that run backward are no true times, so they may stray further from a steady rate.
    steady = _steady(times, period, _CATCH_UP / 10 if setback else 0)
    if not steady and np.median(steps) == 0:  # the rows of a packet share the stamp of its last
        spread = times - period * (times[order].searchsorted(times, "right") - 1 - order.argsort())
        steady = _steady(spread, period, _CATCH_UP / 10)
    if steady or setback > most:
        return steady and Sampling(steady[0], start, rows, steady[1])
    longest = 3 * max(np.quantile(steps[steps > 0], 0.9), period) + 2 * setback
    rate = float(f"{1 / steps[steps <= longest].mean():.4g}")
    return Sampling(rate, start, rows, times[order] * rate, longest * rate)


def _exact(times: Array) -> tuple[float, Array] | None:
    """The rate and each row's sample, if the times are regular apart from rounding and gaps."""
    steps = np.diff(times)
    if len(steps) < 2 or steps.min() <= 0:
        return None
    # Rounded timestamps make single steps uneven, so gaps are measured in their mean.
    counts = np.rint(steps / steps[steps < 1.75 * np.median(steps)].mean())
    if counts.min() < 1 or np.mean(counts == 1) < 0.9 or not counts.sum() <= 10 * len(times):
        return None
    indices = np.concatenate([[0], np.cumsum(counts)]).astype(int)
    period, start = np.polyfit(indices, times, 1)
    strays = abs(times - start - period * indices).max() / period
    # Jitter of half a sample would pass for gaps.
    return (float(f"{1 / period:.9g}"), indices) if strays < 1 / min(counts.max(), 2) else None


def _steady(times: Array, period: float, leeway: float) -> tuple[float, Array] | None:
    """The same, if a steady device's rows were stamped late or in bursts."""
    rows, firsts = np.arange(len(times)), np.flatnonzero(np.diff(times, prepend=-1e9) > period / 2)
    window = int(max(_CATCH_UP / period, 16 * len(rows) / len(firsts)))
    lag = min(len(firsts) * window // (4 * len(rows)), len(firsts) - 1)
    period = pd.Series(times[firsts]).diff(lag).div(pd.Series(firsts).diff(lag)).median()
    for _ in range(2):
        delays, stretch, jitter = _delays(late := pd.Series(times - rows * period), window, period)
        prompt = pd.DataFrame({"row": rows, "late": late})[delays <= jitter]
        centred = prompt - prompt.groupby(stretch).transform("mean")
        period += centred.row @ centred.late / (centred.row @ centred.row)
    delays, stretch, jitter = _delays(late := pd.Series(times - rows * period), window, period)
    floors = (late - delays).groupby(stretch).transform("median").to_numpy()
    if not np.quantile(abs(late - delays - floors), 0.95) < period + jitter / 3 + leeway:
        return None
    skipped = np.maximum.accumulate(np.rint((floors - floors[0]) / period).astype(int))
    return float(f"{1 / period:.9g}"), rows + skipped


def _delays(late: Any, window: int, period: float) -> tuple[Any, Any, float]:
    """Each row's delay and its stretch between gaps, and the delay that few rows exceed.

    A delay passes and a loss lasts, so a gap is where the least lateness of the coming rows jumps.
    """
    ahead, behind = late[::-1].rolling(window, 1).min()[::-1], late.rolling(window, 1).min()
    jitter = (delays := late - ahead).quantile(0.9)
    # Near the end a delay has no time to pass, so a gap must exceed them all.
    least = np.where(late.index < len(late) - window // 4, jitter, 2 * delays.max()) + period / 2
    return delays, ((ahead - behind.shift() > least) & (ahead.diff() > least / 2)).cumsum(), jitter
