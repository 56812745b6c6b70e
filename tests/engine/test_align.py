import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streaming import pieces, run, signal_stream, table

from neurill.engine.align import Aligner
from neurill.engine.stages import Resample
from neurill.engine.streams import Chunk

RESPONSE = signal_stream(100)


def noise(n_times, sfreq, **placing):
    return Chunk.regular(np.random.default_rng(n_times).random((n_times, 1)), sfreq, **placing)


def align(rates, response, features, *, size=None, seed=0):
    """Push lists of chunks in a random interleaving; return the rows and the number dropped."""
    aligner = Aligner(RESPONSE, [signal_stream(rate) for rate in rates])
    queues = [
        [p for c in chunks for p in pieces(None, c, size)] for chunks in (*features, response)
    ]
    turns = np.repeat(np.arange(len(queues)), [len(queue) for queue in queues])
    out = []
    for i in np.random.default_rng(seed).permutation(turns):
        chunk = queues[i].pop(0)
        out += aligner.push_feature(i, chunk) if i < len(rates) else aligner.push_response(chunk)
    return table(out + aligner.flush()), aligner.n_unmatched


def test_coinciding_samples_are_copied_at_once():
    aligner = Aligner(RESPONSE, [RESPONSE])
    response, feature = noise(50, 100, start=7), noise(60, 100, offset=0.07)
    for i in range(50):
        assert aligner.push_response(response.cut(i, i + 1)) == []
        (out,) = aligner.push_feature(0, feature.cut(i, i + 1))
        assert (out.start, *out.data[0]) == (7 + i, response.data[i, 0], feature.data[i, 0])


@pytest.mark.parametrize("sfreq", [1000, 600.614990234375, 64])
def test_features_are_interpolated_as_by_resample(sfreq):
    feature = noise(int(3 * sfreq), sfreq)
    rows, _ = align([sfreq], [noise(299, 100)], [[feature]])
    expected = run(Resample(100), signal_stream(sfreq), feature)
    assert_allclose(rows[:, 4:], expected[:299], atol=1e-9)


def test_a_feature_is_placed_by_its_own_timestamps():
    times = 0.503 + np.cumsum(np.repeat([1 / 500.6, 1 / 499.7], 5000))
    feature = replace(Chunk.regular(np.sin(20 * times)[:, None], 500), times=times)
    rows, dropped = align([500], [noise(2500, 100)], [[feature]], size=100)
    assert (rows[0, 1], rows[-1, 1], dropped) == (51, 2049, 501)
    assert_allclose(rows[6:-6, 4], np.sin(20 * rows[6:-6, 2]), atol=2e-3)


@pytest.mark.parametrize("size", [1, 7, 256, "random"])
@pytest.mark.parametrize("seed", range(2))
def test_chunk_sizes_and_push_order_are_invisible(size, seed):
    response = [noise(200, 100), noise(300, 100, offset=2.5, segment=1)]
    fast = noise(1500, 333.3, offset=0.2)
    fast.valid[[300, 301, *range(500, 600)]] = False
    slow = [noise(100, 30, offset=-0.31), noise(70, 30, offset=3.3, segment=4)]
    inputs = [333.3, 30, 100], response, [[fast], slow, [noise(700, 100)]]
    (rows, dropped), (whole, expected) = align(*inputs, size=size, seed=seed), align(*inputs)
    assert_array_equal(rows, whole)
    assert dropped == expected == 500 - len(rows)
    assert_array_equal(np.unique(rows[:, 0]), [0, 1, 2])


def test_levels_are_held_up_to_half_a_sample_beyond_a_stretch():
    sounds = [Chunk.regular(np.full((10, 1), i), 10, offset=2 * i - 1, segment=i) for i in (1, 2)]
    rows, _ = align([10], [noise(500, 100)], [sounds])
    assert_array_equal(rows[:, 1], [*range(95, 196), *range(295, 396)])
    assert_array_equal(rows[:, 4], np.repeat([1, 2], 101))


def test_rows_wait_no_longer_than_the_lookahead():
    aligner = Aligner(RESPONSE, [signal_stream(250)])
    response, emitted = noise(200, 100, offset=0.0013), 0
    aligner.push_response(response)
    for piece in pieces(None, noise(400, 250), 1):
        emitted += sum(map(len, aligner.push_feature(0, piece)))
        assert emitted == np.sum(response.times < piece.times[0] + 1 / 250 - aligner.lookahead)


def test_a_closed_feature_holds_nothing_up_and_a_new_run_is_a_new_segment():
    aligner = Aligner(RESPONSE, [signal_stream(200)])
    for number in range(2):
        out = aligner.push_feature(0, noise(200, 200)) + aligner.close_feature(0)
        out += aligner.push_response(noise(300, 100))
        assert [(c.segment, c.start, c.stop) for c in out] == [(number, 0, 100)]
        assert aligner.n_unmatched == 200 * (number + 1)
        assert aligner.flush() == []


def test_memory_stays_flat():
    aligner = Aligner(RESPONSE, [signal_stream(1000)])
    held = []
    for second in range(300):
        if second == 5:
            tracemalloc.start()
        aligner.push_feature(0, noise(1000, 1000, start=1000 * second))
        aligner.push_response(noise(100, 100, start=100 * second))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[20] < 200_000
