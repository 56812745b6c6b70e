"""Solving (G + αI)u = b for many α after one reduction of G to tridiagonal form.

That is the first third of an eigendecomposition, and all that ridge needs of one.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from ...compiling import njit
from ...streams import Array
from .lapack import lapack


class Tridiagonal:
    """G = QTQᵀ for a symmetric matrix, which it overwrites, with a right-hand side b.

    All the work is done in G's precision, float32 or float64.
    """

    def __init__(self, gram: Array, rhs: Array) -> None:
        n, self._dtype = len(gram), gram.dtype
        self._reflectors = np.ascontiguousarray(gram)
        self._diagonal, self._beside, self._tau = np.empty((3, n), self._dtype)
        work = np.empty(32 * n, self._dtype)
        factors = (self._diagonal, self._beside, self._tau)
        lapack("sytrd", b"L", n, self._reflectors, n, *factors, work, len(work))
        self._blocks = self._block_reflectors()
        self._rhs = self._rotate(np.array(rhs, self._dtype, order="C"), b"N")

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and the largest eigenvalue."""
        t = (self._diagonal, self._beside[:-1])
        low, high = (eigvalsh_tridiagonal(*t, "i", (i, i))[0] for i in (0, len(t[0]) - 1))
        return float(low), float(high)

    def solve(self, alphas: Array) -> Array:
        """(n, n_rows * n_columns), for penalties given as (n_rows, n_columns of b)."""
        out = np.empty((len(self._rhs), alphas.size), self._dtype)
        _solve(
            self._diagonal, self._beside, self._rhs, np.array(alphas, self._dtype, order="C"), out
        )
        return self._rotate(out, b"T")

    def _block_reflectors(self) -> Array:
        """Larger blocks than LAPACK's own 32 apply Q at the speed of a matrix product."""
        n = len(self._reflectors)
        size = int(np.clip(n - 1, 1, 128))
        blocks = np.zeros((n, size), self._dtype)
        for i in range(0, n - 1, size):
            v = (self._reflectors[i, i + 1 :], n, self._tau[i:])
            lapack(
                "larft",
                b"F",
                b"C",
                n - 1 - i,
                min(size, n - 1 - i),
                *v,
                blocks[i:],
                size,
                fails=False,
            )
        return blocks

    def _rotate(self, rows: Array, transpose: bytes) -> Array:
        """In place. LAPACK sees the transpose, so its XQ is Qᵀx here, and XQᵀ is Qx."""
        n, m = rows.shape
        if n > 1:
            size, work = self._blocks.shape[1], np.empty(m * self._blocks.shape[1], self._dtype)
            q = (size, self._reflectors[0, 1:], n, self._blocks, size)
            lapack("gemqrt", b"R", transpose, m, n - 1, n - 1, *q, rows[1:], m, work)
        return rows


@njit(cache=True, nogil=True, error_model="numpy")
def _solve(diagonal: Array, beside: Array, rhs: Array, alphas: Array, out: Array) -> None:
    """Gaussian elimination, which needs no pivoting as T + αI is positive definite."""
    n, m = rhs.shape
    ratios = np.empty((n, m), out.dtype)
    for k in range(alphas.shape[0]):
        alpha, u = alphas[k], out[:, k * m : (k + 1) * m]
        for c in range(m):
            ratios[0, c] = 1 / (diagonal[0] + alpha[c])
            u[0, c] = rhs[0, c] * ratios[0, c]
        for i in range(1, n):
            e = beside[i - 1]
            for c in range(m):
                ratios[i, c] = 1 / (diagonal[i] + alpha[c] - e * e * ratios[i - 1, c])
                u[i, c] = (rhs[i, c] - e * u[i - 1, c]) * ratios[i, c]
        for i in range(n - 2, -1, -1):
            for c in range(m):
                u[i, c] -= beside[i] * ratios[i, c] * u[i + 1, c]
