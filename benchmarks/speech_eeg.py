"""Real EEG: neurill's defaults beside tuned mTRFpy on the same splits, and `neurill fit`.

All ten trials repeat one stimulus, so time is held out: each fifth of every trial in turn, with a
second left out on either side. Both tools get the same 1-8 Hz data, and mTRFpy tunes its penalty
by holding out each of the other fifths.
"""

import io
import json
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
from mtrf import TRF
from scipy import signal

from neurill.cli.main import main as neurill_command
from neurill.engine import AdaptiveRidge, Boosting, Decoder, Encoder, Ridge

from .harness import DATA, heading, row
from .trf import mean_r

SFREQ, FIFTH = 64, 640
SOLVERS = ("ridge", "adaptive", "boosting")
LAGS = {False: (-0.1, 0.5), True: (0, 0.25)}


def load(path):
    sos = signal.butter(2, [1, 8], "band", fs=SFREQ, output="sos")
    with np.load(path) as file:
        eeg = signal.sosfiltfilt(sos, file["eeg"].astype(float), axis=1)
        envelope = signal.sosfiltfilt(sos, file["envelope"].astype(float), axis=0)
    return np.broadcast_to(envelope / envelope.std(), (*eeg.shape[:2], 1)), eeg / eeg.std()


def training_spans(k):
    spans = [(0, k * FIFTH - SFREQ), ((k + 1) * FIFTH + SFREQ, 5 * FIFTH)]
    return [slice(*span) for span in spans if span[1] > span[0]]


def neurill(x, y, k, backward, solver=None):
    held_out = np.full((x.shape[1], 1), np.nan)
    for span in training_spans(k):
        held_out[span] = 0
    model = (Decoder if backward else Encoder)(*LAGS[backward], SFREQ, solver=solver)
    return model.partial_fit(x + held_out, y + held_out).predict


def mtrfpy(x, y, k, backward):
    """Each remaining fifth, over all repeats, is one trial of its cross-validation."""
    kept = np.zeros(x.shape[1], dtype=bool)
    for span in training_spans(k):
        kept[span] = True
    fifths = [kept & (np.arange(len(kept)) // FIFTH == j) for j in range(5) if j != k]
    x, y = ([np.vstack(side[:, rows]) for rows in fifths] for side in (x, y))
    model, sides = TRF(direction=-1 if backward else 1), (y, x) if backward else (x, y)
    model.train(*sides, SFREQ, *LAGS[backward], list(np.logspace(-2, 6, 9)), verbose=False)
    return lambda x: model.predict(**{"response" if backward else "stimulus": list(x)})


def held_out_r(tool, envelope, eeg, backward, **options):
    x, y = (eeg, envelope) if backward else (envelope, eeg)
    scores = []
    for k in range(5):
        rows = slice(k * FIFTH, (k + 1) * FIFTH)
        scores.append(mean_r(y[:, rows], tool(x, y, k, backward, **options)(x[:, rows])))
    return np.mean(scores)


def command(path, backward, solver):
    arguments = ["fit", "--response", str(path), "--solver", solver, "--band", "1", "8", "--json"]
    arguments += ["--backward", "--tmin", "0", "--tmax", "0.25"] * backward
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        neurill_command(arguments)
    return np.mean(json.loads(out.getvalue())["r"])


def main():
    for backward in (False, True):
        print("\nBackward\n" if backward else "Forward, mean over channels\n")
        heading(
            "Listener", "mTRFpy", "Ridge", "Adaptive", "Boosting", *(f"`fit`, {s}" for s in SOLVERS)
        )
        table = []
        for path in sorted((DATA / "speech_eeg").glob("*.npz")):
            data = (*load(path), backward)
            table.append(
                [
                    held_out_r(mtrfpy, *data),
                    held_out_r(neurill, *data, solver=Ridge()),
                    held_out_r(neurill, *data, solver=AdaptiveRidge()),
                    held_out_r(neurill, *data, solver=Boosting()),
                    *(command(path, backward, solver) for solver in SOLVERS),
                ]
            )
            row(path.stem, *(f"{r:.4f}" for r in table[-1]))
        row("mean", *(f"{r:.4f}" for r in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
