"""`neurill fit` with its defaults on a simulated hour of 306 channels at 1 kHz, from zarr."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from neurill.engine import Chunk, Stream
from neurill.sinks.store.writing import StreamWriter, create_store

from .harness import heading, isolated, megabytes, row
from .trf import red

SECONDS, SFREQ = 3600, 1000


def write(path):
    rng, n = np.random.default_rng(0), 20 * SFREQ
    meg = Stream("meg", SFREQ, tuple(f"MEG {i}" for i in range(306)), ("mag",) * 306)
    features = Stream("features", SFREQ, tuple(f"band {i}" for i in range(16)))
    mixing = (0.03 * rng.standard_normal((16, 306))).astype(np.float32)
    with (
        create_store(path, kind="recording") as root,
        StreamWriter(root, meg) as brain,
        StreamWriter(root, features) as sound,
    ):
        for start in range(0, SECONDS * SFREQ, n):
            x = red(rng, (n, 16), 0.98).astype(np.float32)
            y = np.roll(x, 100, axis=0) @ mixing + 8 * rng.random((n, 306), dtype=np.float32)
            brain.append(Chunk.regular(y * np.float32(1e-13), SFREQ, start=start))
            sound.append(Chunk.regular(x, SFREQ, start=start))


def fit(recording, out):
    arguments = ["fit", "--response", recording, "--out", out, "--overwrite", "--json"]
    command, start = [sys.executable, "-m", "neurill.cli", *arguments], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    summary = json.loads(process.stdout.read())
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, megabytes(usage), summary


def main():
    with tempfile.TemporaryDirectory() as folder:
        isolated(write, recording := Path(folder) / "hour.zarr")
        os.sync()  # or the system would still be writing it out during the fits
        heading("Run", "Time (s)", "× real time", "Peak memory (MB)", "Mean r", "Peak (s)")
        for run in (1, 2):
            seconds, peak, summary = fit(recording, Path(folder) / "result.zarr")
            r, latency = np.mean(summary["r"]), np.median(summary["peak_latency"])
            row(
                run,
                f"{seconds:.1f}",
                f"{SECONDS / seconds:.0f}",
                f"{peak:.0f}",
                f"{r:.3f}",
                latency,
            )


if __name__ == "__main__":
    main()
