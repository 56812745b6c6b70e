"""Plain NumPy answers for lagged models, on an explicit lag matrix."""

import numpy as np
from scipy.signal import lfilter


def smooth_noise(rng, shape, pole=0.8):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(shape), axis=0)


def planted(seed, n_times, n_inputs, n_outputs, n_lags=12, noise=1.0, pole=0.5):
    """Inputs, outputs and the causal kernel (n_outputs, n_inputs, n_lags) between them."""
    rng = np.random.default_rng(seed)
    x = smooth_noise(rng, (n_times, n_inputs), pole) + rng.standard_normal(n_inputs)
    kernel = rng.standard_normal((n_outputs, n_inputs, n_lags)) * np.hanning(n_lags)
    y = apply_kernel(x, kernel, range(n_lags))
    return x, y + noise * y.std(axis=0) * smooth_noise(rng, y.shape), kernel


def lag_matrix(x, lags, fill=np.nan):
    """(n_times, n_inputs * n_lags), whose column (i, k) is x[t - lags[k], i]."""
    out = np.full((len(x), x.shape[1], len(lags)), fill, dtype=float)
    for k, lag in enumerate(lags):
        t = np.arange(max(lag, 0), min(len(x) + lag, len(x)))
        out[t, :, k] = x[t - lag]
    return out.reshape(len(x), -1)


def apply_kernel(x, kernel, lags):
    return lag_matrix(x, lags, 0) @ kernel.reshape(len(kernel), -1).T


def valid_rows(xs, ys, lags, fill=np.nan):
    x, y = np.vstack([lag_matrix(x, lags, fill) for x in xs]), np.vstack(ys).astype(float)
    valid = np.isfinite(x).all(axis=1) & np.isfinite(y).all(axis=1)
    return x[valid], y[valid]


def ridge(x, y, alpha, *, weights=None, penalty=None):
    """Weights (n_outputs, n_columns) and intercepts, for standardised columns."""
    w = np.ones(len(x)) if weights is None else weights
    w = w / w.sum()
    xc, yc = x - w @ x, y - w @ y
    scale = np.sqrt(w @ xc**2)
    z = xc / scale
    penalty = np.eye(x.shape[1]) if penalty is None else penalty
    coef = np.linalg.solve((z.T * w) @ z + alpha * penalty, (z.T * w) @ yc).T / scale
    return coef, w @ y - coef @ (w @ x)


def flat(model):
    return model.coef_.reshape(len(model.coef_), -1)


def assert_close(actual, expected, tolerance=1e-8):
    """Relative to the largest entry, so that the data's units do not matter."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
