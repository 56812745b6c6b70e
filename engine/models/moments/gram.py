"""XᵀX of a lag matrix, held by its structure rather than its entries.

With G[a, b] = Σₜ x[t + a] x[t + b]ᵀ over the rows start <= t < stop of a span,

    G[a + 1, b + 1] = G[a, b] + x[stop + a] x[stop + b]ᵀ - x[start + a] x[start + b]ᵀ.

So the first block column and the n_lags - 1 samples at each edge of each span give all of G.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy import fft
from scipy.fft import next_fast_len
from scipy.linalg import hankel

from ...streams import Array
from ..products import DENSE_LIMIT, FFT_FLOPS

_CACHED_VALUES = 2**16


class Gram:
    """G - UUᵀ + VVᵀ, where U takes out the means and the nuisance regressors.

    Args:
        first: (n_weights, n_inputs), the first block column of G.
        edges: (n_edges, n_weights - n_inputs), the samples at each edge.
        signs: (n_edges,), +1 where a span stops and -1 where one starts.
        removed: U, (n_weights, n_removed).
        restored: V, likewise. Only held-out rows have one, and nothing is solved on those.
    """

    def __init__(
        self,
        first: Array,
        edges: Array,
        signs: Array,
        removed: Array,
        restored: Array | None = None,
    ) -> None:
        self.first, self.edges, self.signs, self.removed = first, edges, signs, removed
        restored = removed[:, :0] if restored is None else restored
        self._left, self._right = np.hstack([removed, restored]), np.hstack([removed, -restored])
        self.size, self.n_inputs = first.shape
        self.n_lags = self.size // self.n_inputs

    @cached_property
    def diagonal(self) -> Array:
        """(n_weights,), exactly 0 for a column that is constant to within rounding."""
        steps = (self.signs @ self.edges**2).reshape(-1, self.n_inputs)
        raw = np.cumsum(np.vstack([np.diagonal(self.first), steps]), axis=0)
        centred = raw - (self._left * self._right).sum(axis=1).reshape(raw.shape)
        return np.where(centred > 1e-12 * raw.max(axis=0), centred, 0).ravel()

    def over_lags(self, gains: Array) -> Array:
        """(n_lags, n_lags): the sum of the inputs' own blocks, each input times its gain."""
        n, n_lags = self.n_inputs, self.n_lags
        first = np.einsum("aii,i->a", self.first.reshape(n_lags, n, n), gains**2)[:, None]
        edges = (
            (self._edge_samples * gains).transpose(0, 2, 1).reshape(len(self.edges) * n, n_lags - 1)
        )
        removed = (self.removed.reshape(n_lags, n, -1) * gains[:, None]).reshape(n_lags, -1)
        return Gram(first, edges, np.repeat(self.signs, n), removed).dense()

    def over_inputs(self, filters: Array) -> Array:
        """(n_filters, n_inputs, n_inputs): the scatter of the inputs after each filter."""
        n, n_lags = self.n_inputs, self.n_lags
        echoes = np.array([np.correlate(f, f, "full")[n_lags - 1 :] for f in filters])
        echoes[:, 0] /= 2
        halves = np.tensordot(echoes, self.first.reshape(n_lags, n, n), axes=1)
        removed = np.tensordot(filters, self.removed.reshape(n_lags, n, -1), axes=1)
        signs = np.repeat(self.signs, n_lags - 1)[:, None]
        for half, taps, own in zip(halves, filters, removed, strict=True):
            overhang = (hankel(taps)[1:, :-1] @ self._edge_samples).reshape(-1, n)
            half += half.T + (overhang * signs).T @ overhang - own @ own.T
        return halves

    @property
    def _edge_samples(self) -> Array:
        return self.edges.reshape(len(self.edges), self.n_lags - 1, self.n_inputs)

    def dense(self) -> Array:
        """A new (n_weights, n_weights) array."""
        if 2 * len(self.edges) > self.size:  # then it is dear to form, and small beside the edges
            return self._kept.copy()
        return self._formed()

    @cached_property
    def _kept(self) -> Array:
        return self._formed()

    def _formed(self) -> Array:
        n, n_lags = self.n_inputs, self.n_lags
        matrix = np.empty((self.size, self.size))
        np.matmul((self.edges * self.signs[:, None]).T, self.edges, out=matrix[n:, n:])
        matrix[:n] = self.first.T
        matrix[n:, :n] = self.first[n:]
        for before, row in pairwise(matrix.reshape(n_lags, n, self.size)):
            row[:, n:] += before[:, :-n]
        step = max(_CACHED_VALUES // self.size, 1)
        for start in range(0, self.size, step):
            few = slice(start, start + step)
            matrix[few] -= np.dot(self._left[few], self._right.T)
        return matrix

    @property
    def product_cost(self) -> int:
        """Of `dot` without the matrix, for each column, in flops of a matrix product."""
        n, n_edges = self.n_inputs, len(self.edges)
        return self.n_lags * (8 * n * (n + 2 * n_edges) + 2 * FFT_FLOPS * (n_edges + n))

    def dense_is_quicker(self, n_columns: int) -> bool:
        """Whether forming the matrix pays for a product with this many columns."""
        forming = 0 if "_kept" in vars(self) else len(self.edges) / n_columns
        return 2 * self.size**2 * (1 + forming) < self.product_cost and self.size <= DENSE_LIMIT

    def dot(self, weights: Array) -> Array:
        """The product with (n_weights, n_columns)."""
        n_columns = weights.shape[1]
        if self.dense_is_quicker(n_columns):
            return self.dense() @ weights
        blocks = np.array_split(weights, -(-n_columns // 64), axis=1)
        product = np.hstack([self._spectral_dot(block) for block in blocks])
        return product - self._left @ (self._right.T @ weights)

    @cached_property
    def _spectra(self) -> tuple[int, Array, Array, Array]:
        n_lags, n = self.n_lags, self.n_inputs
        size = next_fast_len(2 * n_lags - 1, real=True) or 1
        blocks = self.first.reshape(n_lags, n, n)
        circulant = np.zeros((size, n, n))
        circulant[:n_lags] = blocks
        circulant[size - n_lags + 1 :] = blocks[:0:-1].transpose(0, 2, 1)
        delayed = np.zeros((size, len(self.edges), n))
        delayed[1:n_lags] = self._edge_samples.transpose(1, 0, 2)
        edges = fft.rfft(delayed, axis=0)
        return size, fft.rfft(circulant, axis=0), edges.conj(), edges.transpose(0, 2, 1)

    def _spectral_dot(self, weights: Array) -> Array:
        """A block Toeplitz matrix, plus or minus TTᵀ for each edge's triangular Toeplitz T."""
        size, toeplitz, adjoint, edges = self._spectra
        spectrum = fft.rfft(weights.reshape(self.n_lags, self.n_inputs, -1), size, axis=0)
        inner = fft.irfft(adjoint @ spectrum, size, axis=0)[: self.n_lags - 1]
        product = toeplitz @ spectrum + edges @ fft.rfft(inner * self.signs[:, None], size, axis=0)
        return fft.irfft(product, size, axis=0)[: self.n_lags].reshape(weights.shape)
