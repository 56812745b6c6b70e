from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from streaming import run, signal_stream

from neurill.cli import calibrated, fit_runs, save_cleaned
from neurill.engine import Chunk, Encoder, Pipeline, Stream
from neurill.engine import denoising as dn
from neurill.engine.pipeline.description import build_pipeline, describe
from neurill.engine.stages import Chain, IIRFilter, Pick
from neurill.sources import open_runs
from neurill.sources.formats.arrays import ArraySignal
from neurill.sources.opening import select
from neurill.sources.runs import Run

MEG = signal_stream(100, 8, ch_types=("mag",) * 6 + ("ref_meg",) * 2)


def dense(n_times, n_channels=20, seed=0):
    rng = np.random.default_rng(seed)
    brain = rng.standard_normal((n_times, 3)) @ rng.standard_normal((3, n_channels))
    return brain, brain + 0.5 * rng.standard_normal(brain.shape)


def fit(stages, runs):
    band = [IIRFilter(1, 8, order=2)]
    pipeline = Pipeline(Encoder(0, 0.4), response=calibrated(stages, runs), filters=band)
    return fit_runs(runs, build_pipeline(describe(pipeline)))


def as_run(response, stimulus):
    sides = {"response": response, "stimulus": stimulus}
    sources = {k: ArraySignal(x, signal_stream(100, x.shape[1])) for k, x in sides.items()}
    return Run(sources, dict.fromkeys(sides, "array"))


@pytest.mark.parametrize("lag", [-3, 0, 3])
def test_tspca_is_least_squares_on_earlier_and_later_references(lag):
    rng = np.random.default_rng(0)
    brain, room = rng.standard_normal((5000, 6)), 30 * rng.standard_normal((5000, 2))
    noisy = brain + np.roll(room, lag, axis=0) @ rng.standard_normal((2, 6))
    units = np.array([1e-13] * 3 + [1e-5] * 3 + [1, 1e-12])
    cleaned = run(dn.TSPCA(0.04, calibration=50), MEG, (np.c_[noisy, room] + 1e4) * units)
    cleaned = (cleaned / units[:6])[4:-4]
    shifted = np.column_stack([np.ones(5000), *(np.roll(room, k, 0) for k in range(-4, 5))])[4:-4]
    expected = noisy[4:-4] - shifted @ np.linalg.lstsq(shifted, noisy[4:-4])[0]
    assert_allclose(cleaned - cleaned.mean(axis=0), expected, atol=1e-7)
    assert (cleaned - brain[4:-4]).std(axis=0).max() < 0.1


def test_virtual_references_remove_broadband_noise_that_no_reference_saw():
    rng, t = np.random.default_rng(0), np.arange(4000)[:, None] / 100
    brain = np.sin(t * [11, 23, 37, 51]) @ rng.standard_normal((4, 8))
    noisy = brain + rng.laplace(size=(4000, 2)) @ rng.standard_normal((2, 8))
    cleaned = run(dn.TSPCA(0, n_virtual=2), signal_stream(100, 8), noisy)
    assert (cleaned - brain).var() < 0.01 * (noisy - brain).var()


def test_sns_regresses_each_channel_on_the_others_whatever_the_units():
    _, x = dense(2000)
    units = np.logspace(-13, 0, 20)
    cleaned = run(dn.SNS(), signal_stream(100, 20), (x + 1e4) * units) / units - 1e4
    for j in range(20):
        others = np.c_[np.delete(x, j, axis=1), np.ones(len(x))]
        assert_allclose(cleaned[:, j], others @ np.linalg.lstsq(others, x[:, j])[0], atol=1e-7)


def test_sns_still_cleans_average_referenced_data():
    brain, x = (a - a.mean(axis=1, keepdims=True) for a in dense(4000, 40))
    cleaned = run(dn.SNS(), signal_stream(100, 40), x.astype(np.float32))
    assert (cleaned - brain).var() < 0.4 * (x - brain).var()


def test_health_times_each_fault():
    x = np.random.default_rng(0).standard_normal((1000, 6))
    x[200:500, 0], x[600:700, 1], x[:, 2], x[:, 3] = 0, 9, 4, 20 * x[:, 3]
    health = dn.ChannelHealth(signal_stream(100, 6))
    for part in np.array_split(x, 77):
        health.update(part)
    assert_allclose(health.flat_seconds, [3, 0, 10, 0, 0, 0])
    assert_allclose(health.saturated_seconds, [0, 1, 0, 0, 0, 0])
    assert np.flatnonzero(health.noise > 5).tolist() == [3]


@pytest.mark.parametrize("half_life", [0, -1, np.nan])
def test_health_refuses_a_half_life_that_is_not_positive(half_life):
    with pytest.raises(ValueError, match="half_life"):
        dn.ChannelHealth(signal_stream(100), half_life=half_life)


def test_channels_that_fail_late_get_no_score_and_change_no_other():
    brain, x = dense(8000, 8)
    x[5000:6300, 1], x[6000:7300, 4], x[6000:7200, 5] = 0, 50, 0
    runs = [as_run(x, brain[:, :1])]
    result = fit([Pick(), dn.BadChannels(), dn.SNS()], runs)
    without = fit([Pick(exclude=("ch1", "ch4")), dn.SNS()], runs)
    assert np.flatnonzero(np.isnan(result.scores.r)).tolist() == [1, 4]
    assert_allclose(np.delete(result.scores.r, [1, 4]), without.scores.r, atol=1e-6)
    assert "Saturated channels were set to zero: 'ch4'." in result.notes
    live = partial(run, dn.BadChannels(), signal_stream(100, 8), x)
    assert np.flatnonzero(np.ptp(live()[7400:], axis=0) == 0).tolist() == [1, 4]
    assert_allclose(live(37), live())


def test_dss_solves_the_generalised_eigenproblem():
    rng = np.random.default_rng(0)
    field = rng.standard_normal(10)
    x = rng.standard_normal((5, 3000, 10)) + np.outer(rng.standard_normal(3000), field)
    total = np.mean([np.cov(r.T) for r in x], axis=0)
    shares = eigh(np.cov(x.mean(axis=0).T), total)[0][::-1]
    found = dn.repeatable_components(np.dstack([x, x[..., :1]]) * 1e-13 + 1e-9)
    assert_allclose(found.repeatability, shares, atol=1e-8)
    assert abs(np.corrcoef(found.patterns[:10, 0], field)[0, 1]) > 0.99


def test_dss_neither_learns_from_scored_time_nor_scores_the_time_it_learned_from():
    rng = np.random.default_rng(0)
    stimulus, x = rng.standard_normal((3000, 1)), rng.standard_normal((3, 3000, 6))
    x[:, :900, 2] += 5 * stimulus[:900, 0]
    runs = [as_run(trial, stimulus) for trial in x]
    sensors, _ = stages = calibrated([dn.DSS()], runs)
    assert abs(fit(stages, runs).scores.r[0]) < 0.08
    assert sensors.to_evoked(signal_stream(100, 6)).data.argmax() == 2
    whole = [as_run(np.vstack(x), stimulus)]
    segments, _ = calibrated([dn.DSS(starts=(0, 30, 60), duration=30)], whole)
    assert np.corrcoef(segments.patterns[0], sensors.patterns[0])[0, 1] > 0.99
    x[:, 900:] *= 3
    assert calibrated([dn.DSS()], runs) == stages
    with pytest.raises(ValueError, match="needs repeats"):
        calibrated([dn.DSS()], [as_run(trial, trial[:, :1]) for trial in x])


def test_saved_data_keep_their_clock(tmp_path):
    _, x = dense(500, 4)
    save_cleaned([dn.Withhold([[(0, 1)]])], [as_run(x, x)], tmp_path / "clean.zarr")
    [saved], _ = select(tmp_path / "clean.zarr", role="response")
    assert saved.span == pytest.approx((0, 5))
    assert_allclose(saved.read(100, 500), x[100:])


@pytest.mark.parametrize("name", ["test.sqd", "test_ctf_comp_raw.fif"])
def test_real_meg_is_cleaned(data, name):
    [raw], _ = select(data / "formats" / name, role="response")
    stages = dn.denoising_stages(["sns", "tspca", "channels"], raw.stream)
    chain = Chain(stages, raw.stream)
    chunks = [out for chunk in raw.chunks() for out in chain.push(chunk)] + chain.flush()
    cleaned = np.concatenate([chunk.data for chunk in chunks])
    before = raw.read(0, raw.n_times)[:, Pick().indices(raw.stream)]
    assert cleaned.shape == before.shape
    assert 0 < np.median(cleaned.var(axis=0) / before.var(axis=0)) < 0.9


def test_the_first_component_of_real_eeg_is_predicted_better_than_the_average_channel(data):
    runs = open_runs([data / "speech_eeg" / "s4.npz"])
    pick, sensors, withhold = calibrated([Pick(), dn.DSS()], runs)
    channels = fit([pick, withhold], runs).scores.r
    assert fit([pick, sensors, withhold], runs).scores.r[0] > channels.mean()


def test_tspca_leaves_a_flat_channel_exactly_flat():
    data = np.random.default_rng(0).standard_normal((3000, 4)) + 1e3
    data[:, 1] = 7.3
    processor = dn.TSPCA(0.05, ("d",)).bind(Stream("MEG", 100, tuple("abcd")))
    assert (processor.push(Chunk.regular(data, 100))[0].data[:, 1] == 7.3).all()
