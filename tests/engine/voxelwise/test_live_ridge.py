import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from neurill.engine import Chunk, Encoder, Engine, Pipeline, Ridge, Stream
from neurill.engine.models.dual.live import LiveRidge
from neurill.engine.models.lags import Lags
from neurill.engine.models.products import lag_matrix
from neurill.engine.models.scores import correlations
from neurill.engine.online.engine import OnlineEngine
from neurill.engine.online.warmup import warm_up


def live(n_inputs, n_voxels, ridge, **options):
    return LiveRidge(Lags.of(2, 8, 0.5, ["x"] * n_inputs), ridge, n_voxels, gap=8, **options)


def slow(random, shape, pole):
    return lfilter([1], [1, -pole], random.normal(size=shape), axis=0)


def test_it_equals_the_batch_model_on_the_volumes_before_the_gap():
    random = np.random.default_rng(0)
    x, y, motion = (
        random.normal(3, 2, (130, 20)),
        slow(random, (130, 5), 0.5),
        slow(random, (130, 2), 0),
    )
    ridge, rows = Ridge(0.3, smoothness=2.0), lag_matrix(x, 4)
    model = live(20, 5, ridge, n_nuisance=2, dtype=float)
    predictions = [model.step(*volume) for volume in zip(rows, y[4:], motion[4:], strict=False)]
    batch = Encoder(2, 8, 0.5, solver=ridge).fit(x[:68], y[:68], nuisance=motion[:68])
    assert_allclose(predictions[72], batch.predict(x)[76], atol=1e-9)  # just rescaled, on 64


def test_between_rescalings_it_solves_with_the_frozen_scales():
    random = np.random.default_rng(1)
    x, y = random.normal(3, 2, (120, 80)), random.normal(1e4, 1, (120, 5))
    model = live(20, 5, Ridge(0.3))
    y[100, 2] = np.nan
    *_, prediction = (model.step(*volume) for volume in zip(x, y, strict=True))
    rows, scales = np.delete(np.arange(111), 100), x[:64].std(axis=0)
    z = (x - x[rows].mean(axis=0)) / scales
    weights = np.linalg.solve(z[rows].T @ z[rows] + 0.3 * 64 * np.eye(80), z[rows].T @ y[rows])
    assert_allclose(prediction, y[rows].mean(axis=0) + z[-1] @ weights, atol=1e-5, rtol=0)
    kernel = model.kernel(np.array([1, 3]))
    assert_allclose(
        kernel.intercept + x[-1] @ kernel.weights, prediction[[1, 3]], atol=1e-5, rtol=0
    )


def test_scales_freeze_before_renewing_them_would_hold_up_the_run(monkeypatch):
    monkeypatch.setattr("neurill.engine.models.dual.live._STRIPE", 16)
    random = np.random.default_rng(5)
    x, y = random.normal(size=(1620, 8)), random.normal(size=(1620, 50))
    x[800:, 0] *= 3
    model = live(2, 50, Ridge([0.3, 1, 3]))
    model.preload(x[:800], y[:800])
    *_, prediction = (model.step(*volume) for volume in zip(x[800:], y[800:], strict=True))
    z, y = (x - x[:1611].mean(axis=0)) / x[:800].std(axis=0), y[:1611]
    penalty = [0.3, 1, 3][model.chosen[0]] * 800
    weights = np.linalg.solve(z[:1611].T @ z[:1611] + penalty * np.eye(8), z[:1611].T @ y)
    assert_allclose(prediction, y.mean(axis=0) + z[-1] @ weights, atol=1e-4)


def test_each_voxel_finds_its_penalty_and_learning_stops_at_the_limit():
    random = np.random.default_rng(2)
    x, y = random.normal(size=(300, 20)), random.normal(size=(300, 40))
    y[:, :20] += x @ random.normal(size=(20, 20))
    model = live(5, 40, Ridge(per_target=True), limit=250)
    predictions = np.array([model.step(*volume) for volume in zip(x, y, strict=True)])
    assert np.median(model.chosen[:20]) + 5 < np.median(model.chosen[20:])
    assert correlations(y[200:], predictions[200:])[:20].mean() > 0.95
    assert model.n_learned == 250


@pytest.mark.parametrize("pole", [0.0, 0.9])
def test_scores_on_autocorrelated_noise_average_zero(pole):
    random, n = np.random.default_rng(3), 32 + 16 * 8
    x, y = lag_matrix(slow(random, (n + 3, 6), pole), 4), slow(random, (n, 4000), 0.5)
    model = live(6, 4000, Ridge(per_target=True), block=16)
    predictions = np.array([model.step(*volume) for volume in zip(x, y, strict=True)])
    r = np.mean([correlations(y[i : i + 16], predictions[i : i + 16]) for i in range(32, n, 16)], 0)
    assert abs(r.mean()) < 3 * r.std() / np.sqrt(len(r))


@pytest.mark.parametrize("saved", [False, True])
def test_the_live_engine_follows_voxels_whatever_the_chunks(saved):
    random = np.random.default_rng(4)
    x, y = random.normal(size=(200, 3)), random.normal(size=(200, 300))
    y[2:, :100] += x[:-2] @ random.normal(size=(3, 100))
    streams = {
        "response": Stream("bold", 0.5, tuple(map(str, range(300))), ("bold",) * 300),
        "stimulus": Stream("words", 0.5, ("a", "b", "c")),
    }
    pipeline = Pipeline(Encoder(2, 8, solver=Ridge(per_target=True)))

    def deliveries(size):
        for start in range(0, 200, size):
            for role, data in (("stimulus", x), ("response", y)):
                yield role, Chunk.regular(data[start : start + size], 0.5, start=start)

    batch = Engine(pipeline, streams)
    batch.run(deliveries(200))
    result, predictions = batch.result(), []
    for size in (1, 50):
        online = OnlineEngine(pipeline, streams, start=result.fit if saved else None)
        if size == 50:
            warm_up(online)
        updates = [update for delivery in deliveries(size) for update in online.push(*delivery)]
        predictions.append(np.concatenate([u.predictions for u in updates + online.end_run()]))
    assert_allclose(*predictions, atol=1e-5)
    assert np.isfinite(predictions[0][0]).all() == saved
    assert online.state.score.r[:100].mean() > 0.6 and online.state.score.detected
    assert np.median(online.state.kernel.peak_latency[:100]) == 4
    assert_allclose(online.result().scores.r, result.scores.r, atol=1e-5)
