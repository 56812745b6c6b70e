"""Ridge on simulations of many shapes, beside the peers, measured as `trf` measures.

neurill runs twice: on the peers' grid of penalties, and with its default solver. Arguments filter
the rows: `python -m benchmarks.shapes decoder`.
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np

from .trf import W1, W2, Workload, fftrf, mtrfpy, neurill, race


@dataclass(frozen=True)
class Single(Workload):
    def simulate(self, n_trials, seed):
        return [[a.astype("f") for a in side] for side in super().simulate(n_trials, seed)]


@dataclass(frozen=True)
class Gappy(Workload):
    """Trials of uneven length, as the peers need a recording with many gaps to be cut."""

    def simulate(self, n_trials, seed):
        shortest = round(0.5 * self.seconds * self.sfreq)
        lengths = np.random.default_rng(seed).integers(shortest, 2 * shortest, n_trials)
        sides = super().simulate(n_trials, seed)
        return [[a[:n] for a, n in zip(side, lengths, strict=True)] for side in sides]


def fixed(tool, work, x, y):
    return tool(work, x, y, alphas=np.ones(1))


OWN = {"neurill": neurill, "neurill, default": partial(neurill, alphas=None)}
FFTRF = {"ffTRF, 2 jobs": partial(fftrf, n_jobs=2)}
BOTH = OWN | FFTRF | {"mTRFpy": mtrfpy}
FIXED = {name: partial(fixed, BOTH[name]) for name in ("neurill", *FFTRF, "mTRFpy")}
RACES = {
    "1 feature, 1 channel": (Workload(5, 60, 100, 1, 1, -0.1, 0.5), BOTH),
    "1 feature, 64 channels": (Workload(10, 60, 128, 1, 64, -0.1, 0.5), BOTH),
    "the same in float32": (Single(10, 60, 128, 1, 64, -0.1, 0.5), BOTH),
    "128 features": (Workload(5, 120, 100, 128, 16, 0, 0.3), OWN | FFTRF),
    "5,000 source points": (Workload(5, 20, 100, 2, 5000, -0.1, 0.5), BOTH),
    "1,000 trials of 2 s": (Workload(1000, 2, 100, 4, 64, 0, 0.3), BOTH),
    "300 gaps": (Gappy(300, 6, 100, 8, 64, -0.1, 0.5), BOTH),
    "1,021 lags": (Workload(5, 60, 2000, 1, 4, -0.01, 0.5), OWN | FFTRF),
    "W2 decoder": (W2, OWN | FFTRF),
    "decoder, 306 channels × 50 lags": (Workload(5, 120, 100, 1, 306, 0, 0.49, True), OWN | FFTRF),
    "one penalty, 1 feature": (Workload(10, 60, 128, 1, 64, -0.1, 0.5), FIXED),
    "one penalty, W1": (W1, FIXED),
}


def main(words=()):
    race(RACES, words)


if __name__ == "__main__":
    main(sys.argv[1:])
