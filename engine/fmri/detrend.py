"""Removing slow drift with a Savitzky–Golay filter."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..stages import Processor, SignalProcessor, Stage
from ..stages.backlog import Backlog
from ..streams import Array, Stream
from .provisional import Provisional

_ROWS = 32  # put out by one matrix product


@dataclass(frozen=True)
class Detrend(Provisional):
    """Subtract from each sample a polynomial fitted to the window around it.

    Near the ends of a stretch the window stays inside it, and a shorter stretch is one window.

    Attributes:
        window: Seconds, rounded to an odd number of samples.
        order: The polynomial's degree.
        causal: End the window at the sample. That needs no look-ahead, but shifts slow phases.
    """

    window: float = 120.0
    order: int = 2
    causal: bool = False

    def bind(self, stream: Stream) -> Processor:
        if self.order < 0 or not self.order + 2 <= self.window * stream.sfreq <= 4096:
            raise ValueError(
                f"window={self.window:g} s must hold {max(self.order, 0) + 2} to 4,096 samples of "
                f"{stream.name!r}, and order={self.order} must not be negative. For MEG and EEG, "
                "use a high-pass filter."
            )
        size = round(self.window * stream.sfreq) | 1
        return _Detrender(stream, size, self.order, self.causal)

    def stand_in(self) -> list[Stage]:
        return [replace(self, causal=True)]


@lru_cache(maxsize=8)
def _polynomials(size: int, order: int) -> Array:
    """Orthonormal columns; fewer where the fit would otherwise leave no residual."""
    degree = max(min(order, size - 2), 0)
    return np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, size), degree))[0]


class _Detrender(SignalProcessor):
    def __init__(self, source: Stream, size: int, order: int, causal: bool) -> None:
        self._size, self._order, self._causal = size, order, causal
        self._after = 0 if causal else size // 2
        basis = _polynomials(size, order)
        # The memory ends where less than 1% of an impulse's energy is still to come.
        echo = (basis[: size - 1 - self._after] @ basis[-1 - self._after]) ** 2
        memory = np.count_nonzero(np.cumsum(echo) > 0.01) / source.sfreq
        super().__init__(source, source, lookahead=2 * self._after / source.sfreq, memory=memory)

    def begin(self, first: Array, start: int) -> None:
        # Without its level, a signal loses no precision to float32 products.
        self._level, self._done = first.copy(), 0
        self._held = Backlog(np.empty((0, len(first)), first.dtype))

    def process(self, x: Array) -> Array:
        self._held.append(x - self._level)
        ready = self._causal or self._held.stop >= self._size
        return self._residuals(self._held.stop - self._after if ready else 0)

    def end(self) -> Array:
        out = self._residuals(self._held.stop)
        del self._held
        return out

    def _residuals(self, stop: int) -> Array:
        held, first = self._held, self._done
        out = np.empty((stop - first, len(self._level)), self._level.dtype)
        for block in range(math.ceil(len(out) / _ROWS)):
            rows = range(first + block * _ROWS, min(first + (block + 1) * _ROWS, stop))
            low, high = self._window(rows[0])[0], self._window(rows[-1])[1]
            weights = np.zeros((len(rows), high - low), out.dtype)
            for own, row in zip(weights, rows, strict=True):
                a, b = self._window(row)
                basis = _polynomials(b - a, self._order)
                own[a - low : b - low] = -basis @ basis[row - a]
                own[row - low] += 1
            inputs = held.rows[low - held.start : high - held.start]
            np.matmul(weights, inputs, out=out[rows.start - first : rows.stop - first])
        self._done = stop
        held.drop_before(held.stop - self._size)
        return out

    def _window(self, row: int) -> tuple[int, int]:
        stop = row + 1 + self._after
        if not self._causal:
            stop = min(max(stop, self._size), self._held.stop)
        return max(stop - self._size, 0), stop
