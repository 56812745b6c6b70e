import json

import mne
import numpy as np
from numpy.testing import assert_array_equal

from neurill.sources.opening import select
from neurill.workflows.importing import import_files
from neurill.workflows.info import info


def described(path, capsys):
    info(str(path), json=True)
    return {stream["name"]: stream for stream in json.loads(capsys.readouterr().out)["streams"]}


def test_an_import_holds_what_its_files_held(tmp_path, data, capsys):
    files = [data / "formats/test.vhdr", data / "cocktail_eeg/s1.npz"]
    import_files(files, out=(out := tmp_path / "a.zarr"))
    assert described(out, capsys) == described(files[0], capsys) | described(files[1], capsys)
    trials, _ = select(f"{out}:ignored", role="stimulus")
    assert_array_equal(trials[4].read(0, 3840)[:, 0], np.load(files[1])["ignored"][4])
    assert not trials[4].timed


def test_an_import_keeps_nothing_about_the_patient(tmp_path):
    raw = mne.io.RawArray(np.ones((1, 50)), mne.create_info(1, 100, "eeg"), verbose="error")
    raw.info["subject_info"] = {"last_name": "Quixote", "his_id": "Quixote1"}
    (folder := tmp_path / "Quixote").mkdir()
    raw.save(folder / "a_raw.fif", verbose="error")
    import_files(folder / "a_raw.fif", out=tmp_path / "a.zarr")
    kept = b"".join(p.read_bytes() for p in (tmp_path / "a.zarr").rglob("*") if p.is_file())
    assert b"a_raw.fif" in kept and b"Quixote" not in kept


def test_info_needs_no_rate(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.zeros((30, 2)))
    stream = described(tmp_path / "a.npy", capsys)["a"]
    assert (stream["sfreq"], stream["n_times"], stream["n_channels"]) == (None, 30, 2)


def test_labels_stay_text_in_the_terminal(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("onset,label\n1,[/red]\n2,\x1b[2J\n")
    info(str(tmp_path / "a.csv"))
    shown = capsys.readouterr().out
    assert "[/red]" in shown and "\x1b" not in shown
