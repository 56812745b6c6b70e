"""A sound's level in FIR bands. A steady tone's level is its amplitude."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..stages.backlog import Backlog
from ..stages.band import check_frequency
from ..stages.base import Processor, SignalProcessor, Stage, first_output
from ..streams import Array, Stream
from .pooling import check_mono, level_stream
from .scales import MOST_BANDS, band_name, tone_frequencies


@dataclass(frozen=True)
class Filterbank(Stage):
    """The Hilbert envelopes of centred Hamming-window filters that meet midway between centres.

    Attributes:
        centres: In Hz; by default the ten of the multitone stimulus, which span 143..2400 Hz.
        length: Of the filters in seconds; by default order 1000 at 44.1 kHz.
        sfreq: The rate of the frames in Hz.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Chunk, Stream, features
        >>> tone = Chunk.regular(np.sin(2 * np.pi * 1000 * np.arange(800)[:, None] / 8000), 8000)
        >>> running = features.Filterbank((500, 1000)).bind(Stream("tone", 8000, ("mono",)))
        >>> running.stream.ch_names, running.push(tone)[0].data[50].round(1).tolist()
        (('500 Hz', '1000 Hz'), [0.0, 1.0])
    """

    centres: tuple[float, ...] | None = None
    _: KW_ONLY
    length: float = 1000 / 44_100
    sfreq: float = 1000.0
    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        check_mono(stream)
        centres = tone_frequencies() if self.centres is None else np.array(self.centres, float)
        if not (2 <= len(centres) <= MOST_BANDS and np.diff(centres).min() > 1):
            raise ValueError(f"centres={self.centres} must be 2 to {MOST_BANDS} rising values.")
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

    def process(self, x: Array) -> Array:
        held = self._held
        held.append(x[:, 0])
        stop = max(first_output(held.stop - self._half - 1, self.step), self._emitted)
        centres = (np.arange(self._emitted, stop) * self.step + 0.5).astype(np.intp)
        out = np.empty((len(centres), self._taps.shape[1]))
        for i in range(0, len(out), 128):  # blocks that stay in the cache
            starts = centres[i : i + 128] - self._half - held.start
            out[i : i + 128] = sliding_window_view(held.rows, len(self._taps))[starts] @ self._taps
        held.drop_before(int(stop * self.step) - self._half)
        return np.abs(out.view(np.complex128))

    def end(self) -> Array:
        return self.process(np.zeros((self._half + 1, 1)))
