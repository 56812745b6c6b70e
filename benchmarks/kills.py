"""Kill a recording at random moments, and check what its store holds.

    python benchmarks/kills.py [NUMBER]

A simulated 306-channel, 1 kHz device with markers is recorded in real time. Two kills in three
hit the recorder's own process as well.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import zarr

from neurill.engine.streams import Chunk, Stream
from neurill.engine.timing.batches import Batch
from neurill.sinks.live.recorder import Recorder

SFREQ, BLOCK, N_CHANNELS = 1000, 10, 306
STREAMS = {
    "response": Stream("MEG", SFREQ, tuple(f"ch{i}" for i in range(N_CHANNELS))),
    "stimulus": Stream("Markers", 0, (), kind="events"),
}


def truth(start, stop):
    return (1 + np.arange(start, stop)[:, None] + np.arange(N_CHANNELS) / 512).astype("f4")


def record(path):
    with Recorder(path, STREAMS) as recorder:
        began = time.monotonic()
        print(recorder.process.pid, began, flush=True)
        for start in range(0, 600 * SFREQ, BLOCK):
            stop = start + BLOCK
            time.sleep(max(began + stop / SFREQ - time.monotonic(), 0))
            stamps = np.arange(start, stop) / SFREQ
            recorder.write(Batch("MEG", truth(start, stop), stamps))
            if start % 100 == 0:
                recorder.write(Batch("Markers", np.array([str(start)]), stamps[:1]))


def kill(path, after, both):
    """Record for `after` seconds; return the seconds that the store lacks."""
    with subprocess.Popen([sys.executable, __file__, "record", path], stdout=-1) as process:
        pid, began = process.stdout.readline().split()
        writer = psutil.Process(int(pid))
        time.sleep(after)
        if both:
            os.kill(writer.pid, signal.SIGKILL)
        process.kill()
        sent = time.monotonic() - float(began)
    try:
        while writer.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    except psutil.NoSuchProcess:
        pass
    return sent - check(path)


def check(path):
    """Assert that the store holds only true samples; return the seconds that can be replayed."""
    from neurill.sources.opening import open_recording
    from neurill.sources.store.recorded import LiveRecording

    group = zarr.open_group(path, mode="r")["streams/MEG"]
    if "data" in group:
        assert np.array_equal(group["data"][:], truth(0, group["data"].shape[0]))
    streams = open_recording(path).streams
    for chunk in (chunk for source in streams["MEG"] for chunk in source.chunks()):
        assert np.array_equal(chunk.data, truth(chunk.start, chunk.stop))
    events = streams["Markers"][0].events
    assert np.allclose(events.onsets * SFREQ, np.array(events.labels, float))
    replayed = [p for _, p in LiveRecording(path).deliveries(STREAMS) if isinstance(p, Chunk)]
    return sum(map(len, replayed)) / SFREQ


def main(number):
    rng, missing = np.random.default_rng(0), []
    for i in range(number):
        with tempfile.TemporaryDirectory() as folder:
            missing.append(kill(Path(folder) / "x.zarr", rng.uniform(0, 4), both=i % 3 > 0))
        print(f"kill {i + 1}: {missing[-1]:.2f} s missing", flush=True)
    print(f"{number} stores opened, with true samples only; at most {max(missing):.2f} s missing")
    return max(missing) > 2


if __name__ == "__main__":
    if sys.argv[1:2] == ["record"]:
        record(sys.argv[2])
    else:
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 30))
