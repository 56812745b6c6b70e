"""Applying many spectral filters for the price of a few.

Within a narrow interval of the spectrum, the filters of all the penalties are mixtures of three or
four curves. So U diag(f) c needs that many products with U, however many filters f there are.
And across the whole spectrum, some of the filters are mixtures of the others.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...streams import Array

# Storing and mixing one curve's output costs about as much as a product of this width.
_PRICE_OF_A_CURVE = 200


class Interval(NamedTuple):
    """filters[:, start:stop] ≈ mixture @ curves."""

    start: int
    stop: int
    mixture: Array
    curves: Array

    @property
    def cost(self) -> int:
        return len(self.curves) * (self.stop - self.start + _PRICE_OF_A_CURVE)


def factorise(filters: Array, tolerances: Array) -> list[Interval]:
    """Cheap intervals for (n_filters, rank) filters, each right to its tolerance on average."""
    scaled = filters / tolerances[:, None]

    def cheapest(start: int, stop: int) -> list[Interval]:
        left, sizes, curves = np.linalg.svd(scaled[:, start:stop], full_matrices=False)
        k = max(np.count_nonzero(sizes > np.sqrt(stop - start)), 1)
        whole = Interval(start, stop, left[:, :k] * sizes[:k] * tolerances[:, None], curves[:k])
        if stop - start < _PRICE_OF_A_CURVE:
            return [whole]
        middle = (start + stop) // 2
        halves = cheapest(start, middle) + cheapest(middle, stop)
        return halves if sum(interval.cost for interval in halves) < whole.cost else [whole]

    return cheapest(0, filters.shape[1])


def skeleton(values: Array, alphas: Array, tolerances: Array) -> tuple[Array, Array]:
    """Which penalties to compute, and the (n_alphas, n_computed) mixture that gives them all.

    Whatever the split, a prediction is linear in 1 / (s + α) at the eigenvalues s of the training
    rows. These lie between 0 and the largest of the ascending `values`, and are spread like them.
    A direction with a small s may still be of ordinary size in the held-out rows.
    """
    s = np.append(values, np.geomspace(alphas.min() / 100, values[-1], 64))
    sizes = np.sqrt(s * np.maximum(s, values.mean()))
    scaled = sizes[:, None] / (s[:, None] + alphas) / tolerances
    triangle, order = map(np.asarray, linalg.qr(scaled, mode="r", pivoting=True))
    # Each pivot is the greatest error that the columns before it leave in any other.
    k = max(np.count_nonzero(np.abs(np.diagonal(triangle)) > np.sqrt(len(s))), 1)
    computed = order[:k]
    mixture = linalg.solve_triangular(triangle[:k, :k], triangle[:k, np.argsort(order)]).T
    return computed, mixture * tolerances[:, None] / tolerances[computed]
