import mne
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from neurill.sources import open_runs
from neurill.sources.formats.raw import from_mne
from neurill.sources.opening import open_recording, select

QUIET = {"verbose": "error"}


def make_raw(n_times=3000):
    info = mne.create_info([*"abcde", "STI 014"], 100, ["eeg"] * 4 + ["eog", "stim"])
    samples = np.random.default_rng(0).normal(0, 1e-5, (6, n_times))
    samples[5] = 0
    samples[5, 1500:1505], samples[0, 1500] = 7, 1
    return mne.io.RawArray(samples, info, first_samp=123, **QUIET)


@pytest.mark.parametrize("name", ["test.bdf", "test.vhdr", "test.sqd", "test_ctf_comp_raw.fif"])
def test_real_files_equal_mne_and_print_nothing(data, name, capsys):
    path = data / "formats" / name
    (signal,), recording = select(path, role="response")
    samples = np.concatenate([chunk.data for chunk in signal.chunks(100)])
    streams = dict(recording.streams)
    assert capsys.readouterr().out == ""
    raw = mne.io.read_raw(path, **QUIET).apply_proj(**QUIET)
    assert_allclose(samples, raw.get_data().T, rtol=1e-6)
    if name == "test.sqd":  # its line falls for 12 ms, and MNE would find the end of that
        events = streams["triggers"][0].events
        assert (events.onsets.tolist(), events.labels) == ([0.269, 1.552], ["1", "1"])
    if name == "test.bdf":
        expected, events = mne.find_events(raw, **QUIET), streams["triggers"][0].events
        assert_allclose(events.onsets * signal.rate, expected[:, 0])
        assert events.labels == [str(code & 0xFFFF) for code in expected[:, 2]]


@pytest.mark.parametrize("date", [None, 1e9])
def test_triggers_and_annotations_of_a_cropped_file_hit_the_pulse(tmp_path, date):
    raw = make_raw().set_meas_date(date)
    raw.set_annotations(mne.Annotations([15, 20, 25], [0, 1, 0], ["tone", "BAD_blink", "EDGE"]))
    raw.crop(5).save(path := tmp_path / "cropped_raw.fif", **QUIET)
    streams = open_recording(path).streams
    chunks = list(streams["signal"][0].chunks(77))
    assert np.concatenate([chunk.data[:, 0] for chunk in chunks]).argmax() == 1000
    for name, label in [("triggers", "7"), ("annotations", "tone")]:
        assert streams[name][0].events.labels == [label]
        assert_allclose(streams[name][0].events.onsets, [10], atol=1e-4)
    invalid = np.flatnonzero(~np.concatenate([chunk.valid for chunk in chunks]))
    assert invalid.tolist() == [*range(1500, 1600), 2000]
    assert select(path, role="stimulus")[0][0].stream.name == "triggers"


def test_a_trigger_across_two_reads_counts_once():
    raw = make_raw(2**16 + 100)
    raw[5, 2**16 - 2 : 2**16 + 2] = 3
    assert from_mne(raw).streams["triggers"][0].events.labels == ["7", "3"]


@pytest.mark.parametrize("picks", [[0, 1, 2, 3, 4, 5], [2], [4, 0], [3]])
def test_projectors_apply_whatever_is_picked(picks):
    raw = make_raw()
    raw.info["bads"] = ["d"]
    before = raw.set_eeg_reference(projection=True, **QUIET).get_data()
    signal = from_mne(raw).streams["signal"][0].pick(picks)
    expected = raw.copy().apply_proj(**QUIET).get_data(picks).T
    assert_allclose(signal.read(0, 3000), expected, atol=1e-14)
    assert_array_equal(raw.get_data(), before)


def test_truncated_recordings_are_refused(tmp_path, data):
    make_raw().save(tmp_path / "whole_raw.fif", **QUIET)
    for whole in (tmp_path / "whole_raw.fif", data / "formats/test.bdf", data / "formats/test.sqd"):
        cut = tmp_path / f"cut{whole.suffix}"
        cut.write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
        with pytest.raises(ValueError, match=cut.name):
            open_recording(cut)


def test_brainvision_gets_codes_types_and_positions(tmp_path):
    names = ["Fp1", "FP2", "F3", "F4", "C3", "C4", "O1", "O2", "VEOG", "EKG"]
    np.zeros((900, 10), "<f4").tofile(tmp_path / "a.eeg")
    (tmp_path / "a.vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
        "Mk1=Response,R  1,51,1,0\nMk2=Stimulus,S  1,101,1,0\nMk3=Stimulus,S 12,301,1,0\n"
    )
    (path := tmp_path / "a.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=a.eeg\n"
        "MarkerFile=a.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=10\n"
        "SamplingInterval=10000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n"
        + "".join(f"Ch{i}={name},,1,uV\n" for i, name in enumerate(names, 1))
    )
    (run,) = open_runs(path)
    events, stream = run.sources["stimulus"].events, run.response.stream
    assert (events.labels, events.onsets.tolist()) == (["1", "12"], [1, 3])
    assert stream.ch_types[-3:] == ("eeg", "eog", "ecg")
    assert np.sign(stream.positions[:2])[:, :2].tolist() == [[-1, 1], [1, 1]]

    soundfile.write(sound := tmp_path / "a.wav", np.zeros(8000), 8000)
    assert "8 s longer" in " ".join(open_runs(path, sound)[0].notes)
    (run,) = open_runs(mne.io.read_raw(path, verbose="error"), sound, starts="trigger:12")
    assert run.sources["stimulus"].offset == 3 and not run.notes
