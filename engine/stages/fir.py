"""Centred linear-phase filters."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..streams import Array, Stream
from .backlog import Backlog
from .band import BandFilter
from .base import Processor, SignalProcessor, resting_level

_HAMMING_WIDTH = 3.3  # a Hamming design's transition, in cycles per filter length
_MOST_TAPS = 2**20
_BLOCK = 32  # output rows per matrix product
_FFT_COST = 300  # multiply-adds in BLAS that take as long as one sample through the FFTs


@dataclass(frozen=True)
class FIRFilter(BandFilter):
    """A centred Hamming-window filter, which moves no peak.

    The look-ahead is 1.65 s divided by the narrower transition in Hz.

    Attributes:
        l_freq: Where the pass band begins in Hz, or None.
        h_freq: Where it ends, or None.
        transition: The width in Hz of the slopes outside the pass band. By default a quarter of
            each edge and at least 2 Hz; always cut to fit between 0 Hz and half the rate.
    """

    _: KW_ONLY
    transition: float | None = None

    def bind(self, stream: Stream) -> Processor:
        self.check(stream)
        if self.transition is not None and not self.transition > 0:
            raise ValueError(f"transition={self.transition} Hz must be above 0 Hz.")
        upper = self._lowpass(self.h_freq, +1, stream.sfreq) if self.h_freq else np.ones(1)
        lower = self._lowpass(self.l_freq, -1, stream.sfreq) if self.l_freq else np.zeros(1)
        size = max(len(upper), len(lower))
        upper, lower = (np.pad(taps, (size - len(taps)) // 2) for taps in (upper, lower))
        return CentredFIR(stream, upper - lower)

    def _lowpass(self, edge: float, side: int, sfreq: float) -> Array:
        """Taps that sum to one, with their slope just above (+1) or below (-1) the edge."""
        room = sfreq / 2 - edge if side > 0 else edge
        width = min(self.transition or max(edge / 4, 2.0), room)
        half = math.ceil(_HAMMING_WIDTH * sfreq / width / 2)
        if 2 * half >= _MOST_TAPS:
            raise ValueError(
                f"A transition of {width:g} Hz at {sfreq:g} Hz needs {2 * half + 1} taps; the "
                f"limit is {_MOST_TAPS}. Resample first, or use IIRFilter."
            )
        cutoff = (edge + side * width / 2) / sfreq
        taps = np.sinc(2 * cutoff * np.arange(-half, half + 1)) * np.hamming(2 * half + 1)
        return taps / taps.sum()


class CentredFIR(SignalProcessor):
    """Convolves each channel with an odd number of taps, centred on the middle one.

    Beyond a stretch's ends the signal holds its level. Only departures from the first sample are
    filtered, so a constant stays exactly constant.
    """

    def __init__(self, source: Stream, taps: Array) -> None:
        if taps.ndim != 1 or len(taps) % 2 == 0:
            raise ValueError(f"A centred filter needs an odd number of taps; got {taps.shape}.")
        self._taps, self._half = taps, len(taps) // 2
        self._gain = round(float(taps.sum()), 12)
        self._band = np.zeros((_BLOCK, _BLOCK + len(taps) - 1))
        for i, row in enumerate(self._band):
            row[i : i + len(taps)] = taps[::-1]
        reach = self._half / source.sfreq
        super().__init__(source, source, lookahead=reach, memory=reach)

    def begin(self, first: Array, start: int) -> None:
        self._level = resting_level(self.source, first)
        self._held = Backlog(np.zeros((self._half, len(first))))

    def process(self, x: Array) -> Array:
        self._held.append(x - self._level)
        self._last = x[-1].copy()
        out = self._convolve(self._held.rows)
        self._held.drop_before(self._held.start + len(out))
        out += self._gain * self._level
        return out

    def end(self) -> Array:
        if not self._half:
            return super().end()
        return self.process(np.tile(resting_level(self.source, self._last), (self._half, 1)))

    def _convolve(self, x: Array) -> Array:
        """The rows whose whole window is in x, by banded matrix products or FFTs if cheaper."""
        overlap = 2 * self._half
        count = max(len(x) - overlap, 0)
        long_and_thin = count > 32 * _BLOCK and x.shape[1] < 4
        if long_and_thin or count * overlap > _FFT_COST * len(x):
            from scipy.signal import oaconvolve

            return np.ascontiguousarray(oaconvolve(x, self._taps[:, None], "valid", axes=0))
        out = np.empty((count, x.shape[1]))
        for i in range(0, count, _BLOCK):
            n = min(_BLOCK, count - i)
            np.matmul(self._band[:n, : n + overlap], x[i : i + n + overlap], out=out[i : i + n])
        return out
