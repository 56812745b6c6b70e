import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from streaming import drive, make_events, pieces, run, signal_stream

from neurill.engine.stages import Chain, FIRFilter, IIRFilter, Impulses, Notch, Resample
from neurill.engine.stages.fir import CentredFIR
from neurill.engine.streams import Chunk, Stream

FILTERS = [IIRFilter(1, 20), FIRFilter(1, 20), IIRFilter(1), FIRFilter(1)]


def gains(stage, sfreq, freqs):
    """The amplitude at which unit sines come out."""
    t = np.arange(30 * sfreq)[:, None] / sfreq
    y = run(stage, signal_stream(sfreq, len(freqs)), np.sin(2 * np.pi * t * freqs))
    return y[10 * sfreq : 20 * sfreq].std(axis=0) * np.sqrt(2)


@pytest.mark.parametrize(
    ("stage", "design"),
    [
        (IIRFilter(1, 20), (4, [1, 20], "bandpass")),
        (IIRFilter(None, 20, order=3), (3, 20, "lowpass")),
        (IIRFilter(2, order=1), (1, 2, "highpass")),
    ],
)
def test_iir_equals_scipy_started_at_the_first_level(stage, design):
    x = np.random.default_rng(0).standard_normal((500, 3)) + 7
    sos = signal.butter(*design, fs=100, output="sos")
    expected, _ = signal.sosfilt(sos, x, axis=0, zi=signal.sosfilt_zi(sos)[..., None] * x[0])
    assert_allclose(run(stage, signal_stream(100, 3), x, 7), expected, atol=1e-10)


@pytest.mark.parametrize("n_taps", [1, 5, 1001])
@pytest.mark.parametrize("size", [10, None])
def test_centred_fir_equals_convolution_with_held_edges(n_taps, size):
    rng = np.random.default_rng(0)
    x, taps, stream = rng.standard_normal((900, 5)) + 3, rng.random(n_taps), signal_stream(100, 5)
    y = np.concatenate([c.data for c in drive(CentredFIR(stream, taps), pieces(stream, x, size))])
    assert_allclose(y, ndimage.convolve1d(x, taps, axis=0, mode="nearest"), rtol=1e-10)


def test_fir_passes_its_band_and_stops_the_rest():
    assert_allclose(gains(FIRFilter(4, 20), 200, [1, 4, 10, 20, 26]), [0, 1, 1, 1, 0], atol=0.01)


def test_notch_removes_the_line_and_its_harmonics():
    assert_allclose(gains(Notch(50), 250, [10, 50, 75, 100]), [1, 0, 1, 0], atol=0.01)


@pytest.mark.parametrize("stage", FILTERS)
def test_a_flat_channel_gives_exactly_zero(stage):
    assert_array_equal(run(stage, signal_stream(100), np.full((600, 1), 0.0213, np.float32)), 0)


@pytest.mark.parametrize("stage", FILTERS)
def test_a_large_offset_causes_no_surge(stage):
    x = 10e-6 * np.sin(2 * np.pi * 10 * np.arange(5000)[:, None] / 1000)
    stream = signal_stream(1000)
    chunks = drive(
        Chain([Resample(100), stage], stream), pieces(stream, (x + 20e-3).astype(np.float32), 10)
    )
    assert 9e-6 < max(np.abs(c.data).max() for c in chunks) < 15e-6


def test_fir_leaves_a_peak_in_place():
    x = np.exp(-0.5 * ((np.arange(1000)[:, None] - 510) / 2) ** 2)
    assert run(FIRFilter(1, 20), signal_stream(100), x).argmax() == 510


@pytest.mark.parametrize("stage", FILTERS)
def test_an_impulse_on_the_first_sample_is_filtered_like_any_other(stage):
    stream = Stream("markers", 100, (), kind="events")
    first, later = (
        np.concatenate([c.data for c in drive(Chain([Impulses(), stage], stream), [events])])
        for events in (make_events([0], until=10), make_events([5], until=15))
    )
    assert_allclose(first, later[500:], atol=1e-12)


@pytest.mark.parametrize("stage", [IIRFilter(1, 20), IIRFilter(0.5), IIRFilter(None, 5), Notch(20)])
def test_little_energy_outlasts_the_declared_memory(stage):
    stream = signal_stream(100)
    energy = run(stage, stream, signal.unit_impulse((3000, 1), (1, 0)))[1:] ** 2
    memory = stage.bind(stream).memory
    assert energy[round(memory * 100) :].sum() <= 0.01 * energy.sum()
    assert memory < 2.5


def test_after_a_nan_the_filter_restarts_cleanly():
    x, stream = np.random.default_rng(0).standard_normal((600, 1)), signal_stream(100)
    x[300] = np.nan
    before, after = drive(IIRFilter(1, 20).bind(stream), [Chunk.regular(x, 100)])
    assert (before.stop, after.start) == (300, 301)
    assert_array_equal(after.data, run(IIRFilter(1, 20), stream, x[301:]))


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (IIRFilter(1, 80), "h_freq=80 Hz must be below 50 Hz"),
        (IIRFilter(-1, 8), "l_freq=-1 Hz must be above 0"),
        (IIRFilter(1, order=0), "order=0"),
        (FIRFilter(20, 1), "must be below h_freq"),
        (FIRFilter(), "needs l_freq, h_freq or both"),
        (FIRFilter(1e-6), "Resample first"),
        (Notch(60), "freq=60 Hz must be below 50 Hz"),
    ],
)
def test_impossible_settings_are_explained(stage, message):
    with pytest.raises(ValueError, match=message):
        stage.bind(signal_stream(100))


@pytest.mark.parametrize("shape", [(70_001, 1), (9000, 19), (700, 70)])
@pytest.mark.parametrize("n_taps", [17, 901])
def test_long_and_wide_chunks_are_convolved_like_short_ones(shape, n_taps):
    rng = np.random.default_rng(0)
    data, taps = rng.standard_normal(shape), rng.standard_normal(n_taps)
    processor = CentredFIR(Stream("x", 100, tuple(map(str, range(shape[1])))), taps)
    chunks = processor.push(Chunk.regular(data, 100)) + processor.flush()
    padded = np.pad(data, [(n_taps // 2, n_taps // 2), (0, 0)], "edge")
    expected = signal.fftconvolve(padded, taps[:, None], "valid")
    assert_allclose(np.vstack([chunk.data for chunk in chunks]), expected, atol=1e-9)


def test_many_channels_pass_many_sections_as_in_scipy():
    data = np.random.default_rng(0).standard_normal((300, 131)) + 5
    processor = IIRFilter(None, 20, order=11).bind(Stream("x", 100, tuple(map(str, range(131)))))
    expected = signal.sosfilt(signal.butter(11, 20, fs=100, output="sos"), data - data[0], axis=0)
    assert_allclose(processor.push(Chunk.regular(data, 100))[0].data, expected + data[0], atol=1e-9)
