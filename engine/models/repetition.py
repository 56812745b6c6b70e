"""Noticing that trials repeat a stimulus, which changes what a small p-value shows."""

from functools import cache

import numpy as np

from ..streams import Array

_MOST_ROWS, _LEAST_ROWS = 4096, 16
_MOST_TRIALS = 64
_MOST_COLUMNS = 4
_ALIKE = 0.9


class Repetition:
    """Compares the opening of each trial's stimulus with those of the first trials."""

    def __init__(self) -> None:
        self._openings: list[Array] = []
        self._pieces: list[tuple[int, Array]] = []
        self._found = False

    def push(self, stimulus: Array, start: int) -> None:
        """Take (n_times, n_features) from this position in the trial on."""
        if start < _MOST_ROWS and not self._found:
            rows = np.nan_to_num(stimulus[: _MOST_ROWS - start], posinf=0, neginf=0)
            self._pieces.append((start, rows @ _mixture(rows.shape[1])))

    def new_trial(self) -> None:
        if self._pieces:
            self._compare(self._opening())
        self._pieces = []

    @property
    def found(self) -> bool:
        return self._found or bool(self._pieces and self._is_repeat(self._opening()))

    def totals(self) -> tuple[bool, list[Array]]:
        return self.found, [*self._openings, *([self._opening()] if self._pieces else [])]

    def absorb(self, totals: tuple[bool, list[Array]]) -> None:
        """Take another's trials."""
        self._found |= totals[0]
        for opening in totals[1]:
            self._compare(opening)

    def _opening(self) -> Array:
        start, last = self._pieces[-1]
        opening = np.zeros((start + len(last), last.shape[1]))
        mean = np.concatenate([rows for _, rows in self._pieces]).sum(axis=0)
        mean /= max(sum(len(rows) for _, rows in self._pieces), 1)
        for start, rows in self._pieces:
            opening[start : start + len(rows)] = rows - mean
        return opening

    def _compare(self, opening: Array) -> None:
        self._found = self._found or self._is_repeat(opening)
        if len(self._openings) < _MOST_TRIALS and not self._found:
            self._openings.append(opening)

    def _is_repeat(self, opening: Array) -> bool:
        for other in self._openings:
            n = min(len(opening), len(other))
            a, b = opening[:n].ravel(), other[:n].ravel()
            if n >= _LEAST_ROWS and a @ b > _ALIKE * np.sqrt(a @ a) * np.sqrt(b @ b) and np.ptp(a):
                return True
        return False


@cache
def _mixture(n_features: int) -> Array:
    """A few fixed mixtures stand for many features."""
    if n_features <= _MOST_COLUMNS:
        return np.eye(n_features)
    return np.random.default_rng(0).standard_normal((n_features, _MOST_COLUMNS))
