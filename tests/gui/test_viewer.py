"""The viewer beside a run: its process, its controls, and the commands."""

import math
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PySide6.QtGui import QImage

from neurill.cli import replay_runs
from neurill.engine.online.engine import OnlineEngine
from neurill.engine.pipeline.defaults import default_pipeline
from neurill.engine.streams import Events, Stream
from neurill.gui.feed import Feed
from neurill.gui.messages import Marks, Request, Rows
from neurill.gui.results import result_messages
from neurill.gui.scene import Scene
from neurill.gui.viewer import Viewer
from neurill.sinks.store.results import save_result
from neurill.sources.base import EventList
from neurill.sources.formats.arrays import ArraySignal
from neurill.sources.live.pacing import Pacer, rewindable
from neurill.sources.runs import Run, common_streams
from neurill.workflows.live.attachments import window
from neurill.workflows.live.session import Session

DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="displays and signals of Linux")


@pytest.fixture(scope="module")
def run():
    """Events, which channel 2 follows. Its rows are several times what a pipe holds."""
    rng = np.random.default_rng(0)
    at = np.sort(rng.choice(np.arange(100, 3900), 150, replace=False))
    eeg = rng.standard_normal((4000, 32))
    eeg[at + 10, 2] += 10
    events = Events(at / 100, np.zeros(150), ["<b>x</b>", "[red]"] * 75)
    stream = Stream("EEG", 100, tuple(f"E{i}" for i in range(32)), ("eeg",) * 32)
    return Run(
        {"response": ArraySignal(eeg, stream), "stimulus": EventList.named("events", events)}
    )


@pytest.fixture(scope="module")
def alone(run):
    return replay_runs(run, speed=math.inf)


@pytest.fixture
def no_display(monkeypatch):
    for name in DISPLAYS:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def viewer(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    with Viewer() as viewer:
        viewer.is_seen()
        yield viewer


def watched(viewer, run, sink):
    def once(pacer):
        return replay_runs(
            run, speed=pacer, attach=[partial(window, viewer)], sinks=[lambda u: sink(u, pacer)]
        )

    return rewindable(once, math.inf)


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_frozen_or_killed_viewer_changes_no_result(viewer, run, alone, blow):
    alive = []

    def strike(_, pacer):
        if not alive:
            alive.append(viewer.process.poll() is None)
            pacer.paused = blow == signal.SIGKILL  # which nobody is left to undo
            os.kill(viewer.process.pid, blow)

    result = watched(viewer, run, strike)
    assert_array_equal(result.fit.kernel.coef, alone.fit.kernel.coef)
    assert alive == [True] and result.notes == alone.notes


def test_seeking_back_starts_again_and_gives_the_same_result(viewer, run, alone):
    starts = {}

    def rewind(_, pacer):
        starts[pacer] = pacer.skip_to
        if pacer.position > 20 and len(starts) == 1:
            viewer._obey(*Request("seek", 5))

    result = watched(viewer, run, rewind)
    assert [*starts.values()] == [0, 5]
    assert_array_equal(result.fit.kernel.coef, alone.fit.kernel.coef)


def test_seeking_ahead_arrives_with_the_models_that_were_due(viewer, run):
    pacer, updates = Pacer(4), []
    pacer.skip_to = 39
    replay_runs(run, speed=pacer, attach=[partial(window, viewer)], sinks=[updates.append])
    assert len({update.state.since for update in updates}) >= 6


def test_the_feed_keeps_a_minute_and_follows_runs_end_to_end(run):
    feeds, updates = [], []

    @contextmanager
    def attach(session):
        feeds.append(feed := Feed(session.model, session.status, session.pacer, "", 0, ""))
        session.watchers.append(feed.watch)
        yield feed

    replay_runs([run] * 3, speed=math.inf, attach=[attach], sinks=[updates.append])
    messages = {type(message): message for message in feeds[0].collect()}
    rows, marks = messages[Rows], messages[Marks]
    assert 6000 <= len(rows.times) < 6600 and np.all(np.diff(rows.times) > 0)
    assert_allclose(rows.predictions[-1], updates[-1].predictions[-1], rtol=1e-6)
    at = np.searchsorted(rows.times, np.array(marks.times[-140:-9]) - 0.005)
    evoked = rows.targets[at[:, None] + np.arange(30), 2].mean(axis=0)
    assert len(marks.times) == 450 and 10 <= evoked.argmax() <= 12  # the filter is causal


def test_the_feed_marks_the_events_of_every_stream_in_order(run):
    words = EventList.named("words", Events(np.arange(1.0, 39), np.zeros(38), ["ant"] * 38))
    sources = {"response": run.response, "tones": run.sources["stimulus"], "words": words}
    streams = common_streams([both := Run(sources)])
    with Session(
        OnlineEngine(default_pipeline(streams), streams), pacer=Pacer(math.inf)
    ) as session:
        feed = Feed(session.model, session.status, session.pacer, "", 0, "")
        session.watchers.append(feed.watch)
        session.replay([both])
    marks = next(message for message in feed.collect() if isinstance(message, Marks))
    assert marks.times == sorted([*words.events.onsets, *sources["tones"].events.onsets])
    assert marks.labels.count("ant") == 38


def test_a_result_shows_its_held_out_excerpt_and_scores(alone):
    setup, *messages = result_messages(alone, "title")
    scene = Scene(setup, lambda _: None)
    for message in messages:
        scene.take(message)
    assert scene.channel == 2 and scene.marks[0][1] == "<b>x</b>"
    assert_array_equal(scene.kernel, alone.kernels[2])
    drawn = scene.tape.read("predictions", 0, 100, scene.columns[[2]])[1]
    assert_allclose(drawn[:, 0], alone.trace.predictions[:, 2], rtol=1e-6)


def test_the_window_is_started_before_anything_heavy_is_imported():
    code = (
        "import sys; from neurill.gui.viewer import Viewer\n"
        "with Viewer() as viewer: viewer.is_seen(); assert viewer.process.poll() is None\n"
        "sys.exit(' '.join({'numpy', 'PySide6'} & set(sys.modules)) or None)"
    )
    env = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_screenshot_needs_no_display_and_no_heavy_library(alone, tmp_path, no_display):
    save_result(alone, tmp_path / "a.zarr")
    code = (
        "import sys; from neurill.cli.main import main;"
        "assert not main(['view', 'a.zarr', '--screenshot', 'a.png']);"
        "sys.exit(' '.join({'sklearn', 'numba', 'mne', 'scipy'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert QImage(tmp_path / "a.png").size().toTuple() == (1280, 800)


def test_without_a_display_the_demo_says_so_and_writes_a_report(
    neurill, no_display, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "neurill-demo.html").write_text("mine")
    assert neurill("demo", "attention", "--duration", 20)["channels"] == ["cued"]
    assert "no display" in neurill.stderr and mine.read_text() == "mine"
    assert "<html" in (tmp_path / "neurill-demo-2.html").read_text()


@pytest.mark.parametrize("fault", ["plugin", "library"])
def test_when_qt_cannot_start_the_terminal_says_what_to_install(
    fault, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("QT_QPA_PLATFORM", "missing")
    if fault == "library":
        (tmp_path / "PySide6.py").write_text("raise ImportError('libEGL.so.1: cannot open')")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Viewer() as viewer:
        assert not viewer.is_seen()
    said = capsys.readouterr().err
    assert "apt install libegl1" in said and ("libEGL" if fault == "library" else "plugin") in said
