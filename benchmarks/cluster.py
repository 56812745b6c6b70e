"""Two one-thread Dask workers against one, on simulated recordings, all on 127.0.0.1."""

import io
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from neurill.cli import fit
from neurill.engine.streams import Chunk, Stream
from neurill.sinks.store.writing import StreamWriter, create_store

from .harness import heading, row


def store(path, data, sfreq, kind):
    n = data.shape[1]
    stream = Stream("signal", sfreq, tuple(map(str, range(n))), ch_types=(kind,) * n)
    with create_store(path, kind="recording") as root, StreamWriter(root, stream) as writer:
        writer.append(Chunk.regular(data, sfreq))
    return f"{path}:signal"


def simulate(folder, kind, n_runs, n_times, n_channels, n_features, sfreq):
    """One run, which is named several times."""
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((n_times, n), np.float32) for n in (n_features, n_channels))
    y[2:] += 0.1 * x[:-2, :1]
    response = store(folder / f"{kind}.zarr", y, sfreq, kind)
    stimulus = store(folder / f"{kind}-stimulus.zarr", x, sfreq, "misc")
    return {"response": [response] * n_runs, "stimulus": stimulus}, y.nbytes * n_runs


def loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return next(own.bytes_sent for name, own in counters.items() if name in ("lo", "lo0"))


def timed(inputs, client):
    start, sent = time.perf_counter(), loopback_bytes()
    with redirect_stderr(io.StringIO()), threadpool_limits(1):
        r = fit(**inputs, solver="ridge", client=client).scores.r
    return time.perf_counter() - start, loopback_bytes() - sent, r


def measure(jobs, small, client):
    """Small jobs first load each process's modules and compiled kernels."""
    for inputs in small:
        timed(inputs, client)
    return [timed(inputs, client) for inputs, _ in jobs.values()]


def main():
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import clusters

    clusters.confine()
    with tempfile.TemporaryDirectory() as name, clusters.cluster(1) as client, chdir(name):
        folder = Path(name)
        jobs = {
            "EEG, 32 runs of 10 min, 64 channels at 500 Hz": simulate(
                folder, "eeg", 32, 300_000, 64, 1, 500
            ),
            "fMRI, 600 volumes, 12,288 voxels, 100 features": simulate(
                folder, "bold", 1, 600, 12_288, 100, 0.5
            ),
        }
        (eeg, _), (bold, _) = jobs.values()
        small = [eeg | {"response": eeg["response"][:4]}, bold | {"tmin": 2, "tmax": 2, "alpha": 1}]
        alone, one = measure(jobs, small, None), measure(jobs, small, client)
        client.hire()
        client.wait_for_workers(2, timeout=120)
        two = measure(jobs, small, client)
    seconds = ["No cluster, s", "One worker, s", "Two workers, s"]
    heading("Simulation", *seconds, "Speed-up", "Data, MB", "Moved, MB", "Largest change in r")
    for (name, (_, size)), *timings in zip(jobs.items(), alone, one, two, strict=True):
        times, moved, r = zip(*timings, strict=True)
        figures = f"{times[1] / times[2]:.2f}×", f"{size / 1e6:,.0f}", f"{moved[2] / 1e6:,.0f}"
        row(name, *(f"{t:.1f}" for t in times), *figures, f"{np.abs(r[2] - r[0]).max():.0e}")


if __name__ == "__main__":
    main()
