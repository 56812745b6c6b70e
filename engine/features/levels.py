"""Reshaping levels without moving them in time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..stages.base import Processor, SignalProcessor, Stage
from ..stages.fir import CentredFIR
from ..streams import Array, Stream


@dataclass(frozen=True)
class Smooth(Stage):
    """A centred binomial filter. It spreads a sample with an SD of √order / 2 samples.

    Attributes:
        order: An even number; the filter has one tap more.

    Example:
        >>> from neurill.engine import Chunk, Stream, features
        >>> running = features.Smooth(2).bind(Stream("envelope", 100, ("level",)))
        >>> running.push(Chunk.regular([[0], [0], [4], [0], [0]], 100))[0].data.T.tolist()
        [[0.0, 1.0, 2.0, 1.0]]
    """

    order: int = 4
    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        if self.order % 2 or not 2 <= self.order <= 1000:
            raise ValueError(f"order={self.order} must be even, and from 2 to 1000.")
        taps = [math.comb(self.order, k) / 2**self.order for k in range(self.order + 1)]
        return CentredFIR(stream, np.array(taps))


@dataclass(frozen=True)
class Onsets(Stage):
    """How fast each channel rises, per second: the centred difference, with falls set to zero.

    Example:
        >>> from neurill.engine import Chunk, Stream, features
        >>> running = features.Onsets().bind(Stream("envelope", 100, ("level",)))
        >>> running.push(Chunk.regular([[0], [0], [1], [1], [0], [0]], 100))[0].data.T.tolist()
        [[0.0, 50.0, 50.0, 0.0, 0.0]]
    """

    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        return _Rises(replace(stream, units=()), np.array([0.5, 0, -0.5]) * stream.sfreq)


class _Rises(CentredFIR):
    def process(self, x: Array) -> Array:
        slopes = super().process(x)
        return np.maximum(slopes, 0, out=slopes)


@dataclass(frozen=True)
class PowerLaw(Stage):
    """max(x, 0) ** exponent. A change of volume only scales it.

    Attributes:
        exponent: Above 0 and at most 2; below 1 it compresses, as the ear does.

    Example:
        >>> from neurill.engine import Chunk, Stream, features
        >>> running = features.PowerLaw(0.5).bind(Stream("envelope", 100, ("level",)))
        >>> running.push(Chunk.regular([[-1], [4], [9]], 100))[0].data.T.tolist()
        [[0.0, 2.0, 3.0]]
    """

    exponent: float = 0.6
    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        if not 0 < self.exponent <= 2:
            raise ValueError(f"exponent={self.exponent} must be above 0 and at most 2.")
        return _Compressor(stream, self._curve)

    def _curve(self, x: Array) -> Array:
        return x**self.exponent


@dataclass(frozen=True)
class Decibels(Stage):
    """20 log10(1 + max(x, 0) / floor): decibels above a soft floor, and 0 in silence.

    Attributes:
        floor: In the input's units; by default 80 dB below a sound file's full scale.

    Example:
        >>> from neurill.engine import Chunk, Stream, features
        >>> running = features.Decibels().bind(Stream("envelope", 100, ("level",)))
        >>> running.push(Chunk.regular([[0], [0.1], [1]], 100))[0].data.T.round().tolist()
        [[0.0, 60.0, 80.0]]
    """

    floor: float = 1e-4
    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        if not 0 < self.floor < math.inf:
            raise ValueError(f"floor={self.floor} must be a positive level.")
        return _Compressor(stream, self._curve)

    def _curve(self, x: Array) -> Array:
        return 20 * np.log10(1 + x / self.floor)


class _Compressor(SignalProcessor):
    def __init__(self, source: Stream, curve: Callable[[Array], Array]) -> None:
        super().__init__(source, replace(source, units=()))
        self._curve = curve

    def process(self, x: Array) -> Array:
        return self._curve(np.maximum(x, 0, dtype=np.float64))
