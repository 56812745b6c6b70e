"""The sequential test: false alarms on simulated noise, and times to detection on real EEG."""

import numpy as np
from scipy import signal

from neurill.engine.models.solvers.ridge import Ridge
from neurill.engine.online.engine import OnlineEngine
from neurill.engine.pipeline.defaults import Choices, default_pipeline
from neurill.engine.streams import Chunk, Stream

from .harness import DATA, heading, row

SFREQ = 64.0


def listen(trials, **choices):
    """The final `Score` of (stimulus, response) trials under the default pipeline."""
    streams = {
        role: Stream(role, SFREQ, tuple(map(str, range(x.shape[1]))))
        for role, x in zip(("stimulus", "response"), trials[0], strict=True)
    }
    online = OnlineEngine(default_pipeline(streams, Choices(**choices)), streams)
    for trial in trials:
        for role, x in zip(streams, trial, strict=True):
            online.push(role, Chunk.regular(x, SFREQ))
        online.end_run()
    return online.state.score


def null_recording(seed, seconds=120, n_channels=8):
    """Slow features, and unrelated noise that is slow, heavy-tailed and shared among channels."""
    rng, n = np.random.default_rng(seed), round(seconds * SFREQ)
    stimulus = np.abs(signal.lfilter([1], [1, -0.9], rng.standard_normal((n, 1)), axis=0))
    shocks = rng.standard_t(3, (n, n_channels)) @ (1 + rng.standard_normal((n_channels,) * 2))
    return [(stimulus, signal.lfilter([1], [1, -0.97], shocks, axis=0))]


def speech(path):
    with np.load(path) as file:
        return [(file["envelope"], eeg.astype(np.float32)) for eeg in file["eeg"]]


def mismatched(trials, seed):
    """Real noise: each trial gets the envelope backwards, from a random point."""
    rng = np.random.default_rng(seed)
    return [(np.roll(x[::-1], rng.integers(len(x)), axis=0), eeg) for x, eeg in trials]


def false_alarms(name, scores):
    r = [score.r.mean() for score in scores]
    fired = sum(score.detected is not None for score in scores)
    row(name, f"{fired} of {len(r)}", f"{np.mean(r):.4f} ± {np.std(r) / np.sqrt(len(r)):.4f}")


def main():
    paths = sorted((DATA / "speech_eeg").glob("s*.npz"))
    heading("Null recordings, read every second", "Fired", "Mean r")
    for name, band in [("Simulated, 120 s, 1–8 Hz", (1, 8)), ("The same, unfiltered", (0, 0))]:
        options = {"solver": Ridge(1.0), "band": band}
        false_alarms(name, [listen(null_recording(seed), **options) for seed in range(200)])
    if not paths:
        return
    scores = [listen(mismatched(speech(path), seed)) for seed, path in enumerate(paths * 3)]
    false_alarms("Real EEG, 500 s, wrong envelope", scores)
    print()
    heading("Listener (500 s)", "Detected after", "p", "Channels", "Mean r")
    for path in paths:
        score = listen(speech(path))
        when = f"{score.detected:.0f} s" if score.detected else "never"
        row(path.stem, when, f"{score.p:.1g}", score.responsive.sum(), f"{score.r.mean():.3f}")


if __name__ == "__main__":
    main()
