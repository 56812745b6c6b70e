"""The penalised normal equations (BᵀGB + αI)u = Bᵀb, for many penalties α."""

from functools import cached_property

import numpy as np
from scipy import linalg

from ..streams import Array
from .basis import Basis, reciprocal
from .gram import DENSE_LIMIT, Gram
from .tridiagonal import Tridiagonal

# Keeps duplicate inputs solvable with no penalty; the columns have unit variance.
_LEAST_ALPHA = 1e-12
_TYPICAL_ITERATIONS = 40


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
    """The ridge problem on some rows. It picks the quickest of three exact methods.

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
        self._reduced: Tridiagonal | None = None
        self._active = np.empty(0, dtype=bool)

    def path(self, alphas: Array) -> Array:
        """(n_weights, n_alphas * n_outputs), precise enough to compare the penalties."""
        grid = np.repeat(alphas[:, None], self.rhs.shape[1], axis=1)
        return self._solve(np.maximum(grid, _LEAST_ALPHA), 1e-3)

    def weights(self, alpha: Array | float) -> Array:
        """(n_weights, n_outputs), for one penalty or one per output."""
        alphas = np.maximum(np.broadcast_to(alpha, (1, self.rhs.shape[1])), _LEAST_ALPHA)
        if np.ptp(alphas) == 0 and self.gram.size <= DENSE_LIMIT:
            matrix = self._dense()
            matrix.flat[:: len(matrix) + 1] += alphas[0, 0]
            factor, failed = linalg.lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
            if not failed:
                rhs = self.rhs[self._active]
                return self._expand(linalg.cho_solve((factor, True), rhs, check_finite=False))
        return self._solve(alphas, 1e-13)

    def _solve(self, alphas: Array, tolerance: float) -> Array:
        if self._reduced is None:
            # A reduction costs about as much as one product with a column for each weight.
            affordable = self.gram.size // alphas.size
            if self.gram.size > DENSE_LIMIT:
                affordable *= 10
            if affordable >= _TYPICAL_ITERATIONS:
                solved = self._conjugate_gradients(alphas, tolerance, 3 * affordable)
                if solved is not None:
                    return self.basis.expand(solved)
            self._reduced = Tridiagonal(self._dense(), self.rhs[self._active])
        return self._expand(self._reduced.solve(alphas))

    def _dense(self) -> Array:
        matrix = self.basis.transform(self.gram.dense())
        self._active = np.diagonal(matrix) > 0
        self._active[0] = True  # LAPACK refuses an empty matrix
        return matrix if self._active.all() else matrix[np.ix_(self._active, self._active)]

    def _expand(self, solved: Array) -> Array:
        if not self._active.all():
            active, solved = solved, np.zeros((len(self._active), solved.shape[1]))
            solved[self._active] = active
        return self.basis.expand(solved)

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
            image = self.basis.project(self.gram.dot(self.basis.expand(direction)))
            image += alphas * direction
            step = energy * reciprocal(column_dots(direction, image))
            solved[:, columns] += step * direction
            residual -= step * image
            descent = self._preconditioner.apply(residual, alphas)
            previous, energy = energy, column_dots(residual, descent)
            direction = descent + energy / previous * direction
        return None


def column_dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)
