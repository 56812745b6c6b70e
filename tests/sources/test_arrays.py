import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from neurill.engine.streams import finite_rows
from neurill.sources.opening import open_recording, select

RNG = np.random.default_rng(0)


def whole(signal):
    return np.concatenate([chunk.data for chunk in signal.chunks(37)])


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i2", "i4", "bool"])
@pytest.mark.parametrize("shape", [(100,), (100, 1), (100, 3), (4, 100, 3)])
def test_every_shape_and_type_reads_back(tmp_path, shape, dtype):
    array = RNG.normal(0, 9, shape).astype(dtype)
    with (tmp_path / "é a.NPY").open("wb") as file:
        np.save(file, array)
    trials, _ = select(tmp_path / "é a.NPY", role="response", sfreq=64)
    assert_array_equal(np.reshape([whole(trial) for trial in trials], shape), array)
    assert (trials[0].n_times, trials[0].timed) == (100, False)


def test_missing_rate_names_the_option(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(9))
    with pytest.raises(ValueError, match="`sfreq"):
        select(tmp_path / "a.npy", role="response")


@pytest.mark.parametrize("shape", [(8, 500), (1, 500), (3, 8, 500)])
def test_transposed_arrays_are_refused_by_shape(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    with pytest.raises(ValueError, match=str(shape)[1:-1]):
        select(tmp_path / "a.npy", role="response", sfreq=100)


def test_voxels_may_outnumber_volumes(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((50, 500)))
    assert select(tmp_path / "a.npy", role="response", sfreq=0.5)[0][0].n_times == 50


def test_streams_are_chosen_by_role_or_name(tmp_path):
    path = tmp_path / "12:30.npz"
    talker = RNG.normal(size=(3, 50))
    np.savez(path, EEG=np.ones((3, 50, 2)), a=talker, b=-talker, fs=64, ch_names=["Cz", "Pz"])
    stream = select(path, role="response")[0][0].stream
    assert (stream.sfreq, stream.ch_names, stream.ch_types) == (64, ("Cz", "Pz"), ("eeg", "eeg"))
    assert_array_equal(whole(select(f"{path}:b", role="stimulus")[0][2])[:, 0], -talker[2])
    for spec in (path, f"{path}:c"):
        with pytest.raises(ValueError, match="'EEG', 'a', 'b'"):
            select(spec, role="stimulus")


def test_pickles_are_never_loaded(tmp_path):
    ragged = np.array([[1], [1, 2]], object)
    np.save(tmp_path / "a.npy", ragged)
    np.savez(tmp_path / "a.npz", eeg=ragged)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match=name):
            open_recording(tmp_path / name, sfreq=1)


def test_a_nan_in_an_unpicked_channel_costs_nothing(tmp_path):
    array = RNG.normal(size=(20, 3))
    array[5, 1] = np.nan
    np.save(tmp_path / "a.npy", array)
    (signal,), _ = select(tmp_path / "a.npy", role="response", sfreq=10)
    assert np.flatnonzero(~next(signal.chunks()).valid).tolist() == [5]
    assert next(signal.pick([2, 0]).chunks()).valid.all()
    assert_array_equal(whole(signal.pick([2, 0]).pick([0])), array[:, [2]])


def test_finite_rows_survive_overflow_and_cancelling_infinities():
    rows = np.array([[3e38, 3e38], [np.inf, -np.inf], [0, np.nan], [1, 2]], np.float32)
    assert finite_rows(rows).tolist() == [True, False, False, True]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_foreign_zarr(tmp_path, zarr_format):
    array = RNG.normal(size=(2, 90, 3))
    group = zarr.create_group(tmp_path / "g", zarr_format=zarr_format, attributes={"fs": 50})
    group.create_array("eeg", data=array)
    trials, _ = select(tmp_path / "g", role="response")
    assert trials[1].rate == 50
    assert_array_equal(whole(trials[1]), array[1])
    assert select(tmp_path / "g" / "eeg", role="response", sfreq=20)[0][0].rate == 20


@pytest.mark.parametrize("suffix", ["npy", "npz", "zarr", "fif", "edf", "vhdr", "csv", "xlsx", "q"])
@pytest.mark.parametrize("content", [None, b"", b"\x93NUMPY\x00\xff" * 50])
def test_bad_files_get_one_paragraph_with_their_name(tmp_path, suffix, content):
    path = tmp_path / f"bad.{suffix}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises((ValueError, OSError), match=path.name) as caught:
        select(path, role="response", sfreq=1)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_truncated_arrays_are_refused(tmp_path, name, save):
    save(path := tmp_path / name, np.zeros(1000))
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(ValueError, match=name):
        select(path, role="response", sfreq=1)


def test_runs_in_separate_files_share_channel_names(tmp_path):
    for name in ("run1", "signal"):
        np.save(tmp_path / name, np.zeros((9, 2)))
        (signal,), _ = select(tmp_path / f"{name}.npy", role="stimulus", sfreq=1)
        assert signal.stream.ch_names == ("ch0", "ch1")
