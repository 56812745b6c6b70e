import io
import math
import signal
import subprocess
import sys
import time
from dataclasses import replace

import mne
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from rich.console import Console

from neurill.cli import fit, replay, replay_runs, replay_trials
from neurill.engine.online.attention import Attention
from neurill.engine.online.engine import OnlineEngine
from neurill.engine.pipeline.defaults import default_pipeline
from neurill.engine.run import Engine
from neurill.engine.streams import Chunk
from neurill.sinks.terminal.status import show_status
from neurill.sources.live.pacing import Pacer
from neurill.sources.runs import common_streams
from neurill.sources.simulations.cocktail import CUED, TALKERS, simulate_cocktail
from neurill.workflows.live.continuous import ContinuousAnalysis
from neurill.workflows.live.session import Session
from neurill.workflows.settings import SessionSettings


@pytest.fixture(scope="module")
def run():
    return simulate_cocktail(40, n_channels=6, noise=1).run


def bound(run, kind=OnlineEngine, **options):
    streams = common_streams([run])
    return kind(default_pipeline(streams), streams, **options)


def fitted(run):
    engine = bound(run, Engine)
    engine.run(run.deliveries(engine.frontend.inputs))
    return engine.result()


def test_background_refits_are_repeated_from_their_history(run):
    live, updates = bound(run), []

    def wait_for_a_refit(update):
        deadline = time.monotonic() + 60
        while update.times[-1] > 20 and not (live.history or live.refitter.answers):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with Session(live, [updates.append, wait_for_a_refit]) as session:
        session.run([run.deliveries(live.inputs, seconds=0.1)])
        result = live.result()
    assert live.history
    assert live.refitter.process.poll() is not None
    assert_allclose(result.scores.r, fitted(run).scores.r, atol=1e-9)
    again = []
    replay_runs(run, speed=math.inf, history=live.history, sinks=[again.append])
    first, second = (np.vstack([u.predictions for u in each]) for each in (updates, again))
    assert_allclose(first, second, rtol=0, atol=1e-9 * np.nanstd(first))


def test_a_killed_learner_and_a_failing_callback_cost_no_data(run):
    others = set(psutil.Process().children())

    def sabotage(update):
        for learner in set(psutil.Process().children()) - others:
            others.add(learner)
            learner.kill()
        raise RuntimeError("no port")

    result = replay_runs(run, speed=100, sinks=[sabotage])
    assert_allclose(result.scores.r, fitted(run).scores.r, atol=1e-9)
    notes = " ".join(result.notes)
    assert "learner stopped" in notes
    assert "sabotage failed" in notes


def test_the_learner_ends_with_a_killed_script_that_has_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import psutil\n"
        "from neurill.cli import replay_runs\n"
        "from neurill.sources.simulations.cocktail import simulate_cocktail\n"
        "tell = lambda _: print(psutil.Process().children()[0].pid, flush=True)\n"
        "replay_runs(simulate_cocktail(30, n_channels=4).run, sinks=[tell])\n"
    )
    with subprocess.Popen(
        [sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        parent.communicate(timeout=10)  # stderr stays open for as long as the learner lives


def test_ctrl_c_keeps_everything_so_far(run):
    seen = []

    def press(update):
        seen.append(len(update.times))
        if update.times[-1] > 29:
            signal.raise_signal(signal.SIGINT)

    result = replay_runs(run, speed=math.inf, sinks=[press])
    assert result.fit.n_rows == sum(seen) == 30 * 64 - 38
    assert "Stopped after 30.0 s." in result.notes


def test_the_pacer_follows_speed_pause_and_skip():
    now, arrivals = [0.0], []

    def sleep(seconds):
        now[0] += seconds
        pacer.paused &= now[0] < 9.99

    pacer = Pacer(2, clock=lambda: now[0], sleep=sleep)
    controls = {1: ("speed", 1), 2: ("paused", True), 3: ("skip_to", 6), 7: ("stopped", True)}
    pieces = [("response", Chunk.regular([[0]], 1, start=i)) for i in range(1, 10)]
    for _, piece in pacer.pace(pieces):
        arrivals.append(now[0])
        if piece.start in controls:
            setattr(pacer, *controls[piece.start])
    assert arrivals == pytest.approx([0.5, 1.5, 11, 11, 11, 11, 12])


@pytest.mark.parametrize("terminal", [False, True])
def test_the_status_shows_alerts_and_names_as_typed(run, terminal):
    streams, file = common_streams([run]), io.StringIO()
    names = tuple(f"<b>x</b>{name}" for name in streams["response"].ch_names)
    named = streams | {"response": replace(streams["response"], ch_names=names)}
    online = OnlineEngine(default_pipeline(named), named)
    with Session(online, pacer=Pacer(math.inf), alerts=lambda: ["[red] is silent."]) as session:
        session.run([run.deliveries(streams)])
    with show_status(session.status, Console(file=file, force_terminal=terminal)):
        pass
    for text in ("Response detected", "<b>x</b>", "[red] is silent.", "Data age"):
        assert text in file.getvalue()


def test_the_status_names_a_channel_that_costs_every_row(run):
    online = bound(run)
    data = run.response.read(0, 200).copy()
    data[:, 2] = np.nan
    with Session(online, pacer=Pacer(math.inf)) as session:
        session.push("response", Chunk.regular(data, 64))
    assert repr(run.response.stream.ch_names[2]) in " ".join(session.status().alerts)


def test_talkers_can_be_files(neurill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right = np.random.default_rng(0).standard_normal((2, 3000))
    for name, values in {"left": left, "right": right, "eeg": np.roll(left, 5)}.items():
        np.save(name, values)
    talkers = ["--sfreq", 50, "--talkers", "left.npy", "right.npy", "--speed", "max", "--no-gui"]
    found = neurill("replay", "eeg.npy", *talkers, "--attended", "left.npy", "--out", "a.zarr")
    assert found["r"][0] > 0.95
    np.save("eeg", np.roll(right, 5))
    updates, options = [], {"model": "a.zarr", "freeze": True, "speed": "max", "no_gui": True}
    replay("eeg.npy", sfreq=50, talkers=talkers[3:5], **options, sinks=[updates.append])
    assert {d.talker for update in updates for d in update.decisions} == {"right.npy"}


def test_talkers_are_names_of_stimuli_for_which_files_stand(neurill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right = np.random.default_rng(0).standard_normal((2, 1500))
    for name, values in {"left": left, "right": right, "eeg": np.roll(right, 5)}.items():
        np.save(name, values)
    command = ["replay", "eeg.npy", "--sfreq", 50, "--speed", "max", "--no-gui", "--talkers"]
    named = ["--stimulus", "a=left.npy", "b=right.npy", "--attended", "b"]
    found = neurill(*command, "a", "b", *named)
    assert found["r"][0] > 0.95 and "Attending to b" in neurill.stderr
    assert neurill(*command, "left.npy", "right.npy", "--attended", "right.npy")["r"] == found["r"]
    assert "no talker 'c'. It has 'a', 'b'" in neurill(*command, "c", "b", *named, fails=True)


def test_a_quiet_replay_of_objects_prints_nothing_and_gives_their_fit(capfd):
    rng, info = np.random.default_rng(0), mne.create_info(["Cz", "Pz"], 100, "eeg")
    onsets, data = np.arange(0.5, 29, 0.73).round(2), rng.normal(size=(2, 3000))
    labels = rng.choice(["a", "b"], len(onsets))
    for i, label in enumerate("ab"):
        data[i, np.rint(100 * onsets[labels == label]).astype(int)[:, None] + range(10, 30)] += 3
    raw = mne.io.RawArray(1e-6 * data, info, verbose="error")
    raw.set_annotations(events := mne.Annotations(onsets, 0, labels))
    quiet = {"speed": "max", "no_gui": True, "verbose": False}
    assert_allclose(replay(raw, **quiet).scores.r, fit(raw, verbose=False).scores.r, atol=1e-9)
    stimuli = {"noise": rng.normal(size=3000), "cues": events}
    found = replay_trials(raw, stimuli, classify=True, tmax=0.4, **quiet)
    assert found.board.summary()["accuracy"] > 0.85
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ValueError, match="'cues', 'more' all hold events"):
        replay_trials(raw, stimuli | {"more": events}, classify=True, **quiet)


def test_a_learned_and_then_frozen_decoder_follows_switches_of_attention():
    first, second = (simulate_cocktail(180, n_channels=12, seed=seed) for seed in (0, 1))
    online = SessionSettings(talkers=TALKERS, attended=CUED, backward=True, tmin=0, tmax=0.25)
    saved = ContinuousAnalysis(online).replay_of([first.run])(speed=math.inf)
    assert len(saved.scores.r) == 1
    updates = []
    options = {"start": saved, "frozen": True, "attention": Attention(TALKERS)}
    replay_runs(second.run, speed=math.inf, sinks=[updates.append], **options)
    made = [d for update in updates for d in update.decisions]
    assert np.mean([d.talker == TALKERS[second.attended[int(d.time * 64)]] for d in made]) > 0.75


def test_the_attention_demo_finds_its_response_within_half_a_minute(neurill, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    notes = neurill("demo", "attention", "--duration", 30, "--no-gui")["notes"]
    assert any("Response detected" in note for note in notes)
