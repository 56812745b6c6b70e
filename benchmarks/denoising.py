"""Denoising beside meegkit: 157 sensors and 3 references, 60 s at 1 kHz, simulated.

Each step learns from all 60 s and cleans them. The error is the power of what differs from the
planted brain signal, as a share of that signal's.
"""

import contextlib
import io
import timeit

import numpy as np
from meegkit import dss, sns, tspca
from scipy.signal import lfilter

from neurill.engine import Chunk, Stream
from neurill.engine.denoising import SNS, TSPCA, repeatable_components

SFREQ, N_TIMES, N_CHANNELS, N_REPEATS, SHIFT = 1000, 60_000, 157, 4, 10


def simulate():
    rng = np.random.default_rng(0)
    sources = lfilter([0.3], [1, -0.95], rng.standard_normal((N_TIMES, 30)), axis=0)
    sources[:, 0] = np.tile(sources[: N_TIMES // N_REPEATS, 0], N_REPEATS)
    brain = sources @ rng.standard_normal((30, N_CHANNELS)) / 5
    quiet = brain + 0.5 * rng.standard_normal(brain.shape)
    room = lfilter([3], [1, -0.9], rng.standard_normal((N_TIMES + 8, 3)), axis=0)
    # The noise only lags the references here, as meegkit's shifts reach to one side.
    noisy = quiet + np.hstack([room[:-8], room[4:-4]]) @ rng.standard_normal((6, N_CHANNELS))
    return sources[:, 0], brain, quiet, noisy, room[8:]


def clean(stage, data, n_references=0):
    types = ("mag",) * N_CHANNELS + ("ref_meg",) * n_references
    processor = stage.bind(Stream("MEG", SFREQ, tuple(map(str, range(len(types)))), types))
    return processor.push(Chunk.regular(data, SFREQ)) + processor.flush()


def timed(job):
    """The quickest of eight runs, as fresh memory slows the first few, and the outcome."""
    with contextlib.redirect_stdout(io.StringIO()):
        return min(timeit.repeat(job, number=1, repeat=8)), job()


def error(cleaned, truth):
    if isinstance(cleaned, list):
        cleaned = np.concatenate([chunk.data for chunk in cleaned])
    if truth.ndim == 1:  # a component has no scale
        return 1 / np.corrcoef(cleaned.ravel(), truth)[0, 1] ** 2 - 1
    inner = slice(4 * SHIFT, N_TIMES - 4 * SHIFT)
    difference = cleaned.reshape(len(cleaned), -1)[inner] - truth[inner]
    return difference.var(axis=0).sum() / truth.var(axis=0).sum()


def main():
    source, brain, quiet, noisy, references = simulate()
    both = np.hstack([noisy, references])
    repeats = quiet.reshape(N_REPEATS, -1, N_CHANNELS)
    stacked = np.ascontiguousarray(repeats.transpose(1, 2, 0))
    steps = {
        "TSPCA, 21 shifts": (
            lambda: clean(TSPCA(SHIFT / SFREQ, calibration=60), both, 3),
            lambda: tspca.tsr(noisy, references, shifts=np.arange(2 * SHIFT + 1))[0],
            brain,
        ),
        "SNS, all neighbours": (
            lambda: clean(SNS(calibration=60), quiet),
            lambda: sns.sns(quiet)[0],
            brain,
        ),
        "DSS, 4 repeats": (
            lambda: quiet @ repeatable_components(repeats).filters[:, 0],
            lambda: quiet @ dss.dss1(stacked)[0][:, 0],
            source,
        ),
    }
    print("| Step | neurill (s) | meegkit (s) | Ratio | neurill error | meegkit error |")
    print("|---|---|---|---|---|---|")
    for name, (ours, theirs, truth) in steps.items():
        (own, a), (peer, b) = timed(ours), timed(theirs)
        errors = f"{error(a, truth):.4f} | {error(b, truth):.4f}"
        print(f"| {name} | {own:.3f} | {peer:.3f} | {peer / own:.1f}× | {errors} |")


if __name__ == "__main__":
    main()
