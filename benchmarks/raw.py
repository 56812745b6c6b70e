"""Raw recordings under the defaults: artefacts, the size and errors of kernels, and p-values.

The constants for artefacts were chosen on listeners 1, 4, 7 and 8, on `muse_erp` and on
simulations. Listeners 2 and 3, and the c-VEP recordings, took no part.
"""

import re
from collections import defaultdict

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.signal import lfilter

from neurill.engine import Encoder, Ridge
from neurill.sources import open_runs
from tests import raw

from .harness import DATA, heading, row

KINDS = [("movement",), ("pops",), ("blinks",), ("movement", "pops", "blinks")]


def added_artefacts(n_draws=4):
    print("Real EEG with simulated artefacts: the kernels' r with the clean ones, and their size\n")
    heading("Listener", *map(", ".join, KINDS), "The worst draw's r", "All, with --reject 0")
    for number in (1, 2, 3, 4, 7, 8):
        eeg, runs = raw.listener(DATA, number)

        def kernels(samples, runs=runs, **options):
            return raw.learned(runs(samples), **options).model.to_evoked().data

        clean, cells = kernels(eeg), []
        for kinds, reject in [*((own, None) for own in KINDS), (KINDS[-1], 0)]:
            draws = (raw.spoiled(np.random.default_rng(i), eeg, 64, kinds) for i in range(n_draws))
            found = [kernels(y, reject=reject) for y in draws]
            cells.append([(raw.likeness(k, clean)[0], k.std() / clean.std()) for k in found])
        *ours, kept = ["{:.3f}, {:.2f}".format(*own) for own in np.mean(cells, axis=1)]
        row(number, *ours, f"{np.min(cells[:-1], axis=(0, 1))[0]:.3f}", kept)


def headset():
    print("\nRaw headset EEG: r on the clean rows of a held-out run\n")
    heading("Session", "--reject 0", "The default", "Masked later, ridge", "Masked later")
    sessions, table = defaultdict(list), []
    for path in sorted(DATA.glob("muse_erp/*/*.fif.gz")):
        sessions[f"{path.parent.name} {re.split('_run', path.name)[0]}"].append(path)
    for name, paths in sessions.items():
        if len(paths) >= 3:
            runs = open_runs(paths)
            table.append(np.mean([held_out_run(runs, i) for i in range(len(runs))], axis=0))
            row(name, *(f"{r:.4f}" for r in table[-1]))
    row("mean", *(f"{r:.4f}" for r in np.mean(table, axis=0)))


def held_out_run(runs, held_out):
    """The reference masks each channel for 0.25 s around 5 robust SD of its whole filtered run."""
    x, y = zip(*map(raw.filtered, runs), strict=True)
    large = (np.abs(own) > 5 * 1.4826 * np.median(np.abs(own), axis=0) for own in y)
    masks = [maximum_filter1d(own, 51, axis=0) for own in large]
    others = [i for i in range(len(runs)) if i != held_out]
    models = [raw.learned([runs[i] for i in others], reject=own).model for own in (0, None)]
    masked = [x[i] for i in others], [y[i] * ~masks[i] for i in others]
    models += [Encoder(sfreq=100, solver=own).partial_fit(*masked) for own in (Ridge(1.0), None)]
    clean = np.where(masks[held_out].any(axis=1, keepdims=True), np.nan, y[held_out])
    return [model.correlate(x[held_out], clean).mean() for model in models]


def other_recordings():
    print("\nOther real recordings: mean held-out r, and the change in the kernels\n")
    heading("Recording", "--reject 0", "The default", "Left out of all (s)", "Change")
    ferret = [DATA / "ferret_a1" / name for name in ("psth.npz", "sounds.flac")]
    recordings = {"ferret_a1": (open_runs(ferret[:1], ferret[1:]), {"features": ["spectrogram"]})}
    for path in ["eeglab_sample/eeglab_data.set", "meg_sample/audvis_raw.fif"]:
        recordings[path] = open_runs([DATA / path]), {}
    recordings |= {path.stem: (open_runs([path]), {}) for path in sorted(DATA.glob("cvep/*.npz"))}
    for name, (runs, options) in recordings.items():
        kept, result = (raw.fitted(runs, reject=own, **options) for own in (0, None))
        scores = (f"{np.nanmean(own.scores.r):.3f}" for own in (kept, result))
        change = raw.distance(*(own.kernels[:, own.estimable] for own in (result, kept)))
        row(name, *scores, f"{result.trace.quality.artefact_seconds:.1f}", f"{change:.1%}")


def planted(n_draws=20):
    """In a real listener's EEG, to which the simulated stimulus is unrelated."""
    print("\nPlanted responses in real noise, with artefacts and a stray marker\n")
    heading("Stimulus", "Peak (µV)", "Size", "Truth within 1.96 errors", "Slope on new data")
    field = raw.field(16)
    for kind, size in [(kind, size) for kind in ("events", "envelope") for size in (1, 2, 5, 20)]:
        figures = []
        for seed in range(n_draws):
            rng = np.random.default_rng(seed)
            noise = raw.listener(DATA, 1 + seed % 8, 8)[0][:, ::4]
            noise, (old, new) = 6 * noise / noise.std(), np.split(np.arange(len(noise)), 2)
            (x, response), (new_x, new_response) = (simulated(rng, kind, len(old)) for _ in "ab")
            y = raw.spoiled(rng, noise[old], 64) + size * response * field
            result = raw.fitted(raw.run_of(1e-6 * y, x, 64, unit="V"))
            truth = 1e-6 * size * field[:, None] * raw.wave(result.model.times_)
            kernels, errors = result.kernels[:, -1], result.kernel_errors[:, -1]
            x, y = raw.filtered(raw.run_of(noise[new] + size * new_response * field, new_x, 64))
            prediction = 1e6 * result.model.predict(x)[:, result.responsive]
            slope = np.sum(prediction * y[:, result.responsive]), np.sum(prediction**2)
            covered = np.mean(np.abs(kernels - truth) < 1.96 * errors)
            figures.append([raw.likeness(kernels, truth)[1], covered, *slope])
        own, covered, product, power = np.mean(figures, axis=0)
        row(kind, size, f"{own:.2f}", f"{covered:.0%}", f"{product / power:.2f}")


def simulated(rng, kind, n_times):
    """A stimulus, and a response to it that peaks at about 1."""
    if kind == "events":
        times = raw.onsets(rng, n_times / 64)
        stimulus = raw.events(times, ["start"] + ["tone"] * (len(times) - 1))
        return stimulus, raw.evoked(times[1:], n_times, 64)
    stimulus = np.maximum(raw.slow_noise(rng, n_times, 1, 0.8), 0) / 3
    return stimulus, lfilter(raw.wave(np.arange(40) / 64), [1], stimulus, axis=0)


def calibration(n_draws=40):
    print("\nSimulated noise, with blinks after a share of the events: p < 0.05\n")
    heading("Share", "The default", "--reject 0")
    for share in (0, 0.3, 0.6, 1):
        runs = [raw.locked_blinks(seed, share) for seed in range(n_draws)]
        p = [[raw.learned(run, reject=own).model.scores_.p for run in runs] for own in (None, 0)]
        row(share, *(f"{np.mean(np.less(own, 0.05)):.1%}" for own in p))


def main():
    added_artefacts()
    headset()
    other_recordings()
    planted()
    calibration()


if __name__ == "__main__":
    main()
