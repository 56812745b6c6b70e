"""Decoding trials with `replay` and `live`, and showing them."""

import math
import threading

import mne
import nibabel
import numpy as np
import pytest
from loopback import device, lsl
from numpy.testing import assert_allclose

from neurill.cli import replay, replay_trials
from neurill.cli.main import main
from neurill.engine.decoding.live import SavedClasses
from neurill.sinks.live.journal import Journal
from neurill.sources import open_runs
from neurill.sources.live.pacing import Pacer
from neurill.sources.store.categories import load_classifier, load_findings
from neurill.sources.store.recorded import LiveRecording
from neurill.workflows.live import classify
from neurill.workflows.live.play import play
from neurill.workflows.live.session import Session

QUICK = ("--speed", "max", "--no-gui")
WORDS = ["<b>ant</b>", "$x^$", "[red]cow", "dog", "eel", "fox"]


def files(folder, pattern):
    bold, events = (sorted(folder.glob(pattern + end)) for end in ("bold.nii*", "events.tsv"))
    return ["--response", *bold, "--stimulus", *events]


def test_haxby_is_decoded_volume_by_volume(neurill, data, tmp_path):
    haxby, out = data / "haxby", tmp_path / "haxby.zarr"
    neurill("categories", *files(haxby, "run-0*"), "--mask", haxby / "mask.nii.gz", "--out", out)
    found = neurill("replay", *files(haxby, "run-1*"), "--model", out, *QUICK)
    assert found["n_tested"] == 24 and found["accuracy"] >= 0.5 and found["chance"] == 1 / 8
    assert "--band" in neurill(
        "replay", *files(haxby, "run-1*"), "--model", out, "--band", 0, 1, fails=True
    )

    runs, delays = open_runs([haxby / "run-10_bold.nii.gz"], [haxby / "run-10_events.tsv"]), []
    decoder = SavedClasses(load_classifier(out), runs[0].response.stream)
    sinks = [lambda guess: delays.append(decoder.position - guess.time)]
    with Session(decoder, sinks, pacer=Pacer(math.inf)) as session:
        session.replay(runs)
    board = decoder.scoreboard()
    assert len(delays) == 8 and max(delays) < 2.5
    first = [[guess["scores"][name] for name in board.classes] for guess in found["guesses"][:8]]
    assert_allclose(board.scores, first)


@pytest.fixture
def scan(tmp_path):
    """Each word lights the voxels of its vector, in the flipped order of `coordinates`."""
    rng, order = np.random.default_rng(0), np.tile(np.arange(6), 3)
    vectors, coordinates = rng.normal(size=(6, 24)), np.argwhere(np.ones((4, 3, 2)))[::-1]
    volumes = 100 + 0.2 * rng.normal(size=(4, 3, 2, 190))
    for i, word in enumerate(order):
        volumes[*coordinates.T, 10 * i + 4 : 10 * i + 8] += vectors[word][:, None]
    image = nibabel.Nifti1Image(volumes.astype("f4"), np.eye(4))
    image.header.set_zooms((1, 1, 1, 2))
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(tmp_path / "bold.nii")
    rows = [f"{20 * i + 4}\t8\t{WORDS[word]}\n" for i, word in enumerate(order)]
    (tmp_path / "events.tsv").write_text("onset\tduration\ttrial_type\n" + "".join(rows))
    patterns = vectors + 0.1 * rng.normal(size=vectors.shape)
    np.savez(tmp_path / "words.npz", X=patterns, words=WORDS, coordinates=coordinates)
    lines = [" ".join([word, *map(str, own)]) for word, own in zip(WORDS, vectors, strict=True)]
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    return tmp_path


def test_a_saved_word_decoder_finds_its_voxels_and_the_nearest_words(neurill, scan):
    out = scan / "decoder.zarr"
    neurill("words", scan / "words.npz", "--embeddings", scan / "vectors.txt", "--out", out)
    found = neurill("replay", *files(scan, ""), "--model", out, *QUICK)
    assert found["accuracy"] > 0.85 and len(found["guesses"][-1]["scores"]) == 5
    assert "[red]cow" in neurill.stderr
    options, guesses = {"stimulus": scan / "events.tsv", "model": out, "no_gui": True}, []
    findings = replay_trials(scan / "bold.nii", **options, speed="max", sinks=[guesses.append])
    assert [guess._asdict() for guess in guesses] == found["guesses"]
    assert findings.board.summary()["accuracy"] == found["accuracy"]
    with pytest.raises(ValueError, match="call replay_trials"):
        replay(scan / "bold.nii", **options)
    assert "no decoded trials" in neurill("report", out, fails=True)


def test_a_scan_is_learned_live_and_then_viewed_reported_and_reused(neurill, scan):
    folder, out = scan / "export", scan / "live.zarr"
    folder.mkdir()
    options = {"folder": folder, "speed": "max"}
    (scanner := threading.Thread(target=play, args=[scan / "bold.nii"], kwargs=options)).start()
    inputs = ("--response", folder, "--stimulus", scan / "events.tsv", "--duration", 380)
    found = neurill("live", *inputs, "--classify", "--no-gui", "--out", out)
    scanner.join()
    hits = [next(iter(guess["scores"])) == guess["label"] for guess in found["guesses"]]
    assert not any(hits[:4]) and all(hits[-8:])  # no class is guessed before it has been shown
    assert LiveRecording(out).records("guesses") == found["guesses"]
    assert load_findings(out).board.confusion.tolist() == found["confusion"]
    again = neurill("replay", out, "--classify", *QUICK)
    assert again["confusion"] == found["confusion"]
    assert load_classifier(out).classes == tuple(sorted(WORDS))
    assert main(["report", str(out)]) == 0
    assert "Confusion" in (scan / "live.html").read_text("utf-8")


def test_trials_take_the_preparation_of_categories():
    """Only the eyes tell the classes apart, so regressing them out leaves chance."""
    rng, info = np.random.default_rng(0), mne.create_info(3, 100, ["eeg", "eeg", "eog"])
    labels = rng.integers(0, 2, 80)
    eyes = np.append(np.outer(2 * labels - 1, np.hanning(100)), np.zeros(100))
    data = np.outer([2, -1, 1], eyes) + rng.normal(size=(3, 8100)) * [[1], [1], [0.001]]
    raw = mne.io.RawArray(1e-6 * data, info, verbose="error")
    raw.set_annotations(mne.Annotations(np.arange(80), 0, labels.astype(str)))
    options = {"classify": True, "speed": "max", "no_gui": True, "verbose": False, "notch": 40}
    plain, cleaned = (replay_trials(raw, nuisance=own, **options) for own in (None, "eog"))
    assert plain.board.summary()["accuracy"] > 0.9 and cleaned.board.summary()["accuracy"] < 0.7
    with pytest.raises(ValueError, match="DSS"):
        replay_trials(raw, denoise="dss", **options)


def test_lsl_streams_are_decoded_and_published(neurill, tmp_path, monkeypatch):
    inlets = []

    def listen(guess):
        if not inlets:
            inlets.append(lsl.StreamInlet(lsl.resolve_byprop("name", "neurill-guesses", 1, 20)[0]))
            inlets[0].open_stream(20)

    monkeypatch.setattr(Journal, "__call__", lambda _, guess: listen(guess))
    monkeypatch.setattr(
        classify, "show_confusion", lambda *_: heard.append(inlets[0].pull_sample(20))
    )
    heard, send = (
        [],
        (
            "x = np.random.default_rng(0).normal(size=(2100, 2)); "
            "[x.__setitem__((slice(100 * i + 10, 100 * i + 30), i % 2), 9) for i in range(1, 20)]; "
            "outlets['A'].wait_for_consumers(40); "
            "[mark('Markers', 'ab'[i % 2], i) for i in range(1, 20)]; "
            "outlets['A'].push_chunk(x.astype('f4'), (T0 + np.arange(2100) / 100).tolist())"
        ),
    )
    with device() as run:
        run("offer('A', ['Cz', 'Pz']); offer('Markers', sfreq=0, type='Markers', form='string')")
        (sender := threading.Thread(target=run, args=[send])).start()
        options = (
            "--classify",
            "--outlet",
            "--no-gui",
            "--duration",
            20.5,
            "--out",
            tmp_path / "o",
        )
        found = neurill("live", "--response", "lsl:A", *options)
        sender.join()
    assert found["n_tested"] == 17 and found["accuracy"] == 1
    assert heard[0][0] in (["a"], ["b"])
