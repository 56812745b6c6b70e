"""The few spatial components that carry a response."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...streams import Array
from ..moments.training import Centred
from .basis import reciprocal

_MOST = 16
_POWER_STEPS = 4


@dataclass(frozen=True)
class SpatialComponents:
    """The response in the channels is about (channels @ filters) @ fields.

    Attributes:
        filters: (n_channels, n_components).
        fields: (n_components, n_channels).
        strengths: The variance explained in each, as a share of the first one's.
    """

    filters: Array
    fields: Array
    strengths: Array

    @classmethod
    def explained(cls, sums: Centred, weights: Array) -> Self:
        """The leading eigenvectors of the correlations between channels that ridge explains."""
        scale = np.sqrt(sums.yy)
        b, w = sums.cross * reciprocal(scale), weights * reciprocal(scale)
        n = max(min(_MOST, np.count_nonzero(scale), len(b)), 1)
        if len(scale) <= 8 * _MOST:
            span = np.eye(len(scale))
        else:
            span = b.T @ np.random.default_rng(0).standard_normal((len(b), min(2 * n, len(b))))
            for _ in range(_POWER_STEPS):
                span = np.linalg.qr(b.T @ (w @ span))[0]
        values, vectors = np.linalg.eigh((b @ span).T @ (w @ span))
        values, vectors = values[: -n - 1 : -1], span @ vectors[:, : -n - 1 : -1]
        strengths = np.maximum(values, 0) * reciprocal(values[:1])
        return cls(vectors * reciprocal(scale)[:, None], vectors.T * scale, strengths)

    def gains(self, threshold: float) -> Array:
        """1 for the first, fading for those weaker than `threshold` times its strength."""
        return (1 + threshold) * self.strengths / (self.strengths + threshold)
