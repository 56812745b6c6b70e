import numpy as np
import pytest
from numpy.testing import assert_allclose

from neurill.engine import Encoder, Ridge, analysis

TIMES = np.arange(-10, 41) / 100


def bump(latency, width=0.018):
    return np.exp(-0.5 * ((TIMES - latency) / width) ** 2)


def linear(rng, n=60_000):
    x = rng.standard_normal(n)
    y = np.convolve(x, bump(0.1)[10:])[:n]
    return x, y / y.std()


@pytest.mark.parametrize("share", [0.25, 0.9])
def test_predictive_power_finds_the_linear_share(share):
    rng = np.random.default_rng(0)
    x, y = linear(rng)
    signal = np.sqrt(share) * y + np.sqrt(1 - share) * rng.standard_normal(len(y))
    repeats = signal + 1.5 * rng.standard_normal((4, len(y))) + 100
    repeats[1, 500:520] = np.nan
    found = analysis.predictive_power(Encoder(0, 0.3, 100), x, repeats)
    assert found.validated == pytest.approx(share, abs=0.05)
    assert found.validated < found.training < share + 0.05
    assert found.noise == pytest.approx(2.25, rel=0.05)
    truth = np.corrcoef(signal, repeats[0])[0, 1]
    assert analysis.response_power(repeats).ceiling() == pytest.approx(truth, abs=0.02)


def test_the_interval_covers_the_limit_as_often_as_it_says():
    rng, noise = np.random.default_rng(0), np.arange(1, 6)
    powers = 0.3 - 0.02 * noise + 0.03 * rng.standard_normal((400, 5))
    low, high = np.transpose([analysis.extrapolate(noise, p).interval for p in powers])
    assert np.mean((low < 0.3) & (high > 0.3)) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(("bend", "gain"), [(0, 0), (0.5, 0.2)])
def test_a_nonlinearity_gains_only_what_was_planted(bend, gain):
    rng = np.random.default_rng(0)
    x, y = linear(rng)
    response = y + bend * y**2 + rng.standard_normal(len(y))
    found = analysis.static_nonlinearity(Encoder(0, 0.3, 100), x, response)
    assert found.nonlinear - found.linear == pytest.approx(gain, abs=0.03)


def test_shrunken_weights_are_not_taken_for_a_nonlinearity():
    rng = np.random.default_rng(0)
    x, y = linear(rng)
    model = Encoder(0, 0.3, 100, solver=Ridge(alpha=10))
    found = analysis.static_nonlinearity(model, x, y + rng.standard_normal(len(y)))
    assert found.nonlinear == pytest.approx(found.linear, abs=0.01)


@pytest.mark.parametrize("scale", [1, -1e-13])
def test_peaks_lie_between_samples(scale):
    latencies = np.array([0.0937, 0.1042, 0.1115])
    strf = [0.4 * bump(t - 0.06, 0.01) - bump(t) + 0.3 * bump(t + 0.1) for t in latencies]
    peaks = analysis.find_peaks(scale * np.array(strf), TIMES)
    assert_allclose(peaks["100"].latency, latencies, atol=5e-4)
    assert_allclose(peaks["200"].latency, latencies + 0.1, atol=5e-4)
    assert_allclose(peaks["100"].amplitude, -scale, rtol=0.01)
    assert np.isnan(analysis.find_peaks(0 * TIMES, TIMES)["50"].latency).all()


def test_the_evoked_average_of_isolated_events_is_their_kernel():
    response = np.tile(np.pad(bump(0.1), (0, 49)), 5) + 7
    response[120] = np.nan
    times, average = analysis.evoked_average(response, np.arange(-1, 7) + 0.1, 100, tmax=0.4)
    assert_allclose(times, TIMES)
    assert_allclose(average, bump(0.1), atol=1e-6)


def test_delay_is_signed_and_finer_than_a_sample():
    first = np.c_[bump(0.1), bump(0.1)]
    found = analysis.delay(first, np.c_[bump(0.1234), bump(0.093)], 100)
    assert_allclose(found, [0.0234, -0.007], atol=5e-4)
