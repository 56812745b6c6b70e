"""The level of a sound, as a whole and in bands. A steady tone's level is its amplitude."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..compiling import njit
from ..stages.backlog import Backlog
from ..stages.band import check_frequency
from ..stages.base import Processor, SignalProcessor, Stage, first_output
from ..streams import Array, Stream
from .pooling import Pooler, check_mono, close_frame, level_stream
from .scales import band_name, erb, erb_spaced, tone_frequencies

Values = tuple[float, ...]

_MOST_BANDS = 128
_ROW = _MOST_BANDS + 8  # a fixed stride shows the compiler that the kernel's rows never overlap
_TRICKLE = 1e-100  # keeps the filters off denormal numbers in silence, which are slow


@dataclass(frozen=True)
class Envelope(Stage):
    """Each channel's magnitude, averaged over a triangle that reaches one frame either way.

    Attributes:
        sfreq: The rate of the frames in Hz.
    """

    sfreq: float = 500.0

    def bind(self, stream: Stream) -> Processor:
        levels = level_stream(stream, self.sfreq, stream.ch_names)
        return _Rectifier(stream, levels, np.zeros(stream.n_channels))


class _Rectifier(Pooler):
    def pool(self, x: Array, out: Array) -> tuple[int, int]:
        return _rectify(x, self._position, self.step, self._frame, self._sums, self._weights, out)


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _rectify(
    x: Array, start: int, step: float, frame: int, sums: Array, weights: Array, out: Array
) -> tuple[int, int]:
    """Within a frame the shares rise evenly, so two sums of each channel give both triangles."""
    t, count = 0, 0
    while t < len(x):
        if start + t >= (frame + 1) * step:
            close_frame(sums, weights, out[count])
            frame, count = frame + 1, count + 1
        n = min(max(math.ceil((frame + 1) * step) - start - t, 1), len(x) - t)
        share = max((start + t) / step - frame, 0.0)
        later = n * (share + (n - 1) / (2 * step))
        weights[0] += n - later
        weights[1] += later
        for c in range(x.shape[1]):
            total = ramp = 0.0
            for k in range(n):
                level = np.float64(abs(x[np.uint64(t + k), c]))
                total, ramp = total + level, ramp + k * level
            later = share * total + ramp / step
            sums[0, c] += max(total - later, 0.0) * (math.pi / 2)
            sums[1, c] += later * (math.pi / 2)
        t += n
    return frame, count


@dataclass(frozen=True)
class Gammatone(Stage):
    """A spectrogram from fourth-order gammatone filters, evenly spaced on the ERB scale.

    Each band is the root mean square, over a frame, of its filter's analytic output. It is moved
    earlier by the filter's group delay, which is 19 ms at 80 Hz and less above.

    Attributes:
        fmin, fmax: The outermost centres in Hz. None is 8000, or 0.4 of the rate if that is less.
        sfreq: The rate of the frames in Hz.
    """

    n_bands: int = 16
    _: KW_ONLY
    fmin: float = 80.0
    fmax: float | None = None
    sfreq: float = 500.0

    def bind(self, stream: Stream) -> Processor:
        check_mono(stream)
        fmax = self.fmax or min(8000, 0.4 * stream.sfreq)
        for name, value in [("fmin", self.fmin), ("fmax", fmax)]:
            check_frequency(name, value, stream)
        if not 1 <= self.n_bands <= min(_MOST_BANDS, (fmax - self.fmin) / 2):
            raise ValueError(
                f"n_bands={self.n_bands} must be from 1 to {_MOST_BANDS}, and fit between "
                f"fmin={self.fmin:g} and fmax={fmax:g} Hz."
            )
        centres = erb_spaced(self.fmin, fmax, self.n_bands)
        return _Cochlea(
            stream, level_stream(stream, self.sfreq, [*map(band_name, centres)]), centres
        )


class _Cochlea(Pooler):
    def __init__(self, source: Stream, stream: Stream, centres: Array) -> None:
        radii = np.exp(-2 * np.pi * 1.019 * erb(centres) / source.sfreq)
        super().__init__(source, stream, 4 * radii / (1 - radii))
        self._poles = radii * np.exp(2j * np.pi * centres / source.sfreq)
        self._gains = 2 * (1 - radii) ** 4

    def begin(self, first: Array, start: int) -> None:
        super().begin(first, start)
        room = np.zeros(12 * _ROW + 8)  # a vector that straddles two cache lines is slow
        rows = room[-room.ctypes.data % 64 // 8 :][: 12 * _ROW].reshape(12, _ROW)
        rows[:2, : len(self._poles)] = np.real(self._poles), np.imag(self._poles)
        self._state, self._sums = rows.ravel(), rows[10:]

    def pool(self, x: Array, out: Array) -> tuple[int, int]:
        state, sums, weights = self._state, self._sums, self._weights
        return _resonate(
            x, self._position, self.step, self._frame, state, sums, weights, self._gains, out
        )


@njit(cache=True, nogil=True, fastmath={"contract"}, inline="always")
def _ring(pole: complex, last: complex, new: complex) -> complex:
    real = new.real + pole.real * last.real - pole.imag * last.imag
    return complex(real, new.imag + pole.real * last.imag + pole.imag * last.real)


@njit(cache=True, nogil=True, inline="always")
def _load(state: Array, pair: int, band: int) -> complex:
    """Unsigned indices cannot wrap, which lets the caller vectorise."""
    i = 2 * pair * _ROW + band
    return complex(state[np.uint64(i)], state[np.uint64(i + _ROW)])


@njit(cache=True, nogil=True, inline="always")
def _store(state: Array, pair: int, band: int, value: complex) -> None:
    i = 2 * pair * _ROW + band
    state[np.uint64(i)], state[np.uint64(i + _ROW)] = value.real, value.imag


@njit(cache=True, nogil=True, fastmath={"contract"}, inline="always")
def _advance(state: Array, n_bands: int, samples: Values, shares: Values) -> None:
    """Take a few samples of one frame. Tuples unroll, so the filters stay in registers."""
    for band in range(n_bands):  # vectorises
        pole, sums = _load(state, 0, band), _load(state, 5, band)
        a, b = _load(state, 1, band), _load(state, 2, band)
        c, d = _load(state, 3, band), _load(state, 4, band)
        for k in range(len(samples)):
            a = _ring(pole, a, complex(samples[k] + _TRICKLE, 0.0))
            b = _ring(pole, b, a)
            c = _ring(pole, c, b)
            d = _ring(pole, d, c)
            power = d.real * d.real + d.imag * d.imag
            sums = complex(sums.real + (1 - shares[k]) * power, sums.imag + shares[k] * power)
        _store(state, 1, band, a)
        _store(state, 2, band, b)
        _store(state, 3, band, c)
        _store(state, 4, band, d)
        _store(state, 5, band, sums)


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _resonate(
    x: Array,
    start: int,
    step: float,
    frame: int,
    state: Array,
    sums: Array,
    weights: Array,
    gains: Array,
    out: Array,
) -> tuple[int, int]:
    """Four complex one-pole filters in a row, per band; pools the power of the last.

    `state` is flattened rows: the poles and the four filters as real and imaginary, then `sums`.
    """
    t, count, n_bands = 0, 0, (out.shape[1] + 7) // 8 * 8
    while t < len(x):
        if (start + t) / step - frame >= 1:
            close_frame(sums, weights, out[count])
            frame, count = frame + 1, count + 1
        i = start + t
        shares = (
            i / step - frame,
            (i + 1) / step - frame,
            (i + 2) / step - frame,
            (i + 3) / step - frame,
        )
        n = 4 if t + 4 <= len(x) and shares[3] < 1 else 1
        if n == 4:
            _advance(state, n_bands, (x[t, 0], x[t + 1, 0], x[t + 2, 0], x[t + 3, 0]), shares)
        else:
            _advance(state, n_bands, (x[t, 0],), shares)
        for k in range(n):
            weights[0] += 1 - shares[k]
            weights[1] += shares[k]
        t += n
    for k in range(count):
        for c in range(len(gains)):
            out[k, c] = gains[c] * math.sqrt(out[k, c])
    return frame, count


@dataclass(frozen=True)
class Filterbank(Stage):
    """The Hilbert envelopes of centred Hamming-window filters that meet midway between centres.

    Attributes:
        centres: In Hz; by default the ten of the multitone stimulus, which span 143..2400 Hz.
        length: Of the filters in seconds; by default order 1000 at 44.1 kHz.
        sfreq: The rate of the frames in Hz.
    """

    centres: tuple[float, ...] | None = None
    _: KW_ONLY
    length: float = 1000 / 44_100
    sfreq: float = 1000.0

    def bind(self, stream: Stream) -> Processor:
        check_mono(stream)
        centres = tone_frequencies() if self.centres is None else np.array(self.centres, float)
        if not (2 <= len(centres) <= _MOST_BANDS and np.diff(centres).min() > 1):
            raise ValueError(f"centres={self.centres} must be 2 to {_MOST_BANDS} rising values.")
        if not 0 < self.length <= 1:
            raise ValueError(f"length={self.length} must be above 0 and at most 1 s.")
        middles = (centres[1:] + centres[:-1]) / 2
        edges = np.r_[2 * centres[0] - middles[0], middles, 2 * centres[-1] - middles[-1]]
        if self.centres is None:
            edges[[0, -1]] = 143, 2400
        for edge in edges[[0, -1]]:
            check_frequency("A band's edge", edge, stream)
        half = round(self.length * stream.sfreq / 2)
        lags = np.arange(-half, half + 1)[:, None] / stream.sfreq
        taps = np.sinc(lags * np.diff(edges)) * np.hamming(len(lags))[:, None]
        taps = 2 * taps / taps.sum(axis=0) * np.exp(1j * np.pi * lags * (edges[1:] + edges[:-1]))
        return _Bank(stream, level_stream(stream, self.sfreq, [*map(band_name, centres)]), taps)


class _Bank(SignalProcessor):
    """Evaluates complex filters only at the sample nearest each frame."""

    def __init__(self, source: Stream, stream: Stream, taps: Array) -> None:
        self._taps, self._half = taps.view(np.float64), len(taps) // 2
        reach = (self._half + 2) / source.sfreq
        super().__init__(source, stream, lookahead=reach, memory=reach)

    def begin(self, first: Array, start: int) -> None:
        self._held = Backlog(np.zeros(self._half), start - self._half)
        self._next = first_output(start, self.step)

    def process(self, x: Array) -> Array:
        held = self._held
        held.append(x[:, 0])
        stop = max(first_output(held.stop - self._half - 1, self.step), self._next)
        centres = (np.arange(self._next, stop) * self.step + 0.5).astype(np.intp)
        out = np.empty((len(centres), self._taps.shape[1]))
        for i in range(0, len(out), 128):  # blocks that stay in the cache
            starts = centres[i : i + 128] - self._half - held.start
            out[i : i + 128] = sliding_window_view(held.rows, len(self._taps))[starts] @ self._taps
        self._next = stop
        held.drop_before(int(stop * self.step) - self._half)
        return np.abs(out.view(np.complex128))

    def end(self) -> Array:
        return self.process(np.zeros((self._half + 1, 1)))
