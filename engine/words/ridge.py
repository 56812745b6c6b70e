"""Ridge between words and patterns, which needs only the inner products of the words."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert

from ..streams import Array


@dataclass(frozen=True)
class WordRidge:
    """Minimises the summed squared error plus α‖W‖², with a free intercept.

    Attributes:
        penalty: α as a multiple of the mean squared norm of the fold's centred training inputs,
            so that units do not matter.

    Example:
        >>> from neurill.engine import WordRidge, leave_two_out
        >>> from neurill.sources import simulate_nouns
        >>> study = simulate_nouns(n_words=20, n_voxels=200, noise=1)
        >>> usage, trials = study.embeddings["usage"], study.subjects["P1"]
        >>> round(leave_two_out(usage, trials, model=WordRidge(penalty=10)).accuracy, 2)
        0.91
    """

    penalty: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.penalty < np.inf:
            raise ValueError(f"penalty={self.penalty} must be a positive number, such as 1.")

    def predict(self, inputs: Array, targets: Array, queries: Array) -> Array:
        """Train on each fold's centred `inputs` and `targets`, and answer its `queries`.

        Every array is (n_folds, n_rows, n_columns).
        """
        columns = inputs.swapaxes(-1, -2)
        return self.weights(inputs @ columns, queries @ columns) @ targets

    def weights(self, gram: Array, cross: Array) -> Array:
        """How much of each training target goes into each prediction, shaped like `cross`.

        Args:
            gram: (..., n_train, n_train) inner products of the centred training inputs.
            cross: (..., n_queries, n_train) those of the queries with them.
        """
        n = gram.shape[-1]
        alpha = self.penalty * np.trace(gram, axis1=-2, axis2=-1)[..., None, None] / n
        system = gram + np.where(alpha > 0, alpha, 1) * np.eye(n)
        return np.linalg.solve(system, cross.swapaxes(-1, -2)).swapaxes(-1, -2)

    def pair_weights(self, spectrum: "GramSpectrum", pairs: Array) -> Array:
        """The weights of all words' targets in the predictions for `pairs`, (n_pairs, 2, n).

        With A = U diag(1 / (s + α)) Uᵀ from the inputs' `spectrum`, the residual of rows B under
        the model fitted without them is (A_BB)⁻¹ (AY)_B. U is orthogonal to the constant, which
        refits the intercept.
        """
        values, vectors = spectrum.values, spectrum.vectors
        held, n_train = vectors[pairs], len(vectors) - 2
        lost = ((held**2).sum(axis=1) + held.sum(axis=1) ** 2 / n_train) @ values
        scatter = np.maximum(values.sum() - lost, 1e-9 * values.sum())
        filtered = held / (values + self.penalty * scatter[:, None, None] / n_train)
        mixed = np.linalg.inv(filtered @ held.swapaxes(1, 2)) @ filtered
        weights = -(mixed.reshape(-1, len(values)) @ vectors.T).reshape(len(pairs), 2, -1)
        np.put_along_axis(weights, pairs[:, None], 0, axis=2)
        return weights


@dataclass(frozen=True)
class GramSpectrum:
    """The eigenvalues s, (n - 1,), and vectors U, (n, n - 1), of a centred Gram matrix."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, gram: Array) -> "GramSpectrum":
        contrasts = helmert(len(gram))
        values, vectors = np.linalg.eigh(contrasts @ gram @ contrasts.T)
        return cls(np.maximum(values, 0), contrasts.T @ vectors)
