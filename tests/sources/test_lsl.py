import json
import signal
import subprocess
import sys
import time

import mne
import numpy as np
import pytest
from loopback import device, lsl, started, until
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.streams import Chunk, Events, Stream
from neurill.sinks.live.outlet import Outlet
from neurill.sinks.live.recorder import Recorder
from neurill.sources.live.acquisition import Acquisition
from neurill.sources.live.liblsl import load_lsl, lsl_settings
from neurill.sources.opening import open_recording
from neurill.sources.store.recorded import LiveRecording
from neurill.workflows.info import info


def collect(deliveries, got, condition):
    """Take deliveries until the condition holds."""
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        got += filter(None, [next(deliveries)])


def chunks(got):
    return [piece for role, piece in got if role == "response" and isinstance(piece, Chunk)]


def count(got):
    return sum(map(len, chunks(got)))


def flat(deliveries):
    return [
        (role, {k: np.asarray(v).tolist() for k, v in getattr(piece, "__dict__", {}).items()})
        for role, piece in deliveries
    ]


def test_a_run_with_a_gap_and_a_late_marker_is_recorded_and_replayed(tmp_path, capsys):
    with device() as run:
        run("offer('Amp [red]', ['Cz', 'Pz']); offer('M', sfreq=0, type='Markers', form='string')")
        names = {"response": "Amp [red]", "stimulus": "markers"}
        with Acquisition(names) as live, Recorder(tmp_path / "x.zarr", live.streams) as recorder:
            inputs, got = live.streams | {"response": live.streams["response"].pick([1])}, []
            deliveries = live.deliveries(inputs, record=recorder.write)
            run(r"mark('M', b'caf\xe9', 0.5); send('Amp [red]', 0, 200)")
            collect(deliveries, got, lambda: count(got) == 200)
            run("mark('M', 'late', 0.25); send('Amp [red]', 280, 800)")
            until(lambda: live.status()["response"].backlog == 5.2)  # the consumer has stalled
            assert live.status()["response"].age >= 5.2
            signal.raise_signal(signal.SIGINT)
            got += filter(None, deliveries)
            assert live.status()["response"].n_lost == 80 and "80 samples" in live.notes()[0]
        info("lsl", json=True)
        with pytest.raises(ValueError, match=r"'MEG'.*Amp \[red\] \(EEG\).*M \(Markers\)"):
            Acquisition({"response": "MEG"}, timeout=0.8)
    listed = json.loads(capsys.readouterr().out)["streams"]
    assert [(s["name"], s["n_channels"]) for s in listed] == [("Amp [red]", 2), ("M", 0)]

    rows = np.r_[:200, 280:800]
    assert_allclose(np.vstack([c.data for c in chunks(got)])[:, 0], (rows + 0.25) * 1e-6, rtol=1e-6)
    assert_allclose(np.concatenate([c.times for c in chunks(got)]), rows / 100, atol=2e-3)
    untils = [piece.until for _, piece in got if isinstance(piece, Events)]
    assert np.isfinite(untils).all() and (np.diff(untils) > 0).all()
    assert flat(LiveRecording(tmp_path / "x.zarr").deliveries(inputs)) == flat(got)

    recording = open_recording(tmp_path / "x.zarr")
    (stored,), (markers,) = recording.streams["Amp [red]"], recording.streams["M"]
    assert markers.events.labels == ["late", "caf\ufffd"]
    assert_allclose(markers.events.onsets, [0.25, 0.5], atol=2e-3)
    times = [np.concatenate([c.times for c in own]) for own in (stored.chunks(), chunks(got))]
    assert_array_equal(*times)


@pytest.mark.parametrize(("source", "labels"), [("same", ["Pz", "Cz"]), ("new", ["Cz"])])
def test_an_outlet_that_returns_starts_a_segment_unless_its_channels_changed(source, labels):
    with device() as first, device() as second:
        first("offer('A', ['Cz', 'Pz'])")
        with Acquisition({"response": "A"}) as live:
            deliveries, got = live.deliveries(live.streams), []
            first("send('A', 0, 100)")
            until(lambda: live.status()["response"].backlog == 1)
            first.process.kill()
            first.process.wait()
            died = time.monotonic()
            collect(deliveries, got, lambda: live.status()["response"].state != "ok")
            assert time.monotonic() - died < 2
            assert count(got) == 100  # what was queued outlives the outlet
            collect(deliveries, got, lambda: live.status()["response"].state == "disconnected")
            second(f"offer('A', ['Cz', 'Pz'], source={source!r}); send('A', 500, 600)")
            collect(deliveries, got, lambda: count(got) == 200)
            last = chunks(got)[-1]
            assert (last.segment, last.stop) == (1, 100)
            assert last.times[-1] == pytest.approx(5.99, abs=2e-3)
            second(f"del outlets['A']; offer('A', {labels}, source={source!r})")
            second("send('A', 900, 999)" if source == "same" else "")
            with pytest.raises(ValueError, match="returned with other channels"):
                collect(deliveries, got, lambda: False)
            assert got[-1] == ("response", None) and count(got) == 200


def test_play_publishes_a_whole_recording(tmp_path):
    data = np.random.default_rng(0).normal(size=(2, 1000)).astype("f4") * np.float32(1e-5)
    raw = mne.io.RawArray(data, mne.create_info(["Cz", "Pz"], 250, "eeg"), verbose="error")
    raw.set_montage("biosemi64").set_annotations(mne.Annotations([0, 2.5], 0, ["go", "stop"]))
    raw.info["bads"] = ["Pz"]
    raw.save(path := tmp_path / "x_raw.fif", verbose="error")
    code = "import sys, neurill.workflows.live.play as p; p.play(sys.argv[1], speed=8)"
    names = {"response": "signal", "stimulus": "annotations"}
    with started("-c", code, path, stderr=subprocess.PIPE) as player:
        with Acquisition(names, timeout=30) as live:
            got = list(filter(None, live.deliveries(live.streams, duration=3.0)))
        assert b"lsl:signal" in player.stderr.readline()
    stream = live.streams["response"]
    assert (stream.ch_types, stream.units, stream.bads) == (("eeg",) * 2, ("V",) * 2, ("Pz",))
    assert_allclose(stream.positions, [ch["loc"][:3] for ch in raw.info["chs"]], atol=1e-6)
    assert_array_equal(np.vstack([c.data for c in chunks(got)]), data.T[:750])
    onsets = np.concatenate([piece.onsets for _, piece in got if isinstance(piece, Events)])
    assert_allclose(onsets, [0, 2.5], atol=2e-3)


def test_predictions_reach_another_process():
    outlet = Outlet(lsl, Stream("predicted", 100, ("a", "b")))
    with device() as run:
        run("inlet = lsl.StreamInlet(lsl.resolve_byprop('name', 'predicted', 1, 20)[0])")
        run("inlet.open_stream(20)")
        outlet.push(np.array([[1.0, 2.0]]), np.array([7.5]))
        run("assert inlet.pull_sample(20) == ([1, 2], 7.5)")


def test_settings_keep_the_users_own_and_reach_this_machine(tmp_path, monkeypatch):
    (path := tmp_path / "lsl.cfg").write_text(
        "[multicast]\nResolveScope = site\n[lab]\nSessionID=x"
    )
    monkeypatch.setenv("LSLAPICFG", str(path))
    text = lsl_settings(local=False)
    assert all(s in text for s in ["= site", "SessionID = x", "KnownPeers = {127.0.0.1}"])
    assert "ResolveScope = machine" in lsl_settings(local=True)
    path.unlink()
    with pytest.raises(ValueError, match="LSL settings"):
        lsl_settings(local=False)


def test_a_missing_library_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pylsl", None)
    with pytest.raises(OSError, match="pip install pylsl"):
        load_lsl()


def test_settings_are_read_as_liblsl_reads_them(tmp_path, monkeypatch):
    lines = [
        "; réseau",
        "[lab] ; ours",
        "SessionID = a:b",
        "[ports]",
        "BasePort = 1",
        "  IPv6 = no",
    ]
    lines += ["[lab]", "KnownPeers = {rig}"]
    (path := tmp_path / "lsl_api.cfg").write_text("\n".join(lines), "cp1252")
    monkeypatch.setenv("LSLAPICFG", str(path))
    text = lsl_settings(local=False)
    for setting in ("SessionID = a:b", "KnownPeers = {rig, 127.0.0.1}"):
        assert f"[lab]\n{setting}\n" in text
    assert "[ports]\nBasePort = 1\n" in text and "[ports]\nIPv6 = no\n" in text
    for wrong in ("SessionID = c", "SessionID"):
        path.write_text("\n".join([*lines, wrong]), "utf-8")
        with pytest.raises(ValueError, match="line 9"):
            lsl_settings(local=False)
