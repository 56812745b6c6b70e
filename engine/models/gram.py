"""XᵀX of a lag matrix, held by its structure rather than its entries.

With G[a, b] = Σₜ x[t + a] x[t + b]ᵀ over the rows start <= t < stop of a span,

    G[a + 1, b + 1] = G[a, b] + x[stop + a] x[stop + b]ᵀ - x[start + a] x[start + b]ᵀ.

So the first block column and the n_lags - 1 samples at each edge of each span give all of G.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy import fft
from scipy.fft import next_fast_len

from ..streams import Array
from .products import FFT_FLOPS

# Above this many weights (a matrix of 288 MB), G is formed only where nothing else will do.
DENSE_LIMIT = 6000


class Gram:
    """G - UUᵀ, where U takes out the means and the nuisance regressors.

    Args:
        first: (n_weights, n_inputs), the first block column of G.
        edges: (n_edges, n_weights - n_inputs), the samples at each edge.
        signs: (n_edges,), +1 where a span stops and -1 where one starts.
        removed: U, (n_weights, n_removed).
    """

    def __init__(self, first: Array, edges: Array, signs: Array, removed: Array) -> None:
        self.first, self.edges, self.signs, self.removed = first, edges, signs, removed
        self.size, self.n_inputs = first.shape
        self.n_lags = self.size // self.n_inputs

    @cached_property
    def diagonal(self) -> Array:
        """(n_weights,), exactly 0 for a column that is constant to within rounding."""
        steps = (self.signs @ self.edges**2).reshape(-1, self.n_inputs)
        raw = np.cumsum(np.vstack([np.diagonal(self.first), steps]), axis=0)
        centred = raw - (self.removed**2).sum(axis=1).reshape(raw.shape)
        return np.where(centred > 1e-12 * raw.max(axis=0), centred, 0).ravel()

    def block_rows(self) -> Iterator[Array]:
        """Each (n_inputs, n_weights) block of rows in turn, without the removal."""
        n = self.n_inputs
        signed = (self.edges * self.signs[:, None]).T
        row = self.first.T
        yield row
        for start in range(n, self.size, n):
            shifted = row[:, :-n] + signed[start - n : start] @ self.edges
            row = np.hstack([self.first[start : start + n], shifted])
            yield row

    def dense(self) -> Array:
        """A new (n_weights, n_weights) array."""
        matrix = np.empty((self.n_lags, self.n_inputs, self.size))
        removed = self.removed.reshape(self.n_lags, self.n_inputs, -1)
        for out, row, own in zip(matrix, self.block_rows(), removed, strict=True):
            np.subtract(row, np.dot(own, self.removed.T), out=out)
        return matrix.reshape(self.size, self.size)

    def dense_is_quicker(self, n_columns: int) -> bool:
        """Whether forming the matrix pays for a product with this many columns."""
        n_edges = len(self.edges)
        transforms = 2 * FFT_FLOPS * (n_edges + self.n_inputs)
        spectral = self.n_lags * (8 * self.n_inputs * (self.n_inputs + 2 * n_edges) + transforms)
        return 2 * self.size**2 * (1 + n_edges / n_columns) < spectral and self.size <= DENSE_LIMIT

    def dot(self, weights: Array) -> Array:
        """The product with (n_weights, n_columns)."""
        n_columns = weights.shape[1]
        if self.dense_is_quicker(n_columns):
            return self.dense() @ weights
        blocks = np.array_split(weights, -(-n_columns // 64), axis=1)
        product = np.hstack([self._spectral_dot(block) for block in blocks])
        return product - self.removed @ (self.removed.T @ weights)

    @cached_property
    def _spectra(self) -> tuple[int, Array, Array, Array]:
        n_lags, n = self.n_lags, self.n_inputs
        size = next_fast_len(2 * n_lags - 1, real=True) or 1
        blocks = self.first.reshape(n_lags, n, n)
        circulant = np.zeros((size, n, n))
        circulant[:n_lags] = blocks
        circulant[size - n_lags + 1 :] = blocks[:0:-1].transpose(0, 2, 1)
        delayed = np.zeros((size, len(self.edges), n))
        delayed[1:n_lags] = self.edges.reshape(len(self.edges), n_lags - 1, n).transpose(1, 0, 2)
        edges = fft.rfft(delayed, axis=0)
        return size, fft.rfft(circulant, axis=0), edges.conj(), edges.transpose(0, 2, 1)

    def _spectral_dot(self, weights: Array) -> Array:
        """A block Toeplitz matrix, plus or minus TTᵀ for each edge's triangular Toeplitz T."""
        size, toeplitz, adjoint, edges = self._spectra
        spectrum = fft.rfft(weights.reshape(self.n_lags, self.n_inputs, -1), size, axis=0)
        inner = fft.irfft(adjoint @ spectrum, size, axis=0)[: self.n_lags - 1]
        product = toeplitz @ spectrum + edges @ fft.rfft(inner * self.signs[:, None], size, axis=0)
        return fft.irfft(product, size, axis=0)[: self.n_lags].reshape(weights.shape)
