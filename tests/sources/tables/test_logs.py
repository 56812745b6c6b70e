"""Tables as BIDS, headsets and experiment programs write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurill.sources.opening import open_recording, select
from neurill.sources.tables.events import read_events
from neurill.sources.tables.reader import read_table
from neurill.sources.words.ratings import read_ratings

SAMPLES = np.random.default_rng(0).normal(size=(600, 2)).round(3)


@pytest.fixture
def saved(tmp_path):
    def save(name, *lines, encoding="utf-8"):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding)
        return tmp_path / name

    return save


def events_of(spec, **options):
    (source,), recording = select(spec, role="stimulus", **options)
    return source.events, " ".join(recording.notes)


@pytest.mark.parametrize("name", ["sub-1_task-a_events.tsv", "words.tsv"])
def test_columns_may_be_numbered(saved, name):
    rows = (f"{i}.0\t0.3\tword\tfog\t{i + 1}" for i in range(3))
    events, _ = events_of(saved(name, "onset\tduration\ttrial_type\t0\t1", *rows))
    assert (events.onsets.tolist(), events.values["1"].tolist()) == ([0, 1, 2], [1, 2, 3])


def test_a_signals_columns_may_be_named_by_their_frequencies(saved):
    rows = (f"{i / 100},{a},{b}" for i, (a, b) in enumerate(SAMPLES))
    (signal,), _ = select(saved("a.csv", "time,62.5,125", *rows), role="stimulus")
    assert (signal.stream.ch_names, signal.rate) == (("62.5", "125"), 100)


def test_a_label_that_could_be_a_heading_makes_no_header(saved):
    assert read_events(saved("a.txt", "0\t1\tstart", "1\t2\tend")).labels == ["start", "end"]
    assert read_events(saved("a.txt", "0.5\t1\tstart", "1\t2\t5")).labels == ["start", "5"]
    assert read_events(saved("a.csv", ",onset,label", "0,1,start", "1,2,5")).labels[0] == "start"


def test_bids_means_seconds_and_allows_unknown_onsets(saved):
    rows = ["onset\tduration\ttrial_type", *(f"{300 * i}\t300\tblock" for i in range(6))]
    events, notes = events_of(saved("sub-1_task-a_events.tsv", *rows, "n/a\tn/a\tmissed"))
    assert_array_equal([events.onsets, events.durations], [300 * np.arange(6), [300] * 6])
    assert "1 row " in notes and "'8'" in notes
    with pytest.raises(ValueError, match="`time_unit"):
        events_of(saved("blocks.tsv", *rows))


def test_psychopy_components_are_streams(saved):
    path = saved(
        "a.csv",
        "feedback,end.started,target_tone_2.started,target_tone_2.stopped,key.keys,key.rt,subject,",
        "None,2,2.5,None,left,0.4,p1,",
        "None,4,4.5,4.9,right,0.6,p1,",
        "None,6,None,None,left,0.5,p1,",
    )
    assert list(open_recording(path).streams) == ["end.started", "target_tone_2.started"]
    events, notes = events_of(f"{path}:target_tone_2.started")
    found = [events.onsets, events.durations, events.values["key.rt"]]
    assert_allclose(found, [[2.5, 4.5], [0, 0.4], [0.4, 0.6]])
    assert events.labels == ["event"] * 2 and "1 row " in notes
    lone = saved("b.csv", "sound,tone.started", "a.wav,1.5", "b.wav,3")
    assert events_of(f"{lone}:tone.started")[0].labels == read_events(lone).labels
    assert read_events(lone).labels == ["a.wav", "b.wav"]


@pytest.mark.parametrize("subject", [True, False])
def test_a_presentation_log_gives_its_first_table(saved, subject):
    rows = [
        "Subject\tTrial\tEvent Type\tCode\tTime\tTTime\tUncertainty\tDuration\tUncertainty\tReqDur",
        "",
        "p1\t1\tPulse\t255\t10000\t0\t1",
        "p1\t2\tPicture\tface\t25000\t0\t1\t5000\t2\tnext",
        "p1\t3\tSound\t1\t1234567\t0\t1\t\t\t0",
        "p1\t3\tResponse\t1\t1240000\t5433\t1",
        "p1\t4\tQuit\t\t1300000\t9",
    ]
    summary = "Event Type\tCode\tType\tResponse\tRT\tRT Uncertainty\tTime\tUncertainty\tDuration\tA"
    path = saved(
        "p1.log",
        *("Scenario - faces", "Logfile written - 05/04/2012 13:58:56", ""),
        *(row if subject else row.partition("\t")[2] for row in rows),
        *("", summary, "", "Picture\tface\thit\t1\t5433\t2\t25000\t1\t5000\t2"),
    )
    events, _ = events_of(path)
    assert_allclose(events.onsets, [1, 2.5, 123.4567, 124, 130])
    assert_allclose(events.durations, [0, 0.5, 0, 0, 0])
    assert events.labels == ["255", "face", "Sound 1", "Response 1", "Quit"]


@pytest.mark.parametrize(("separator", "mark"), [("\t", "."), (";", "."), ("\t", ","), (",", "")])
def test_a_log_that_a_spreadsheet_saved_keeps_its_times(saved, separator, mark):
    rows = ["Trial|Event Type|Code|Time|TTime|Duration", "1|Picture|a|20_123|0|5_000"]
    rows += [
        "2|Picture|b|45_000|0|500",
        "",
        "Event Type|Code|Type|Response|RT",
        "Picture|a|hit|1|4",
    ]
    rows = [row.replace("|", separator).replace("_", mark) for row in rows]
    events, _ = events_of(saved("p.csv", "Scenario - faces", "", *rows))
    assert_allclose([events.onsets, events.durations], [[2.0123, 4.5], [0.5, 0.05]])


def test_a_comma_elsewhere_in_bids_events_makes_no_thousands_of_the_onsets(saved):
    rows = ["onset\tduration\tkeys", "1.500\t1.000\t1,2", "3.250\t1.000\t2,5"]
    assert events_of(saved("sub-1_events.tsv", *rows))[0].onsets.tolist() == [1.5, 3.25]


def test_bids_events_have_decimal_points_though_no_onset_shows_one(saved):
    rows = ["onset\tduration\tkeys", "1\t1.500\t1,2", "3\t1.250\t2,5"]
    events, _ = events_of(saved("sub-1_events.tsv", *rows))
    assert (events.durations.tolist(), events.labels) == ([1.5, 1.25], ["1,2", "2,5"])


def test_bids_events_at_whole_seconds_may_have_decimal_commas_elsewhere(saved):
    rows = ["onset\tduration\tgain", "1\t2\t0,5", "5\t2\t1,500"]
    assert events_of(saved("sub-1_events.tsv", *rows))[0].values["gain"].tolist() == [0.5, 1.5]


def test_bids_has_tabs_though_most_rows_end_early(saved):
    rows = ["name\ttype", "EEG 1\tEEG", "EEG 2", "EEG 3", "EEG 4"]
    table = read_table(saved("sub-1_channels.tsv", *rows))
    assert table.text("name").tolist() == ["EEG 1", "EEG 2", "EEG 3", "EEG 4"]


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_bids_events_that_a_spreadsheet_saved_keep_their_times(saved, separator):
    rows = [row.replace("|", separator) for row in ("onset|duration", "1|0,5", "3|1,250")]
    assert events_of(saved("sub-1_events.tsv", *rows))[0].durations.tolist() == [0.5, 1.25]


@pytest.mark.parametrize("heading", ["", "index"])
def test_an_index_is_no_channel_and_0_is_no_marker(saved, heading):
    rows = [f"{i},{i / 100},{x},{'0' if i % 90 else 'go'}" for i, x in enumerate(SAMPLES[:, 0])]
    streams = open_recording(saved("a.csv", f"{heading},time,Cz,Marker", *rows)).streams
    assert streams["data"][0].stream.ch_names == ("Cz",)
    assert_allclose(streams["events"][0].events.onsets, np.arange(0, 6, 0.9))


@pytest.mark.parametrize("trouble", ["a lost packet", "a stall"])
def test_packets_stay_steady_samples(saved, trouble):
    rows = np.arange(7680)
    late = np.random.default_rng(0).exponential(0.005, 640).repeat(12)
    if lost := trouble == "a lost packet":
        stamps, rows = rows // 12 * 12 / 256 + late, np.delete(rows, np.s_[2400:2412])
    else:
        stamps = rows / 256 + late + 3 * (rows // 12 == 200)
    path = saved("a.csv", "timestamps,Cz", *(f"{1.7e9 + stamps[i]:.3f},{i % 7}" for i in rows))
    (signal,) = open_recording(path).streams["data"]
    data = signal.read(0, signal.n_times)[:, 0]
    assert (signal.stream.sfreq, len(data), np.isnan(data).sum()) == (256, 7680, 12 * lost)
    assert_array_equal(data[rows], rows % 7)


def test_info_shows_the_stream_that_is_named(saved, neurill):
    path = saved("a.csv", "cue.started,tone.started,kind", "1,2.5,a", "3,None,b", "5,6,c")
    (stream,) = neurill("info", f"{path}:tone.started")["streams"]
    assert (stream["name"], stream["counts"]) == ("tone.started", {"a": 1, "c": 1})


def test_an_e_prime_export_is_in_milliseconds(saved):
    header = "ExperimentName Subject Name Clock.Information Go.OnsetTime Stimulus Face.Duration"
    header += " Face.DurationError Face.OnsetDelay Face.OnsetTime Face.RT Probe.Duration"
    rows = [
        'faces 1 Ada <?xml_version="1.0"?> 900 happy 500 -1 12 1500 431 -1 2100',
        'faces 1 Ada <?xml_version="1.0"?> 900 sad 500 0 9 4250 502 -1 NULL',
    ]
    lines = [line.replace(" ", "\t") for line in (header + " Probe.OnsetTime", *rows)]
    path = saved("a.txt", r"C:\faces-1-1.edat2", *lines, encoding="utf-16")
    with pytest.raises(ValueError, match="`encoding=utf-16`"):
        open_recording(path)
    face, go, probe = (
        events_of(f"{path}:{name}.OnsetTime", encoding="utf-16")[0]
        for name in ("Face", "Go", "Probe")
    )
    assert_allclose([face.onsets, face.durations], [[1.5, 4.25], [0.5, 0.5]])
    assert (face.labels, face.values["Face.RT"].tolist()) == (["happy", "sad"], [431, 502])
    assert (go.onsets.tolist(), probe.onsets.tolist()) == ([0.9], [2.1])


@pytest.mark.parametrize(
    "stamps", ["Timestamp, Timestamp (Formatted)", "Timestamp (Formatted)", ""]
)
def test_openbci_is_a_signal_at_its_stated_rate(saved, stamps):
    late = np.maximum.accumulate(4 * np.arange(600) + 50 * (np.arange(600) % 200 == 0))
    clocks = [[1_600_000_000_000 + t, f"00:00:{t / 1e3:06.3f}"] for t in late]
    n = stamps.count("Timestamp")
    rows = [[i % 256, *SAMPLES[i], *clocks[i][2 - n :]] for i in range(600)]
    path = saved(
        "a.txt",
        *("%OpenBCI Raw EXG Data", "%Number of channels = 2", "%Sample Rate = 250 Hz"),
        f"Sample Index, EXG Channel 0, EXG Channel 1, {stamps}".strip(", "),
        *(", ".join(map(str, row)) for row in rows),
    )
    (signal,), _ = select(path, role="response")
    assert (signal.stream.sfreq, signal.stream.ch_names[0]) == (250, "EXG Channel 0")
    assert_array_equal(signal.read(0, 999), SAMPLES)


@pytest.mark.parametrize("separator", [",", "\t", " ", ";"])
@pytest.mark.parametrize("mark", ["# ", "#", "% "])
def test_comments_are_no_rows(saved, separator, mark):
    rows = [row.replace(",", separator) for row in ("onset,label", "1.5,a", "3,#1", "9,b")]
    notes = [mark + text for text in ("start, end", "run 2", "Exported: 2024-03-01 10:00")]
    events = read_events(saved("a.txt", *notes, *rows[:2], *notes, *rows[2:3], mark + rows[3]))
    assert (events.onsets.tolist(), events.labels) == ([1.5, 3], ["a", "#1"])


def test_what_only_looks_like_a_comment_is_kept(saved, tmp_path):
    ratings = read_ratings(saved("a.csv", "# by hand", "word,rating", "#tag,1", "a,2", "% x,3"))
    assert ratings == {"#tag": 1, "a": 2, "% x": 3}
    np.savetxt(tmp_path / "b.txt", SAMPLES, header="from the pilot\nFz Cz")
    (signal,), _ = select(tmp_path / "b.txt", role="response", sfreq=100)
    assert (signal.stream.ch_names, signal.n_times) == (("Fz", "Cz"), 600)
    with pytest.raises(ValueError, match="line 3: '#REF!'"):
        read_events(saved("c.csv", "onset,label", "1,a", "#REF!,b", "3,c"))


@pytest.mark.parametrize("sfreq", [0.5, 100])
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("name", "cell"),
    [("Remarks", "checked"), ("Date", "2024-03-01"), ("Start Time", "10:00:00"), ("note", "")],
)
def test_one_more_column_leaves_a_signal_as_it_is(saved, sfreq, timed, name, cell):
    def opened(extra):
        rows = [["time", "Fz", "Cz", name], *([i / sfreq, *x, cell] for i, x in enumerate(SAMPLES))]
        lines = [",".join(map(str, row[not timed : 3 + extra])) for row in rows]
        return open_recording(saved("a.csv", *lines), sfreq=None if timed else sfreq).streams

    assert list(opened(extra=True)) == list(opened(extra=False))
    assert_array_equal(opened(extra=True)["data"][0].read(0, 999), SAMPLES)


def test_a_column_with_a_few_codes_marks_events_and_voids_no_sample(saved):
    rows = (f"{i / 100},{x},{'7' * (i % 250 == 50)}" for i, x in enumerate(SAMPLES[:, 0]))
    streams = open_recording(saved("a.csv", "time,Cz,code", *rows)).streams
    assert_allclose(streams["events"][0].events.onsets, [0.5, 3, 5.5])
    assert streams["events"][0].events.labels == ["7"] * 3
    assert_array_equal(streams["data"][0].read(0, 999), SAMPLES[:, :1])


@pytest.mark.parametrize(
    "lines",
    [
        ["# onset,label", "", "1.5,1a", "3,#"],
        ["# trial,time,label,note", "1,1.5,1a,", "2,3,#,x"],
        ["label,onset,duration", "#,3,", "1a,1.5,1"],
        ["# labels, by hand", "1.5\t2\t1a", "3\t4\t#"],
    ],
)
def test_events_keep_their_header_and_labels_among_comments(saved, lines):
    events, _ = events_of(saved("a.txt", *lines))
    assert (events.onsets.tolist(), events.labels) == ([1.5, 3], ["1a", "#"])


def test_many_unsorted_onsets_are_still_events(saved):
    rows = (f"{i / 2},tone" for i in np.random.default_rng(0).permutation(600))
    events, _ = events_of(saved("a.csv", "onset,sound", *rows))
    assert_array_equal(events.onsets, np.arange(600) / 2)


def test_a_no_break_space_is_a_space(saved):
    path = saved(
        "a.csv", "onset,label", "1,high tone", "2,high\u00a0tone", "3,high\u202ftone\u00a0"
    )
    assert read_events(path).labels == ["high tone"] * 3


def test_only_openbcis_exg_channels_are_its_eeg(saved):
    header = "Sample Index, EXG Channel 0, Analog Channel 0, Timestamp, Marker Channel"
    rows = (f"{i % 256}, {a}, {b}, {1.6e9 + i / 250}, 0" for i, (a, b) in enumerate(SAMPLES))
    (signal,), _ = select(saved("a.txt", header, *rows), role="response")
    assert signal.stream.ch_types == ("eeg", "misc", "stim")


def test_runs_of_one_device_are_fitted_together_despite_their_drift(saved, neurill):
    given, codes = [], np.random.default_rng(1).random(6000) < 0.02
    eeg = np.convolve(codes, np.hanning(21))[:6000] + 0.1 * np.tile(SAMPLES[:, 0], 10)
    for rate in (99.98, 100.03):
        rows = (f"{i / rate},{eeg[i]},{codes[i]:d}" for i in range(6000))
        given += ["--response", saved(f"{rate}.csv", "time,Cz,Marker", *rows)]
    assert neurill("fit", *given)["r"][0] > 0.9
