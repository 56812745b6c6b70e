"""The viewer: its frame rate, what it costs the engine, and how soon it opens.

All data are simulated noise. It uses the display if there is one, and otherwise draws offscreen.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from neurill.gui.display import has_display
from neurill.gui.messages import Rows, ScorePoint, Setup, Standing, Weights

from .harness import heading, row
from .live import N_BANDS, N_CHANNELS, named, paced, w7
from .startup import first_frame, warm


def frame_rate(sfreq, seconds=5.0):
    """Distinct frames of 16 pairs per second, with rows in real time and scores once a second."""
    from PySide6.QtCore import QEvent, QObject, QTimer

    from neurill.gui.application import start_qt
    from neurill.gui.window import Window
    from neurill.sources.simulations.meg import helmet

    rng, application = np.random.default_rng(0), start_qt()
    brain = named("MEG", sfreq, N_CHANNELS, positions=tuple(map(tuple, helmet(N_CHANNELS))))
    noise = rng.standard_normal((round(sfreq * (seconds + 12)), N_CHANNELS), np.float32)
    spectrum = np.fft.rfft(noise, axis=0)
    spectrum[np.fft.rfftfreq(len(noise), 1 / sfreq) > 15] = 0  # as the default pipeline does
    noise = np.fft.irfft(spectrum, len(noise), axis=0)
    sent, began, frames = 0, None, set()

    def receive():
        nonlocal sent
        stop = int(sfreq * (10 + (time.perf_counter() - began if began else 0)))
        if stop > sent:
            part = noise[sent:stop]
            yield Rows(np.arange(sent, stop) / sfreq, part[:, :N_BANDS], part, part[:, ::-1])
        if stop // sfreq > sent // sfreq:
            r = rng.uniform(0, 0.3, N_CHANNELS)
            yield from (ScorePoint(stop / sfreq, r, r / 3), Standing(r, r > 0.2))
        sent = stop

    class Counter(QObject):
        def eventFilter(self, _, event):
            if event.type() == QEvent.Type.Paint:
                frames.add(window.scene.now)
            return False

    window, lags = Window(receive, remember=False), np.arange(64) / sfreq
    setup = Setup("live", "", brain, named("band", sfreq, N_BANDS), lags)
    coef = rng.standard_normal((N_CHANNELS, N_BANDS, 64)).cumsum(axis=2)
    window.take([setup, Weights(np.arange(N_CHANNELS), coef)])
    window.scene.n_rows = 16
    window.show()
    window.tick()
    application.processEvents()
    window.panels[1].canvas.viewport().installEventFilter(counter := Counter())
    QTimer.singleShot(round(1e3 * seconds), window.close)
    began, cpu = time.perf_counter(), time.process_time()
    application.exec()
    counter.deleteLater()
    return len(frames) / seconds, 100 * (time.process_time() - cpu) / seconds


def engine_latency(seconds=20):
    """The p99 in ms per piece of 10 ms, before and after a viewer is attached."""
    from neurill.gui.viewer import Viewer
    from neurill.workflows.live.attachments import window
    from neurill.workflows.live.session import Session

    online, n = w7(), 100 * seconds
    with Viewer() as viewer, Session(online) as session:

        def step(meg, audio):
            session.push("stimulus", audio)
            session.push("response", meg)

        viewer.is_seen()
        done = 0
        while online.state.kernel is None:
            paced(step, done, done := done + 10)
        without = paced(step, done, done + n)
        with window(viewer, session) as sink:
            session.sinks.append(sink)
            watched = paced(step, done + n, done + 2 * n)
        assert viewer.process.poll() is None
    return np.percentile(without, 99), np.percentile(watched, 99)


def save_an_hour(path):
    from neurill.cli import fit_runs
    from neurill.sinks.store.results import save_result
    from neurill.sources.formats.arrays import ArraySignal
    from neurill.sources.runs import Run

    rng, sizes = np.random.default_rng(0), {"response": N_CHANNELS, "stimulus": N_BANDS}
    sources = {
        role: ArraySignal(rng.standard_normal((360_000, n), np.float32), named(role, 100, n))
        for role, n in sizes.items()
    }
    runs = [Run(sources)]
    save_result(fit_runs(runs), path)


def opening(path):
    """Seconds from the command to a saved image of the whole window, and the exit."""
    command = [sys.executable, "-m", "neurill.cli", "view", path, "--screenshot", f"{path}.png"]
    began = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - began


def main():
    if not has_display():
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    heading("Viewer at 1280×800", "Measured", "Target")
    for sfreq in (100, 1000):
        rate, busy = frame_rate(sfreq)
        name = f"16 pairs of 306 channels, modelled at {sfreq} Hz"
        row(name, f"{rate:.0f} frames/s on {busy:.0f}% of a core", "50 frames/s")
    without, watched = engine_latency()
    row("The engine's p99, alone and watched", f"{without:.2f} and {watched:.2f} ms", "+1 ms")
    with tempfile.TemporaryDirectory() as folder:
        save_an_hour(path := Path(folder) / "hour.zarr")
        row("Opening a result of an hour", f"{warm(opening, path)} s", "2 s")
        row("The demo's first frame", f"{warm(first_frame, Path(folder))} s", "5 s")


if __name__ == "__main__":
    main()
