"""Running scores, and a test of "is there a response yet?" that may be read at any time.

Time is cut into blocks longer than the noise remembers. Without a response, the correlation of
prediction and target within a block is as likely to be z as -z, whatever came before, since the
model was fixed earlier. So multiplying one's wealth by 1 + tanh(λz) is a fair bet, for noise of any
spectrum, tails or spatial pattern, and by Ville's inequality the wealth ever reaches 1/α with
probability at most α. An average of fair bets is fair, so no stake λ and no way of pooling the
channels has to be chosen in advance.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from ..streams import Array
from .blocks import Blocks

LEVEL = 0.05
N_COMPONENTS = 2

_STAKES = np.array([0.05, 0.12, 0.25, 0.5, 1.0])
_RICHEST = 1e100
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class Score:
    """The held-out scores so far. Arrays are (n_outputs,).

    Attributes:
        r: The mean over the blocks of the correlation of prediction and target; NaN if undefined.
            (One correlation over all rows is biased down, as bad luck shrinks the later models.)
        chance: Without a response, r lies within ± this at 95% of the readings.
        responsive: The channels shown to respond. The chance of any false one, ever, is 5%.
        p: The overall p-value, valid however often it is read. It never rises.
        detected: `seconds` at the moment when p reached 0.05, or None while it has not.
        seconds: How much data the engine had taken at the end of the last block.
    """

    r: Array
    chance: Array
    responsive: Array
    p: float = 1.0
    detected: float | None = None
    seconds: float = 0.0


class Scoreboard:
    """Scores predictions block by block.

    Args:
        block: Rows in a block.
        half_life: Rows after which a block's weight in r has halved. The test never forgets.

    Attributes:
        filters: (n_outputs, N_COMPONENTS) spatial filters that bring out the response, from
            earlier data alone. They apply from the next block on.
    """

    def __init__(
        self, n_outputs: int, sfreq: float, block: int, *, half_life: float = np.inf
    ) -> None:
        self.filters = self._filters = np.zeros((n_outputs, N_COMPONENTS))
        self._sfreq, self._fading = sfreq, 0.5 ** (block / half_life)
        self._blocks = Blocks(block, n_outputs, n_outputs)
        self._sums = np.zeros((3, n_outputs))
        self._channels, self._pools = _Bets(n_outputs), _Bets(3)
        self._best = np.ones(n_outputs)
        unknown = np.full(n_outputs, np.nan)
        self.score = Score(unknown, unknown, np.zeros(n_outputs, bool))

    def push(self, predictions: Array, targets: Array, row: int) -> None:
        """Take (n_times, n_outputs) of each, which begin at this row."""
        row -= self._blocks.filled
        for p, y in self._blocks.push(predictions, targets):
            row += len(y)
            self._close(p, y, row / self._sfreq)

    def _close(self, predictions: Array, targets: Array, seconds: float) -> None:
        products, r = block_products(predictions, targets)
        self._sums[:2] = self._fading * self._sums[:2] + (r, products[1] > 0)
        self._sums[2] = self._fading**2 * self._sums[2] + r**2
        channels = self._channels.play(r)
        pools = self._pools.play(self._pooled(predictions, targets, r))
        self._filters = self.filters
        self._best = np.maximum(self._best, channels)
        p = min(self.score.p, (len(pools) + 1) / float(pools.sum() + channels.mean()))
        detected = self.score.detected or (seconds if p <= LEVEL else None)
        counts = np.where(self._sums[1] > 0, self._sums[1], np.nan)
        responsive = (self._best >= len(r) / LEVEL) & (p <= LEVEL)
        chance = _NORMAL_95 * np.sqrt(self._sums[2]) / counts
        self.score = Score(self._sums[0] / counts, chance, responsive, p, detected, seconds)

    def _pooled(self, predictions: Array, targets: Array, r: Array) -> Array:
        """The mean r, and that of the spatial components, as they are and as slopes.

        Taking slopes whitens brain noise, whose slow waves otherwise drown the faster evidence.
        """
        if not self._filters.any():
            return np.full(3, r.mean())
        p, y = predictions @ self._filters, targets @ self._filters
        products = block_products(p, y)[0], block_products(p[1:] - p[:-1], y[1:] - y[:-1])[0]
        cross, pp, yy = np.sum(products, axis=2).T
        norms = np.sqrt(pp) * np.sqrt(yy)
        return np.append(r.mean(), cross / np.where(norms > 0, norms, np.inf))


class _Bets:
    """For each of n series, wealth under every stake."""

    def __init__(self, n: int) -> None:
        self._wealth = np.ones((len(_STAKES), n))
        self._power, self._count = np.zeros(n), np.zeros(n)

    def play(self, scores: Array) -> Array:
        """Bet that these are positive; return the mean wealth. Their scale ignores their signs."""
        self._power += scores**2
        self._count += scores != 0
        z = scores * np.sqrt(self._count / np.maximum(self._power, 1e-300))
        self._wealth = np.minimum(self._wealth * (1 + np.tanh(_STAKES[:, None] * z)), _RICHEST)
        return self._wealth.mean(axis=0)


@njit(cache=True, nogil=True)
def block_products(a: Array, b: Array) -> tuple[Array, Array]:
    """The centred sums of ab, a² and b², (3, n_columns), and r, which is 0 where undefined."""
    n_times, n = a.shape
    sums, means, r = np.zeros((3, n)), np.zeros((2, n)), np.zeros(n)
    ab, aa, bb, a_mean, b_mean, a_first, b_first = (
        sums[0],
        sums[1],
        sums[2],
        means[0],
        means[1],
        a[0],
        b[0],
    )
    for t in range(n_times):
        for c in range(n):
            u, v = a[t, c] - a_first[c], b[t, c] - b_first[c]  # so that a constant is exactly 0
            a_mean[c] += u
            b_mean[c] += v
            ab[c] += u * v
            aa[c] += u * u
            bb[c] += v * v
    for c in range(n):
        ab[c] -= a_mean[c] * b_mean[c] / n_times
        aa[c] -= a_mean[c] ** 2 / n_times
        bb[c] -= b_mean[c] ** 2 / n_times
        if 0 < aa[c] < np.inf and 0 < bb[c] < np.inf:
            r[c] = ab[c] / (np.sqrt(aa[c]) * np.sqrt(bb[c]))
        else:
            sums[:, c] = 0
    return sums, r
