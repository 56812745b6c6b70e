"""Removing slow drift with a Savitzky–Golay filter."""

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
        taper: Weigh the window by a Hann window that peaks at the sample. Equal weights make the
            filter ring, which ties distant samples together and so flatters held-out scores.

    Example:
        >>> from neurill.engine import Chunk, Stream, fmri
        >>> running = fmri.Detrend(20, order=1).bind(Stream("rois", 0.5, ("A1",)))
        >>> [out] = running.push(Chunk.regular([[100.0 + t] for t in range(30)], 0.5))
        >>> print(abs(out.data).max().round(6))
        0.0
    """

    window: float = 120.0
    order: int = 2
    causal: bool = False
    taper: bool = False

    def bind(self, stream: Stream) -> Processor:
        if self.order < 0 or not self.order + 2 <= self.window * stream.sfreq <= 4096:
            raise ValueError(
                f"window={self.window:g} s must hold {max(self.order, 0) + 2} to 4,096 samples of "
                f"{stream.name!r}, and order={self.order} must not be negative. For MEG and EEG, "
                "use a high-pass filter."
            )
        size = round(self.window * stream.sfreq) | 1
        return _Detrender(stream, size, self)

    def stand_in(self) -> list[Stage]:
        return [replace(self, causal=True)]


@lru_cache(maxsize=32)
def _residual_weights(windows: tuple[tuple[int, int, int], ...], order: int, taper: bool) -> Array:
    """For each (start, sample, stop), the row of weights that gives that sample's residual."""
    start, sample, stop = np.array(windows).T[:, :, None]
    columns, rows = np.arange(stop.max()), np.arange(len(windows))
    roots = ((start <= columns) & (columns < stop)).astype(float)
    if taper:
        roots *= np.cos(
            np.pi / 2 * (columns - sample) / np.maximum(sample - start + 1, stop - sample)
        )
    places = (2 * columns + 1 - start - stop) / (stop - start)
    # A short window gets a lower degree, or the fit would leave no residual.
    usable = np.arange(order + 1) <= np.maximum(stop - start - 2, 0)
    basis = np.polynomial.legendre.legvander(places, order) * roots[..., None] * usable[:, None]
    weights = -np.einsum("rk,rkc->rc", basis[rows, sample[:, 0]], np.linalg.pinv(basis)) * roots
    weights[rows, sample[:, 0]] += 1
    return weights


class _Detrender(SignalProcessor):
    def __init__(self, source: Stream, size: int, stage: Detrend) -> None:
        self._size, self._stage = size, stage
        self._after = 0 if stage.causal else size // 2
        before = size - 1 - self._after
        # The memory ends where less than 1% of an impulse's energy is still to come.
        echo = _residual_weights(((0, before, size),), stage.order, stage.taper)[0, :before] ** 2
        memory = np.count_nonzero(np.cumsum(echo) > 0.01) / source.sfreq
        super().__init__(source, source, lookahead=2 * self._after / source.sfreq, memory=memory)

    def begin(self, first: Array, start: int) -> None:
        # Without its level, a signal loses no precision to float32 products.
        self._level, self._done = first.copy(), 0
        self._held = Backlog(np.empty((0, len(first)), first.dtype))

    def process(self, x: Array) -> Array:
        self._held.append(x - self._level)
        ready = self._stage.causal or self._held.stop >= self._size
        return self._residuals(self._held.stop - self._after if ready else 0)

    def end(self) -> Array:
        out = self._residuals(self._held.stop)
        del self._held
        return out

    def _residuals(self, stop: int) -> Array:
        held, first = self._held, self._done
        out = np.empty((stop - first, len(self._level)), self._level.dtype)
        for row in range(first, stop, _ROWS):
            low = self._window(row)[0]
            windows = tuple(self._window(i, low) for i in range(row, min(row + _ROWS, stop)))
            weights = _residual_weights(windows, self._stage.order, self._stage.taper)
            inputs = held.rows[low - held.start :][: weights.shape[1]]
            np.matmul(weights.astype(out.dtype), inputs, out=out[row - first :][:_ROWS])
        self._done = stop
        held.drop_before(held.stop - self._size)
        return out

    def _window(self, row: int, origin: int = 0) -> tuple[int, int, int]:
        stop = row + 1 + self._after
        if not self._stage.causal:
            stop = min(max(stop, self._size), self._held.stop)
        return max(stop - self._size, 0) - origin, row - origin, stop - origin
