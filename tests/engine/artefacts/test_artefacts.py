"""Artefacts stay out of the model, and responses stay in. benchmarks/raw.py is the long form."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from raw import (
    blinks,
    distance,
    events,
    evoked,
    field,
    filtered,
    fitted,
    learned,
    likeness,
    listener,
    locked_blinks,
    onsets,
    run_of,
    slow_noise,
    spoiled,
    wave,
)
from scipy.ndimage import maximum_filter1d
from scipy.signal import lfilter

from neurill.engine import Choices, Chunk, Encoder, Ridge, default_pipeline
from neurill.engine.frontend import Frontend
from neurill.engine.online.engine import OnlineEngine
from neurill.engine.stages import FIRFilter
from neurill.sources import open_runs
from neurill.sources.runs import common_streams

SFREQ, SECONDS, N = 200, 90, 8


def recording(seed=0):
    """Microvolts, with a response of 4 in noise of 5 under an offset; and its events."""
    rng, n = np.random.default_rng(seed), SFREQ * SECONDS
    times = onsets(rng, SECONDS)
    return 4 * evoked(times, n, SFREQ) * field(N) + 5 * slow_noise(rng, n, N) + 900, events(times)


def eeg_run(microvolts, stimulus):
    return run_of(1e-6 * microvolts, stimulus, SFREQ, unit="V")


def span(start, stop):
    return slice(round(start * SFREQ), round(stop * SFREQ))


@pytest.fixture(scope="module")
def clean():
    return fitted(eeg_run(*recording()))


def damaged(fault):
    (y, stimulus), rng = recording(), np.random.default_rng(1)
    if fault == "movement":
        y[span(40, 43)] += 300 * slow_noise(rng, 3 * SFREQ, N)
    elif fault == "movement at the start":
        y[span(0, 3)] += 300 * slow_noise(rng, 3 * SFREQ, N)
    elif fault == "pops":
        for start in range(10, 80, 6):
            y[span(start, start + 1), 0] += 900 * np.exp(-np.arange(SFREQ) / 20)
    elif fault == "jump":
        y[span(30, SECONDS), 0] += 20_000
    elif fault == "saturation":
        y[span(30, 45), 0] = 3277
    elif fault == "stuck":
        y[span(30, 45), 0] = y[30 * SFREQ, 0]
    elif fault == "dropout":
        y[span(50, SECONDS), 0] = np.nan
    elif fault == "late start":
        y[span(0, 30), 0] = np.nan
    elif fault == "loose electrode":
        y[span(60, SECONDS), 0] += 200 * slow_noise(rng, 30 * SFREQ, 1)[:, 0]
    elif fault == "blinks":
        y += 150 * blinks(rng, np.arange(2, 88, 4.3), len(y), SFREQ) * np.exp(-np.arange(N) / 2)
    return eeg_run(y, stimulus)


def test_clean_data_lose_nothing(clean):
    assert_allclose(clean.kernels, fitted(eeg_run(*recording()), reject=0).kernels, atol=1e-15)
    assert clean.summary()["left_out"] == {"seconds": 0, "channels": {}} and not clean.notes


@pytest.mark.parametrize("fault", ["movement", "movement at the start", "blinks"])
def test_an_artefact_in_many_channels_is_left_out_and_said(clean, fault):
    result, kept = fitted(damaged(fault)), fitted(damaged(fault), reject=0)
    assert distance(result.kernels, clean.kernels) < 0.2 < distance(kept.kernels, clean.kernels)
    assert result.scores.r.mean() == pytest.approx(clean.scores.r.mean(), abs=0.015)
    seconds = result.summary()["left_out"]["seconds"]
    assert 1 < seconds < 5
    assert fault != "blinks" or 6 < seconds + result.trace.quality.masked_seconds[0] < 14
    assert f"{seconds:.1f} s in all channels" in result.notes[0]


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        ("pops", 7),
        ("jump", 0.5),
        ("saturation", 15.5),
        ("stuck", 15.5),
        ("dropout", 40),
        ("late start", 31),
        ("loose electrode", 30),
    ],
)
def test_one_bad_channel_keeps_its_size_and_costs_the_others_nothing(clean, fault, seconds):
    result = fitted(damaged(fault))
    left_out = result.summary()["left_out"]
    assert left_out == {"seconds": 0, "channels": {"c0": pytest.approx(seconds, rel=0.1, abs=1.5)}}
    assert result.fit.n_rows == clean.fit.n_rows and any("'c0'" in note for note in result.notes)
    r, size = likeness(result.kernels[0], clean.kernels[0])
    assert r > 0.95 and size == pytest.approx(1, abs=0.2)  # half the data give an SD of 0.1
    assert result.scores.r[0] == pytest.approx(clean.scores.r[0], abs=0.05)
    alone = [fitted(run, solver=Ridge(0.3)) for run in (damaged(fault), damaged(None))]
    assert_allclose(alone[0].model.coef_[1:], alone[1].model.coef_[1:], rtol=1e-6, atol=1e-15)


def test_a_span_marked_bad_stays_out_while_a_channel_is_missing():
    run = damaged("dropout")
    marked = (np.arange(SFREQ * SECONDS) // SFREQ) // 10 != 6
    run.response.valid = lambda start, stop: marked[start:stop]
    assert fitted(run).trace.quality.bad_seconds == 10


@pytest.mark.parametrize("backward", [False, True])
def test_pieces_change_nothing_in_a_fit_or_a_live_session(backward):
    y, stimulus = recording()
    y = spoiled(np.random.default_rng(0), y[span(0, 40)], SFREQ)
    y[span(20, 21)], y[span(25, 30), 1], y[span(33, 35), 2] = np.nan, np.nan, 900
    runs, options = [eeg_run(y, stimulus)] * 2, {"backward": backward, "solver": Ridge()}
    expected, streams = fitted(runs, **options), common_streams(runs)
    assert expected.trace.quality.artefact_seconds > 6
    sessions = []
    for seconds in (0.01, 0.77):
        online = OnlineEngine(default_pipeline(streams, Choices(**options)), streams)
        for run in runs:
            for piece in run.deliveries(online.inputs, seconds=seconds):
                online.push(*piece)
            online.end_run()
        sessions.append(online)
        assert_allclose((result := online.result()).kernels, expected.kernels, atol=1e-12)
        assert result.notes == expected.notes
    assert sessions[0].history == sessions[1].history
    assert_allclose(sessions[0].state.score.r, sessions[1].state.score.r, atol=1e-9)


@pytest.mark.parametrize("filters", [None, [FIRFilter(None, 15)]])
def test_masks_rest_on_no_sample_beyond_the_declared_wait(filters):
    run = damaged("blinks")
    streams = common_streams([run])
    pipeline = default_pipeline(streams)
    front = Frontend(replace(pipeline, filters=filters or pipeline.filters), streams)
    wait, newest = front.lookahead + front.rejection.lookahead, -np.inf
    for role, piece in run.deliveries(front.inputs, seconds=0.01):
        newest = max([newest, *(rows.times[-1] for rows in front.push(role, piece))])
        if isinstance(piece, Chunk) and piece.times[-1] > front.rejection.opening + wait:
            assert newest >= piece.times[-1] - wait - 0.021
    assert wait < (0.9 if filters else 0.5)


def test_a_live_encoder_predicts_at_once_and_tells_of_a_movement():
    run = damaged("movement")
    streams, updates, alerts = common_streams([run]), [], set()
    online, plain = (
        OnlineEngine(default_pipeline(streams, Choices(reject=reject)), streams)
        for reject in (None, 0)
    )
    assert online.lookahead == plain.lookahead
    for piece in run.deliveries(online.inputs, seconds=0.1):
        updates += online.push(*piece)
        alerts.update(online.state.alerts)
    told = [(u.times[-1], own.times[own.masked.all(axis=1)]) for u in updates for own in u.left_out]
    assert 39.7 < told[0][1][0] < 40.1 and told[0][0] < 40.6 and 43 < told[-1][1][-1] < 43.6
    assert "Left out for artefacts or dropouts: all channels." in alerts
    assert online.state.score.detected and online.result().headline == "Response found"
    shown = online.state.response[:, 0]
    assert likeness(shown, 4e-6 * field(N)[:, None] * wave(online.lags.times)) == pytest.approx(
        (1, 1), abs=0.15
    )


def test_live_learning_goes_on_when_a_channel_turns_nan():
    run = damaged("dropout")
    streams = common_streams([run])
    online = OnlineEngine(default_pipeline(streams), streams)
    for piece in run.deliveries(online.inputs, seconds=0.5):
        online.push(*piece)
    assert online.history[-1].trained > 8000 and online.state.score.seconds > 88
    assert "Left out for artefacts or dropouts: 'c0'." in online.state.alerts


@pytest.mark.parametrize("fault", ["movement", "pops", "blinks", "dropout"])
def test_a_decoders_inputs_get_the_same_care(fault):
    options = {"backward": True, "tmin": 0, "tmax": 0.3, "solver": Ridge()}
    result, clean = (fitted(damaged(own), **options) for own in (fault, None))
    assert result.scores.r[0] > 0.9 * clean.scores.r[0]
    assert distance(result.kernels, clean.kernels) < 0.25


def test_the_eog_is_still_regressed_out_beside_blinks():
    (y, stimulus), rng = recording(), np.random.default_rng(2)
    eog = 10 * slow_noise(rng, len(y), 1) + 300 * blinks(rng, np.arange(2, 88, 4.3), len(y), SFREQ)
    reach = np.exp(-np.arange(N) / 3) / 2
    result = fitted(eeg_run(np.hstack([y + eog * reach, eog]), stimulus), nuisance=[f"c{N}"])
    assert_allclose(result.fit.nuisance_coef[:, 0], reach, atol=0.06)


def test_epochs_share_their_scales():
    y, stimulus = recording()
    y[span(61, 61.3)] += 500 * np.hanning(60)[:, None]
    starts = range(0, SECONDS - 2, 2)
    runs = [eeg_run(y[span(t, t + 2)], stimulus.shifted(-t).between(0, 2)) for t in starts]
    assert 0.3 < fitted(runs, pad=True).trace.quality.artefact_seconds < 1


@pytest.mark.parametrize("noise", [5, 1, 0.1, 0])
@pytest.mark.parametrize("design", ["dense", "sparse", "oddball", "blocks", "stray", "envelope"])
def test_strong_responses_are_signal(design, noise):
    rng, n = np.random.default_rng(1), 100 * 90
    times = onsets(rng, 90, *((2, 5) if design == "sparse" else (0.5, 1.2)))
    times = times[times % 30 > 18] if design == "blocks" else times
    labels = rng.choice(["a", "b"], len(times), p=[0.85, 0.15] if design == "oddball" else [1, 0])
    real = rng.random(len(times)) > 0.05 * (design == "stray")
    response = evoked(times[real & (labels == "a")], n, 100) - 3 * evoked(
        times[labels == "b"], n, 100
    )
    stimulus = events(times, labels)
    if design == "envelope":
        stimulus = np.maximum(slow_noise(rng, n, 1), 0) ** 2 * (np.arange(n) > 1500)[:, None]
        response = lfilter(wave(np.arange(50) / 100), [1], stimulus, axis=0) / 20
    y = 1e-6 * (10 * response * field(4) + noise * slow_noise(rng, n, 4))
    with_it, without = (
        fitted(run_of(y, stimulus, 100, unit="V"), reject=reject, solver=Ridge(0.01))
        for reject in (None, 0)
    )
    assert distance(with_it.kernels, without.kernels) < 0.02


def test_firing_rates_are_signal(data):
    runs = open_runs([data / "ferret_a1/psth.npz"], [data / "ferret_a1/sounds.flac"])
    result = fitted(runs, features=["spectrogram"], solver=Ridge())
    assert result.summary()["left_out"] == {"seconds": 0, "channels": {}}
    assert np.nanmean(result.scores.r) > 0.55 and np.nanmin(result.peak_latency) >= 0


def test_centred_counts_are_signal():
    rng = np.random.default_rng(0)
    times = onsets(rng, SECONDS)
    bursts = np.maximum(evoked(times[rng.random(len(times)) < 0.3], SECONDS * 100, 100), 0)
    counts = rng.poisson(0.2 + 20 * bursts * np.ones(N))
    result = fitted(run_of((counts - counts.mean(0)) / counts.std(0), events(times), 100))
    assert result.summary()["left_out"] == {"seconds": 0, "channels": {}}


@pytest.mark.parametrize(
    ("kind", "height", "varies"), [("eeg", 90, 0), ("eeg", 20, 0.4), ("ecog", 60, 0.3)]
)
def test_broad_or_varying_responses_keep_their_size(kind, height, varies):
    rng, n = np.random.default_rng(0), SFREQ * 120
    times, impulses = onsets(rng, 120), np.zeros((n, 1))
    impulses[np.rint(times * SFREQ).astype(int), 0] = 1 + varies * rng.normal(size=len(times))
    broad = np.exp(-0.5 * ((np.arange(SFREQ) / SFREQ - 0.3) / 0.07) ** 2)
    y = height * lfilter(broad, [1], impulses, axis=0) * field(4) + 2 * slow_noise(rng, n, 4)
    run = run_of(1e-6 * y, events(times), SFREQ, kind, "V")
    assert distance(fitted(run).kernels, fitted(run, reject=0).kernels) < 0.02


def test_the_last_of_many_features_explains_a_strong_response():
    rng = np.random.default_rng(0)
    x = 1.0 * (rng.random((9000, 40)) < 0.01)
    y = lfilter(wave(np.arange(30) / 100), [1], x[:, -1:], axis=0) + 0.02 * slow_noise(rng, 9000, 2)
    assert fitted(run_of(y, x, 100), tmax=0.3, solver=Ridge(1e-3)).scores.r.min() > 0.98


@pytest.mark.parametrize(("start", "stop"), [(0, 7), (5, 25)])
def test_a_long_early_movement_does_not_set_the_scale(clean, start, stop):
    y, stimulus = recording()
    y[span(start, stop)] += 300 * slow_noise(np.random.default_rng(1), (stop - start) * SFREQ, N)
    assert likeness(fitted(eeg_run(y, stimulus)).kernels, clean.kernels)[0] > 0.95


def test_a_movement_that_fills_the_opening_is_said():
    y, stimulus = recording()
    y[span(0, 12)] += 300 * slow_noise(np.random.default_rng(1), 12 * SFREQ, N)
    assert any("far noisier than the rest" in note for note in fitted(eeg_run(y, stimulus)).notes)


def test_artefacts_are_left_out_at_a_low_rate_too():
    clean, moved = (
        fitted(run, resample=16, band=(1, 6))
        for run in (eeg_run(*recording()), damaged("movement"))
    )
    assert likeness(moved.kernels, clean.kernels)[0] > 0.95


@pytest.mark.parametrize("share", [0.4, 1])
def test_blinks_after_the_stimulus_are_no_response(share):
    p = [
        learned(locked_blinks(seed, share), solver=Ridge(1.0)).model.scores_.p for seed in range(8)
    ]
    assert np.mean(np.less(p, 0.05)) < 0.12
    assert fitted(locked_blinks(0, share), reject=0).responsive.mean() > 0.5


def test_real_eeg_keeps_its_kernels(data):
    eeg, runs = listener(data, 7, 6)
    clean, result = (fitted(runs(y)) for y in (eeg, spoiled(np.random.default_rng(0), eeg, 64)))
    r, size = likeness(result.kernels, clean.kernels)
    assert r > 0.95 and size == pytest.approx(1, abs=0.15)
    assert result.responsive.sum() > 0.75 * clean.responsive.sum()


def test_a_raw_headset_recording_does_as_well_as_masking_it_afterwards(data):
    runs = open_runs(sorted((data / "muse_erp/N170").glob("sub-01_ses-1_*")))
    rows, scores = [filtered(run) for run in runs], []
    limits = [5 * 1.4826 * np.median(np.abs(y), axis=0) for _, y in rows]
    masks = [
        maximum_filter1d(np.abs(y) > own, 51, 0) for (_, y), own in zip(rows, limits, strict=True)
    ]
    for held_out in (0, 3):
        others = [i for i in range(len(runs)) if i != held_out]
        masked = [rows[i][0] for i in others], [rows[i][1] * ~masks[i] for i in others]
        models = [learned([runs[i] for i in others], reject=own).model for own in (None, 0)]
        models.append(Encoder(-0.1, 0.5, 100, solver=Ridge(1.0)).partial_fit(*masked))
        x, y = rows[held_out]
        y = np.where(masks[held_out].any(axis=1, keepdims=True), np.nan, y)
        scores.append([model.correlate(x, y).mean() for model in models])
    ours, kept, reference = np.mean(scores, axis=0)
    assert ours > reference - 0.001 and ours > kept + 0.005


def test_the_threshold_is_checked_and_saved(neurill, tmp_path):
    y, stimulus = recording()
    y[span(40, 40.3), :3] += 45 * np.hanning(60)[:, None]
    x = np.histogram(stimulus.onsets, np.arange(len(y) + 1) / SFREQ)[0].astype(float)
    np.savez(path := tmp_path / "a.npz", eeg=y, stimulus=x, sfreq=SFREQ)
    found = [neurill("fit", "--response", path, *more) for more in ([], ["--reject", 20])]
    assert_array_equal([own["pipeline"]["reject"] for own in found], [5, 20])
    assert found[0]["left_out"]["seconds"] > 0.2 and not found[1]["left_out"]["seconds"]
    assert neurill("fit", "--response", path, "--reject", 0)["r"] == pytest.approx(found[1]["r"])
    assert "at least 3" in neurill("fit", "--response", path, "--reject", 1, fails=True)
