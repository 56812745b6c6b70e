from dataclasses import replace

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.streams import Chunk, Events, Stream
from neurill.sinks.store.writing import StreamWriter, create_store
from neurill.sources.opening import open_recording
from neurill.sources.store.reading import open_store

STREAM = Stream("EEG", 100, ("a", "b"), ("eeg", "eog"), positions=((0, 1, 2), None), bads=("b",))
DATA = np.random.default_rng(0).normal(size=(70_000, 2)).astype("f4")


def write(path, pieces, stream=STREAM, **options):
    with create_store(path, kind="recording", **options) as root, StreamWriter(root, stream) as out:
        for piece in pieces:
            out.append(piece)


@pytest.mark.parametrize("size", [999, 2**15, 70_000])
def test_trials_timing_and_validity_come_back(tmp_path, size):
    valid = DATA[:, 0] < 2
    first = Chunk.regular(DATA, 100.05, offset=-3, valid=valid)
    pieces = [first.cut(i, i + size) for i in range(0, len(DATA), size)]
    write(tmp_path / "a.zarr", [*pieces, Chunk.regular(DATA[:9], 100, segment=1)])
    one, two = open_recording(tmp_path / "a.zarr").streams["EEG"]
    assert one.stream == STREAM
    for key in ("data", "valid", "times"):
        found = np.concatenate([getattr(chunk, key) for chunk in one.chunks(size)])
        assert_allclose(found, getattr(first, key), rtol=0, atol=1e-9)
    assert_array_equal(two.read(0, 9), DATA[:9])
    assert_array_equal(zarr.open(tmp_path / "a.zarr")["streams/EEG/data"][:70_000], DATA)


def test_skipped_samples_are_a_gap(tmp_path):
    write(tmp_path / "a", [Chunk.regular(DATA[:2], 100, start=start) for start in (0, 5)])
    chunk = next(open_recording(tmp_path / "a").streams["EEG"][0].chunks())
    assert chunk.valid.tolist() == [1, 1, 0, 0, 0, 1, 1]


def test_any_text_names_a_stream(tmp_path):
    names = ["../up", "a/b", "a_b", "A_B", "zarr.json", "", "脑", "x" * 400]
    events = Events(np.array([1.0, 2]), np.ones(2), ["é\n", ""], {"v": np.array([3, np.nan])})
    with create_store(tmp_path / "a", kind="recording") as root:
        for name in names:
            with StreamWriter(root, Stream(name, 0, (), kind="events", columns=("v",))) as writer:
                writer.append(events.take([]))
                writer.append(events, segment=1)
    streams = open_recording(tmp_path / "a").streams
    assert sorted(streams) == sorted(names)
    empty, found = (trial.events for trial in streams["../up"])
    assert (len(empty), found.labels) == (0, events.labels)
    assert_array_equal([found.onsets, found.values["v"]], [[1, 2], [3, np.nan]])


def test_a_failure_or_a_refusal_leaves_the_earlier_store(tmp_path):
    path, chunk = tmp_path / "a.zarr", Chunk.regular(DATA[:5], 100)
    write(path, [chunk])
    with pytest.raises(FileExistsError, match="`overwrite`"):
        write(path, [])
    with pytest.raises(ValueError, match="in order"):
        write(path, [chunk, chunk], overwrite=True)
    assert open_recording(path).streams["EEG"][0].n_times == 5
    write(path, [chunk], replace(STREAM, name="new"), overwrite=True)
    assert list(open_recording(path).streams) == ["new"]
    assert list(tmp_path.iterdir()) == [path]


def test_other_folders_are_never_replaced(tmp_path):
    zarr.create_group(tmp_path / "theirs.zarr")
    for path in (tmp_path, tmp_path / "theirs.zarr"):
        with pytest.raises(FileExistsError, match="not a neurill store"):
            write(path, [], overwrite=True)


def test_rows_are_written_before_the_array_grows(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    root = zarr.create_group(tmp_path / "a", attributes={"neurill_format": 1})
    writer = StreamWriter(root, STREAM)
    writer.append(Chunk.regular(DATA[:40_000], 100))
    monkeypatch.setattr(zarr.Array, "__setitem__", fail)
    with pytest.raises(OSError, match="disk full"):
        writer.flush()
    (signal,) = open_recording(tmp_path / "a").streams["EEG"]
    assert_array_equal(signal.read(0, signal.n_times), DATA[: 2**15])
    assert zarr.open(tmp_path / "a")["streams/EEG/data"].shape == (2**15, 2)


def test_damaged_and_newer_stores_are_refused(tmp_path):
    write(path := tmp_path / "a.zarr", [Chunk.regular(DATA[:5], 100)])
    (path / "streams/EEG/data/c/0/0").write_bytes(b"cut")
    with pytest.raises(ValueError, match="cut short"):
        open_recording(path).streams["EEG"][0].read(0, 5)
    zarr.open(path).attrs["neurill_format"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        open_store(path)
