"""Applying many spectral filters for the price of a few.

Within a narrow band of the spectrum, the filters of all the penalties are mixtures of three or
four curves. So U diag(f) c needs that many products with U, however many filters f there are.
"""

from typing import NamedTuple

import numpy as np

from ..streams import Array

# Storing and mixing one curve's output costs about as much as a product of this width.
_PRICE_OF_A_CURVE = 200


class Band(NamedTuple):
    """filters[:, start:stop] ≈ mixture @ curves."""

    start: int
    stop: int
    mixture: Array
    curves: Array

    @property
    def cost(self) -> int:
        return len(self.curves) * (self.stop - self.start + _PRICE_OF_A_CURVE)


def factorise(filters: Array, tolerances: Array) -> list[Band]:
    """Cheap bands for (n_filters, rank) filters, each right to its tolerance on average."""
    scaled = filters / tolerances[:, None]

    def cheapest(start: int, stop: int) -> list[Band]:
        left, sizes, curves = np.linalg.svd(scaled[:, start:stop], full_matrices=False)
        k = max(np.count_nonzero(sizes > np.sqrt(stop - start)), 1)
        whole = Band(start, stop, left[:, :k] * sizes[:k] * tolerances[:, None], curves[:k])
        if stop - start < _PRICE_OF_A_CURVE:
            return [whole]
        middle = (start + stop) // 2
        halves = cheapest(start, middle) + cheapest(middle, stop)
        return halves if sum(band.cost for band in halves) < whole.cost else [whole]

    return cheapest(0, filters.shape[1])
