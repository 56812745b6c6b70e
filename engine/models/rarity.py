"""Which kinds of event are too rare to estimate, and counting them in arrays of impulses."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ..streams import Array

# A long event counts once for every so many seconds that it lasts.
LONG_SECONDS = 4.0
# A label is rare with fewer events than this, unless the others have hardly more.
_FEWEST = 5
_FIRST_ROWS, _MOST_ROWS = 64, 2**14


def rare(counts: Array) -> Array:
    """Which of these counts of events are too low. Such a label is fitted, but is no finding."""
    return (counts > 0) & (counts < min(_FEWEST, counts.max() / 2))


def rare_notes(counts: Array, names: Sequence[str]) -> list[str]:
    few = [f"{names[i]!r} ({counts[i]:g})" for i in np.flatnonzero(rare(counts)).tolist()]
    note = f"Too few events to estimate a response to {', '.join(few)}."
    return [f"{note} Such rare labels take no part in peaks and plots."] if few else []


class EventCounter:
    """Counts events in the columns that are zero but for impulses, or boxcars of one height."""

    def __init__(self, n_features: int, sfreq: float) -> None:
        self._sfreq, self._n_rows = sfreq, 0
        self._n_onsets, self._n_on = np.zeros((2, n_features), int)
        self._low, self._high = np.full(n_features, np.inf), np.full(n_features, -np.inf)
        self._was_on = np.zeros(n_features, bool)

    def push(self, stimulus: Array, *, new_trial: bool) -> None:
        """Take the next (n_times, n_features)."""
        self._was_on &= not new_trial
        self._n_rows += len(stimulus)
        # Most columns soon show that they cannot be rare, and are not read again.
        start, step = 0, _FIRST_ROWS
        while start < len(stimulus) and len(own := np.flatnonzero(self._in_doubt)):
            self._count(stimulus[start : start + step, own], own)
            start, step = start + step, min(2 * step, _MOST_ROWS)

    def merge(self, other: Self) -> None:
        self._n_rows += other._n_rows
        self._n_onsets, self._n_on = self._n_onsets + other._n_onsets, self._n_on + other._n_on
        self._low, self._high = np.fmin(self._low, other._low), np.fmax(self._high, other._high)
        self._was_on[:] = False

    @property
    def counts(self) -> Array:
        """(n_features,): infinite for a common or continuous feature, and 0 for a constant one."""
        counts = np.maximum(self._n_onsets, self._n_on / self._sfreq // LONG_SECONDS)
        return np.where(self._in_doubt, counts * (self._n_on < self._n_rows), np.inf)

    @property
    def _in_doubt(self) -> Array:
        marks_events = (self._n_on == self._n_onsets) | (self._low == self._high)
        return marks_events & (self._n_onsets < 2 * _FEWEST)

    def _count(self, rows: Array, own: Array) -> None:
        rows = np.ascontiguousarray(rows.T)
        on = (rows != 0) & np.isfinite(rows)
        before = np.column_stack([self._was_on[own], on[:, :-1]])
        self._n_onsets[own] += np.count_nonzero(on & ~before, axis=1)
        self._n_on[own] += np.count_nonzero(on, axis=1)
        self._low[own] = np.fmin(self._low[own], rows.min(axis=1, where=on, initial=np.inf))
        self._high[own] = np.fmax(self._high[own], rows.max(axis=1, where=on, initial=-np.inf))
        self._was_on[own] = on[:, -1]
