import csv
import json
import pickle

import mne
import numpy as np
import pytest
from containers import cell, save_mat

from neurill.cli import fit, fit_study
from neurill.cli.main import main
from neurill.sources import load_result

NAMES = ["Cz", "=SUM(A1)", "Pz"]
LAGS = np.arange(16) / 50
KERNEL = np.exp(-0.5 * ((LAGS - 0.1) / 0.03) ** 2) - 0.7 * np.exp(-0.5 * ((LAGS - 0.2) / 0.03) ** 2)
QUICK = "--tmin", 0, "--tmax", 0.3, "--band", 0, 0


def listen(seed, n=1500, noise=2.0):
    """A stimulus at 50 Hz, and three channels of which the last is deaf."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(n)
    return x, np.outer(np.convolve(x, KERNEL)[:n], [1, -1, 0]) + rng.normal(0, noise, (n, 3))


def save(path, seed, order=(0, 1, 2), **options):
    x, y = listen(seed, **options)
    path.parent.mkdir(exist_ok=True)
    np.savez(path, stimulus=x, eeg=y[:, order], sfreq=50, ch_names=[NAMES[i] for i in order])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "étude [1] à part").mkdir()
    return folder


def test_a_group_gets_results_a_table_and_clusters(neurill, home):
    for i in range(1, 8):
        save(home / f"é {i}.npz", i, order=np.roll([0, 1, 2], i))
    out = home / "résultats"
    group = neurill("fit", "--response", home / "é {subject}.npz:eeg", *QUICK, "--out", out)
    assert [*group["subjects"]] == [*"1234567"] and not group["failed"]
    alone = neurill("fit", "--response", home / "é 3.npz", *QUICK)
    assert group["subjects"]["3"] == alone
    assert load_result(out / "sub-3.zarr").scores.r.tolist() == alone["r"]
    rows = [*csv.DictReader((out / "scores.csv").read_text("utf-8-sig").splitlines())]
    own = {row["channel"]: float(row["r"]) for row in rows if row["subject"] == "sub-3"}
    assert len(rows) == 21 and own == dict(zip(["Cz", "'=SUM(A1)", "Pz"], alone["r"], strict=True))
    found = {(c["peak_channel"], c["mass"] > 0): c for c in group["clusters"] if c["p"] < 0.05}
    assert found["Cz", True]["tmin"] < 0.1 < found["Cz", True]["tmax"]
    assert ("=SUM(A1)", False) in found and "Pz" not in {name for name, _ in found}
    assert ",=" not in (out / "clusters.csv").read_text("utf-8-sig")
    with np.load(out / "kernels.npz") as saved:
        mean = saved["mean"][saved["channels"].tolist().index("Cz"), 0]
    assert np.corrcoef(mean, KERNEL)[0, 1] > 0.99


def save_events(path, seed, design):
    """Label 2 evokes the kernel. So does 9, which occurs once; 1 is a cue that evokes nothing."""
    rng, trigger = np.random.default_rng(seed), np.zeros(4000)
    onsets = 100 + np.cumsum(rng.integers(40, 70, 55))
    trigger[np.arange(100, 3900, 8) if design == "periodic" else onsets] = 2
    trigger[60] = 9 * (design == "rare")
    y = np.convolve(trigger / 2, KERNEL)[:4000] + 0.3 * rng.standard_normal((2, 4000))
    if design == "cue":
        trigger[onsets - 9] = 1
    info = mne.create_info(["Cz", "Pz", "STI"], 50, ["eeg", "eeg", "stim"])
    mne.io.RawArray(np.vstack([1e-6 * y, trigger]), info, verbose=False).save(path, verbose=False)


@pytest.mark.parametrize(
    ("design", "reason", "untested"),
    [
        ("rare", "too rare to estimate: '9' in 6 of 6", {"2": [], "9": range(16)}),
        ("cue", "cannot separate: '1' in 6 of 6", {"1": range(9, 16), "2": range(7)}),
        ("periodic", "cannot separate: '2' in 6 of 6", {"2": range(16)}),
    ],
)
def test_what_no_subject_can_estimate_is_no_finding(neurill, home, design, reason, untested):
    for i in range(6):
        save_events(home / f"{i}_raw.fif", i, design)
    group = neurill("fit", "--response", home / "{subject}_raw.fif", *QUICK, "--out", home / "out")
    [note] = group["notes"]
    assert reason in note and "The cluster test leaves out" in neurill.stderr
    with np.load(home / "out" / "kernels.npz") as saved:
        for i, name in enumerate(saved["features"]):
            lags = [*untested[name]]
            assert np.flatnonzero(np.isnan(saved["mean"][0, i])).tolist() == lags
            assert (saved["cluster"][:, i, lags] == -1).all()
    found = {cluster["feature"] for cluster in group["clusters"] if cluster["p"] < 0.05}
    assert found == (set() if design == "periodic" else {"2"})


def test_a_failure_loses_no_result(neurill, home, capsys):
    for i, name in enumerate("abc"):
        save(home / f"{name}.npz", i)
    out = home / "out"
    command = "fit", "--response", home / "{subject}.npz", *QUICK, "--out", out
    assert "needs 6 subjects" in neurill(*command)["notes"][0]
    before, kept = contents(out), contents(out / "sub-b.zarr")
    assert "add --overwrite" in neurill(*command, fails=True)
    assert "3 of 3 subjects failed" in neurill(*command, "--overwrite", "--cv", 1, fails=True)
    assert contents(out) == before
    (home / "b.npz").write_bytes(b"PK cut short")
    assert main([*map(str, command), "--overwrite", "--json", "--cv", "4"]) == 1
    group = json.loads(capsys.readouterr().out)
    assert [*group["subjects"]] == ["a", "c"] and "b.npz" in group["failed"]["b"]
    assert load_result(out / "sub-c.zarr").model.cv == 4 and contents(out / "sub-b.zarr") == kept
    assert "sub-b" not in (out / "scores.csv").read_text("utf-8-sig")
    fresh = *command[:-1], home / "fresh"
    assert "1 of 3 subjects failed" in neurill(*fresh, fails=True)
    save(home / "b.npz", 1)
    assert [*neurill(*fresh)["subjects"]] == [*"abc"]  # no --overwrite is needed to finish


def test_runs_meet_their_stimuli_by_name(neurill, home):
    for subject, runs in {"a": (1, 2, 10), "b": (2, 10)}.items():
        for run in runs:
            x, y = listen(run, 600)
            np.save(home / f"{subject}_{run}.npy", y)
            np.save(home / f"story_{run}.npy", x)
    files = "--response", home / "{subject}_{run}.npy", "--stimulus", home / "story_{run}.npy"
    group = neurill("fit", *files, "--sfreq", 50, *QUICK)
    assert [*group["subjects"]] == ["a", "b"]
    assert all(own["r"][0] > 0.5 for own in group["subjects"].values())
    one = neurill("fit", *files, "--sfreq", 50, "--subject", "a", "--dry-run")
    names = [run["streams"]["stimulus"]["name"] for run in one["runs"]]
    assert names == ["story_1.npy", "story_2.npy", "story_10.npy"]
    for options, message in [
        (["--subject", "z"], "any of 'a', 'b'"),
        (["--task", "story"], "is for a BIDS folder"),
        (["--out", home / "all.zarr"], "must be a plain folder"),
        (["--maps", home / "r.nii"], "needs {subject}"),
        (["--permutations", 5], "from 100"),
    ]:
        assert message in neurill("fit", *files, *options, fails=True)
    assert "No file is named like" in neurill("fit", "--response", "{subject}.xyz", fails=True)


def test_a_bids_folder(neurill, home):
    rng = np.random.default_rng(0)
    for subject, task, run in [("01", "a", 1), ("01", "a", 2), ("02", "a", 1), ("02", "b", 1)]:
        (folder := home / f"sub-{subject}" / "meg").mkdir(parents=True, exist_ok=True)
        stem, x = f"sub-{subject}_task-{task}_run-{run}", rng.random(1500) < 0.04
        y = np.convolve(x, KERNEL)[:1500] + 0.1 * rng.standard_normal((2, 1500))
        raw = mne.io.RawArray(1e-13 * y, mne.create_info(2, 50, "mag"), verbose=False)
        raw.save(folder / f"{stem}_meg.fif", verbose=False)
        rows = "".join(f"{onset / 50}\t0\tclick\n" for onset in np.flatnonzero(x))
        (folder / f"{stem}_events.tsv").write_text(f"onset\tduration\ttrial_type\n{rows}")
    assert "--task" in neurill("fit", "--response", home, fails=True)
    command = "fit", "--response", home, "--task", "a", *QUICK
    group = neurill(*command, "--out", home / "fits")
    assert [own["peak_latency"] for own in group["subjects"].values()] == [[0.1, 0.1]] * 2
    assert len(load_result(home / "fits" / "sub-01.zarr").runs) == 2
    assert neurill(*command, "--subject", 2, "--out", home / "2.zarr") == group["subjects"]["02"]


def test_a_cnd_folder(neurill, home):
    (folder := home / "dataCND").mkdir()
    for subject, seed, own in [(1, 0, ""), (2, 0, ""), (10, 5, "10")]:
        sounds, trials = zip(*(listen(seed + i, 600) for i in range(2)), strict=True)
        stim = {"data": cell([x[:, None] for x in sounds]), "fs": 50, "names": cell(["envelope"])}
        save_mat(folder / f"dataStim{own}.mat", {"stim": stim})
        eeg = {"data": cell(trials), "fs": 50, "dataType": "EEG"}
        save_mat(folder / f"dataSub{subject}.mat", {"eeg": eeg})
    subjects = neurill("fit", "--response", home, *QUICK)["subjects"]
    assert [*subjects] == ["1", "2", "10"] and all(own["r"][0] > 0.5 for own in subjects.values())


def test_subjects_can_be_fitted_elsewhere(home, monkeypatch):
    def elsewhere(_, function, jobs):
        for job in jobs:
            sent, job = pickle.loads(pickle.dumps((function, job)))
            yield pickle.loads(pickle.dumps(sent(job)))

    save(home / "a.npz", 0)
    save(home / "b.npz", 1)
    monkeypatch.setattr("neurill.workflows.fitting.request.spread", elsewhere)
    here, there = (fit_study(response=home / "{subject}.npz", client=c) for c in (None, "cluster"))
    assert here == there and [*here["subjects"]] == ["a", "b"]
    with pytest.raises(ValueError, match="call fit_study"):
        fit(response=home / "{subject}.npz")


def test_earlier_listeners_help_a_new_one_but_never_themselves(neurill, home):
    earlier = [home / f"{name}.zarr" for name in "ab"]
    for i, out in enumerate(earlier):
        save(home / out.stem / "eeg.npz", i, order=(2, 0, 1))
        neurill("fit", "--response", home / out.stem / "eeg.npz", "--band", 0, 0, "--out", out)
    save(home / "eeg.npz", 9, noise=12.0)

    def likeness(*options):
        out = "--out", home / "new.zarr", "--overwrite"
        neurill("fit", "--response", home / "eeg.npz", *QUICK, *out, *options)
        kernels = load_result(out[1]).kernels
        return np.corrcoef(kernels.ravel(), np.outer([1, -1, 0], KERNEL).ravel())[0, 1]

    ridge, warm = ("--solver", "ridge"), ("--earlier", *earlier)
    assert likeness(*ridge) < 0.85 and likeness(*ridge, *warm) > 0.95
    assert likeness(*warm) > likeness()
    for options in (QUICK, ()):
        again = "fit", "--response", home / "a" / "eeg.npz", *options, "--earlier", *earlier
        assert "a.zarr was fitted to this recording" in neurill(*again, fails=True)
    assert "is an input" in neurill(*again, "--out", earlier[1], "--overwrite", fails=True)
    assert "both decoders" in neurill(*again, "--backward", fails=True)
