"""Live MEG over LSL on this machine, in real time: lost samples, and the delay of predictions.

    python -m benchmarks.lsl [SECONDS]

This process is the amplifier, the sound card and the consumer. `neurill live` runs in another,
records everything, refits, and publishes its predictions. All data are simulated noise.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from neurill.sinks.live.broadcast import PREDICTIONS
from neurill.sinks.live.outlet import Outlet
from neurill.sources.store.recorded import LiveRecording, recorded_run
from tests.loopback import lsl, started

from .harness import heading, row
from .live import N_CHANNELS, named, pieces

OPTIONS = (
    *("--response", "lsl:MEG", "--stimulus", "lsl:audio", "--features", "spectrogram"),
    *("--tmin", -0.1, "--tmax", 0.53, "--outlet", "--no-gui", "--timeout", 60),
)


def send(outlets, n_pieces):
    """The stamp of the first sample, and the moment at which each piece was pushed."""
    began, pushed = lsl.local_clock(), []
    for i, chunks in enumerate(pieces(0, n_pieces)):
        time.sleep(max(began + (i + 1) / 100 - lsl.local_clock(), 0))
        pushed.append(lsl.local_clock())
        for outlet, chunk in zip(outlets, chunks, strict=True):
            outlet.push(chunk.data, began + chunk.times)
    return began, np.array(pushed)


def receive(inlet, running):
    """Each prediction's stamp, and when it arrived."""
    got = []
    while running():
        _, stamps = inlet.pull_chunk(0.1, 64, min_samples=1)
        now = lsl.local_clock()
        got += [(stamp, now) for stamp in stamps]
    return np.reshape(got, (-1, 2)).T


def measure(seconds, path):
    """Samples lost, rows, delays from the own and from the last needed piece, and look-ahead."""
    streams = named("MEG", 1000, N_CHANNELS), named("audio", 44100, 1, kind="audio")
    outlets = [Outlet(lsl, stream) for stream in streams]
    command = ("-m", "neurill.cli", "live", *OPTIONS, "--duration", seconds, "--out", path)
    with (
        path.with_suffix(".log").open("w") as log,
        started(*command, stderr=log, stdout=subprocess.DEVNULL) as live,
        ThreadPoolExecutor(1) as pool,
    ):
        (found,) = lsl.resolve_byprop("name", PREDICTIONS, 1, 60)
        inlet = lsl.StreamInlet(found, as_numpy=True)
        inlet.open_stream(10)
        while "Learning" not in path.with_suffix(".log").read_text() and live.poll() is None:
            time.sleep(0.1)
        arrivals = pool.submit(receive, inlet, lambda: live.poll() is None)
        began, pushed = send(outlets, 100 * seconds + 10)
        stamps, times = arrivals.result()
    report = path.with_suffix(".log").read_text()
    if live.returncode:
        sys.exit(report)
    lookahead = float(report.split("look-ahead ")[1].split()[0])
    lost = 1000 * seconds - recorded_run(path).response.n_times
    n_rows = len(LiveRecording(path).array("times"))
    own = np.rint(100 * (stamps - began)).astype(int)
    # Every prediction waits for as many later pieces as the promptest one did.
    wait = (pushed.searchsorted(times) - 1 - own).min(initial=100)
    return lost, n_rows, [1e3 * (times - pushed[own + n]) for n in (0, wait)], lookahead


def main(seconds=600):
    with tempfile.TemporaryDirectory() as folder:
        lost, n_rows, delays, lookahead = measure(seconds, Path(folder) / "run.zarr")
    print(f"{seconds} s: {lost} samples lost, {n_rows:,} rows, {len(delays[0]):,} published.\n")
    if not len(delays[0]):
        sys.exit("The run ended before its first model. Make it longer.")
    heading("Outlet to published prediction", "Median (ms)", "p99 (ms)", "Longest (ms)")
    for name, values in zip(["From its own sample", "From the last it needs"], delays, strict=True):
        row(name, *(f"{value:.2f}" for value in np.percentile(values, [50, 99, 100])))
    print(f"\nThe declared look-ahead is {lookahead:.0f} ms.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
