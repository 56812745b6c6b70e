"""The penalised normal equations (BᵀGB + αI)u = Bᵀb, for many penalties α."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ..streams import Array
from .basis import Basis, reciprocal
from .gram import DENSE_LIMIT, Gram
from .lapack import lapack
from .tridiagonal import Tridiagonal

# Keeps duplicate inputs solvable with no penalty; the columns have unit variance.
_LEAST_ALPHA = 1e-12
_EXACT = 1e-13
_TYPICAL_ITERATIONS = 40
# Penalties are compared in float32 where that saves time and leaves three digits.
_SINGLE_ABOVE = 300
_SINGLE_CONDITION = 2e4


class Preconditioner:
    """The diagonal blocks of BᵀGB in the eigenvectors of its covariance over lags.

    Unlike a circulant approximation, these keep the stopband of filtered data apart from the
    passband. One decomposition of the blocks serves every fold and penalty.
    """

    def __init__(self, gram: Gram, basis: Basis) -> None:
        self.gram, self.basis = gram, basis

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        gram, gains = self.gram, self.basis.gains
        lags = np.eye(gram.n_lags) if self.basis.lags is None else self.basis.lags
        removed = gram.removed.reshape(*gains.shape, -1) * gains[:, :, None]
        temporal = -np.einsum("aik,bik->ab", removed, removed)
        for a, row in enumerate(gram.block_rows()):
            own = np.diagonal(row.reshape(gram.n_inputs, *gains.shape), axis1=0, axis2=2)
            temporal[a] += (own * gains) @ gains[a]
        rotation = np.linalg.eigh(lags.T @ temporal @ lags)[1]
        modes = (lags @ rotation).T
        mixed = np.tensordot(modes, removed, axes=1)
        blocks = -mixed @ mixed.transpose(0, 2, 1)
        for a, row in enumerate(gram.block_rows()):
            scaled = row.reshape(gram.n_inputs, *gains.shape) * gains * gains[a, :, None, None]
            blocks += (modes * modes[:, a, None] @ scaled).transpose(1, 0, 2)
        if self.basis.inputs is not None:
            blocks = self.basis.inputs.T @ blocks @ self.basis.inputs
        values, vectors = np.linalg.eigh(blocks)
        return rotation, np.maximum(values, 0)[:, :, None], vectors

    def apply(self, residual: Array, alphas: Array) -> Array:
        rotation, values, vectors = self._factors
        n_modes, n_columns = len(rotation), residual.shape[1]
        modes = (rotation.T @ residual.reshape(n_modes, -1)).reshape(n_modes, -1, n_columns)
        solved = vectors @ (vectors.transpose(0, 2, 1) @ modes / (values + alphas))
        return (rotation @ solved.reshape(n_modes, -1)).reshape(residual.shape)


class System:
    """The ridge problem on some rows, in the coordinates u. It picks the quickest method.

    Args:
        gram, cross: The centred XᵀX and XᵀY.
        basis: Scaled so that the diagonal of BᵀGB is about 1.
        preconditioner: From similar rows, to share its cost.
    """

    def __init__(
        self, gram: Gram, cross: Array, basis: Basis, preconditioner: Preconditioner | None = None
    ) -> None:
        self.gram, self.basis, self.rhs = gram, basis, basis.project(cross)
        self._preconditioner = preconditioner or Preconditioner(gram, basis)
        self._reductions: dict[type, Tridiagonal] = {}
        self._matrices: dict[np.dtype, Array] = {}

    def dot(self, u: Array) -> Array:
        """BᵀGBu."""
        if u.dtype not in self._matrices:
            if not self.gram.dense_is_quicker(u.shape[1]):
                return self.basis.project(self.gram.dot(self.basis.expand(u)))
            self._matrices[u.dtype] = self._dense().astype(u.dtype, copy=False)
        return self._matrices[u.dtype] @ u

    def prepare(self, n_alphas: int) -> None:
        """Do the part of `path` that serves every penalty."""
        if not self._iterations(n_alphas * self.rhs.shape[1]):
            self._reduced(np.float32 if self.gram.size > _SINGLE_ABOVE else np.float64)

    def path(self, alphas: Array) -> Array:
        """(n_coordinates, n_alphas * n_outputs), only precise enough to compare the penalties.

        The right-hand side should be of order 1, since it may be rounded to float32.
        """
        grid = self._grid(alphas)
        if single := self._reductions.get(np.float32):
            low, high = single.extremes
            if high < _SINGLE_CONDITION * (low + grid.min()):
                return single.solve(grid)
        return self._solve(grid, 1e-3)

    def solutions(self, alphas: Array, tolerance: float) -> Array:
        """As `path`, in float64. `tolerance` bounds the relative error of an iterative solve."""
        if len(alphas) == 1 and not self._iterations(self.rhs.shape[1]):
            with suppress(np.linalg.LinAlgError):
                return self._cholesky(max(alphas[0], _LEAST_ALPHA))
        return self._solve(self._grid(alphas), tolerance)

    def weights(self, alpha: Array | float) -> Array:
        """Bu, (n_weights, n_outputs), for one penalty or one per output."""
        alphas = np.maximum(np.broadcast_to(alpha, (1, self.rhs.shape[1])), _LEAST_ALPHA)
        if np.ptp(alphas) == 0 and self.gram.size <= DENSE_LIMIT:
            with suppress(np.linalg.LinAlgError):  # rounding outweighs a tiny penalty
                return self.basis.expand(self._cholesky(alphas[0, 0]))
        return self.basis.expand(self._solve(alphas, _EXACT))

    def _grid(self, alphas: Array) -> Array:
        return np.repeat(np.maximum(alphas, _LEAST_ALPHA)[:, None], self.rhs.shape[1], axis=1)

    def _dense(self) -> Array:
        return self.basis.transform(self.gram.dense())

    def _cholesky(self, alpha: float) -> Array:
        matrix, solved = self._dense(), np.array(self.rhs.T, order="C")
        m, n = solved.shape
        matrix.flat[:: n + 1] += alpha
        lapack("posv", b"L", n, m, matrix, n, solved, n)
        return solved.T

    def _reduced(self, dtype: type) -> Tridiagonal:
        if dtype not in self._reductions:
            self._reductions[dtype] = Tridiagonal(self._dense().astype(dtype, copy=False), self.rhs)
        return self._reductions[dtype]

    def _iterations(self, n_columns: int) -> int:
        """How many iterations to try before a reduction, which costs a product per weight."""
        even = self.gram.size // n_columns * (10 if self.gram.size > DENSE_LIMIT else 1)
        return 3 * even if even >= _TYPICAL_ITERATIONS and not self._reductions else 0

    def _solve(self, alphas: Array, tolerance: float) -> Array:
        most = self._iterations(alphas.size)
        solved = self._conjugate_gradients(alphas, tolerance, most) if most else None
        return self._reduced(np.float64).solve(alphas) if solved is None else solved

    def _conjugate_gradients(self, grid: Array, tolerance: float, most: int) -> Array | None:
        """All columns at once, each until its preconditioned residual is small; None if slow."""
        alphas, residual = grid.ravel(), np.tile(self.rhs, len(grid))
        solved, columns = np.zeros_like(residual), np.arange(grid.size)
        direction = self._preconditioner.apply(residual, alphas)
        energy = column_dots(residual, direction)
        goal = tolerance**2 * energy
        for _ in range(most):
            if not (open_ := energy > goal[columns]).all():
                residual, direction = residual[:, open_], direction[:, open_]
                columns, energy, alphas = columns[open_], energy[open_], alphas[open_]
                if not len(columns):
                    return solved
            image = self.dot(direction) + alphas * direction
            step = energy * reciprocal(column_dots(direction, image))
            solved[:, columns] += step * direction
            residual -= step * image
            descent = self._preconditioner.apply(residual, alphas)
            previous, energy = energy, column_dots(residual, descent)
            direction = descent + energy / previous * direction
        return None


def column_dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)
