"""Solving (G + αI)u = b for many α after one reduction of G to tridiagonal form.

That is the first third of an eigendecomposition, and all that ridge needs of one.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit
from numba.extending import get_cython_function_address

from ..streams import Array


class Tridiagonal:
    """G = QTQᵀ for a symmetric float64 matrix, which it overwrites, with a right-hand side b."""

    def __init__(self, gram: Array, rhs: Array) -> None:
        n = len(gram)
        self._reflectors = np.ascontiguousarray(gram)
        self._diagonal, self._beside, self._tau = np.empty((3, n))
        work = np.empty(32 * n)
        factors = (self._diagonal, self._beside, self._tau)
        _lapack("dsytrd", b"L", n, self._reflectors, n, *factors, work, len(work))
        self._rhs = self._rotate(np.array(rhs, order="C"), b"N")

    def solve(self, alphas: Array) -> Array:
        """(n, n_rows * n_columns), for penalties given as (n_rows, n_columns of b)."""
        out = np.empty((len(self._rhs), alphas.size))
        _solve(self._diagonal, self._beside, self._rhs, np.ascontiguousarray(alphas), out)
        return self._rotate(out, b"T")

    def _rotate(self, rows: Array, transpose: bytes) -> Array:
        """In place. LAPACK sees the transpose, so its XQ is Qᵀx here, and XQᵀ is Qx."""
        n, m = rows.shape
        work = np.empty(64 * (m + 65))
        q = (self._reflectors, n, self._tau)
        _lapack("dormtr", b"R", b"L", transpose, m, n, *q, rows, m, work, len(work))
        return rows


@njit(cache=True, nogil=True, error_model="numpy")
def _solve(diagonal: Array, beside: Array, rhs: Array, alphas: Array, out: Array) -> None:
    """Gaussian elimination, which needs no pivoting as T + αI is positive definite."""
    n, m = rhs.shape
    ratios = np.empty((n, m))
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


@cache
def _routine(name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _lapack(name: str, *arguments: bytes | int | Array) -> None:
    """Call SciPy's LAPACK without the GIL, which its Python wrappers would hold."""
    info = np.zeros(1, dtype=np.intc)
    arrays = [np.array([a], dtype=np.intc) if isinstance(a, int) else a for a in (*arguments, info)]
    _routine(name, len(arrays))(*(a if isinstance(a, bytes) else a.ctypes.data for a in arrays))
    if info[0]:
        raise np.linalg.LinAlgError(f"{name} failed with code {info[0]}")
