"""Covariances across channels, and fixed mixtures of channels."""

from collections.abc import Sequence

import numpy as np

from ..stages.base import SignalProcessor
from ..streams import Array, Stream
from ..threads import map_threads, n_threads

_BLOCK_ROWS = 1024  # centred copies of this many rows stay in the cache


def scatter(stretches: Sequence[Array]) -> tuple[Array, Array]:
    """The mean of all rows, and their summed outer products about it.

    The first row is subtracted beforehand, so an offset costs no precision and a constant channel
    gives exactly 0.
    """
    origin = stretches[0][0].astype(np.float64)
    blocks = [x[i : i + _BLOCK_ROWS] for x in stretches for i in range(0, len(x), _BLOCK_ROWS)]

    def products(own: list[Array]) -> Array:
        rows = np.ones((max(map(len, own)), len(origin) + 1))
        total = np.zeros((len(origin) + 1,) * 2)
        for block in own:
            part = rows[: len(block)]
            np.subtract(block, origin, out=part[:, 1:])
            total += part.T @ part
        return total

    workers = min(n_threads(), len(blocks))
    total = np.sum(map_threads(products, [blocks[i::workers] for i in range(workers)]), axis=0)
    mean = total[0, 1:] / total[0, 0]
    return origin + mean, total[1:, 1:] - np.outer(total[0, 1:], mean)


class Mixer(SignalProcessor):
    """x @ weights + offset, with weights of shape (n_inputs, n_outputs)."""

    def __init__(
        self, source: Stream, stream: Stream, weights: Array, offset: Array | float = 0.0
    ) -> None:
        super().__init__(source, stream)
        self._weights, self._offset = weights, offset

    def process(self, x: Array) -> Array:
        out = x @ self._weights
        out += self._offset
        return out
