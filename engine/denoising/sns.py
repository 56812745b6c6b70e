"""Sensor noise suppression (de Cheveigné and Simon, 2008)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from ..stages.base import Processor, Stage
from ..streams import Array, Stream
from .opening import OpeningLearner
from .spatial import Mixer, scatter

_ROWS_PER_WEIGHT = 5
_NEGLIGIBLE = 1e-10  # of a channel's variance; float32 rounding lies below it


@dataclass(frozen=True)
class SNS(Stage):
    """Replace each channel with its least-squares prediction from the others.

    A source reaches many sensors and survives; noise of one sensor alone does not. It suits dense
    arrays only. Flat channels and reference sensors neither change nor take part.

    Attributes:
        n_neighbors: How many of its most correlated channels predict each one. None takes all,
            unless the data are too short or rank-deficient, where all would reproduce the noise.
        calibration: The opening seconds that it learns from, and holds back once.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Chunk, Stream, denoising
        >>> x = Chunk.regular(np.random.default_rng(0).normal(size=(3000, 4)), 100)  # no source
        >>> [out] = denoising.SNS().bind(Stream("meg", 100, tuple("abcd"))).push(x)
        >>> print(x.data.std().round(1), out.data.std().round(1))
        1.0 0.0
    """

    n_neighbors: int | None = None
    _: KW_ONLY
    calibration: float = 30.0

    def bind(self, stream: Stream) -> Processor:
        if self.n_neighbors is not None and self.n_neighbors < 1:
            raise ValueError(f"n_neighbors={self.n_neighbors} must be at least 1.")
        if stream.n_channels < 3:
            raise ValueError(
                f"SNS predicts each channel from the others, and {stream.name!r} has only "
                f"{stream.n_channels}. Pick more channels, or leave SNS out."
            )
        return OpeningLearner(stream, stream, self.calibration, partial(self._learn, stream))

    def _learn(self, stream: Stream, stretches: list[Array], notes: list[str]) -> Processor:
        mean, products = scatter(stretches)
        norms, weights = np.sqrt(np.diagonal(products).clip(0)), np.eye(len(mean))
        live = np.flatnonzero((norms > 0) & (np.array(stream.ch_types) != "ref_meg"))
        if len(live) > 1:
            block, norms = np.ix_(live, live), norms[live]
            correlations = products[block] / np.outer(norms, norms)
            standard = self._predictors(correlations, sum(map(len, stretches)), notes)
            weights[block] = standard * norms / norms[:, None]
        return Mixer(stream, stream, weights, mean - mean @ weights)

    def _predictors(self, correlations: Array, n_rows: int, notes: list[str]) -> Array:
        """Column j predicts standardised channel j."""
        n, count = len(correlations), self.n_neighbors
        values, vectors = np.linalg.eigh(correlations)
        rank = int(np.sum(values > _NEGLIGIBLE))
        if count is None and (rank < n or n_rows < _ROWS_PER_WEIGHT * n):
            count = max(min(rank // 2, n_rows // _ROWS_PER_WEIGHT), 1)
            notes.append(
                f"SNS used {count} neighbours of each channel, as {n_rows:,} samples of {n} "
                f"channels have rank {rank}."
            )
        if count is not None and count < n - 1:
            return _from_neighbors(correlations, count)
        # The inverse holds all n regressions at once.
        precision = vectors / values.clip(_NEGLIGIBLE) @ vectors.T
        return np.eye(n) - precision / np.diagonal(precision)


def _from_neighbors(correlations: Array, count: int) -> Array:
    n = len(correlations)
    weights, padded = np.zeros((n, n)), correlations + _NEGLIGIBLE * np.eye(n)
    nearest = np.argsort(2 * np.eye(n) - np.abs(correlations), axis=1)[:, :count]
    for j, others in enumerate(nearest):
        weights[others, j] = np.linalg.solve(padded[np.ix_(others, others)], padded[others, j])
    return weights
