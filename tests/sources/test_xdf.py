import struct

import numpy as np
import pytest
import pyxdf
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.streams import Stream
from neurill.sources import open_runs
from neurill.sources.base import ReadOptions
from neurill.sources.formats.lsl_headers import Header
from neurill.sources.formats.xdf import read_xdf
from neurill.sources.montage import with_positions
from neurill.sources.opening import open_recording
from neurill.workflows.importing import import_files


def read(path):
    return read_xdf(path, ReadOptions())


def joined(signal, field, size=None):
    return np.concatenate([getattr(chunk, field) for chunk in signal.chunks(size)])


def chunk(tag, stream, content):
    return struct.pack("<BIHI", 4, len(content) + 6, tag, stream) + content


def header(stream, name, sfreq):
    fields = {"name": name, "channel_count": 1, "nominal_srate": sfreq, "channel_format": "float32"}
    xml = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    return chunk(2, stream, f"<info>{xml}</info>".encode())


def samples(stream, rows):
    body = b"".join(struct.pack("<Bdf", 8, 50 + i / 10, i) for i in rows)
    return chunk(3, stream, struct.pack("<BI", 4, len(rows)) + body)


def test_a_file_cut_anywhere_gives_its_whole_chunks_and_says_so(tmp_path):
    whole = b"XDF:" + header(1, "A", 10) + header(2, "One", 10) + header(3, "None", 10)
    whole += samples(2, [3]) + samples(1, range(10))
    last = samples(1, range(10, 13))
    for n in range(len(last)):
        (tmp_path / "x.xdf").write_bytes(whole + last[:n])
        recording = read(tmp_path / "x.xdf")
        assert_array_equal(joined(recording.streams["A"][0], "data")[:, 0], np.arange(10))
        assert bool(recording.notes) == bool(n)
    assert f"last {n} bytes" in recording.notes[0]
    assert_allclose(joined(recording.streams["One"][0], "times"), [0.3])
    assert recording.streams["None"] == []
    (moved,) = recording.streams["A"]
    moved.offset, moved.rate = 3.0, 20.0
    assert_allclose(joined(moved, "times"), 3 + np.arange(10) / 20)


def test_seconds_count_from_the_response_although_another_stream_began_earlier(tmp_path):
    whole = b"XDF:" + header(1, "Early", 10) + header(2, "Late", 10)
    (tmp_path / "x.xdf").write_bytes(whole + samples(1, range(50)) + samples(2, range(20, 50)))
    (table := tmp_path / "events.csv").write_text("onset,label\n0.5,go\n")
    late = f"{tmp_path / 'x.xdf'}:Late"
    for starts, expected in [([], 0.5), (["1.0"], 1.5)]:
        (run,) = open_runs([late], [table], starts=starts)
        assert_allclose(run.sources["stimulus"].events.onsets - run.response.offset, [expected])
    (run,) = open_runs([late], [f"{tmp_path / 'x.xdf'}:Early"])
    assert run.response.offset - run.sources["stimulus"].offset == pytest.approx(2)


@pytest.mark.parametrize("name", ["minimal", "empty_streams"])
def test_every_sample_of_a_real_file_is_kept(data, name):
    path = data / "formats" / f"{name}.xdf"
    counts = [
        sum(getattr(s, "n_times", 0) or len(s.events) for s in trials)
        for trials in read(path).streams.values()
    ]
    assert counts == [len(stream["time_stamps"]) for stream in pyxdf.load_xdf(path)[0]]


def test_streams_share_a_clock_across_a_reset(data):
    path = data / "formats" / "clock_resets.xdf"
    recording = read(path)
    markers, eeg = pyxdf.load_xdf(path, dejitter_timestamps=False)[0]
    (signal,), (events,) = (recording.streams[recording.roles[r]] for r in ("response", "stimulus"))
    origin = eeg["time_stamps"][0]
    assert_allclose(events.events.onsets, markers["time_stamps"] - origin, atol=0.002)
    assert_array_equal(joined(signal, "data"), eeg["time_series"])
    errors = joined(signal, "times") - (eeg["time_stamps"] - origin)
    assert np.median(np.abs(errors)) < 0.005
    assert len({chunk.segment for chunk in signal.chunks()}) == 2


def test_an_import_keeps_the_times(data, tmp_path, monkeypatch):
    recording = read(data / "formats" / "clock_resets.xdf")
    monkeypatch.setattr("neurill.sources.opening.open_recording", lambda *_, **__: recording)
    import_files(tmp_path / "x.xdf", out=tmp_path / "x.zarr")
    name = recording.roles["response"]
    (stored,), (signal,) = (
        open_recording(tmp_path / "x.zarr").streams[name],
        recording.streams[name],
    )
    assert_array_equal(joined(stored.pick([2]), "times", 77), joined(signal, "times"))
    assert_array_equal(joined(stored.pick([2]), "data"), joined(signal, "data")[:, [2]])


def described(channels, n=None, kind="EEG", form="float32"):
    listing = [{key: [value] for key, value in channel.items()} for channel in channels]
    info = {"name": "X", "type": kind, "channel_count": str(n or len(channels))}
    info |= {"nominal_srate": "100", "channel_format": form}
    desc = [{"channels": [{"channel": listing}]}]
    return Header({key: [value] for key, value in info.items()} | {"desc": desc})


def test_descriptions_give_types_units_and_positions():
    place = {"X": ["10"], "Y": ["0"], "Z": ["90"]}
    header = described(
        [
            {"label": "Cz", "unit": "µV", "location": place},
            {"label": "Cz", "unit": "-6", "type": "EOG"},
            {"type": "MEG", "unit": "fT/cm"},
            {"label": "T", "type": "Trigger", "unit": "microvolts"},
        ]
    )
    assert header.stream.ch_names == ("Cz", "Cz-2", "ch3", "T")
    assert header.stream.ch_types == ("eeg", "eog", "grad", "stim")
    assert header.stream.positions == ((0.01, 0, 0.09), None, None, None)
    assert_allclose(header.convert(np.ones((1, 4), "f4")), [[1e-6, 1e-6, 1e-13, 1]], rtol=1e-6)
    wrong = described([{"label": "Cz"}], n=2)
    assert wrong.stream.ch_names == ("ch1", "ch2") and "describes 1" in wrong.notes[0]
    audio = described([], n=1, kind="Audio", form="int16")
    assert audio.stream.kind == "audio" and audio.convert(np.array([[-32768]], "i2")) == -1


def test_positions_come_from_a_montage_or_a_fif_file(data):
    stream = with_positions(Stream("X", 100, ("FPZ", "Oz", "Aux")), "biosemi64")
    front, back, unknown = stream.positions
    assert front[1] > 0.05 > -0.05 > back[1] and unknown is None
    path = data / "formats" / "test_ctf_comp_raw.fif"
    known = open_recording(path).streams["signal"][0].stream.pick([40])
    assert with_positions(Stream("X", 1, known.ch_names), path).positions == known.positions
    with pytest.raises(ValueError, match="none of the channels"):
        with_positions(Stream("X", 100, ("ch1",)), "biosemi64")
