"""Banded ridge beside himalaya's random search, on simulations, with r on new data.

There are three bands: a strong narrow one, a weak wide one and a useless one. himalaya's time grows
with its number of draws, so compare with the fewest that reach neurill's r.
"""

import sys
import time
import warnings

import numpy as np
from scipy.signal import lfilter

from .harness import heading, isolated, row
from .trf import mean_r, red

ALPHAS = np.logspace(-3, 3, 13)
# Rows, rate, lags, the bands' widths, outputs, and whether each output has penalties of its own.
WORKLOADS = {
    "EEG": (15_000, 64, 20, (1, 16, 8), 64, False),
    "fMRI": (1500, 0.5, 4, (4, 300, 200), 2000, True),
}
DRAWS = {"EEG": (5,), "fMRI": (5, 20)}


def simulate(n, n_lags, widths, n_outputs):
    rng = np.random.default_rng(0)
    bands = [red(rng, (n, width), 0.5) for width in widths]
    y = red(rng, (n, n_outputs), 0.4) * (1 if n_lags < 10 else 3)
    kernel = np.hanning(n_lags + 2)[1:-1]
    for band, gain in zip(bands, (0.5, 0.6, 0), strict=True):
        weights = rng.standard_normal((band.shape[1], n_outputs)) * rng.random(n_outputs)
        drive = lfilter(kernel, [1], band @ weights, axis=0)
        y += gain * drive / drive.std()
    return np.hstack(bands).astype("f"), y.astype("f")


def neurill(x, y, sfreq, n_lags, widths, per_target, _):
    from neurill.engine import Encoder, Ridge

    solver = Ridge(per_target=per_target, bands=np.repeat(range(3), widths).tolist())
    return Encoder(0, (n_lags - 1) / sfreq, sfreq, solver=solver).fit(x, y).predict


def himalaya(x, y, sfreq, n_lags, widths, per_target, n_draws):
    """Its primal estimator where rows outnumber weights, and else its dual."""
    from himalaya.kernel_ridge import MultipleKernelRidgeCV
    from himalaya.ridge import GroupRidgeCV

    def lagged(x):
        return [
            np.hstack([np.pad(band, ((lag, 0), (0, 0)))[: len(x)] for lag in range(n_lags)])
            for band in np.split(x, np.cumsum(widths)[:-1], axis=1)
        ]

    options = {"n_iter": n_draws, "alphas": ALPHAS * len(x), "progress_bar": False}
    shared = {"solver_params": options | {"local_alpha": per_target}, "cv": 5, "random_state": 0}
    bands = lagged(x)
    if len(x) > n_lags * sum(widths):
        model = GroupRidgeCV(groups="input", **shared).fit(bands, y)
        return lambda x: model.predict(lagged(x))

    def kernels(new):
        return np.stack([a @ b.T for a, b in zip(new, bands, strict=True)])

    model = MultipleKernelRidgeCV(kernels="precomputed", **shared).fit(kernels(bands), y)
    return lambda x: model.predict(kernels(lagged(x)))


def measure(tool, workload, n_draws):
    warnings.simplefilter("ignore")
    n, sfreq, n_lags, widths, n_outputs, per_target = workload
    x, y = simulate(3 * n // 2, n_lags, widths, n_outputs)
    tool(x[: n // 5], y[: n // 5, :3], sfreq, 2, widths, per_target, 1)
    start = time.perf_counter()
    predict = tool(x[:n], y[:n], sfreq, n_lags, widths, per_target, n_draws)
    seconds = time.perf_counter() - start
    return seconds, mean_r([y[n + n_lags :]], [predict(x[n:])[n_lags:]])


def main(names=()):
    heading("Workload", "Tool", "Time (s)", "× neurill's", "Held-out r")
    for name in names or WORKLOADS:
        (own, r), _ = isolated(measure, neurill, WORKLOADS[name], None)
        row(name, "neurill", f"{own:.3g}", "", f"{r:.4f}")
        for n in DRAWS[name]:
            (seconds, r), _ = isolated(measure, himalaya, WORKLOADS[name], n)
            row(name, f"himalaya, {n} draws", f"{seconds:.3g}", f"{seconds / own:.1f}", f"{r:.4f}")


if __name__ == "__main__":
    main(sys.argv[1:])
