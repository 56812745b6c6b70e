"""Chunks that are missing from a store."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from neurill.sources import Signal, open_recording
from neurill.sources.store.recorded import LiveRecording

FORMAT1 = Path(__file__).parents[1] / "stores" / "format1"
X = np.random.default_rng(0).integers(-9, 9, (95, 4))


def read(path):
    """Each trial's samples and their validity, and the notes."""
    recording = open_recording(path, sfreq=10)
    (trials,) = recording.streams.values()
    chunks = [[*trial.chunks(7)] for trial in trials]
    data = [np.concatenate([chunk.data for chunk in own]) for own in chunks]
    valid = [np.concatenate([chunk.valid for chunk in own]) for own in chunks]
    return np.squeeze(data), np.squeeze(valid), " ".join(recording.notes)


@pytest.mark.parametrize("name", ["recording", "live"])
def test_any_missing_chunk_of_our_own_is_damage(tmp_path, name):
    shutil.unpack_archive(FORMAT1 / f"{name}.zarr.zip", tmp_path)
    for chunks in sorted(tmp_path.glob("streams/*/*/c")) + sorted(tmp_path.glob("live/*/c")):
        chunks.rename(hidden := tmp_path / ".hidden")
        array = chunks.parent.relative_to(tmp_path).as_posix()
        with pytest.raises(ValueError, match=f"part of {array!r} is missing"):
            if array.startswith("live"):
                LiveRecording(tmp_path).array(chunks.parent.name)
            for (source,) in open_recording(tmp_path).streams.values():
                if isinstance(source, Signal):
                    list(source.chunks())
        hidden.rename(chunks)


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "f4"},
        {"dtype": "i2", "zarr_format": 2},
        {"dtype": "f8", "fill_value": np.nan},
        {"dtype": "i2", "shards": (40, 4)},
        {"dtype": "f4", "shards": {"shape": (20, 2), "index_location": "start"}},
    ],
)
def test_what_another_program_never_wrote_is_counted_and_left_out(tmp_path, options):
    array = zarr.create_array(tmp_path / "x.zarr", shape=X.shape, chunks=(10, 2), **options)
    array[:20], array[20:30, :2], array[30:80] = X[:20], X[20:30, :2], X[30:80]
    data, valid, notes = read(tmp_path / "x.zarr")
    assert np.flatnonzero(~valid).tolist() == [*range(20, 30), *range(80, 95)]
    assert_array_equal(data[valid], X[valid])
    assert "25 of the 95 samples of 'x' in x.zarr (26.3%) were never written" in notes


def test_trials_and_single_channels_lose_only_their_own_rows(tmp_path):
    trials = zarr.create_array(tmp_path / "a.zarr", shape=(3, 95, 4), chunks=(1, 50, 4), dtype="f4")
    trials[0], trials[1, :50], trials[2] = X, X[:50], X
    _, valid, notes = read(tmp_path / "a.zarr")
    assert valid.sum(axis=1).tolist() == [95, 50, 95] and "45 of the 285 samples" in notes
    zarr.create_array(tmp_path / "b.zarr", shape=(95,), chunks=(50,), dtype="f4")[50:] = X[50:, 0]
    assert read(tmp_path / "b.zarr")[1].tolist() == [False] * 50 + [True] * 45


@pytest.mark.parametrize("kind", ["impulses", "flat channel"])
def test_zeros_that_zarr_had_no_need_to_write_stay_zeros(tmp_path, kind):
    x = X * [1, 0, 1, 1] if kind == "flat channel" else X * (np.arange(95) % 30 == 0)[:, None]
    zarr.create_array(tmp_path / "x.zarr", data=x, chunks=(10, 1))
    data, valid, notes = read(tmp_path / "x.zarr")
    assert_array_equal(data, x)
    assert valid.all() and "count as its fill value, 0" in notes
