import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy import signal
from streaming import drive, make_events, pieces, run, signal_stream, table

from neurill.engine import features as f
from neurill.engine.features.playback import Playback
from neurill.engine.features.scales import band_frequency, erb_spaced, tone_frequencies
from neurill.engine.frontend import Frontend
from neurill.engine.pipeline.defaults import Choices, default_pipeline
from neurill.engine.streams import Chunk, Stream
from neurill.sources.formats.arrays import ArraySignal

AUDIO = signal_stream(16_000, kind="audio")


@pytest.fixture(scope="module")
def speech(data):
    return soundfile.read(min((data / "audio").glob("*.wav")))[0][:64_000]


def framed(x):
    return signal.convolve(x, np.bartlett(65) / 32, "same")[::32]


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_envelope_matches_scipy(speech):
    actual = run(f.Envelope(), AUDIO, speech[:, None])[1:-1, 0]
    assert_allclose(actual, np.pi / 2 * framed(np.abs(speech))[1:-1], atol=1e-12)
    assert np.corrcoef(actual, framed(np.abs(signal.hilbert(speech)))[1:-1])[0, 1] > 0.97


def test_gammatone_matches_scipy_without_its_delay(speech):
    actual = run(f.Gammatone(16), AUDIO, speech[:, None])
    for band, centre in zip(actual.T, erb_spaced(80, 6400, 16), strict=True):
        taps = signal.gammatone(centre, "fir", numtaps=2000, fs=16_000)[0]
        delay = signal.group_delay((taps, 1), [centre], fs=16_000)[1][0] / 32
        power = np.abs(signal.hilbert(signal.convolve(speech, taps))) ** 2
        frames = np.sqrt(framed(power))
        expected = np.interp(np.arange(len(band)) + delay, np.arange(len(frames)), frames)
        assert error(band, expected) < 0.03


def test_filterbank_matches_scipy(speech):
    actual, centres = run(f.Filterbank(), AUDIO, speech[:, None]), tone_frequencies()
    edges = [143, *(centres[1:] + centres[:-1]) / 2, 2400]
    for i, band in enumerate(actual.T):
        taps = signal.firwin(363, edges[i : i + 2], pass_zero=False, fs=16_000)
        expected = np.abs(signal.hilbert(signal.convolve(speech, taps, "same")))[::16]
        assert error(band[20:-20], expected[20:-20]) < 0.01


@pytest.mark.parametrize("stage", [f.Envelope(), f.Gammatone(8), f.Filterbank()])
def test_a_swell_keeps_its_time_and_amplitude_in_every_band(stage):
    times = np.arange(16_000) / 16_000
    names = stage.bind(AUDIO).stream.ch_names
    for i, name in enumerate(names):
        carrier = np.sin(2 * np.pi * (band_frequency(name) or 1234) * times)
        swell = carrier * np.exp(-0.5 * ((times - 0.5) / 0.08) ** 2)
        level = run(stage, AUDIO, swell[:, None])[:, i]
        assert np.average(np.arange(len(level)) / stage.sfreq, weights=level) == pytest.approx(
            0.5, abs=3e-4
        )
        assert level.max() == pytest.approx(1, abs=0.15)


def test_levels_match_their_formulas():
    x, stream = np.random.default_rng(0).random((50, 1)), signal_stream(100)
    assert_allclose(
        run(f.Onsets(), stream, x)[1:-1], 100 * np.gradient(x, axis=0).clip(0)[1:-1], atol=1e-9
    )
    smooth = np.convolve(x[:, 0], [1, 4, 6, 4, 1], "valid") / 16
    assert_allclose(run(f.Smooth(), stream, x)[2:-2, 0], smooth)
    levels = np.array([[-1], [0], [9e-4]])
    assert_allclose(run(f.Decibels(), stream, levels)[:, 0], [0, 0, 20])
    assert_allclose(run(f.PowerLaw(0.5), stream, levels)[:, 0], [0, 0, 0.03])


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("trigger", [0, 1, 0, 0, 0]),
        ("edge", [0, 1, 0, 1, 0]),
        ("derivative", [0, 1, 0, -1, 0]),
        ("pulse", [0, 0.5, 1, 0.5, 0]),
    ],
)
def test_tone_forms(form, expected):
    stream = Stream("tones", 10, ("1000 Hz", "200 Hz"), kind="events")
    tone = make_events([0.1], until=0.5, durations=0.2, labels=["200 Hz"])
    assert_allclose(run(f.Tones(form), stream, tone).T, [expected, [0] * 5])


@pytest.mark.parametrize("size", [3, "random", None])
def test_playback_adds_sounds_and_starts_trials_after_silence(size):
    stream = signal_stream(100)
    sounds = {"long": ArraySignal(np.ones(1000), stream), "short": ArraySignal(np.ones(50), stream)}
    labels = ["long", "short", "long", "long", "other"]
    events = make_events([2.1, 3.1, 12.6, 25.1, 26.1], until=40.1, labels=labels)
    rows = table(drive(Playback(sounds, stream), pieces(stream, events, size)))
    expected = np.zeros(4010)
    for start, length in [(210, 1000), (310, 50), (1260, 1000), (2510, 1000)]:
        expected[start : start + length] += 1
    assert_allclose(rows[:, 3], expected)
    assert_allclose(rows[rows[:, 1] == 0, 2], [0, 1.6, 24.6])


def test_features_that_share_a_filterbank_equal_those_that_do_not(speech):
    streams = {"response": signal_stream(100), "stimulus": AUDIO}

    def features(*names):
        front = Frontend(default_pipeline(streams, Choices(features=names, compress="db")), streams)
        rows = front.push("response", Chunk.regular(np.ones((400, 1)), 100))
        rows += front.push("stimulus", Chunk.regular(speech[:, None], 16_000))
        return table(rows + front.flush())[:, 4:]

    names = "spectrogram", "spectrogram-onsets", "onsets"
    assert_allclose(features(*names), np.hstack([features(name) for name in names]), atol=1e-9)
