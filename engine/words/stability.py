"""Choosing the voxels whose tuning to the training words repeats best."""

from typing import Literal

import numpy as np

from ..compiling import njit
from ..streams import Array
from .trials import WordTrials

VoxelCount = int | Literal["auto"] | None

USUAL_VOXELS = 500
_BLOCK = 256


class Stability:
    """A voxel's correlation over words between two repeats, averaged over all pairs of repeats.

    The cross-products of the repeats are formed once, and each fold subtracts its held-out words.

    Args:
        repeats: (n_words, n_repeats, n_voxels).
        n_voxels: How many to keep.
    """

    def __init__(self, repeats: Array, n_voxels: int) -> None:
        self.n_voxels = n_voxels
        # Shifting first makes a constant voxel exactly 0; its rounding error would repeat well.
        self._centred = np.subtract(repeats, repeats[0], dtype=float, order="C")
        self._centred -= self._centred.mean(axis=0)
        self._products = np.ascontiguousarray(
            np.einsum("wrv,wsv->rsv", self._centred, self._centred)
        )

    @classmethod
    def of(cls, trials: WordTrials, n_voxels: VoxelCount) -> "Stability | None":
        """The selection that `n_voxels` asks for; None if that is every voxel."""
        count = USUAL_VOXELS if n_voxels == "auto" else n_voxels
        if count is not None and not (isinstance(count, int | np.integer) and count > 0):
            raise ValueError(f'n_voxels={n_voxels!r} must be a positive integer, "auto" or None.')
        if count is None or count >= trials.patterns.shape[2]:
            return None
        if (repeats := trials.repeats).shape[1] > 1:
            return cls(repeats, count)
        if n_voxels == "auto":
            return None
        raise ValueError(
            f"Choosing {count} stable voxels needs two or more trials of every word. Give "
            "(n_words, n_repeats, n_voxels) responses, or use all voxels."
        )

    def scores(self, held_out: Array) -> Array:
        """(n_folds, all voxels) without each fold's words, which are (n_folds, n_held_out)."""
        scores = np.zeros((len(held_out), self._centred.shape[2]))
        _add_scores(self._centred, self._products, np.ascontiguousarray(held_out), scores)
        return scores

    def select(self, held_out: Array) -> Array:
        """Each fold's most stable voxels, (n_folds, n_voxels), in ascending order."""
        best = np.argpartition(self.scores(held_out), -self.n_voxels, axis=1)
        return np.sort(best[:, -self.n_voxels :], axis=1)


@njit(cache=True, nogil=True, error_model="numpy")
def _add_scores(x: Array, products: Array, held_out: Array, out: Array) -> None:
    """All correlations between repeats add up to the squared norm of their standardised sum."""
    n_words, n_repeats, n_voxels = x.shape
    n_train, n_pairs = n_words - held_out.shape[1], n_repeats * (n_repeats - 1)
    for lo in range(0, n_voxels, _BLOCK):  # a block's products stay in the cache for all folds
        size = min(_BLOCK, n_voxels - lo)
        scale, total, work = np.empty((n_repeats, size)), np.empty(size), np.empty(size)
        for fold in range(len(held_out)):
            score = out[fold, lo:]
            for r in range(n_repeats):
                _training_scale(x, r, lo, products[r, r, lo:], held_out[fold], total, scale[r])
                for v in range(size):
                    score[v] -= scale[r, v] > 0
                for s in range(r + 1):
                    product, times = products[r, s, lo:], 1.0 if r == s else 2.0
                    for v in range(size):
                        score[v] += times * product[v] * scale[r, v] * scale[s, v]
            total[:] = 0
            for word in held_out[fold]:
                work[:] = 0
                for r in range(n_repeats):
                    row = x[word, r, lo:]
                    for v in range(size):
                        work[v] += scale[r, v] * row[v]
                for v in range(size):
                    score[v] -= work[v] ** 2
                    total[v] += work[v]
            for v in range(size):
                score[v] = (score[v] - total[v] ** 2 / n_train) / n_pairs


@njit(cache=True, nogil=True, error_model="numpy")
def _training_scale(
    x: Array, repeat: int, lo: int, squares: Array, held_out: Array, total: Array, out: Array
) -> None:
    """One over the norm of a repeat's centred training words, or 0 where they are constant."""
    total[:], out[:] = 0, 0
    for word in held_out:
        row = x[word, repeat, lo:]
        for v in range(len(out)):
            total[v] += row[v]
            out[v] += row[v] ** 2
    share = 1 / (len(x) - len(held_out))
    for v in range(len(out)):
        left = squares[v] - out[v] - total[v] ** 2 * share
        out[v] = 1 / np.sqrt(left) if left > 1e-12 * squares[v] else 0.0
