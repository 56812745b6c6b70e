"""Voxelwise ridge beside himalaya, at the paper's size from zarr, and live beside RLS.

    python -m benchmarks.voxelwise [w4] [bootstraps] [paper] [w8] [--scale 0.25] [--voxels 0.1]

All data are simulated. `--scale` shrinks volumes, features and voxels; `--voxels` only the last.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.linalg.blas import dger, sger
from scipy.signal import lfilter

from neurill.engine import Chunk, Encoder, Ridge, Stream
from neurill.engine.models.design import Design
from neurill.engine.models.scores import correlations
from neurill.engine.voxelwise.live import LiveRidge
from neurill.engine.voxelwise.splits import bootstrap_splits, fold_splits
from neurill.sinks.store import StreamWriter, create_store

from .harness import heading, isolated, megabytes, row

SFREQ, N_TEST, TOPICS, PEER_BOOTSTRAPS = 0.5, 600, 50, 3
SUMMED = np.logspace(1, 8, 15)


class Story:
    """Correlated slow features with a decaying spectrum; voxels from pure noise to r near 0.6."""

    def __init__(self, n_features, n_voxels):
        self.rng = rng = np.random.default_rng(0)
        decay = np.arange(1, n_features + 1)[:, None] ** -0.5
        self.mixing = decay * rng.standard_normal((n_features, n_features))
        self.mixing /= np.linalg.norm(self.mixing, axis=0)
        self.topics = rng.standard_normal((n_features, TOPICS)) / np.sqrt(n_features * TOPICS)
        self.tuning = (rng.standard_normal((TOPICS, n_voxels)) * rng.random(n_voxels) ** 2).astype(
            "f"
        )

    def run(self, n):
        white = self.rng.standard_normal((n, len(self.mixing)))
        x = lfilter([0.9], [1, -0.45], white, axis=0) @ self.mixing
        drive = lfilter([0, 0.2, 0.45, 0.35, 0.15], [1], x @ self.topics, axis=0)
        y = self.rng.standard_normal((n, self.tuning.shape[1]), dtype="f")
        for t in range(1, n):
            y[t] += 0.3 * y[t - 1]
        y += drive.astype("f") @ self.tuning
        return x.astype("f"), y


def lagged(x):
    return np.hstack([x[first : len(x) - 4 + first] for first in range(4)])


def workload(n, n_features, n_voxels):
    story = Story(n_features, n_voxels)
    return *story.run(n + 4), *story.run(N_TEST + 4)


def encoder(n, **options):
    return Encoder(2, 8, SFREQ, solver=Ridge(SUMMED / n, per_target=True, **options))


def ours(size, bootstraps, scored):
    warnings.simplefilter("ignore")
    x, y, x_test, y_test = workload(*size)
    start = time.perf_counter()
    model = encoder(size[0], bootstraps=bootstraps).fit(x, y)
    if scored:
        _ = model.scores_
    seconds = time.perf_counter() - start
    return seconds, correlations(y_test[4:], lagged(x_test) @ model.fit_.kernel.weights).mean()


def himalaya(size, bootstraps, name):
    """On neurill's splits. With bootstraps, the cost of each is measured and extrapolated."""
    from himalaya.kernel_ridge import KernelRidgeCV
    from himalaya.ridge import RidgeCV

    warnings.simplefilter("ignore")
    x, y, x_test, y_test = workload(*size)
    learner = encoder(1, form="dual").partial_fit(x, y[:, :1]).learner_
    rows = learner.accumulator.snapshot()
    held = bootstrap_splits(rows, bootstraps, 40, learner.gap) if bootstraps else fold_splits(rows)
    splits = [(np.setdiff1d(np.arange(len(rows)), split.held), split.test) for split in held]
    z = lagged(x)
    mean, std = z.mean(axis=0), z.std(axis=0)
    z, y = (z - mean) / std, y[4:] - y[4:].mean(axis=0)
    batches = {"n_targets_batch": 2000, "n_alphas_batch": 5, "n_targets_batch_refit": 2000}

    def fit(cv):
        kind, start = (
            {"KernelRidgeCV": KernelRidgeCV, "RidgeCV": RidgeCV}[name],
            time.perf_counter(),
        )
        model = kind(alphas=SUMMED, cv=cv, solver_params=batches).fit(z, y)
        return time.perf_counter() - start, model

    seconds, model = fit(splits[:PEER_BOOTSTRAPS] if bootstraps else splits)
    if bootstraps:
        each = (seconds - fit(splits[:1])[0]) / (PEER_BOOTSTRAPS - 1)
        seconds += each * (bootstraps - PEER_BOOTSTRAPS)
    return seconds, correlations(y_test[4:], model.predict((lagged(x_test) - mean) / std)).mean()


def compare(size, bootstraps):
    heading("Tool", "Time (s)", "× neurill's time", "Mean r on new data", "Peak memory (MB)")
    note = f" (time extrapolated from, and r of, {PEER_BOOTSTRAPS} bootstraps)" * bool(bootstraps)
    jobs = [("neurill", ours, False)]
    jobs += [(f"himalaya {name}{note}", himalaya, name) for name in ("KernelRidgeCV", "RidgeCV")]
    jobs += [("neurill with nested scores and p-values", ours, True)] * (not bootstraps)
    first = None
    for label, job, option in jobs:
        (seconds, r), peak = isolated(job, size, bootstraps, option)
        first = first or seconds
        row(label, f"{seconds:.1f}", f"{seconds / first:.1f}", f"{r:.4f}", f"{peak:.0f}")


def write(path, n, n_features, n_voxels):
    story, length = Story(n_features, n_voxels), min(360, n // 5)
    bold = Stream("bold", SFREQ, tuple(f"v{i}" for i in range(n_voxels)), ("bold",) * n_voxels)
    words = Stream("features", SFREQ, tuple(f"d{i}" for i in range(n_features)))
    with (
        create_store(path, kind="recording") as root,
        StreamWriter(root, bold) as brain,
        StreamWriter(root, words) as stimulus,
    ):
        for run in range(n // length):
            for writer, data in zip((stimulus, brain), story.run(length), strict=True):
                writer.append(Chunk.regular(data, SFREQ), segment=run)


def paper(size):
    heading("Command", "Time (s)", "Peak memory (MB)")
    with tempfile.TemporaryDirectory() as folder:
        isolated(write, recording := Path(folder) / "stories.zarr", *size)
        arguments = ["fit", "--response", recording, "--out", Path(folder) / "result.zarr"]
        arguments += ["--tmin", "2", "--tmax", "8"]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "neurill.cli", *arguments])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("neurill fit failed")
        label = "`neurill fit`, with scores and saving"
        row(label, f"{time.perf_counter() - start:.0f}", f"{megabytes(usage):.0f}")


def timed_steps(step, x, y):
    seconds = []
    for volume in zip(x, y, strict=True):
        start = time.perf_counter()
        step(*volume)
        seconds.append(time.perf_counter() - start)
    return np.array(seconds)


def live(n, n_features, n_voxels):
    x, y = Story(n_features, n_voxels).run(n + 32)
    x, y, design = lagged(x), y[4:], Design.of(2, 8, SFREQ, ["words"] * n_features)
    model = LiveRidge(design, Ridge(per_target=True), n_voxels, gap=8, block=16)
    model.preload(x[:n], y[:n])
    return timed_steps(model.step, x[n:], y[n:])[model.gap :]  # by then each step also learns


def recursive_least_squares(n, n_features, n_voxels):
    """One penalty, updated in place by BLAS. Its cost does not depend on the volumes seen."""
    x, y = Story(n_features, n_voxels).run(16)
    inverse = np.asfortranarray(np.eye(4 * n_features) / 1e4)
    weights = np.zeros((n_voxels, 4 * n_features), "f", order="F")

    def step(x, y):
        error, direction = y - weights @ x, inverse @ x
        gain = direction / (1 + x @ direction)
        dger(-1.0, gain, direction, a=inverse, overwrite_a=True)
        sger(1.0, error, gain.astype("f"), a=weights, overwrite_a=True)

    return timed_steps(step, lagged(x), y[4:])[2:]


def stream(size):
    heading("Model", "Median per volume (s)", "Worst (s)", "Peak memory (MB)")
    for label, job in [
        ("neurill, 15 penalties", live),
        ("RLS, 1 penalty", recursive_least_squares),
    ]:
        seconds, peak = isolated(job, *size)
        row(label, f"{np.median(seconds):.3f}", f"{seconds.max():.3f}", f"{peak:.0f}")


WORKLOADS = {
    "w4": ((3700, 985, 20_000), lambda size: compare(size, 0)),
    "bootstraps": ((3700, 985, 20_000), lambda size: compare(size, 50)),
    "paper": ((9000, 985, 80_000), paper),
    "w8": ((3700, 985, 80_000), stream),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), metavar="|".join(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--voxels", type=float, default=1.0)
    options = parser.parse_args()
    for name in options.names:
        full, run = WORKLOADS[name]
        size = [int(n) for n in np.multiply(full, options.scale) * (1, 1, options.voxels)]
        print("\n{}: {:,} volumes, {:,} features × 4 delays, {:,} voxels\n".format(name, *size))
        run(size)


if __name__ == "__main__":
    main()
