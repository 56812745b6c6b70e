"""Each stage beside the fastest peer that does its job, on shapes that nothing was tuned to.

    python -m benchmarks.stages [WORD...]    # only the jobs whose names hold one of these

Filters are designed beforehand on both sides. neurill's time includes finding the invalid samples
and labelling the output with its times, which no peer does.
"""

import sys
import warnings
from functools import partial
from time import perf_counter

import mne
import numpy as np
import pandas as pd
from nilearn.glm.first_level import make_first_level_design_matrix, run_glm
from nilearn.signal import clean
from scipy import ndimage, signal, sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from neurill.engine import Chunk, Events, Stream
from neurill.engine.decoding import LinearSVM, PenalizedLDA, TrialRecipe
from neurill.engine.features import Envelope, Filterbank, Onsets, Smooth
from neurill.engine.features.words import Embed
from neurill.engine.fmri import Detrend, Realign, SliceTiming, Volume, ZScore
from neurill.engine.geometry import Grid
from neurill.engine.semantics import cooccurrence_counts
from neurill.engine.stages import Chain, FIRFilter, IIRFilter, Notch, Rereference, Resample

from .harness import heading, row

SFREQ, AUDIO, TR = 1000, 44_100, 2.0
BINOMIAL = stats.binom.pmf(np.arange(17), 16, 0.5)
RNG = np.random.default_rng(0)


def noise(*shape, dtype="f8"):
    return RNG.standard_normal(shape, dtype)


def shown(x):
    return " × ".join(f"{n:,}" for n in x.shape) + f", {x.dtype}"


def stream_of(x, sfreq, kind="eeg"):
    return Stream("x", sfreq, tuple(map(str, range(x.shape[-1]))), (kind,) * x.shape[-1])


def staged(x, sfreq, *stages, stream=None):
    """The job of passing (n_times, n_channels), or trials of that shape, through the stages."""
    chain, trials = Chain(stages, stream or stream_of(x, sfreq)), x if x.ndim == 3 else [x]

    def job():
        chunks = (Chunk.regular(trial, sfreq, segment=i) for i, trial in enumerate(trials))
        return [chain.push(chunk) for chunk in chunks], chain.flush()

    return job


def filters():
    shapes = [(5000, 8), (600_000, 1), (30_000, 70), (2500, 1200), (100, 1500, 16)]
    for x in (noise(*shape, dtype="f4" if shape[-1] > 1000 else "f8") for shape in shapes):
        yield from _filters(x, np.ascontiguousarray(x.swapaxes(-1, -2)))


def _filters(x, turned):
    """The peers get the channels first, as they like them."""
    double, info = turned.astype(float), mne.create_info(x.shape[-1], SFREQ, "eeg")

    butter = signal.butter(4, (1, 30), "band", fs=SFREQ, output="sos")
    notches = np.array([np.concatenate(signal.iirnotch(f, f, fs=SFREQ)) for f in (50, 100, 150)])

    def fir(band, n_taps):
        taps = signal.firwin(n_taps, band, pass_zero=np.isscalar(band), fs=SFREQ)
        return partial(signal.oaconvolve, turned, np.array(taps, ndmin=x.ndim), "same", axes=-1)

    def resample(up, down):
        taps = signal.firwin(12 * down + 1, 1 / down, window=("kaiser", 6))  # as long as ours
        return partial(signal.resample_poly, turned, up, down, -1, taps.astype(x.dtype))

    def average():
        kind = mne.EpochsArray if x.ndim == 3 else mne.io.RawArray
        return kind(double.copy(), info).set_eeg_reference()

    filtered = partial(mne.filter.filter_data, double, SFREQ)
    jobs = {
        "FIR 2–30 Hz": (FIRFilter(2, 30), fir((2, 30), 1651), partial(filtered, 2, 30)),
        "FIR below 100 Hz": (FIRFilter(None, 100), fir(100, 133), partial(filtered, None, 100)),
        "IIR 1–30 Hz": (IIRFilter(1, 30), partial(signal.sosfilt, butter, turned), None),
        "Notch": (Notch(50), partial(signal.sosfilt, notches, turned), None),
        "Resample to 100 Hz": (Resample(100), resample(1, 10), None),
        "Resample to 128 Hz": (Resample(128), resample(16, 125), None),
        "Re-reference": (Rereference(), None, average if x.shape[-1] > 1 else None),
    }
    for name, (stage, *rivals) in jobs.items():
        if peers := {key: job for key, job in zip(("SciPy", "MNE"), rivals, strict=True) if job}:
            yield name, shown(x), staged(x, SFREQ, stage), peers


def sounds():
    for x in noise(2 * AUDIO, 1), noise(20 * AUDIO, 1, dtype="f4"):
        yield from _sounds(x)
    for x in noise(5000, 1), noise(60_000, 32):
        yield (
            "Onsets",
            shown(x),
            staged(x, 500, Smooth(16), Onsets()),
            {"SciPy": partial(_rises, x)},
        )


def _sounds(x):
    triangle = signal.windows.triang(2 * 441 + 1).astype(x.dtype)
    edges, lags = np.geomspace(143, 2400, 11)[:, None], np.arange(-500, 501) / AUDIO
    taps = np.sinc(lags * np.diff(edges, axis=0)) * np.hamming(1001)
    taps = taps * np.exp(1j * np.pi * lags * (edges[1:] + edges[:-1]))

    def envelope():
        return signal.resample_poly(np.abs(x[:, 0]), 5, 441, window=triangle)

    def bank():
        return [np.abs(signal.oaconvolve(x[:, 0], own, "same")[::44]) for own in taps]

    yield "Envelope", shown(x), staged(x, AUDIO, Envelope()), {"SciPy": envelope}
    yield "FIR filterbank", shown(x), staged(x, AUDIO, Filterbank()), {"SciPy": bank}


def _rises(x):
    smooth = ndimage.convolve1d(x, BINOMIAL, axis=0)
    return np.gradient(smooth, 1 / 500, axis=0).clip(0)


def words():
    yield _lanczos(2000, 25)
    yield _lanczos(10_000, 985)
    yield _cooccurrence(20_000, 500, 100)
    yield _cooccurrence(500_000, 5000, 985)


def _lanczos(n_words, n_dimensions):
    vocabulary = {f"word{i}": vector for i, vector in enumerate(noise(1000, n_dimensions))}
    onsets, labels = 0.35 * np.arange(n_words), RNG.choice([*vocabulary], n_words).tolist()
    events, stage = Events(onsets, 0 * onsets, labels, until=onsets[-1]), Embed.of(vocabulary)

    def ours():
        processor = stage.bind(Stream("words", 1 / TR, (), kind="events"))
        return processor.push(events), processor.flush()

    def dense():
        u = np.arange(onsets[-1] / TR)[:, None] - onsets / TR
        return np.sinc(u) * np.sinc(u / 3) * (np.abs(u) < 3) @ [vocabulary[w] for w in labels]

    return "Words by Lanczos", f"{n_words:,} × {n_dimensions}", ours, {"NumPy": dense}


def _cooccurrence(n_tokens, n_words, n_basis):
    known = [f"word{i}" for i in range(n_words)]
    text = [f"word{i}" for i in RNG.zipf(1.2, n_tokens)]

    def shifted():
        numbers = {word: i for i, word in enumerate(known)}
        codes = np.array([numbers.get(word, n_words) for word in text])
        marks = sparse.eye_array(n_words + 1, format="csr")[codes]
        near = sparse.diags_array([1.0] * 30, offsets=np.r_[-15:0, 1:16], shape=(n_tokens,) * 2)
        return (marks.T @ (near.tocsr() @ marks[:, :n_basis])).toarray()

    ours = partial(cooccurrence_counts, [text], known, known[:n_basis])
    return "Co-occurrence", f"{n_tokens:,} words", ours, {"SciPy": shifted}


def volumes():
    for x in noise(360, 6), noise(300, 12_000, dtype="f4"):
        yield from _drift(x)
    yield from _volumes((20, 20, 12), 10)
    yield from _volumes((64, 64, 30), 6)


def _drift(x):
    def savgol():
        return stats.zscore(x - signal.savgol_filter(x, 61, 2, axis=0))

    peers = {
        "SciPy": savgol,
        "nilearn": partial(clean, x, t_r=TR, high_pass=1 / 120, filter="cosine"),
    }
    yield "Detrend and z-score", shown(x), staged(x, 1 / TR, Detrend(), ZScore()), peers


def _volumes(shape, n_moved):
    times = np.arange(shape[2]) * TR / shape[2]
    grid = Grid(shape, np.diag([3.0, 3, 3, 1]), tuple(times))
    stream, size = Stream("bold", 1 / TR, grid.names(), grid=grid), " × ".join(map(str, shape))
    x = noise(40, stream.n_channels, dtype="f4")

    def slices():
        u = np.arange(-3, 3) + times[:, None] / TR
        pairs = zip(np.split(x, len(u), axis=1), np.sinc(u) * np.sinc(u / 3), strict=True)
        return np.hstack([ndimage.correlate1d(own, taps, axis=0) for own, taps in pairs])

    ours = staged(x, 1 / TR, SliceTiming(), stream=stream)
    yield "Slice timing", f"{len(x)} of {size}", ours, {"SciPy": slices}
    head = ndimage.gaussian_filter(noise(*shape, dtype="f4"), 2) + 1
    shifts = 0.1 * noise(n_moved, 3)
    moved = [ndimage.shift(head, by, order=1, mode="nearest") for by in shifts]
    rows, stage = np.array([v.ravel("F") for v in moved]), Realign.to(Volume(head, grid.matrix))

    def resliced():
        return [ndimage.affine_transform(v, np.eye(3) + 1e-3, 0.1) for v in moved]

    peers = {"SciPy, given the motion": resliced}
    yield "Motion", f"{n_moved} of {size}", staged(rows, 1 / TR, stage, stream=stream), peers


def trials():
    yield _glm(noise(120, 500), 8)
    yield _glm(noise(400, 10_000, dtype="f4"), 60)
    yield _epochs(noise(20_000, 8), 60)
    yield _epochs(noise(120_000, 40), 1000)
    yield from _classifiers(60, 300, 2)
    yield from _classifiers(200, 4000, 5)


def _collected(recipe, x, sfreq, events):
    stream = stream_of(x, sfreq)
    return lambda: recipe.bind(stream).collect([[events, Chunk.regular(x, sfreq)]])


def _glm(x, n):
    times, onsets = TR * np.arange(len(x)), np.linspace(10, TR * len(x) - 30, n)
    events = Events(onsets, np.full(n, 2.0), [f"trial{i}" for i in range(n)])
    table = pd.DataFrame({"onset": onsets, "duration": 2.0, "trial_type": events.labels})

    def peer():
        design = make_first_level_design_matrix(times, table, "spm", high_pass=1 / 128)
        return run_glm(x, design.to_numpy(), noise_model="ols")

    ours = _collected(TrialRecipe("glm"), x, 1 / TR, events)
    return "GLM", f"{n} trials of {shown(x)}", ours, {"nilearn": peer}


def _epochs(x, n):
    starts = np.linspace(100, len(x) - 200, n).astype(int)
    events = Events(starts / 100, np.zeros(n), ["go"] * n)
    raw = mne.io.RawArray(x.T.copy(), mne.create_info(x.shape[1], 100, "eeg"))
    table = np.column_stack([starts, 0 * starts, 0 * starts + 1])
    peer = partial(mne.Epochs, raw, table, tmin=0, tmax=0.6, baseline=None, preload=True)
    ours = _collected(TrialRecipe("epochs"), x, 100, events)
    return "Epochs", f"{n:,} of {shown(x)}", ours, {"MNE": peer}


def _classifiers(n_trials, n_features, n_classes):
    y = np.arange(n_trials) % n_classes
    x = noise(n_trials, n_features) + 0.2 * noise(n_classes, n_features)[y]
    size = f"{n_classes} classes, {shown(x)}"
    for name, kind in [("Linear SVM", "ovr"), ("Crammer–Singer", "crammer_singer")]:
        svm = LinearSVC(loss="hinge", multi_class=kind, tol=0.01, class_weight="balanced")
        ours, peer = LinearSVM(crammer_singer=kind != "ovr"), make_pipeline(StandardScaler(), svm)
        yield name, size, partial(ours.fit, x, y), {"scikit-learn": partial(peer.fit, x, y)}
    peers = {"scikit-learn, no penalty": partial(LinearDiscriminantAnalysis().fit, x, y)}
    yield "Penalised LDA", size, partial(PenalizedLDA(n_features**-0.5).fit, x, y), peers


def quickest(jobs, seconds=0.25):
    """Each one's least time, taken in turns so that all meet the same machine."""
    best, rounds, end = np.full(len(jobs), np.inf), 0, perf_counter() + seconds
    while rounds < 2 or perf_counter() < end:
        for i, job in enumerate(jobs):
            start = perf_counter()
            job()
            best[i] = min(best[i], perf_counter() - start)
        rounds += 1
    return best


def main(*wanted):
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    heading("Job", "Input", "neurill (ms)", "Fastest peer", "Its time (ms)", "Ratio")
    for group in filters, sounds, words, volumes, trials:
        for name, size, ours, peers in group():
            if not wanted or any(word.lower() in name.lower() for word in wanted):
                own, *others = 1e3 * quickest([ours, *peers.values()])
                time, peer = min(zip(others, peers, strict=True))
                row(name, size, f"{own:.2f}", peer, f"{time:.2f}", f"{time / own:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
