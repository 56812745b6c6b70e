"""The general linear model of one run: haemodynamic regressors, drift terms and their fit."""

import numpy as np
from scipy.special import gammainc, gammaln, xlogy

from ..streams import Array

# The means in seconds of the peak's and the undershoot's gamma densities, their common scale,
# and the undershoot's weight.
HRFS = {"spm": (6.0, 16.0, 1.0, 0.167), "glover": (6.0, 12.0, 0.9, 0.48)}
HRF_SECONDS = 32.0


def regressors(times: Array, onsets: Array, durations: Array, hrf: str = "spm") -> Array:
    """Each event's boxcar convolved with the HRF, (n_times, n_events), exact at any times.

    A long block levels off at 1, and an instant weighs as much as one second of a block.
    """
    peak, undershoot, scale, ratio = HRFS[hrf]
    gammas = [(1.0, peak / scale), (-ratio, undershoot / scale)]

    def integral(lags: Array) -> Array:
        x = np.clip(lags, 0, HRF_SECONDS) / scale
        return np.sum([weight * gammainc(shape, x) for weight, shape in gammas], axis=0)

    lags = times[:, None] - onsets
    x = np.where(lags < HRF_SECONDS, np.maximum(lags, 0), 0) / scale
    instant = sum(w * np.exp(xlogy(shape - 1, x) - x - gammaln(shape)) for w, shape in gammas)
    block = integral(lags) - integral(lags - durations)
    return np.where(durations > 0, block, instant / scale) / integral(np.array(HRF_SECONDS))


def drift_terms(times: Array, *, order: int, high_pass: float) -> Array:
    """Polynomials up to `order` and cosines up to `high_pass` Hz, (n_times, n_terms)."""
    step = np.median(np.diff(times)) if len(times) > 1 else 1.0
    span = times[-1] - times[0] + step
    phase = (times - times[0] + step / 2) / span
    cosines = np.cos(np.pi * phase[:, None] * np.arange(1, int(2 * span * high_pass) + 1))
    return np.hstack([np.polynomial.legendre.legvander(2 * phase - 1, order), cosines])


def estimators(matrix: Array, wanted: Array) -> tuple[Array, Array]:
    """The rows that turn data into the wanted least-squares betas, and which are identifiable."""
    sizes = np.maximum(np.linalg.norm(matrix, axis=0), 1e-12)
    rows = np.linalg.pinv(matrix / sizes, rcond=1e-10)[wanted]
    own = np.einsum("kt,tk->k", rows, (matrix / sizes)[:, wanted])
    return rows / sizes[wanted, None], own > 1 - 1e-4


def residuals(data: Array, nuisance: Array) -> Array:
    """The data, (n_times, n_channels), less what varies with the nuisance. Their means stay."""
    nuisance = nuisance - nuisance.mean(axis=0)
    rows, _ = estimators(nuisance, np.arange(nuisance.shape[1]))
    return data - (nuisance @ (rows @ (data - data[0]))).astype(data.dtype)
