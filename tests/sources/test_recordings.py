"""Recordings that a plain call to their library reads wrongly, or not at all."""

import struct
import warnings

import mne
import numpy as np
import pytest
from containers import cell, save_mat, structs, touch
from numpy.testing import assert_allclose, assert_array_equal
from recordings import write_edf, write_xdf

from neurill.engine import Encoder
from neurill.sources import find_runs, from_mne, open_recording, open_runs, select
from neurill.sources.base import reading
from neurill.sources.libraries import warnings_as_notes

rng = np.random.default_rng(0)
QUIET = {"verbose": "error"}


def joined(signal, field="data", size=None):
    return np.concatenate([getattr(chunk, field) for chunk in signal.chunks(size)])


def noise(*shape):
    return rng.integers(-900, 900, shape)


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_mixed_rates_give_the_preloaded_samples_however_they_are_cut(tmp_path, suffix):
    channels = {"Fz": noise(500), "Cz": noise(500), "ECG": noise(1000), "Resp": noise(50)}
    path = write_edf(tmp_path / f"a{suffix}", channels, 5)
    expected = mne.io.read_raw(path, preload=True, **QUIET).get_data().T
    for recording in (open_recording(path), from_mne(mne.io.read_raw(path, **QUIET))):
        (signal,) = recording.streams["signal"]
        assert_allclose(joined(signal.pick([3, 1]), size=33), expected[:, [3, 1]])
        assert_allclose(joined(signal), expected)


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_a_pause_is_a_gap_and_what_follows_keeps_its_time(tmp_path, suffix):
    values, line = noise(500), np.zeros(500)
    line[[50, 450]] = 9
    marks = [(0.75, b"go"), (13.25, b"BAD_blink"), (14.75, b"stop")]
    starts = [0.25, 1.25, 7.75, 13.25, 14.25]
    path = write_edf(
        tmp_path / f"a{suffix}", {"Cz": values, "TRIG": line}, 5, starts=starts, marks=marks
    )
    recording = open_recording(path)
    (signal,), rows = recording.streams["signal"], np.r_[:200, 750:850, 1301:1500]
    assert_array_equal(np.flatnonzero(joined(signal, "valid", 77)), rows)
    assert_allclose(joined(signal, size=77)[rows, 0], np.delete(values, 300) * 1e-6)
    for name in ("annotations", "triggers"):
        assert_allclose(recording.streams[name][0].events.onsets, [0.5, 14.5])
    assert "from 2 to 7.5 s, from 8.5 to 13 s" in recording.notes[-1]
    with pytest.raises(ValueError, match="overlap"):
        open_recording(write_edf(path, {"Cz": values}, 5, starts=[0, 1, 1.5, 3, 4]))


def test_names_tell_other_sensors_from_eeg(tmp_path):
    eeg = ["EEG Fz-Ref", "Cz", "Temp3", "Temporal L", "LOC1", "TRI2", "E1", "STG1", "ABC1"]
    eeg += ["HR2", "ACC1"]
    others = {"Resp chest": "resp", "SaO2": "misc", "Temp body": "misc", "Pleth": "misc"}
    others |= {"Event marker": "stim", "TRIG": "stim", "EEG EKG1-REF": "ecg", "IEOG": "eog"}
    others |= dict.fromkeys(["HR", "Heart Rate", "EtCO2", "ACC_X", "Plet", "Erg1"], "misc")
    path = write_edf(tmp_path / "a.edf", {name: noise(100) for name in [*eeg, *others]}, 1)
    types = open_recording(path).streams["signal"][0].stream.ch_types
    assert types == ("eeg",) * len(eeg) + tuple(others.values())


def test_the_option_that_a_refusal_names_opens_the_file(tmp_path, neurill):
    edf = write_edf(tmp_path / "a.edf", {"Cz": noise(100)}, 1, marks=[(0.5, b"ge\xf6ffnet")])
    assert "--encoding latin1" in neurill("info", edf, fails=True)
    assert neurill("info", edf, "--encoding", "latin1")["streams"][1]["ch_names"] == ["geöffnet"]
    raw = mne.io.RawArray(noise(1, 99), mne.create_info(1, 100, "mag"), **QUIET)
    with raw.info._unlock():
        raw.info["maxshield"] = True
    raw.save(fif := tmp_path / "a_raw.fif", **QUIET)
    assert "--allow-maxshield" in neurill("info", fif, fails=True)
    assert "MaxShield" in neurill("info", fif, "--allow-maxshield")["notes"][0]


def test_a_library_s_warnings_become_notes_that_name_no_patient_and_no_keyword(tmp_path):
    channels = {"Cz": noise(100), "Cz ": noise(100)}
    path = write_edf(tmp_path / "a.edf", channels, 1, patient="X X X X Miller=1")
    (note,) = open_recording(path).notes
    assert note.startswith("While reading a.edf: Channel names are not unique")
    with warnings_as_notes(path) as notes:
        warnings.warn(f"{path} is odd. Pass odd=True to mne.io.read_raw.", stacklevel=1)
        warnings.warn("This call is old.", DeprecationWarning, stacklevel=1)
    assert notes == ["While reading a.edf: a.edf is odd."]


def test_a_sound_file_is_not_called_damaged(tmp_path, data):
    path = write_edf(tmp_path / "a.edf", {"Cz": noise(200)}, 2)
    path.write_bytes(path.read_bytes() + bytes(500))
    assert open_recording(path).streams["signal"][0].n_times >= 200
    (tmp_path / "test.vhdr").write_bytes((data / "formats/test.vhdr").read_bytes())
    (tmp_path / "a.xyz").write_text("x")
    evoked = mne.EvokedArray(noise(1, 9), mne.create_info(1, 100, "eeg"), **QUIET)
    evoked.save(tmp_path / "a-ave.fif", **QUIET)
    for name, said in [("test.vhdr", "together"), ("a.xyz", "suffix"), ("a-ave.fif", "evoked")]:
        with pytest.raises(ValueError, match=said) as caught:
            open_recording(tmp_path / name)
        assert "damaged" not in str(caught.value)
    with pytest.raises(ValueError, match="pip install no_such_reader"), reading(path, "EDF"):
        __import__("no_such_reader")


def test_epochs_open_under_any_name_and_from_eeglab(tmp_path):
    trials = noise(20, 2, 30).astype(float)
    epochs = mne.EpochsArray(trials * 1e-6, mne.create_info(2, 100, "eeg"), tmin=-0.1, **QUIET)
    epochs.save(tmp_path / "a.fif", **QUIET)
    numbers = np.arange(1.0, 21)
    eeglab = {"data": trials.transpose(1, 2, 0), "nbchan": 2, "pnts": 30, "trials": 20}
    eeglab |= {
        "srate": 100.0,
        "xmin": -0.1,
        "xmax": 0.19,
        "chanlocs": structs(labels=["Cz", "EOG"]),
    }
    eeglab["event"] = structs(type=["tone"] * 20, latency=30 * numbers - 19, epoch=numbers)
    eeglab["epoch"] = structs(event=numbers, eventtype=["tone"] * 20, eventlatency=0 * numbers)
    for path in (tmp_path / "a.fif", save_mat(tmp_path / "a.set", {"EEG": eeglab})):
        runs = open_runs(path)
        assert_allclose([joined(run.response).T for run in runs], trials * 1e-6, rtol=1e-6)
        assert_allclose([run.sources["stimulus"].events.onsets for run in runs], 0.1)
    assert runs[0].response.stream.ch_types == ("eeg", "eog")


@pytest.mark.parametrize(("dtype", "scale"), [("<i2", 1), ("<i2", 30), ("<i4", 1), ("<i4", 900)])
def test_neuroscan_opens_although_its_header_counts_no_samples(tmp_path, dtype, scale):
    samples, head = (noise(400, 6) * scale).astype(dtype), bytearray(900 + 6 * 75)
    struct.pack_into("<H4xH", head, 370, 6, 250)
    struct.pack_into("<i", head, 886, len(head) + samples.nbytes)
    for i in range(6):
        place = np.cos(i) * (9 + i), np.sin(i) * 9
        struct.pack_into("<19sff32xf8xf", head, 900 + 75 * i, b"E%d" % i, *place, 204.8, 1)
    (path := tmp_path / "a.cnt").write_bytes(
        head + samples.tobytes() + struct.pack("<Bii", 2, 0, 0)
    )
    assert_allclose(joined(open_recording(path).streams["signal"][0]), samples * 1e-6, rtol=1e-6)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match="do not end"):
        open_recording(path)


def test_nicolet_and_egi_open(tmp_path):
    samples = noise(50, 2)
    samples.astype("<i2").tofile(tmp_path / "a.data")
    (tmp_path / "a.head").write_text(
        "start_ts=2020-01-01 00:00:00.000\nnum_samples=50\nsample_freq=250\n"
        "conversion_factor=1\nnum_channels=2\nelec_names=[Fz,Cz]\n"
    )
    head = struct.pack(">i6hi5hih", 4, 2020, 1, 1, 0, 0, 0, 0, 250, 2, 1, 0, 0, 50, 0)
    (tmp_path / "a.raw").write_bytes(head + samples.astype(">f4").tobytes())
    for name in ("a.data", "a.head", "a.raw"):
        (signal,) = open_recording(tmp_path / name).streams["signal"]
        assert_allclose(joined(signal), samples * 1e-6, rtol=1e-6)


def test_bad_rows_of_bids_events_are_spans_and_no_predictor(tmp_path):
    rows = "1\t0\tbad\n2\t0.5\tBAD_blink\n3\t0\tedge\n4\tn/a\tBAD boundary\n5\t1\tbad_move\n"
    rows += "5.5\t0\tNew Segment/\n"
    stem, text = "sub-01/eeg/sub-01_task-a_", f"onset\tduration\ttrial_type\n{rows}"
    touch(tmp_path, f"{stem}events.tsv", "log.tsv", text=text)
    inside, outside = (
        write_edf(tmp_path / name, {"Cz": noise(800)}, 8) for name in (f"{stem}eeg.edf", "a.edf")
    )
    runs = open_runs([inside, outside], [tmp_path / f"{stem}events.tsv", tmp_path / "log.tsv"])
    for signal in (*(run.response for run in runs), select(inside, role="response")[0][0]):
        invalid = ~joined(signal.pick([0]), "valid", 77)
        assert_array_equal(np.flatnonzero(invalid), np.r_[200:250, 400, 500:600])
        assert_array_equal(signal.valid(0, 800), ~invalid)
    for run in runs:
        stimulus = run.sources["stimulus"]
        assert stimulus.events.labels == [*stimulus.stream.ch_names] == ["bad", "edge"]
    touch(tmp_path, f"{stem}events.tsv", text="onset\tduration\ttrial_type\n1\t1\tBAD_\n")
    assert find_runs(tmp_path)["01"][0].stimulus == str(inside)


@pytest.mark.parametrize("version", ["7", "7.3"])
@pytest.mark.parametrize(("steps", "n_times"), [(["LPF"], 70), (["LPF", "PaddingRemoval"], 90)])
def test_cnd_padding_is_cut_once(tmp_path, version, steps, n_times):
    eeg = {"data": cell([noise(90, 2)]), "fs": 50, "paddingStartSample": 20}
    path = save_mat(tmp_path / "a.mat", {"eeg": eeg | {"processingPipeline": cell(steps)}}, version)
    assert select(path, role="response")[0][0].n_times == n_times
    with pytest.raises(ValueError, match="own stimulus"):
        open_runs(path)


@pytest.mark.parametrize("version", ["7", "7.3"])
@pytest.mark.parametrize("shape", [(15, 10, 3), (10, 10, 10), (15, 10, 1), (1, 4, 6)])
def test_structs_say_which_axis_is_which(tmp_path, version, shape):
    trials, (n, n_times, n_channels) = noise(*shape), shape
    names = [f"E{i}" for i in range(n_channels)]
    eeglab = {"data": trials.T, "pnts": n_times, "nbchan": n_channels, "trials": n}
    eeglab |= {"srate": 100, "xmin": -0.02}
    fieldtrip = {"label": cell(names), "time": np.arange(n_times) / 100 - 0.02}
    for variables in [
        {"EEG": eeglab | {"chanlocs": structs(labels=names)}},
        eeglab,
        eeglab | {"data": trials.reshape(-1, n_channels).T},
        {"x": fieldtrip | {"trial": trials.transpose(0, 2, 1), "dimord": "rpt_chan_time"}},
        {"x": fieldtrip | {"trial": trials.T, "dimord": "chan_time_rpt"}},
    ]:
        signals, _ = select(save_mat(tmp_path / "a.mat", variables, version), role="response")
        assert_array_equal([*map(joined, signals)], trials)
        assert signals[0].stream.start_time == pytest.approx(-0.02)


def test_each_of_fieldtrips_trials_has_its_own_clock(tmp_path):
    times = [np.arange(-n, 20) / 100 for n in (5, 12, 8)]
    trials = [noise(2, len(own)) for own in times]
    struct = {"label": cell(["Cz", "Pz"]), "time": cell(times), "trial": cell(trials)}
    signals, _ = select(save_mat(tmp_path / "a.mat", {"data": struct}, "7"), role="response")
    assert [signal.stream.start_time for signal in signals] == [-0.05, -0.12, -0.08]


def test_xdf_applies_a_stated_lag_and_spelt_out_units(tmp_path):
    units = ["muV", "micro volts", "Micro-Volts", "µV"]
    amp = {f"E{i}": (unit, np.ones(50)) for i, unit in enumerate(units)}
    lag = "<synchronization><offset_mean>0.04</offset_mean></synchronization>"
    path = write_xdf(tmp_path / "a.xdf", ("amp", amp, lag), ("aux", {"ECG": ("", noise(50))}, ""))
    (run,) = open_runs(path)
    assert_allclose(joined(run.response), 1e-6)
    assert run.sources["stimulus"].offset - run.response.offset == pytest.approx(0.04)


@pytest.mark.parametrize("name", ["test.sqd", "test_ctf_comp_raw.fif"])
def test_an_evoked_keeps_the_coils_and_their_orientations(data, name):
    raw = mne.io.read_raw(data / "formats" / name, **QUIET).pick(range(40, 150, 30))
    evoked = Encoder(0, 0.01, raw.info["sfreq"]).fit(noise(raw.n_times), raw).to_evoked()
    for ours, theirs in zip(evoked.info["chs"], raw.info["chs"], strict=True):
        assert ours["coil_type"] == theirs["coil_type"]
        assert_allclose(ours["loc"], theirs["loc"])
