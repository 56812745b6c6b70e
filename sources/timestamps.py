"""From a column of timestamps to samples on a regular grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.streams import Array
from .base import ReadOptions
from .cells import Table
from .events import seconds, unit_of

_DAY = 86_400
_FEWEST_UNEVEN = 100  # fewer rows at uneven times are events
_MOST_SWAPPED = 32  # rows by which jitter can put a stamp out of order


def clock_times(table: Table, name: str, options: ReadOptions) -> Array:
    """Seconds. Dates, and other clocks that have run for over a day, count from the first row."""
    if not table.is_plain(name) and table.text(name).head(1).str.match(r"\d{4}-\d\d-\d\d").any():
        dates = pd.to_datetime(table.text(name), format="ISO8601", utc=True, errors="coerce")
        times = np.array((dates - dates.min()) / pd.Timedelta(seconds=1), float)
    else:
        times = seconds(table, name, options)
    table.refuse(name, ~np.isfinite(times), "is no time. Fill it in, or delete the row")
    if not unit_of(name) and not options.time_unit:  # Unix times show their unit by their size
        times = times / next((k for k in (1e3, 1e6, 1e9) if k * 1e9 < times.min() < k * 4e9), 1)
    return times - times.min() if times.min() > _DAY else times


@dataclass(frozen=True)
class Sampling:
    """Where rows fall on a grid.

    Attributes:
        rows: The table's rows in order of time.
        positions: Theirs on the grid: integers, unless they need interpolation.
        longest: Rows that are further apart than this many samples have a gap between them.
    """

    sfreq: float
    start: float
    rows: Array
    positions: Array
    longest: float = 1

    @property
    def regular(self) -> bool:
        return self.positions.dtype.kind == "i"

    def place(self, values: Array) -> Array:
        """(n_rows, n_channels) on the grid, with NaN in the gaps."""
        n_times, values = int(self.positions[-1]) + 1, values[self.rows]
        if self.regular and n_times == len(values):
            return values
        if self.regular:
            data = np.full((n_times, values.shape[1]), np.nan)
            data[self.positions] = values
            return data
        grid = np.arange(n_times)
        data = np.column_stack([np.interp(grid, self.positions, column) for column in values.T])
        steps = np.diff(self.positions, prepend=0)
        following = self.positions.searchsorted(grid)
        data[(steps[following] > self.longest) & (self.positions[following] - grid > 1e-6)] = np.nan
        return data


def find_sampling(times: Array) -> Sampling | None:
    """None if the times are not those of a signal."""
    rows = np.argsort(times, kind="stable")
    if (indices := _exact(times[rows])) is not None:
        return _fitted(times[rows], rows, indices)
    if len(times) < _FEWEST_UNEVEN or abs(rows - np.arange(len(rows))).max() > _MOST_SWAPPED:
        return None
    steps = np.diff(times[rows])
    if (steps > 0).sum() < 10:
        return None
    longest = 3 * np.quantile(steps[steps > 0], 0.9)
    period, span = steps[steps <= longest].mean(), np.ptp(times)
    if not span < 10 * period * len(times):
        return None
    if (indices := _jittered(times, steps > longest, longest / 2)) is not None:
        return _fitted(times, np.arange(len(times)), indices)
    sfreq, start = float(f"{1 / period:.4g}"), float(times.min())
    return Sampling(sfreq, start, rows, (times[rows] - start) * sfreq, longest * sfreq)


def _exact(times: Array) -> Array | None:
    """Each row's sample, if the times are regular apart from rounding and a few gaps."""
    steps = np.diff(times)
    if len(steps) < 2 or steps.min() <= 0:
        return None
    # Rounded timestamps make single steps uneven, so gaps are measured in their mean.
    counts = np.rint(steps / steps[steps < 1.75 * np.median(steps)].mean())
    if counts.min() < 1 or np.mean(counts == 1) < 0.9 or not counts.sum() <= 10 * len(times):
        return None
    indices = np.concatenate([[0], np.cumsum(counts)]).astype(int)
    period, start = np.polyfit(indices, times - times[0], 1)
    return indices if abs(times - times[0] - start - period * indices).max() < period else None


def _jittered(times: Array, gaps: Array, tolerance: float) -> Array | None:
    """Each row's sample, if a steady device's rows were stamped late or in bursts."""
    rows, stretch = np.arange(len(times)), np.concatenate([[0], np.cumsum(gaps)])

    def means(values: Array) -> Array:
        return (np.bincount(stretch, values) / np.bincount(stretch))[stretch]

    spread = rows - means(rows)
    period = float(spread @ times / (spread @ spread))
    lateness = times - rows * period
    if period <= 0 or abs(lateness - means(lateness)).max() > tolerance:
        return None
    skipped = np.rint((means(lateness) - means(lateness)[0]) / period).astype(int)
    return rows + np.maximum.accumulate(skipped)


def _fitted(times: Array, rows: Array, indices: Array) -> Sampling:
    period = np.polyfit(indices, times - times[0], 1)[0]
    return Sampling(float(f"{1 / period:.9g}"), float(times[0]), rows, indices)
