"""Centred linear-phase filters."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..streams import Array, Stream
from ..threads import map_threads
from .backlog import Backlog
from .band import BandFilter
from .base import Processor, SignalProcessor, resting_level

_HAMMING_WIDTH = 3.3  # a Hamming design's transition, in cycles per filter length
_MOST_TAPS = 2**20
_BLOCK = 32  # output rows per matrix product
_FFT_COST = 200  # multiply-adds in BLAS that take as long as one sample through the FFTs
_CACHED_VALUES = 2**15  # a long chunk is filtered in pieces of about so many


@dataclass(frozen=True)
class FIRFilter(BandFilter):
    """A centred Hamming-window filter, which moves no peak.

    The look-ahead is 1.65 s divided by the narrower transition in Hz.

    Attributes:
        l_freq: Where the pass band begins in Hz, or None.
        h_freq: Where it ends, or None.
        transition: The width in Hz of the slopes outside the pass band. By default a quarter of
            each edge and at least 2 Hz; always cut to fit between 0 Hz and half the rate.

    Example:
        >>> from neurill.engine import Stream, stages
        >>> stages.FIRFilter(1, 8).bind(Stream("eeg", 100, ("Cz",))).lookahead
        1.65
    """

    _: KW_ONLY
    transition: float | None = None
    independent_runs = True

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
        padded = np.pad(taps[::-1], _BLOCK - 1)
        self._banded = _windows(padded, _BLOCK + len(taps) - 1, 1)[::-1].copy()
        self._spectra: dict[int, Array] = {}
        reach = self._half / source.sfreq
        super().__init__(source, source, lookahead=reach, memory=reach)

    def begin(self, first: Array, start: int) -> None:
        self._level = resting_level(self.source, first)
        self._held = Backlog(np.zeros((self._half, len(first))))

    def process(self, x: Array) -> Array:
        held, overlap, done = self._held, 2 * self._half, 0
        out = np.empty((max(len(held) + len(x) - overlap, 0), x.shape[1]))
        step = max(_CACHED_VALUES // x.shape[1], 4 * overlap, _BLOCK)
        for start in range(0, len(x), step):
            held.append(x[start : start + step] - self._level)
            part = out[done : done + max(len(held) - overlap, 0)]
            # Products with few columns are slow for their size.
            direct = len(part) * overlap * max(3 / x.shape[1], 1) <= _FFT_COST * len(held)
            (self._multiply if direct else self._transform)(held.rows, part)
            if self._gain:
                part += self._gain * self._level
            held.drop_before(held.start + len(part))
            done += len(part)
        self._last = x[-1].copy()
        return out

    def end(self) -> Array:
        if not self._half:
            return super().end()
        level = resting_level(self.source, self._last)
        return self.process(np.broadcast_to(level, (self._half, len(level))))

    def _multiply(self, x: Array, out: Array) -> None:
        """Fill `out` with the rows whose whole window is in x, by banded matrix products."""
        width, rest = self._banded.shape[1], len(out) % _BLOCK
        if whole := len(out) - rest:
            blocks = out[:whole].reshape(-1, _BLOCK, x.shape[1])
            np.matmul(self._banded, _windows(x, width, _BLOCK), out=blocks)
        if rest:
            np.matmul(self._banded[:rest, : width - _BLOCK + rest], x[whole:], out=out[whole:])

    def _transform(self, x: Array, out: Array) -> None:
        """The same by FFTs of overlapping blocks, a few channels at a time."""
        from scipy import fft

        overlap = 2 * self._half
        n_blocks = max(len(out) // (4 * overlap + 512), 1)
        hop = -(-len(out) // n_blocks)
        if spare := n_blocks * hop - len(out):
            x = np.concatenate([x, np.zeros((spare, x.shape[1]))])
        size: Any = fft.next_fast_len(hop + overlap, real=True)
        if size not in self._spectra:
            self._spectra[size] = np.asarray(fft.rfft(self._taps, size))
        blocks = _windows(x, hop + overlap, hop).transpose(2, 0, 1)

        def filter_eight(first: int) -> None:
            spectra = np.asarray(fft.rfft(blocks[first : first + 8], size))
            spectra *= self._spectra[size]
            rows = np.asarray(fft.irfft(spectra, size))[..., overlap : overlap + hop]
            out[:, first : first + 8] = rows.reshape(len(rows), -1)[:, : len(out)].T

        spread = map_threads if out.size > 4 * _CACHED_VALUES else map
        list(spread(filter_eight, range(0, x.shape[1], 8)))


def _windows(x: Array, length: int, hop: int) -> Array:
    """A view of the whole windows of rows, (n_windows, length, ...)."""
    shape = ((len(x) - length) // hop + 1, length, *x.shape[1:])
    return as_strided(x, shape, (hop * x.strides[0], *x.strides), writeable=False)
