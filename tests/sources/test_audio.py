import json

import mne
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy import signal

from neurill.cli.main import main
from neurill.engine.pipeline.defaults import Choices, default_pipeline
from neurill.engine.run import Engine
from neurill.sources import common_streams, load_result, open_runs, select, simulate_meg
from neurill.sources.simulations.multitone import DENSITIES, simulate_multitone

SCENE = simulate_multitone(60, sfreq=8000)


def write_raw(folder, triggers=(), channel=None):
    data = np.random.default_rng(0).standard_normal((3, 70_000)) * [[1e-6], [0], [0.01]]
    for seconds, code in triggers:
        data[1, round(seconds * 1000) :][:5] = code
    data[2] += 0 if channel is None else channel
    info = mne.create_info(["Cz", "STI 014", "AUX"], 1000, ["eeg", "stim", "misc"])
    mne.io.RawArray(data, info, verbose="error").save(folder / "a_raw.fif", verbose="error")
    soundfile.write(folder / "a.wav", SCENE.sound, 8000)
    return [folder / "a_raw.fif"], [folder / "a.wav"]


def samples(source):
    return np.concatenate([chunk.data[:, 0] for chunk in source.chunks(7001)])


@pytest.mark.parametrize(
    "kind", ["PCM_16.wav", "PCM_24.WAV", "PCM_32.wav", "FLOAT.wav", "PCM_24.flac"]
)
def test_every_format_gives_one_sound(tmp_path, kind):
    soundfile.write(tmp_path / kind, SCENE.sound, 8000, kind.split(".")[0])
    (sound,), recording = select(tmp_path / kind, role="stimulus")
    assert_allclose(samples(sound), SCENE.sound, atol=4e-5)
    assert not recording.notes


def test_channels_are_mixed_with_a_note_or_chosen(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((100, 2), [0.5, 0.25]), 8000)
    for suffix, level, n_notes in [("", 0.375, 1), (":right", 0.25, 0)]:
        (sound,), recording = select(f"{tmp_path}/a.wav{suffix}", role="stimulus")
        assert_allclose(samples(sound), level)
        assert len(recording.notes) == n_notes


@pytest.mark.parametrize("ppm", [33, -500])
def test_two_triggers_correct_drift(tmp_path, ppm):
    end = 3 + 60 * (1 + ppm * 1e-6)
    files = write_raw(tmp_path, [(3, 7), (end, 7)])
    (run,) = open_runs(*files, starts=["trigger:7"], ends=["trigger:7"])
    *_, last = run.sources["stimulus"].chunks()
    assert last.times[-1] == pytest.approx(end, abs=5e-4)
    assert f"{ppm:+} ppm" in run.notes[-1]


@pytest.mark.parametrize(("ppm", "gain", "cutoff"), [(30, 1, 450), (500, -1, 300), (0, 1, None)])
def test_a_recorded_channel_gives_start_and_drift(tmp_path, ppm, gain, cutoff):
    sound = SCENE.sound
    if cutoff:
        sound = signal.sosfiltfilt(signal.butter(6, cutoff, fs=8000, output="sos"), sound)
    times = 4.3217 + np.arange(len(sound)) / 8000 * (1 + ppm * 1e-6)
    channel = 3 + gain * np.interp(np.arange(70_000) / 1000, times, sound)
    (run,) = open_runs(*write_raw(tmp_path, channel=channel), starts=["channel:AUX"])
    assert_allclose(run.sources["stimulus"].span, times[[0, -1]], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": ["channel:AUX"]}, "not clearly in"),
        ({"starts": ["channel:mic"]}, "'AUX'"),
        ({"starts": ["trigger:9"]}, "never occurs. Found: '7', '8'"),
        ({"starts": ["7"]}, "7s or trigger:7"),
        ({"starts": ["100s"]}, "100 to 160 s"),
        ({"starts": ["trigger:7"], "ends": ["trigger:8"]}, "lasts 60.000 s"),
    ],
)
def test_doubtful_placements_are_refused(tmp_path, options, message):
    other = simulate_multitone(70, sfreq=8000, seed=1).sound[::8]
    with pytest.raises(ValueError, match=message):
        open_runs(*write_raw(tmp_path, [(3, 7), (50, 8)], other), **options)


@pytest.mark.parametrize("header", ["", "File;Trigger code\n"])
def test_a_table_starts_sounds_of_different_rates(tmp_path, header):
    (fif,), _ = write_raw(tmp_path, [(1, 7), (1.5, 8), (5, 9)])
    for name, sfreq in [("x.wav", 8000), ("y.flac", 11_025)]:
        swell = np.sin(np.pi * np.arange(sfreq) / sfreq) ** 2 / 2
        soundfile.write(tmp_path / name, swell, sfreq)
    (tmp_path / "sounds.csv").write_text(header + "x.wav;7\ny.flac;8\n")
    (run,) = open_runs([fif], sounds=tmp_path / "sounds.csv", delay=0.04)
    heard = samples(run.sources["stimulus"])
    times = np.arange(len(heard)) / 11_025
    expected = sum(np.sin(np.pi * (times - t).clip(0, 1)) ** 2 / 2 for t in (1.04, 1.54))
    assert_allclose(heard, expected, atol=5e-4)
    assert "'9' have no sound" in run.notes[-1]


def test_a_channel_can_be_the_stimulus(tmp_path):
    (fif,), _ = write_raw(tmp_path, channel=5)
    (run,) = open_runs([fif], [f"{fif}:AUX"])
    assert_allclose(samples(run.sources["stimulus"]), 5, atol=0.1)


def test_a_tone_list_is_labelled_by_frequency(tmp_path):
    (tmp_path / "tones.csv").write_text("onset,duration,frequency\n1,0.2,1000\n2,0.2,180.2\n")
    (run,) = open_runs(write_raw(tmp_path)[0], [tmp_path / "tones.csv"])
    assert run.sources["stimulus"].events.labels == ["1000 Hz", "180 Hz"]


@pytest.mark.parametrize("density", DENSITIES)
def test_multitones_keep_their_rules(density):
    scene = simulate_multitone(20, density=density, sfreq=8000)
    assert len(scene.tones) == 20 * density
    assert scene.frequencies[0] == pytest.approx(180)
    assert_allclose(np.diff(scene.frequencies), 2 * 24.7 * (1 + 4.37e-3 * scene.frequencies[:-1]))
    assert_allclose(20 * np.log10(scene.amplitudes / scene.amplitudes[6])[[0, 3, 8]], [12, 2, 2])
    for frequency in scene.frequencies:
        onsets = scene.tones.onsets[scene.tones.values["frequency"] == frequency]
        assert np.diff(onsets).min() > 0.22 - 1e-9
    power = (scene.envelopes(8000) ** 2).sum() / 2
    assert (scene.sound**2).sum() == pytest.approx(power, rel=0.01)


def engine_for(run, **choices):
    streams = common_streams([run])
    return Engine(default_pipeline(streams, Choices(**choices)), streams)


def test_repeats_reach_the_model_at_the_same_positions():
    run = simulate_meg(12, repeats=3, n_channels=4).run
    front = engine_for(run).frontend
    rows = [c for piece in run.deliveries(front.inputs) for c in front.push(*piece)] + front.flush()
    trials = [[c for c in rows if c.segment == segment] for segment in (1, 2, 3)]
    assert [trial[0].start for trial in trials] == [0, 0, 0]
    first, *others = (np.concatenate([c.data[:, -1] for c in trial])[:1300] for trial in trials)
    assert_allclose(others, [first, first], atol=1e-9)


def recovered(model, truth):
    """The STRF's correlation with the planted one, and each band's error in latency."""
    strf = np.tensordot(truth.field, model.coef_, 1)
    planted = [np.interp(model.times_, truth.times, band, 0, 0) for band in truth.kernel]
    fine = signal.resample(strf, 20 * strf.shape[1], axis=1)
    latencies = model.times_[0] + fine.argmin(axis=1) * np.diff(model.times_)[0] / 20
    return np.corrcoef(strf.ravel(), np.ravel(planted))[0, 1], latencies - truth.latencies


def test_the_planted_strf_comes_back_from_sound_and_meg():
    truth = simulate_meg(300, n_channels=32, sfreq=200, audio_sfreq=8000)
    engine = engine_for(truth.run, features=["filterbank"])
    engine.run(truth.run.deliveries(engine.frontend.inputs))
    r, errors = recovered(engine.model, truth)
    assert r > 0.9
    assert np.abs(errors).max() < 0.003


def test_the_planted_strf_comes_back_from_files(tmp_path, capsys):
    truth = simulate_meg(300, n_channels=32, sfreq=200, audio_sfreq=8000, seed=1)
    fif, wav = truth.save(tmp_path)
    options = f"--stimulus-start trigger:1 --features filterbank --json --out {tmp_path}/r.zarr"
    assert main(["fit", "--response", str(fif), "--stimulus", str(wav), *options.split()]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["peak_latency"][np.argmax(summary["r"])] == pytest.approx(0.1, abs=0.011)
    r, errors = recovered(load_result(tmp_path / "r.zarr").model, truth)
    assert r > 0.9
    assert np.abs(errors).max() < 0.003


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("loud_first", [True, False])
def test_an_mp3_is_whole_however_it_is_cut_and_without_its_xing_frame(tmp_path, stated, loud_first):
    noise = 0.2 * np.random.default_rng(0).normal(size=44_100)
    tone = 0.1 * np.sin(0.05 * np.arange(3 * 44_100))
    sound = np.r_[noise, tone] if loud_first else np.r_[0 * noise, noise, tone]
    soundfile.write(
        path := tmp_path / "a.mp3", sound, 44_100, bitrate_mode="VARIABLE", compression_level=0.2
    )
    whole, content = soundfile.read(path)[0], path.read_bytes()
    if not stated:
        path.write_bytes(content[content.index(b"\xff\xfb", content.index(b"Xing") + 160) :])
    (signal,), recording = select(path, role="stimulus")
    found = np.concatenate([chunk.data[:, 0] for chunk in signal.chunks(3000)])
    late = 0 if stated else 576
    np.testing.assert_allclose(found[late : late + len(sound)], whole, atol=1e-5)
    np.testing.assert_allclose(signal.read(99_000, 99_900)[:, 0], found[99_000:99_900], atol=1e-5)
    assert ("Xing" in " ".join(recording.notes)) != stated
