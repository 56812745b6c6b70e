import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lagged import (
    apply_kernel,
    assert_close,
    flat,
    lag_matrix,
    planted,
    ridge,
    smooth_noise,
    valid_rows,
)
from scipy.signal import butter, sosfilt

from neurill.engine import Decoder, Encoder, Ridge
from neurill.engine.models.solvers import systems

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    first=st.integers(-20, 12),
    n_lags=st.integers(1, 40),
    lengths=st.lists(st.integers(5, 3000), min_size=0, max_size=6),
    n_inputs=st.integers(1, 12),
    backward=st.booleans(),
    pad=st.booleans(),
)
def test_equals_an_explicit_lag_matrix_whole_or_streamed(
    seed, first, n_lags, lengths, n_inputs, backward, pad
):
    rng = np.random.default_rng(seed)
    lengths = rng.permutation([*lengths, 600])
    xs = [smooth_noise(rng, (n, n_inputs)) + 5 for n in lengths]
    ys = [rng.standard_normal((n, 3)) - 7 for n in lengths]
    xs[0][rng.integers(lengths[0]), 0] = np.nan
    ys[-1][rng.integers(lengths[-1]), 1] = np.inf
    lags = np.arange(first, first + n_lags)
    rows = [np.where(np.isfinite(x).all(axis=1, keepdims=True), x, np.nan) for x in xs]
    x, y = valid_rows(rows, ys, -lags if backward else lags, 0 if pad else np.nan)
    coef, intercept = ridge(x, y, 0.3)

    def model():
        kind = Decoder if backward else Encoder
        return kind(lags[0] / 100, lags[-1] / 100, 100, solver=Ridge(0.3), pad=pad)

    streamed = model()
    for trial_x, trial_y in zip(xs, ys, strict=True):
        cuts = np.sort(rng.integers(0, len(trial_x), 12))
        pieces = zip(np.split(trial_x, cuts), np.split(trial_y, cuts), strict=True)
        for i, piece in enumerate(pieces):
            streamed.partial_fit(*piece, new_trial=i == 0)
    for fitted in (model().fit(xs, ys), streamed):
        assert fitted.fit_.n_rows == len(x)
        assert_close(flat(fitted), coef)
        assert_close(fitted.intercept_, intercept)


def test_tuning_and_scores_do_not_depend_on_chunks_or_on_being_asked_early():
    x, y, _ = planted(0, 9000, 3, 4, noise=4)
    whole, streamed = Encoder(0, 0.2, 100).fit(x, y), Encoder(0, 0.2, 100)
    buffer = np.empty((3000, 7))
    for start, stop in [(0, 700), (700, 701), (701, 3500), (3500, 6500), (6500, 9000)]:
        piece = buffer[: stop - start]
        piece[:] = np.hstack([x, y])[start:stop]
        streamed.partial_fit(piece[:, :3], piece[:, 3:])
        buffer[:] = 1e9  # acquisition code reuses its buffers
        if stop < 5000:
            assert np.isfinite(streamed.scores_.r).all()
    assert_close(streamed.coef_, whole.coef_)
    assert_close(streamed.scores_.r, whole.scores_.r)
    assert_close(np.log(streamed.scores_.p), np.log(whole.scores_.p), 1e-6)


def test_scores_equal_a_nested_loop_over_explicit_folds():
    x, y, _ = planted(1, 4000, 2, 3, noise=3)
    grid, lags = [1e-2, 1e-1, 1, 10], range(12)
    xs, ys = np.split(x, 4), np.split(y, 4)
    model = Encoder(0, 0.11, 100, solver=Ridge(grid, criterion="r2"), cv=4).fit(
        xs, ys, groups=list("abcd")
    )
    folds = [valid_rows([a], [b], lags) for a, b in zip(xs, ys, strict=True)]

    def stack(chosen):
        return [np.vstack([folds[i][side] for i in chosen]) for side in (0, 1)]

    def tuned(chosen):
        everything, errors = stack(chosen)[0], np.zeros((len(grid), 3))
        for k in chosen:
            a, b = stack([i for i in chosen if i != k])
            a, b = a - a.mean(0), b - b.mean(0)
            for g, alpha in enumerate(grid):
                penalty = alpha * len(everything) * np.diag(everything.var(axis=0))
                residual = folds[k][1] - folds[k][0] @ np.linalg.solve(a.T @ a + penalty, a.T @ b)
                errors[g] += residual.var(axis=0)
        total = sum(folds[k][1].var(axis=0) for k in chosen)
        return ridge(*stack(chosen), grid[np.argmin((errors / total).mean(axis=1))])[0]

    assert_close(flat(model), tuned(range(4)))
    pairs = [(b, a @ tuned([i for i in range(4) if i != k]).T) for k, (a, b) in enumerate(folds)]
    r = [[np.corrcoef(b[:, c], p[:, c])[0, 1] for c in range(3)] for b, p in pairs]
    r2 = 1 - sum((b - p).var(axis=0) for b, p in pairs) / sum(b.var(axis=0) for b, _ in pairs)
    assert_close(model.scores_.r, np.mean(r, axis=0))
    assert_close(model.scores_.r2, r2)


def test_each_target_gets_its_own_penalty():
    x, y, _ = planted(2, 6000, 4, 2, noise=0.05)
    y[:, 1] += 30 * y[:, 1].std() * np.random.default_rng(0).standard_normal(len(y))
    model = Encoder(0, 0.11, 100, solver=Ridge(per_target=True)).fit(x, y)
    clean, noisy = model.fit_.tuned["alpha"]
    assert noisy > 100 * clean
    rows = valid_rows([x], [y], range(12))
    for c, alpha in enumerate([clean, noisy]):
        assert_close(flat(model)[c], model.fit_.tuned["gain"][c] * ridge(*rows, alpha)[0][c])


@pytest.mark.parametrize("per_target", [False, True])
def test_bands_silence_a_useless_predictor_and_share_the_variance(per_target):
    x, y, _ = planted(3, 5000, 1, 3, noise=2)
    inputs = {"signal": x, "junk": smooth_noise(np.random.default_rng(1), (5000, 12))}
    banded = Encoder(0, 0.11, 100, solver=Ridge(None, per_target, bands=True)).fit(inputs, y)
    plain = Encoder(0, 0.11, 100, solver=Ridge()).fit(inputs, y)
    scores, alphas = banded.scores_, banded.fit_.tuned["input_alpha"]
    assert scores.r.mean() > plain.scores_.r.mean() + 0.02
    assert np.all(alphas[:, 1] >= 100 * alphas[:, 0])
    assert_close(scores.shares["signal"] + scores.shares["junk"], scores.r2, 0.03)
    assert np.abs(scores.shares["junk"]).max() < 0.02 < scores.shares["signal"].min()
    rows = valid_rows([np.hstack(list(inputs.values()))], [y], range(12))
    expected = ridge(*rows, 1.0, penalty=np.diag(np.repeat(alphas[0], 12)))[0][0]
    assert_close(flat(banded)[0], expected)


def test_shares_of_correlated_predictors_sum_to_the_explained_variance():
    x, y, _ = planted(4, 5000, 2, 3)
    x[:, 1] += x[:, 0]
    scores = Encoder(0, 0.11, 100).fit({"a": x[:, 0], "b": x[:, 1]}, y).scores_
    assert_close(scores.shares["a"] + scores.shares["b"], scores.r2)


def test_smoothness_penalises_differences_within_each_input_only():
    x, y, _ = planted(5, 2000, 3, 2)
    model = Encoder(0, 0.11, 100, solver=Ridge(0.5, smoothness=0.03)).fit(x, y)
    steps = 3 * np.diff(np.eye(12), axis=0)
    penalty = np.kron(np.eye(3), np.eye(12) + steps.T @ steps)
    assert_close(flat(model), ridge(*valid_rows([x], [y], range(12)), 0.5, penalty=penalty)[0])


def test_a_prior_is_ridge_on_the_features_that_it_induces():
    x, y, _ = planted(6, 2000, 5, 2)
    embedding = np.random.default_rng(0).standard_normal((5, 3))
    model = Encoder(0, 0.11, 100, solver=Ridge(0.5, prior=embedding @ embedding.T)).fit(x, y)
    a, b = valid_rows([x @ embedding], [y], range(12))
    a, b = a - a.mean(0), b - b.mean(0)
    power = a[:, 11::12].var(axis=0).sum() / 5
    weights = np.linalg.solve(a.T @ a + 0.5 * len(a) * power * np.eye(36), a.T @ b)
    assert_close(model.coef_, embedding @ weights.T.reshape(2, 3, 12))


def test_each_predictor_has_its_own_lag_window():
    x, y, _ = planted(7, 2000, 2, 2)
    model = Encoder({"a": -0.02, "b": 0.04}, {"a": 0.05, "b": 0.1}, 100, solver=Ridge(0.1))
    model.fit({"a": x[:, 0], "b": x[:, 1]}, y)
    a, b = valid_rows([x], [y], range(-2, 11))
    inside = np.r_[0:8, 13 + 6 : 26]
    expected = np.zeros((2, 26))
    expected[:, inside] = ridge(a[:, inside], b, 0.1)[0]
    assert_close(flat(model), expected)
    assert_close(model.kernels_["b"], model.coef_[:, 1:])


def test_nuisance_is_fitted_jointly_and_earns_no_score():
    rng = np.random.default_rng(8)
    x, y, _ = planted(8, 6000, 2, 2)
    eog = 1e-5 * (x[:, :1] + smooth_noise(rng, (6000, 1)))
    y[:, 1] = rng.standard_normal(6000)
    y += 2e6 * eog
    model = Encoder(0, 0.11, 100, solver=Ridge(0.0)).fit(x, y, nuisance=eog)
    full = np.hstack([lag_matrix(x, range(12)), eog])[11:]
    coef = ridge(full, y[11:], 0.0)[0]
    assert_close(flat(model), coef[:, :-1])
    assert_close(model.fit_.nuisance_coef, coef[:, -1:])
    assert model.scores_.r[0] > 0.6 and abs(model.scores_.r[1]) < 0.04
    assert model.scores_.p[0] < 1e-3 < model.scores_.p[1]
    assert Encoder(0, 0.11, 100).fit(x, y).scores_.r[1] > 0.5


def test_patterns_follow_haufes_formula_with_several_outputs():
    stimulus, brain, _ = planted(9, 3000, 2, 6)
    stimulus[:, 1] += stimulus[:, 0]
    model = Decoder(0, 0.11, 100).fit(brain, stimulus)
    x, _ = valid_rows([brain], [stimulus], -np.arange(12))
    expected = np.cov(x.T) @ flat(model).T @ np.linalg.inv(np.cov(flat(model) @ x.T))
    assert_close(model.patterns_.reshape(2, -1), expected.T)


@pytest.mark.parametrize("options", [{}, {"smoothness": 0.02}])
def test_matrix_free_decoders_choose_and_find_the_same_weights(monkeypatch, options):
    rng = np.random.default_rng(10)
    envelope = smooth_noise(rng, (9000, 1))
    brain = apply_kernel(envelope, rng.standard_normal((40, 1, 20)), range(20))
    brain += 8 * smooth_noise(rng, (9000, 40)) @ rng.standard_normal((40, 40))
    brain = sosfilt(butter(4, [1, 10], "band", fs=100, output="sos"), brain, axis=0)
    brain += 0.1 * rng.standard_normal(brain.shape)

    def fit():
        return Decoder(0, 0.24, 100, solver=Ridge(**options)).fit(brain, envelope)

    with monkeypatch.context() as patch:
        patch.setattr(systems, "_STEPS_PER_DIGIT", np.inf)
        dense = fit()
    monkeypatch.setattr(systems, "DENSE_LIMIT", 0)
    monkeypatch.setattr(systems, "Tridiagonal", None)
    iterative = fit()
    assert iterative.fit_.tuned["alpha"] == dense.fit_.tuned["alpha"]
    assert_close(iterative.coef_, dense.coef_)
