import itertools
from functools import cache

import numpy as np
import pytest
from lagged import planted, smooth_noise
from scipy import stats
from scipy.signal import butter, sosfilt

from neurill.engine import Decoder, Encoder, Ridge
from neurill.engine.models.significance import rotation_test, sign_flip_test


def band_noise(rng, shape):
    return sosfilt(butter(4, [1, 8], "band", fs=64, output="sos"), rng.standard_normal(shape), 0)


def slow_noise(rng, shape):
    return smooth_noise(rng, shape, 0.99)


def bursts(rng, shape):
    return band_noise(rng, shape) * np.exp(smooth_noise(rng, shape, 0.995))


@cache
def null_scores(noise, gap=None):
    rng, model = np.random.default_rng(0), Encoder(0, 0.3, 64, solver=Ridge(), gap=gap)
    return [
        model.fit(band_noise(rng, (5000, 1)), noise(rng, (5000, 250))).scores_ for _ in range(20)
    ]


OUTLASTS_THE_GAP = pytest.mark.xfail(reason="noise three times slower than the gap adds 0.002 to r")


@pytest.mark.parametrize(
    ("noise", "gap"),
    [
        (band_noise, None),
        (bursts, None),
        (slow_noise, 1.5),
        pytest.param(slow_noise, None, marks=OUTLASTS_THE_GAP),
    ],
)
def test_noise_scores_at_chance(noise, gap):
    # Channels that share a stimulus are not independent.
    r = [scores.r.mean() for scores in null_scores(noise, gap)]
    assert abs(np.mean(r)) < 4 * stats.sem(r)


@pytest.mark.parametrize("noise", [band_noise, slow_noise, bursts])
def test_p_values_of_noise_are_calibrated(noise):
    scores = null_scores(noise, None)
    p = np.concatenate([own.p for own in scores])
    for level in (0.05, 0.001):
        assert (p < level).sum() <= stats.binom.ppf(0.995, len(p), level)
    assert stats.kstest(p, "uniform").statistic < 0.05
    assert min(own.q.min() for own in scores) > 0.05 / len(scores)


def test_the_best_of_many_noise_channels_are_at_chance_on_new_data():
    rng = np.random.default_rng(1)
    x, y = smooth_noise(rng, (800, 4)), smooth_noise(rng, (800, 10_000), 0.6)
    model = Encoder(2, 8, 0.5, solver=Ridge(per_target=True)).fit(x[:400], y[:400])
    best = np.argsort(model.scores_.r)[-50:]
    assert abs(model.scores_.r.mean()) < 0.01
    assert abs(model.correlate(x[400:], y[400:])[best].mean()) < 0.04
    assert (model.scores_.p < 0.05).mean() < 0.06


def test_decoders_of_noise_are_at_chance():
    rng = np.random.default_rng(2)
    scores = (
        Decoder(0, 0.2, 64, solver=Ridge())
        .fit(band_noise(rng, (6000, 8)), band_noise(rng, (6000, 600)))
        .scores_
    )
    assert abs(scores.r.mean()) < 0.005
    assert (scores.p < 0.05).sum() <= stats.binom.ppf(0.995, 600, 0.05)


def test_weak_responses_are_found_and_survive_the_false_discovery_rate():
    x, y, _ = planted(3, 30000, 2, 40, noise=8)
    y[:, 10:] = smooth_noise(np.random.default_rng(0), (30000, 30))
    scores = Encoder(0, 0.11, 100).fit(x, y).scores_
    assert scores.q[:10].max() < 0.01
    assert (scores.q[10:] < 0.05).sum() <= 2
    np.testing.assert_allclose(scores.q, stats.false_discovery_control(scores.p))


def test_the_closed_form_follows_all_the_sign_flips():
    rng = np.random.default_rng(4)
    signs = np.array(list(itertools.product([1, -1], repeat=14)))
    z = rng.standard_normal((60, 14, 6)) + 0.25
    pairs = z @ z.transpose(0, 2, 1) * (1 - np.eye(14))
    exact = np.array([np.mean((signs @ q * signs).sum(axis=1) >= q.sum() - 1e-9) for q in pairs])
    np.testing.assert_allclose(sign_flip_test(pairs), exact, atol=0.004, rtol=0.15)


def test_rotations_of_one_weight_are_a_t_test():
    z = np.random.default_rng(5).standard_normal((50, 9)) + np.linspace(1, 8, 50)[:, None]
    p = rotation_test(z[:, :, None] * z[:, None], np.ones(9))
    np.testing.assert_allclose(p, stats.ttest_1samp(z, 0, axis=1).pvalue, rtol=0.15)


def test_a_strong_response_in_a_short_run_passes_the_false_discovery_rate():
    rng = np.random.default_rng(6)
    x, y = rng.standard_normal((360, 2)), smooth_noise(rng, (360, 10_000), 0.5)
    y[2:, :100] += y.std() * x[:-2] @ rng.choice([-0.8, 0.8], (2, 100))
    scores = Encoder(2, 8, 0.5, solver=Ridge(1.0)).fit(x, y).scores_
    assert (scores.q[:100] < 0.05).mean() > 0.8
    for level in (0.05, 0.001, 0.0001):
        assert (scores.p[100:] < level).sum() <= stats.binom.ppf(0.995, 9900, level)
