import h5py
import mne
import numpy as np
import pandas as pd
import pytest
from containers import cell, save_mat, structs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array

from neurill.sources import open_runs
from neurill.sources.opening import open_recording, select

versions = pytest.mark.parametrize("version", ["6", "7", "7.3"])
rng = np.random.default_rng(0)


def whole(signal):
    return signal.read(0, signal.n_times)


def cnd(folder, version, lengths, n_features=2):
    """The response is the envelope 100 ms late, padded before and running on after."""
    envelopes = [rng.normal(size=(n, 1)) for n in lengths]
    bands = [rng.normal(size=(n, 3)) for n in lengths]
    trials = [np.pad(x, [(60, 140), (0, 0)]) * [1, -1, 2] for x in envelopes]
    trials = [x + 0.1 * rng.normal(size=x.shape) for x in trials]
    stim = {
        "names": cell(["Speech envelope", "Bands"][:n_features]),
        "data": cell(*[envelopes, bands][:n_features]),
        "stimIdxs": np.arange(len(lengths)) + 1,
        "fs": 100,
    }
    mastoids = {"description": "Mastoids", "data": cell([x[:, :2] + 5 for x in trials])}
    eeg = {
        "dataType": "EEG",
        "fs": 100,
        "data": cell(trials),
        "chanlocs": structs(labels=["Fpz", "T7", "Cz"], X=[85, 0, 0], Y=[0, 85, 0], Z=[0, 0, 85]),
        "extChan": cell([mastoids]),
        "origTrialPosition": np.arange(len(lengths), 0, -1),
        "paddingStartSample": 50,
    }
    response = save_mat(folder / "dataSub1.mat", {"eeg": eeg}, version)
    stimulus = save_mat(folder / "dataStim.mat", {"stim": stim}, version)
    return response, stimulus, trials, envelopes, bands


@versions
@pytest.mark.parametrize("n_features", [1, 2])
@pytest.mark.parametrize("lengths", [[40], [40, 50], [40, 40, 60]])
def test_cnd_pairs_trials_and_names_everything(tmp_path, version, lengths, n_features):
    response, stimulus, trials, envelopes, bands = cnd(tmp_path, version, lengths, n_features)
    runs = open_runs([response], [stimulus])
    for run, trial, *features in zip(runs, trials, envelopes, bands, strict=True):
        assert_array_equal(whole(run.response), np.hstack([trial, trial[:, :2] + 5])[50:])
        assert_array_equal(whole(run.sources["stimulus"]), np.hstack(features[:n_features]))
    stream = runs[0].response.stream
    assert stream.ch_names == ("Fpz", "T7", "Cz", "Mastoids 1", "Mastoids 2")
    assert stream.ch_types == ("eeg",) * 3 + ("misc",) * 2
    assert_allclose(stream.positions[:2], [[0, 0.095, 0], [-0.095, 0, 0]])
    (first, *_), _ = select(f"{stimulus}:speech envelope", role="stimulus")
    assert first.stream.ch_names == ("Speech envelope",)


def test_cnd_files_give_the_planted_delay(tmp_path, neurill):
    response, stimulus, *_ = cnd(tmp_path, "7", [2000, 3000, 2500])
    result = neurill("fit", "--response", response, "--stimulus", stimulus)
    assert result["channels"] == ["Fpz", "T7", "Cz"] and min(result["r"]) > 0.9
    assert_allclose(result["peak_latency"], 0.1)


def test_cnd_stimuli_may_be_sparse_and_stored_once(tmp_path):
    sounds = [np.eye(9, 1, -2), np.eye(7, 1, -4)]
    stim = {"names": "Onsets", "data": cell([*map(csc_array, sounds)]), "fs": 64}
    path = save_mat(tmp_path / "a.mat", {"stim": stim | {"stimIdxs": [2, 1, 2]}})
    assert [whole(trial).argmax() for trial in select(path, role="stimulus")[0]] == [4, 2, 4]


@versions
def test_matrices_and_cells_in_either_orientation(tmp_path, version):
    a, b, names = rng.normal(size=(50, 3)), rng.normal(size=(70, 3)), cell(["Fz", "Cz", "Pz"])
    times = cell([np.arange(n) / 128 - 0.25 for n in (50, 70)])
    for variables, expected in [
        ({"eeg": a, "Fs": 128}, [a]),
        ({"x": a.T, "srate": 128, "t": np.arange(50.0)}, [a]),
        ({"x": a[:, 0], "fs": 128}, [a[:, :1]]),
        ({"resp": cell([a, b]), "stim": cell([a[:, 0], b[:, 0]]), "fs": 128}, [a, b]),
        ({"s": {"x": cell([a.T], [b.T]), "fsample": 128}}, [a, b]),
        ({"ft": {"trial": cell([a.T, b.T]), "time": times, "label": names.T}}, [a, b]),
        ({"ft": {"trial": cell([a.T]), "label": names, "fsample": 128}}, [a]),
        ({"EEG": {"data": np.dstack([a.T, -a.T]), "srate": 128, "labels": names}}, [a, -a]),
    ]:
        trials, _ = select(save_mat(tmp_path / "a.mat", variables, version), role="response")
        for trial, values in zip(trials, expected, strict=True):
            assert_array_equal(whole(trial), values)
            assert trial.rate == 128
    assert trials[0].stream.ch_names == ("Fz", "Cz", "Pz")


def test_unclear_matlab_files_name_the_cause(tmp_path, neurill):
    path = save_mat(tmp_path / "a.mat", {"eeg": np.ones((4, 50, 3)), "envelope": np.ones(50)})
    with pytest.raises(ValueError, match="`sfreq"):
        select(path, role="response")
    with pytest.raises(ValueError, match=r"\(4, 50, 3\).*which axis"):
        select(path, role="response", sfreq=100)
    listing = neurill("info", path)
    assert listing["streams"][0]["name"] == "envelope" and "which axis" in listing["notes"][0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"fs": cell([np.ones(2), "a"])}, "rate of 'x.data'"),
        ({"dataType": "EEG", "paddingStartSample": cell([np.ones(2), 1])}, "paddingStartSample"),
        ({"dataType": "EEG", "paddingStartSample": 9}, "Trial 1 .* padding"),
        ({"data": cell([np.ones((9, 2)), np.ones((2, 3, 4))])}, "Trial 2"),
        ({"data": cell([np.ones((9, 2)), np.ones((8, 3))])}, "'2', '3' channels"),
    ],
)
def test_odd_fields_are_named(tmp_path, fields, message):
    path = save_mat(tmp_path / "a.mat", {"x": {"data": np.ones((9, 2)), "fs": 100} | fields})
    with pytest.raises(ValueError, match=message):
        select(path, role="response")


def test_epochs_are_trials_with_their_events(tmp_path):
    data, info = rng.normal(size=(3, 2, 60)), mne.create_info(["a", "b"], 100, "eeg")
    events, table = np.array([[100, 0, 1], [300, 0, 2], [500, 0, 1]]), {"surprisal": [1, 2, 3]}
    epochs = mne.EpochsArray(data, info, events, -0.2, {"noun": 1, "verb": 2}, verbose="error")
    epochs.metadata = pd.DataFrame(table)
    epochs.drop([0]).save(path := tmp_path / "a-epo.fif", fmt="double")
    runs = open_runs([path])
    assert_allclose([whole(run.response).T for run in runs], data[1:])
    found = [run.sources["stimulus"].events for run in runs]
    assert [(e.labels, e.values["surprisal"][0]) for e in found] == [(["verb"], 2), (["noun"], 3)]
    assert_allclose([e.onsets for e in found], 0.2)


@pytest.mark.parametrize(
    ("kind", "shape", "file", "names"),
    [
        (mne.SourceEstimate, (3, 40), "a-rh.stc", ("lh 4", "lh 9", "rh 4")),
        (mne.SourceEstimate, (3, 40), "a-stc.h5", ("lh 4", "lh 9", "rh 4")),
        (mne.VolSourceEstimate, (2, 40), "a-vl.stc", ("vol 4", "vol 9")),
        (mne.VolVectorSourceEstimate, (2, 3, 40), "a-stc.h5", ("vol 4 x", "vol 4 y", "vol 4 z")),
    ],
)
def test_source_estimates(tmp_path, kind, shape, file, names):
    data, vertices = rng.normal(size=shape), [np.array([4, 9]), np.array([4])][: shape[0] - 1]
    kind(data, vertices, 0, 1 / 300).save(tmp_path / "a", ftype=file.split(".")[1])
    (signal,), _ = select(tmp_path / file, role="response")
    assert (signal.stream.ch_names[:3], signal.rate) == (names, 300)
    assert_allclose(whole(signal), data.reshape(-1, 40).T, rtol=1e-6)


def test_an_estimate_builds_no_object_that_its_file_names(tmp_path):
    mne.VolSourceEstimate(np.ones((2, 9)), [np.arange(2)], 0, 1).save(tmp_path / "a", ftype="h5")
    with h5py.File(tmp_path / "a-stc.h5", "r+") as file:
        file["mnepython"].create_group("key_extra").attrs["TITLE"] = "no_such_module.Thing"
    assert open_recording(tmp_path / "a-stc.h5").streams["signal"][0].n_times == 9


@versions
def test_cnd_keeps_its_pairs_around_a_rejected_trial(tmp_path, version):
    """As in published sets, which also list a layout's two marks among their channels."""
    trials = [rng.normal(size=(n, 3)) for n in (30, 0, 1, 40)]
    places = {"label": cell(["Fz", "Cz", "Pz", "COMNT", "SCALE"])}
    eeg = {"data": cell(trials), "fs": 50, "chanlocs": places}
    stim = {"data": cell([np.full((35, 1), i) for i in range(4)]), "names": "x", "fs": 50}
    response = save_mat(tmp_path / "dataSub1.mat", {"eeg": eeg}, version)
    runs = open_runs(response, save_mat(tmp_path / "dataStim.mat", {"stim": stim}, version))
    assert [whole(run.sources["stimulus"])[0, 0] for run in runs] == [0, 3]
    assert_array_equal(whole(runs[1].response), trials[3])
    assert runs[0].response.stream.ch_names == ("Fz", "Cz", "Pz")
    assert "empty trials of dataSub1.mat: '2', '3'" in runs[0].notes[0]


def test_cnd_rows_of_signal_types_are_channels(tmp_path):
    rows = [[rng.normal(size=(n, 2)) for n in (30, 40)] for _ in range(3)]
    nirs = {"data": cell(*rows), "fs": 25, "dataType": "fNIRS"}
    trials, _ = select(save_mat(tmp_path / "a.mat", {"nirs": nirs}), role="response")
    assert_array_equal(whole(trials[1]), np.hstack([row[1] for row in rows]))
