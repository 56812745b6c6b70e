"""Recordings as labs have them: planted responses in slow noise, with artefacts."""

import numpy as np
from scipy import signal

from neurill.engine import Choices, Engine, Events, Stream, default_pipeline
from neurill.engine.frontend import Frontend
from neurill.sources import Run
from neurill.sources.base import EventList
from neurill.sources.formats.arrays import ArraySignal
from neurill.sources.runs import common_streams


def run_of(response, stimulus, sfreq, kind="eeg", unit=""):
    n = response.shape[1]
    brain = Stream("brain", sfreq, tuple(f"c{i}" for i in range(n)), (kind,) * n, (unit,) * n)
    if isinstance(stimulus, Events):
        source = EventList.named("events", stimulus)
    else:
        names = tuple(f"x{i}" for i in range(stimulus.shape[1]))
        source = ArraySignal(stimulus, Stream("sound", sfreq, names))
    return Run({"response": ArraySignal(response, brain), "stimulus": source})


def learned(runs, *, seconds=None, **choices):
    """An engine with the default pipeline, which has taken the runs in pieces of `seconds`."""
    runs = runs if isinstance(runs, list) else [runs]
    streams = common_streams(runs)
    engine = Engine(default_pipeline(streams, Choices(**choices)), streams)
    for run in runs:
        engine.run(run.deliveries(engine.frontend.inputs, seconds=seconds))
    return engine


def fitted(runs, **options):
    return learned(runs, **options).result()


def filtered(run):
    """The features and the response as the default pipeline prepares them, with their artefacts."""
    streams = common_streams([run])
    front = Frontend(default_pipeline(streams, Choices(reject=0)), streams)
    rows = [own for piece in run.deliveries(front.inputs) for own in front.push(*piece)]
    y, x, _ = (
        np.vstack(side) for side in zip(*map(front.split, rows + front.flush()), strict=True)
    )
    return x, y


def events(onsets, labels="tone", durations=0.0):
    labels = [labels] * len(onsets) if isinstance(labels, str) else list(labels)
    return Events(np.asarray(onsets, float), np.zeros(len(onsets)) + durations, labels)


def onsets(rng, seconds, shortest=0.5, longest=1.2):
    times = np.cumsum(rng.uniform(shortest, longest, int(seconds / shortest)))
    return times[times < seconds - 1]


def slow_noise(rng, n_times, n_channels, memory=0.9):
    noise = signal.lfilter([1], [1, -memory], rng.standard_normal((n_times, n_channels)), axis=0)
    return noise * np.sqrt(1 - memory**2)


def wave(t):
    """A response with a peak of about 1 at 0.1 s, and a trough after it."""
    return np.exp(-0.5 * ((t - 0.1) / 0.025) ** 2) - 0.6 * np.exp(-0.5 * ((t - 0.2) / 0.04) ** 2)


def field(n_channels):
    return np.cos(np.arange(n_channels) / 2)


def evoked(times, n_times, sfreq):
    """`wave` after each of the times, (n_times, 1)."""
    out, t = np.zeros(n_times), np.arange(n_times) / sfreq
    for onset in times:
        near = slice(max(int((onset - 0.1) * sfreq), 0), int((onset + 0.8) * sfreq))
        out[near] += wave(t[near] - onset)
    return out[:, None]


def blinks(rng, times, n_times, sfreq):
    """A wave of 0.25 to 0.4 s and a height of about 1 from each of the times, (n_times, 1)."""
    out = np.zeros(n_times + int(sfreq))
    for start in np.rint(np.asarray(times) * sfreq).astype(int):
        length = int(rng.uniform(0.25, 0.4) * sfreq)
        out[start : start + length] += rng.uniform(0.75, 1.25) * np.hanning(length)
    return out[:n_times, None]


def spoiled(rng, eeg, sfreq, kinds=("movement", "pops", "blinks")):
    """(n_times, n_channels) with 3 s of movement, twelve pops, or a blink every 4 s."""
    out, (n_times, n_channels), sfreq = eeg.copy(), eeg.shape, int(sfreq)
    size = np.median(eeg.std(axis=0))
    if "movement" in kinds:
        start, taper = rng.integers(n_times - 3 * sfreq), signal.windows.tukey(3 * sfreq, 0.2)
        sources = slow_noise(rng, 3 * sfreq, 6) * taper[:, None]
        out[start : start + 3 * sfreq] += 16 * size * sources @ rng.normal(size=(6, n_channels))
    for _ in range(12 * ("pops" in kinds)):
        start, decay = rng.integers(n_times - 2 * sfreq), np.exp(-5 * np.arange(2 * sfreq) / sfreq)
        out[start : start + 2 * sfreq, rng.integers(n_channels)] += 100 * size * decay
    if "blinks" in kinds:
        times = rng.uniform(0, n_times / sfreq - 1, n_times // (4 * sfreq))
        reach = np.exp(-5 * rng.permutation(n_channels) / n_channels)
        out += 22 * size * blinks(rng, times, n_times, sfreq) * reach
    return out


def locked_blinks(seed, share, seconds=120):
    """16 channels without a response, of someone who blinks after this share of the events."""
    rng, n = np.random.default_rng(seed), 100 * seconds
    times = onsets(rng, seconds, 0.8, 1.6)
    after = times[rng.random(len(times)) < share]
    lids = 150 * blinks(rng, after + rng.normal(0.2, 0.04, len(after)), n, 100)
    eeg = 10 * slow_noise(rng, n, 16) + lids * np.exp(-np.arange(16) / 4) + 2000
    return run_of(1e-6 * eeg, events(times), 100, unit="V")


def listener(data, number, n_trials=10):
    """Real EEG as (n_times, 64) at 64 Hz, and a function that makes its trials into runs."""
    with np.load(data / "speech_eeg" / f"s{number}.npz") as file:
        eeg, envelope = file["eeg"][:n_trials].astype(float), file["envelope"].astype(float)

    def runs(samples):
        return [run_of(trial, envelope, 64) for trial in np.split(samples, n_trials)]

    return np.concatenate(eeg), runs


def likeness(kernels, truth):
    """Their correlation, and the slope of the kernels on the truth."""
    a, b = np.ravel(kernels), np.broadcast_to(truth, kernels.shape).ravel()
    return np.corrcoef(a, b)[0, 1], a @ b / (b @ b)


def distance(kernels, other):
    return np.linalg.norm(kernels - other) / np.linalg.norm(other)
