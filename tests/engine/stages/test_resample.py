import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streaming import drive, run, signal_stream, table

from neurill.engine.stages import Resample
from neurill.engine.streams import Chunk

RATES = [(1000, 100), (600.614990234375, 100), (44100, 100), (100, 256), (128, 100)]


@pytest.mark.parametrize(("old", "new"), RATES)
@pytest.mark.parametrize("n_channels", [1, 3, 11])
def test_sines_in_the_pass_band_come_through(old, new, n_channels):
    freqs, n = np.linspace(30, 2, n_channels), int(old)
    x = np.sin(2 * np.pi * freqs * np.arange(n)[:, None] / old)
    y = run(Resample(new), signal_stream(old, n_channels), x)
    assert len(y) == np.ceil(n * new / old)
    expected = np.sin(2 * np.pi * freqs * np.arange(len(y))[:, None] / new)
    assert_allclose(y[18:-18], expected[18:-18], atol=2e-3)


@pytest.mark.parametrize("freq", [70, 95, 203, 480])
def test_high_frequencies_do_not_alias(freq):
    x = np.sin(2 * np.pi * freq * np.arange(2000)[:, None] / 1000)
    assert np.abs(run(Resample(100), signal_stream(1000), x)[6:-6]).max() < 1e-3


@pytest.mark.parametrize(("old", "new"), RATES)
def test_a_constant_stays_exactly_constant(old, new):
    x = np.full((3000, 9), 0.0213, np.float32)
    assert_array_equal(run(Resample(new), signal_stream(old, 9), x), float(x[0, 0]))


def test_an_offset_costs_no_precision_in_float32():
    x = (20e-3 + 10e-6 * np.random.default_rng(0).standard_normal((3000, 9))).astype(np.float32)
    single, double = (run(Resample(100), signal_stream(1000, 9), v) for v in (x, x.astype(float)))
    assert single.dtype == np.float64
    assert_allclose(single, double, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("sfreq", "since"), [(600.614990234375, 0), (44100, 1790), (44100, 28790)])
def test_a_pulse_late_in_a_recording_keeps_its_time(sfreq, since):
    pulse = max(since + 9, 1799)
    start = round(since * sfreq)
    t = np.arange(start, round((pulse + 1) * sfreq)) / sfreq
    x = np.exp(-0.5 * ((t[:, None] - pulse) / 0.02) ** 2)
    chunk = Chunk.regular(x, sfreq, start=start)
    _, index, times, y = table(drive(Resample(100).bind(signal_stream(sfreq)), [chunk])).T
    assert index[y.argmax()] == pulse * 100
    assert times @ y / y.sum() == pytest.approx(pulse, abs=1e-5)


def test_equal_rates_pass_the_data_untouched():
    chunk = Chunk.regular(np.ones((5, 2)), 100)
    (out,) = Resample(100).bind(signal_stream(100, 2)).push(chunk)
    assert np.shares_memory(out.data, chunk.data)


def test_a_gap_between_two_output_samples_stays_a_gap():
    x = np.ones((1000, 1))
    x[503] = np.nan
    rows = table(drive(Resample(100).bind(signal_stream(1000)), [Chunk.regular(x, 1000)]))
    assert set(range(100)) - set(rows[:, 1]) == {51}
