"""Causal recursive filters."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..compiling import njit
from ..streams import Array, Stream
from .band import BandFilter, check_frequency
from .base import Processor, SignalProcessor, Stage, resting_level

_FORGOTTEN = 0.01  # the share of an impulse's energy that may remain after `memory`
_LONGEST_IMPULSE = 2**20


@dataclass(frozen=True)
class IIRFilter(BandFilter):
    """A causal Butterworth filter, started from the first sample's level.

    It has no look-ahead but delays the signal, so give response and features the same filter.

    Attributes:
        l_freq: The high-pass edge (−3 dB) in Hz, or None.
        h_freq: The low-pass edge in Hz, or None.
        order: The order of each edge.
    """

    _: KW_ONLY
    order: int = 4

    def bind(self, stream: Stream) -> Processor:
        from scipy.signal import butter

        self.check(stream)
        if self.order not in range(1, 17):
            raise ValueError(f"order={self.order} must be a whole number from 1 to 16.")
        edges = [edge for edge in (self.l_freq, self.h_freq) if edge]
        kind = "bandpass" if len(edges) == 2 else "highpass" if self.l_freq else "lowpass"
        sos = butter(self.order, np.squeeze(edges), kind, fs=stream.sfreq, output="sos")
        return Sections(stream, np.asarray(sos), passes_level=not self.l_freq)


@dataclass(frozen=True)
class Notch(Stage):
    """Remove line noise with causal second-order notches.

    Attributes:
        freq: The line frequency in Hz.
        harmonics: How many multiples of it to remove, itself included. Those at or above half
            the rate are skipped.
        width: Each notch's −3 dB width in Hz.
    """

    freq: float
    harmonics: int = 3
    _: KW_ONLY
    width: float = 1.0

    def bind(self, stream: Stream) -> Processor:
        from scipy.signal import iirnotch

        check_frequency("freq", self.freq, stream)
        check_frequency("width", self.width, stream)
        if self.harmonics < 1:
            raise ValueError(f"harmonics={self.harmonics} must be at least 1, the line itself.")
        count = min(int(self.harmonics), math.ceil(stream.sfreq / 2 / self.freq) - 1)
        lines = self.freq * np.arange(1, count + 1)
        sos = [np.concatenate(iirnotch(f, f / self.width, fs=stream.sfreq)) for f in lines]
        return Sections(stream, np.array(sos), passes_level=True, narrow=True)


class Sections(SignalProcessor):
    """Second-order sections, (n_sections, 6) as in SciPy, whose gain at 0 Hz is 1 or 0.

    Only departures from the first sample are filtered. So an offset causes no surge, and a
    constant comes out as exactly itself if `passes_level`, or else as exactly zero.
    """

    def __init__(
        self, source: Stream, sos: Array, *, passes_level: bool, narrow: bool = False
    ) -> None:
        self._sos = np.ascontiguousarray(sos, dtype=np.float64)
        self._gain = float(passes_level)
        super().__init__(source, source, memory=_ringing(self._sos, narrow) / source.sfreq)

    def begin(self, first: Array, start: int) -> None:
        self._level = resting_level(self.source, first)
        self._state = np.zeros((len(self._sos), 2, len(first)))

    def process(self, x: Array) -> Array:
        out = np.empty(x.shape)
        _filter(x, self._sos, self._level, self._gain, self._state, out)
        return out


def _ringing(sos: Array, narrow: bool) -> float:
    """Samples until both the impulse response and its slowest mode have lost 99% of their energy.

    The slowest mode holds little of an impulse's energy, but brain noise is strongest just there.
    A `narrow` mode, such as a notch's, has no such noise, and does not count.
    """
    from scipy.signal import sosfilt, unit_impulse

    radius = max(np.abs(np.roots(section[3:])).max(initial=0.1) for section in sos)
    slowest = math.log(_FORGOTTEN) / (2 * math.log(min(radius, 1 - 1e-12)))
    impulse = unit_impulse(min(int(8 * slowest) + 16, _LONGEST_IMPULSE))
    energy = np.cumsum(np.square(sosfilt(sos, impulse)))
    return max(
        0 if narrow else slowest, float(np.searchsorted(energy, (1 - _FORGOTTEN) * energy[-1]) + 1)
    )


@njit(cache=True, nogil=True)
def _filter(x: Array, sos: Array, level: Array, gain: float, state: Array, out: Array) -> None:
    """Transposed direct form II; `state` is (n_sections, 2, n_channels)."""
    n_times, n_channels = x.shape
    for t in range(n_times):
        for c in range(n_channels):
            out[t, c] = x[t, c] - level[c]
        for s in range(len(sos)):
            b0, b1, b2, a1, a2 = sos[s, 0], sos[s, 1], sos[s, 2], sos[s, 4], sos[s, 5]
            near, far, row = state[s, 0], state[s, 1], out[t]
            for c in range(n_channels):  # innermost, so that channels vectorise
                value = row[c]
                y = b0 * value + near[c]
                near[c] = b1 * value - a1 * y + far[c]
                far[c] = b2 * value - a2 * y
                row[c] = y
        for c in range(n_channels):
            out[t, c] += gain * level[c]
