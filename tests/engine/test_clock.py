import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.streams import Chunk, Stream
from neurill.engine.timing.batches import Batch
from neurill.engine.timing.clock import Clock
from neurill.engine.timing.timeline import Timeline

T0 = 98765.4321


def place(stamps, sfreq, *, rows=None, size=4096):
    """Each sample carries its true number; returns that, its index, time and segment."""
    rows = np.arange(len(stamps)) if rows is None else rows
    clock = Clock(Stream("EEG", sfreq, ("a",)), T0)
    data, chunks = rows[:, None].astype(float), []
    for i in range(0, len(rows), size):
        chunks += clock.push(data[i : i + size], T0 + stamps[i : i + size])
    chunks += clock.flush()
    parts = [
        (c.data[:, 0].astype(int), np.arange(c.start, c.stop), c.times, np.full(len(c), c.segment))
        for c in chunks
    ]
    out = [np.concatenate(column) for column in zip(*parts, strict=True)]
    assert (np.diff(out[2]) > 0).all()
    return *out, clock


def block_stamps(n, rate, sfreq, block, jitter, seed=0):
    """A device stamps each block's last sample, and LSL counts back at the nominal rate."""
    rows = np.arange(n)
    last = rows // block * block + block - 1
    noise = np.random.default_rng(seed).uniform(-jitter, jitter, n // block + 1)
    return last / rate + noise[rows // block] - (last - rows) / sfreq


def test_exact_stamps_come_back_at_once():
    clock = Clock(Stream("EEG", 1000, ("a",)), T0)
    for start in range(0, 2000, 10):
        times = np.arange(start, start + 10) / 1000
        (chunk,) = clock.push(np.zeros((10, 1)), T0 + times)
        assert chunk.start == start
        assert_allclose(chunk.times, times, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("sfreq", "rate", "block", "jitter", "seconds", "error"),
    [
        (500, 500.6, 1, 0, 1800, 1e-4),
        (500, 500.6, 5, 0.004, 1800, 1e-3),
        (44100, 44100 * 1.0005, 512, 0.005, 60, 1e-3),
        (1000, 1000.03, 1000, 0.015, 600, 8e-3),
        (256, 250, 8, 0.002, 120, 1e-3),
    ],
)
def test_drift_is_followed_through_jitter(sfreq, rate, block, jitter, seconds, error):
    n = int(seconds * rate)
    rows, index, times, segment, clock = place(block_stamps(n, rate, sfreq, block, jitter), sfreq)
    assert_array_equal(rows, np.arange(n))
    assert_array_equal(index, rows)
    assert not segment.any()
    assert clock.notes() == ["'EEG' runs at about 250 Hz, not 256 Hz."] * (rate == 250)
    assert np.abs(times - rows / rate)[int(20 * rate) :].max() < error
    # Until the first updates the nominal rate stands, on top of the first stamp's own error.
    assert np.abs(times - rows / rate).max() < max(3 * jitter, 0.002) + abs(sfreq / rate - 1) / 2


@pytest.mark.parametrize("jitter", [0, 0.003])
def test_gaps_are_reported_and_later_samples_stay_aligned(jitter):
    rows = np.delete(np.arange(40000), np.r_[500:525, 5000:5400, 10000:25000])
    stamps = block_stamps(40000, 500, 500, 5, jitter)[rows]
    kept, index, times, _, clock = place(stamps, 500, rows=rows)
    assert_array_equal(kept, rows)
    assert_array_equal(np.diff(index) > 1, np.diff(rows) > 1)
    assert abs(clock.n_lost - 15425) <= 2000 * jitter
    assert_allclose(times, rows / 500, atol=1.5 * jitter + 1e-9, rtol=0)
    assert len(clock.notes()) == 3


def test_a_stalled_sender_loses_nothing():
    stamps = block_stamps(20000, 1000, 1000, 10, 0.0002)
    late = np.arange(8000, 8700)  # 70 blocks, all stamped when the stall ended
    stamps[late] = 8.7 - (9 - late % 10) / 1000
    rows, index, times, _, clock = place(stamps, 1000)
    assert_array_equal(index, np.arange(20000))
    assert_allclose(times, rows / 1000, atol=1e-3, rtol=0)
    assert not clock.notes()


@pytest.mark.parametrize(
    ("order", "word"),
    [
        (np.r_[:1000, 1050:1100, 1000:1050, 1100:2000], "sorted"),
        (np.r_[:1050, 1000:2000], "repeated"),
    ],
)
def test_swapped_and_repeated_chunks_are_repaired(order, word):
    rows, index, times, _, clock = place(order / 500, 500, rows=order)
    assert_array_equal(rows, np.arange(2000))
    assert_array_equal(index, rows)
    assert_allclose(times, rows / 500, atol=1e-9)
    assert word in clock.notes()[0]


def test_a_clock_reset_starts_a_segment():
    rows, index, _, segment, clock = place(np.r_[:3000, -50000:-49000] / 500, 500)
    assert_array_equal(segment, rows >= 3000)
    assert_array_equal(index, np.r_[:3000, :1000])
    assert "went back" in clock.notes()[0]


@pytest.mark.parametrize("seed", range(8))
def test_cutting_is_invisible_whatever_the_faults(seed):
    rng = np.random.default_rng(seed)
    stamps = block_stamps(3000, 200.2, 200, 4, 0.003, seed)
    for at in rng.integers(1, 3000, 8):
        stamps[at : at + rng.choice([1, 20, 3000])] += rng.choice([-50, -0.3, 0.06, 4])
    stamps[rng.integers(3000)] = np.nan
    *whole, clock = place(stamps, 200)
    for size in (1, 7, 256):
        *cut, other = place(stamps, 200, size=size)
        assert_array_equal(cut, whole)
        assert other.notes() == clock.notes()


def test_a_silent_stimulus_releases_the_rows_and_may_resume():
    streams = {"response": Stream("R", 10, ("a", "b")), "stimulus": Stream("S", 10, ("s",))}
    timeline = Timeline(streams, streams | {"response": streams["response"].pick([1])})
    data = np.tile([np.nan, 1], (100, 1))
    (_, chunk), released = timeline.push(Batch("R", data, np.arange(100) / 10, 5.0))
    assert chunk.valid.all() and chunk.times[0] == 0 and released == ("stimulus", None)
    ((role, chunk),) = timeline.push(Batch("S", np.ones((1, 1)), np.array([15.0])))
    assert role == "stimulus" and isinstance(chunk, Chunk) and chunk.times[0] == 10
