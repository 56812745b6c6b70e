import pickle

import mne
import numpy as np
import pandas as pd
import pytest
from lagged import apply_kernel, assert_close, flat, planted, ridge, valid_rows
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

from neurill.engine import Boosting, Decoder, Encoder, Ridge

SOLVERS = pytest.mark.parametrize("solver", [Ridge(), Boosting()], ids=["ridge", "boosting"])


def delayed(n=6000):
    x = np.random.default_rng(0).standard_normal(n + 10)
    return x[10:], x[:-10]


@SOLVERS
def test_a_positive_lag_is_brain_after_stimulus_in_both_directions(solver):
    stimulus, brain = delayed()
    encoder = Encoder(-0.1, 0.3, 100, solver=solver).fit(stimulus, brain)
    decoder = Decoder(-0.1, 0.3, 100, solver=solver)
    for start in range(0, 6000, 500):
        decoder.partial_fit(brain[start : start + 500], stimulus[start : start + 500])
    for model in (encoder, decoder):
        assert model.times_[model.coef_.argmax()] == pytest.approx(0.1)
        assert model.scores_.r[0] > 0.99
    assert np.corrcoef(decoder.predict(brain), stimulus)[0, 1] > 0.99
    for model, x, y in [(Encoder, stimulus, brain), (Decoder, brain, stimulus)]:
        assert abs(model(-0.3, -0.01, 100, solver=solver).fit(x, y).scores_.r[0]) < 0.04


@pytest.mark.parametrize(("tmax", "last"), [(0.29, 29), (0.07, 7)])
def test_lags_are_rounded_and_include_both_ends(tmax, last):
    np.testing.assert_allclose(Encoder(0, tmax, 100).fit(*delayed()).times_ * 100, range(last + 1))


def test_trials_with_offsets_do_not_leak_into_each_other():
    x, y, _ = planted(1, 3000, 2, 2)
    xs, ys = np.split(x + 1000, 3), np.split(y + 1000, 3)
    xs[0][-1] = 1e4
    model = Encoder(-0.03, 0.11, 100, solver=Ridge(0.01)).fit(xs, ys)
    assert_close(flat(model), ridge(*valid_rows(xs, ys, range(-3, 12)), 0.01)[0])
    np.testing.assert_array_equal(model.predict(xs)[1], model.predict(xs[1]))


@SOLVERS
@pytest.mark.parametrize(("kind", "sign"), [(Encoder, 1), (Decoder, -1)])
@pytest.mark.parametrize("n_outputs", [1, 40])
def test_plain_convolution_gives_the_prediction(solver, kind, sign, n_outputs):
    x, y, _ = planted(2, 5000, 12, n_outputs)
    model = kind(-0.2, 0.25, 100, solver=solver).fit(1e-3 * x + 4, y)
    expected = apply_kernel(1e-3 * x + 4, model.coef_, sign * np.arange(-20, 26)) + model.intercept_
    prediction = model.predict(1e-3 * x + 4)
    assert_close(prediction[25:-25], expected[25:-25])
    assert np.abs(prediction - y.mean(axis=0)).max() < 10 * y.std()
    assert model.predict(x[:3]).shape == (3, n_outputs)


@SOLVERS
@pytest.mark.parametrize("kind", [Encoder, Decoder])
def test_units_change_no_score(solver, kind):
    x, y, _ = planted(3, 4000, 2, 2, noise=3)
    scores = [
        kind(-0.11, 0.11, 100, solver=solver).fit(x * units, y * units).scores_
        for units in ([1e-13, 1e-5], [100, 10])
    ]
    assert_close(scores[0].r, scores[1].r)
    assert_close(scores[0].p, scores[1].p, 1e-6)


def test_a_penalty_at_the_edge_of_its_grid_is_flagged():
    with pytest.warns(UserWarning, match="edge of its grid"):
        Encoder(0, 0.2, 100, solver=Ridge([10, 100])).fit(*delayed())


@SOLVERS
@pytest.mark.parametrize("level", [0.0, 3.3, np.nan])
def test_flat_channels_are_named_kept_in_place_and_change_nothing(solver, level):
    x, y, _ = planted(4, 4000, 2, 3, noise=3)
    clean = Encoder(0, 0.11, 100, solver=solver).fit(x, y)
    with pytest.warns(UserWarning, match="'y1'|'X0'"):
        model = clone(clean).fit(np.insert(x, 0, level, axis=1), np.insert(y, 1, level, axis=1))
    assert np.isnan([model.scores_.r[1], model.scores_.p[1], model.scores_.q[1]]).all()
    assert not model.coef_[1].any() and not model.coef_[:, 0].any()
    assert_close(model.coef_[[0, 2, 3], 1:], clean.coef_)
    assert_close(model.scores_.r[[0, 2, 3]], clean.scores_.r)


@SOLVERS
def test_a_feature_that_occurs_in_one_fold_only_does_no_harm(solver):
    x, y, _ = planted(5, 6000, 1, 2)
    rare = np.zeros((6000, 1))
    rare[100] = 1
    clean, model = (Encoder(0, 0.11, 100, solver=solver).fit(a, y) for a in (x, np.c_[x, rare]))
    np.testing.assert_allclose(model.scores_.r, clean.scores_.r, atol=0.01)


@pytest.mark.parametrize("case", ["duplicate", "one-hot", "average", "float32"])
def test_degenerate_inputs_equal_a_float64_reference(case):
    x, y, _ = planted(6, 3000, 3, 2)
    x = {
        "duplicate": np.c_[x, x[:, 0]],
        "one-hot": np.eye(3)[x.argmax(axis=1)],
        "average": x - x.mean(axis=1, keepdims=True),
        "float32": (x + 1e4).astype(np.float32),
    }[case]
    rows = valid_rows([x], [y], range(12))
    assert_close(flat(Encoder(0, 0.11, 100, solver=Ridge(1e-3)).fit(x, y)), ridge(*rows, 1e-3)[0])
    assert np.isfinite(Encoder(0, 0.11, 100).fit(x, y).scores_.r).all()
    unpenalised = Encoder(0, 0.11, 100, solver=Ridge(0)).fit(x, y).predict(x)[11:]
    centred = rows[0] - rows[0].mean(axis=0)
    best = centred @ np.linalg.lstsq(centred, rows[1], rcond=1e-8)[0] + rows[1].mean(axis=0)
    assert_close(unpenalised, best, 1e-6)


def test_samples_that_are_not_finite_are_counted_and_predicted_through():
    x, y, _ = planted(7, 3000, 2, 2)
    x[500, 0], y[900, 1] = np.nan, np.inf
    with pytest.warns(UserWarning, match="2 samples hold NaN"):
        model = Encoder(0, 0.11, 100).fit(x, y)
    assert model.fit_.n_rows == 3000 - 11 - 12 - 1
    assert np.isfinite(model.predict(x)).all() and 0.3 < model.score(x, y) < 0.7


def failing_channel():
    x, y, _ = planted(8, 12_000, 2, 4)
    y = y + np.array([0, 1e4, -50, 0])
    spoilt = y.copy()
    spoilt[5000:, 1] = spoilt[2000:3000, 2] = np.nan
    return x, y, spoilt


def test_a_channel_that_turns_nan_costs_the_others_only_a_few_rows():
    x, y, spoilt = failing_channel()
    y[2000:2016] = np.nan
    clean = Encoder(0, 0.11, 100, solver=Ridge(0.01)).fit(x, y)
    with pytest.warns(UserWarning, match="'y1', 'y2' was left out of those channels alone.* 58.5%"):
        model = clone(clean).fit(x, spoilt)
    assert model.fit_.n_rows == 12_000 - 11 - 16
    assert_close(model.coef_[[0, 3]], clean.coef_[[0, 3]])
    assert_close(model.scores_.r[[0, 3]], clean.scores_.r[[0, 3]])
    for ours, whole in zip(model.coef_[1:3], clean.coef_[1:3], strict=True):
        assert np.linalg.norm(ours - whole) < 0.15 * np.linalg.norm(whole)
        assert np.sum(ours * whole) / np.sum(whole**2) == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(model.scores_.r, clean.scores_.r, atol=0.04)
    np.testing.assert_allclose(model.predict(x).mean(axis=0), np.nanmean(spoilt, 0), atol=0.05)


@pytest.mark.parametrize("size", [7, 2500])
def test_stand_ins_for_nan_do_not_depend_on_the_chunks(size):
    x, _, y = failing_channel()
    y[:30, 0] = y[7000:7010] = np.nan
    nuisance = np.random.default_rng(0).standard_normal((len(x), 1))
    whole = Encoder(0, 0.11, 100, solver=Ridge(0.01)).fit(x, y, nuisance=nuisance)
    model = clone(whole)
    for own in (slice(start, start + size) for start in range(0, len(x), size)):
        model.partial_fit(x[own], y[own], nuisance=nuisance[own])
    assert model.fit_.n_rows == whole.fit_.n_rows == 12_000 - 30 - 10 - 16
    assert_close(model.coef_, whole.coef_)
    assert_close(model.scores_.r, whole.scores_.r)


def test_a_dead_channel_does_not_keep_rows_that_all_the_others_lack():
    x, y, _ = planted(8, 3000, 2, 3)
    y[:, 0] = y[1000:1200] = np.nan
    assert Encoder(0, 0.11, 100).fit(x, y).fit_.n_rows == 3000 - 11 - 200


def test_vectors_and_columns_are_alike_and_transposed_arrays_are_refused():
    x, y = delayed()
    vector, column = (Encoder(0, 0.2, 100).fit(*a) for a in [(x, y), (x[:, None], y[:, None])])
    np.testing.assert_array_equal(vector.coef_, column.coef_)
    assert (vector.predict(x).shape, column.predict(x).shape) == ((6000,), (6000, 1))
    for a, b in [(x[None], y[None]), (x[None], y), (x, np.array([y, y]))]:
        with pytest.raises(ValueError, match=r"\([12], 6000\)"):
            Encoder(0, 0.2, 100).fit(a, b)


def test_trials_of_any_length_mix():
    x, y, _ = planted(8, 33305, 1, 2)
    xs, ys = (np.split(a, [300, 305, 3305]) for a in (x, y))
    with pytest.warns(UserWarning, match="1 trials are shorter than the lag window"):
        model = Encoder(0, 0.11, 100, solver=Ridge(0.1)).fit(xs, ys)
    assert_close(flat(model), ridge(*valid_rows(xs, ys, range(12)), 0.1)[0])
    assert model.scores_.r.min() > 0.6


def test_one_extra_sample_is_trimmed_and_a_tenth_is_refused():
    x, y = delayed(6600)
    with pytest.warns(UserWarning, match="1 samples were trimmed"):
        assert Encoder(0, 0.2, 100).fit(x[:6001], y[:6000]).scores_.r[0] > 0.99
    with pytest.raises(ValueError, match="6600 and 6000"):
        Encoder(0, 0.2, 100).fit(x, y[:6000])
    with pytest.raises(ValueError, match="601 and 600"):
        Encoder(0, 0.2, 100).partial_fit(x[:601], y[:600])


@pytest.mark.parametrize(
    ("model", "n_inputs", "message"),
    [
        (Encoder(-100, 500, 1000), 1, "limits are"),
        (Decoder(0, 0.3, 1000, solver=Boosting()), 306, "GB"),
    ],
)
def test_an_impossible_size_is_refused_at_once(model, n_inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros((1000, n_inputs)), np.zeros(1000))


def test_channels_are_matched_by_name():
    stimulus, brain, _ = planted(9, 3000, 1, 3)
    frame = pd.DataFrame(brain, columns=["Cz", "Fz", "Pz"])
    model = Decoder(0, 0.11, 100).fit(frame, stimulus)
    np.testing.assert_array_equal(model.predict(frame[["Pz", "Cz", "Fz"]]), model.predict(brain))
    with pytest.raises(ValueError, match="no channel 'Fz'"):
        model.predict(frame[["Pz", "Cz"]])


def test_mne_objects_go_in_and_evoked_comes_out():
    x, y, _ = planted(10, 4000, 1, 4)
    info = mne.create_info(["Cz", "Fz", "Pz", "VEOG"], 100, ["eeg", "eeg", "eeg", "eog"])
    raw = mne.io.RawArray(y.T, info, first_samp=77, verbose="error").set_montage("standard_1020")
    raw.info["bads"] = ["Fz"]
    raw.set_annotations(mne.Annotations([10], [2], ["BAD_blink"]))
    with pytest.warns(UserWarning, match="200 samples"):
        model = Encoder(-0.02, 0.11, solver=Ridge(0.1)).fit(x, raw)
    y[1000:1200] = np.nan
    assert_close(flat(model), ridge(*valid_rows([x], [y[:, [0, 2]]], range(-2, 12)), 0.1)[0])
    evoked = model.to_evoked()
    assert evoked.ch_names == ["Cz", "Pz"] and evoked.times[0] == pytest.approx(-0.02)
    lagged, targets = (a - a.mean(axis=0) for a in valid_rows([x], [y[:, [0, 2]]], range(-2, 12)))
    predicted = lagged @ flat(model).T
    gains = (predicted * targets).sum(axis=0) / (predicted**2).sum(axis=0)
    assert_close(evoked.data, gains[:, None] * model.coef_[:, 0])
    np.testing.assert_allclose(evoked.info["chs"][1]["loc"][:3], raw.info["chs"][2]["loc"][:3])
    epochs = mne.EpochsArray(y[2000:].reshape(4, 500, 4).transpose(0, 2, 1), info, verbose="error")
    assert Encoder(0, 0.11).fit(x[2000:].reshape(4, 500, 1), epochs).scores_.r.min() > 0.5
    with pytest.raises(ValueError, match="100 Hz and the model at 128 Hz"):
        Encoder(0, 0.11, 128).fit(x, raw)


def test_follows_scikit_learns_conventions():
    x, y, _ = planted(11, 3000, 2, 2)
    model = Encoder(0, 0.11, 100, solver=Ridge(1.0))
    with pytest.raises(NotFittedError):
        model.predict(x)
    search = GridSearchCV(model, {"solver__alpha": [0.01, 1e3]}, cv=2).fit(x, y)
    assert search.best_params_ == {"solver__alpha": 0.01}
    revived = pickle.loads(pickle.dumps(search.best_estimator_))
    assert revived.score(x, y) == pytest.approx(r2_score(y, revived.predict(x)))


def test_an_event_at_the_start_of_each_epoch_needs_padding():
    x, y = np.eye(100)[20], np.random.default_rng(0).standard_normal((40, 100, 2))
    y[:, 32] += 5
    with pytest.raises(ValueError, match=r"30 of the 51 lags.*pad=True"):
        Encoder(0, 0.5, 100).fit(x, y)
    model = Encoder(0, 0.5, 100, pad=True).fit(x, y)
    np.testing.assert_allclose(model.fit_.kernel.peak_latency, 0.12)
    assert model.n_features_in_ == 1
