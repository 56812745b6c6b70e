import itertools

import numpy as np
import pytest
from lagged import planted, smooth_noise
from scipy import stats
from scipy.signal import butter, sosfilt

from neurill.engine import Decoder, Encoder, Ridge
from neurill.engine.models.validation import sign_flip_test


def band_noise(rng, shape):
    return sosfilt(butter(4, [1, 8], "band", fs=64, output="sos"), rng.standard_normal(shape), 0)


def slow_noise(rng, shape):
    return smooth_noise(rng, shape, 0.99)


def bursts(rng, shape):
    return band_noise(rng, shape) * np.exp(smooth_noise(rng, shape, 0.995))


@pytest.mark.parametrize("noise", [band_noise, slow_noise, bursts])
def test_noise_scores_at_chance_with_calibrated_p_values(noise):
    rng = np.random.default_rng(0)
    models = [
        Encoder(0, 0.3, 64, solver=Ridge()).fit(band_noise(rng, (5000, 1)), noise(rng, (5000, 250)))
        for _ in range(20)
    ]
    r, p = (np.concatenate([getattr(m.scores_, key) for m in models]) for key in ("r", "p"))
    # Channels that share a stimulus are not independent.
    by_stimulus = r.reshape(len(models), -1).mean(axis=1)
    assert abs(r.mean()) < 4 * stats.sem(by_stimulus)
    for level in (0.05, 0.001):
        assert (p < level).sum() <= stats.binom.ppf(0.995, len(p), level)
    assert stats.kstest(p, "uniform").statistic < 0.05
    assert min(m.scores_.q.min() for m in models) > 0.05 / len(models)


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
