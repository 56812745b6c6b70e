"""Running z-scores."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..compiling import njit
from ..streams import Array, Stream
from .base import Processor, SignalProcessor, Stage


@dataclass(frozen=True)
class Standardize(Stage):
    """Z-score each sample by the mean and SD of its stretch so far, itself included.

    A channel that has not varied yet gives zero.

    Attributes:
        half_life: Seconds after which a sample counts half; None forgets nothing.

    Example:
        >>> from neurill.engine import Chunk, Stream, stages
        >>> running = stages.Standardize().bind(Stream("eeg", 100, ("Cz",)))
        >>> running.push(Chunk.regular([[10.0], [30.0]], 100))[0].data.tolist()
        [[0.0], [1.0]]
    """

    half_life: float | None = None
    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        if self.half_life is not None and not self.half_life > 0:
            raise ValueError(f"half_life={self.half_life} s must be positive, or None.")
        return _Standardizer(stream, self.half_life or math.inf)


class _Standardizer(SignalProcessor):
    def __init__(self, source: Stream, half_life: float) -> None:
        super().__init__(source, replace(source, units=()))
        self._decay = 0.5 ** (1 / (half_life * source.sfreq))
        echo = (1 - self._decay) / (1 + self._decay)  # an impulse's energy in the running mean
        if echo > 0.01:
            self.memory = half_life * math.log2(echo / 0.01) / 2

    def begin(self, first: Array, start: int) -> None:
        self._weight = 0.0
        self._mean = first.astype(np.float64)
        self._variance = np.zeros(len(first))

    def process(self, x: Array) -> Array:
        out = np.empty(x.shape)
        self._weight = _score(x, self._decay, self._weight, self._mean, self._variance, out)
        return out


@njit(cache=True, nogil=True, error_model="numpy")
def _score(
    x: Array, decay: float, weight: float, mean: Array, variance: Array, out: Array
) -> float:
    """Welford's update with decaying weights; returns the new total weight."""
    for t in range(x.shape[0]):
        weight = decay * weight + 1
        gain = 1 / weight
        for c in range(x.shape[1]):
            surprise = x[t, c] - mean[c]
            mean[c] += gain * surprise
            variance[c] = (1 - gain) * (variance[c] + gain * surprise * surprise)
            out[t, c] = (1 - gain) * surprise / math.sqrt(variance[c]) if variance[c] > 0 else 0.0
    return weight
