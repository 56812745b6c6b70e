import runpy
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from numpy.testing import assert_array_equal

from neurill.engine.streams import Stream
from neurill.engine.timing.batches import Batch
from neurill.sinks.live.recorder import Recorder
from neurill.sinks.store.growing import GrowingArrays
from neurill.sources.opening import open_recording
from neurill.sources.store.reading import read_log
from neurill.sources.store.recorded import LiveRecording

STREAMS = {"response": Stream("a/b", 100, ("x", "y"))}


def batch(start, n):
    rows = np.arange(start, start + n)
    return Batch("a/b", np.column_stack([rows, -rows]).astype(float), rows / 100)


def test_arrays_and_records_come_back_and_nothing_is_overwritten(tmp_path):
    with Recorder(path := tmp_path / "x.zarr", STREAMS) as recorder:
        for i in range(3):
            recorder.append("weights", np.full((1, 2, 3), i, "f4"))
            recorder.append("flags", np.ones(i, bool))
            recorder.record("models", {"row": i, "note": "é\n"})
    with pytest.raises(FileExistsError):
        Recorder(path, STREAMS)
    recording = LiveRecording(path)
    assert_array_equal(recording.array("weights")[:, 1, 2], [0, 1, 2])
    assert_array_equal(recording.array("flags"), [True] * 3)
    assert recording.records("models")[2] == {"row": 2, "note": "é\n"}
    assert list(recording.deliveries(STREAMS)) == [("response", None)]
    assert open_recording(path).streams["a/b"] == []


def test_first_rows_that_arrive_while_the_store_is_opened_get_no_false_time(tmp_path, monkeypatch):
    with Recorder(path := tmp_path / "x.zarr", STREAMS) as recorder:

        def read_then_record(*where):
            log = read_log(*where)
            monkeypatch.undo()
            recorder.write(batch(0, 10))
            recorder.close()
            return log

        monkeypatch.setattr("neurill.sources.store.reading.read_log", read_then_record)
        assert open_recording(path).streams["a/b"] == []
    assert open_recording(path).streams["a/b"][0].offset == 0


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_stops_the_recording_loudly_and_leaves_it_readable(tmp_path):
    recorder = Recorder(path := tmp_path / "x.zarr", STREAMS)
    stamps, deadline = path / "streams" / "a_b" / "timestamps", time.monotonic() + 20
    writer = psutil.Process(recorder.process.pid)
    with pytest.raises(OSError, match="has stopped: File too large"):
        for start in range(0, 10**9, 10):
            recorder.write(batch(start, 10))
            time.sleep(0.005)
            assert time.monotonic() < deadline
            if writer and (stamps / "c").exists() and zarr.open_array(stamps, mode="r").shape[0]:
                writer.rlimit(psutil.RLIMIT_FSIZE, (99, 99))
                writer = None
    with pytest.raises(OSError):
        recorder.close()
    (signal,) = open_recording(path).streams["a/b"]
    assert_array_equal(signal.read(0, signal.n_times), batch(0, signal.n_times).data)


@pytest.mark.parametrize("both", [False, True])
def test_a_kill_costs_at_most_two_seconds(tmp_path, both):
    kills = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "kills.py"))
    assert kills["kill"](tmp_path / "x.zarr", 2.5 if both else 0.8, both) < (2 if both else 0.7)


def test_a_hundred_thousand_appends_need_flat_memory(tmp_path):
    arrays, row = GrowingArrays(zarr.create_group(tmp_path), chunk_bytes=2**18), np.ones((1, 16))
    arrays.append("x", row)
    tracemalloc.start()
    for _ in range(99_999):
        arrays.append("x", row)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    arrays.flush()
    assert peak < 100_000 * row.nbytes / 4
    assert zarr.open_array(tmp_path / "x")[:].sum() == 1_600_000
