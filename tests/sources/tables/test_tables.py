import csv
import gc
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from neurill.sources.opening import open_recording, select
from neurill.sources.tables.events import read_events
from neurill.sources.words.ratings import read_ratings

WORDS = ["null", "None", "nan", "NA", '"', "a, b", "c; d", "née", "=1+1", 'say "hi"', "007"]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("seed", range(60))
def test_every_way_of_saving_gives_the_same_events(saved, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 30))
    onsets = np.cumsum(rng.integers(1, 300, n)) / 100
    durations, words = rng.integers(0, 99, n) / 100, rng.choice(WORDS, n).tolist()
    separator, mark = str(rng.choice([",", ";", "\t"])), str(rng.choice([".", ","]))
    style = rng.choice([str.lower, str.upper, str.title, " {} ".format])
    rows = [[style(name) for name in ("onset", "duration", "trial_type")]]
    for i in rng.permutation(n):
        rows += [[*(f"{x[i]:.2f}".replace(".", mark) for x in (onsets, durations)), words[i]]]
        rows += [[""] * int(rng.choice([0, 3]))] * (rng.random() < 0.1)
    title = [["Story one, as heard"], ["Subject", "12"], []][: rng.integers(4)]
    order, text = rng.permutation(3), io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=str(rng.choice(["\n", "\r\n"])))
    writer.writerows(title + [[row[i] for i in order] if row else row for row in rows])
    events = read_events(saved("\ufeff" * (seed % 2) + text.getvalue()))
    assert_allclose([events.onsets, events.durations], [onsets, durations])
    assert events.labels == words


@pytest.mark.parametrize("separator", ["\t", ","])
def test_only_n_a_is_missing(saved, separator):
    words = ["null", "None", '"', "nan", "NA", '"', "n/a"]
    lines = ["onset,duration,word", *(f"{i},n/a,{word}" for i, word in enumerate(words))]
    events = read_events(saved("\n".join(lines).replace(",", separator)))
    assert events.labels == [*words[:-1], ""]
    assert not events.durations.any()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5\t2.0\ta b\n\\\t100.0\t900.0\n3.0\t3.0\tc\n", {}),
        (
            "Name\tStart\tDuration\tTime Format\tType\tDescription\n"
            "a b\t0:01.500\t0:00.500\tdecimal\tCue\t\nc\t0:03.000\t0:00.000\tdecimal\tCue\t\n",
            {},
        ),
        ("#,Name,Start,End,Length\nR1,a b,0:01.500,0:02.000,0:00.500\nM1,c,0:03.000,,\n", {}),
        ("Words,Word Onset,Word Offset\na b,1.5,2\nc,3,3\n", {}),
        ("onset (ms);duration;label\n1500;500;a b\n3000;0;c\n", {}),
        ("start_time,end_time,label\n1500,2000,a b\n3000,3000,c\n", {"time_unit": "ms"}),
        ("sample,duration,label\n150,50,a b\n300,0,c\n", {"sfreq": 100}),
        ("onset,duration,sample,trial_type\n1.5,.5,150,a b\n3,0,300,c\n", {}),
        ('onset duration label\n1.5  0.5 "a b"\n3 0 c\n', {}),
        ('onset,duration,label,note\n1.5,0.5,a b,"two\nlines"\n3,0,c,\n', {}),
    ],
)
def test_usual_layouts(saved, text, options):
    events = select(saved(text), role="stimulus", **options)[0][0].events
    assert_allclose([events.onsets, events.durations], [[1.5, 3], [0.5, 0]])
    assert events.labels == ["a b", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onset,label\n1,a\n\nn/a,b\n", "line 4"),
        ("onset,label\n1,a\nsoon,b\n", "line 3: 'soon'"),
        ("onset,duration\n1,-2\n", "line 2"),
        ("onset\tlabel\n1,500\ta\n2,250\tb\n", "`decimal"),
        ("onset,label\n1500,a\n2500,b\n", "`time_unit"),
        ("sample,label\n15,a\n", "`sfreq"),
        ("cue onset,word onset\n1,2\n", "'cue onset', 'word onset'"),
        ("when,what\n1,a\n", "'when', 'what'"),
    ],
)
def test_unclear_tables_name_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_events(saved(text))


def test_workbook_with_a_title_and_values(tmp_path):
    rows = [
        ["Words", "", ""],
        [""] * 3,
        ["Onset", "Word", "Surprisal"],
        [2.5, "NA", None],
        [1, "null", 3.5],
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    events = read_events(tmp_path / "a.xlsx")
    assert events.labels == ["null", "NA"]
    assert_allclose([events.onsets, events.values["Surprisal"]], [[1, 2.5], [3.5, np.nan]])


@pytest.mark.parametrize("separator", [",", "\t", "   ", ";"])
@pytest.mark.parametrize("n_channels", [1, 2, 6])
def test_headerless_numbers_are_a_signal(tmp_path, separator, n_channels):
    array = np.random.default_rng(0).normal(size=(40, n_channels))
    np.savetxt(tmp_path / "a.txt", array, delimiter=separator)
    (signal,), _ = select(tmp_path / "a.txt", role="response", sfreq=0.5)
    assert_allclose(signal.read(0, 40), array)


def test_a_table_may_have_a_column_per_voxel(tmp_path):
    array = np.random.default_rng(0).normal(size=(3, 6000))
    np.savetxt(tmp_path / "a.csv", array, delimiter=",")
    assert_allclose(select(tmp_path / "a.csv", role="response", sfreq=1)[0][0].read(0, 3), array)


def test_timestamps_give_rate_start_and_gaps(saved):
    rows = [f"{2 + i / 256:.3f},{i}" for i in range(2000) if not 100 <= i < 150]
    (signal,), _ = select(saved("\n".join(["Time (s),Cz", *rows])), role="response")
    chunk = next(signal.chunks())
    assert_allclose([signal.rate, signal.offset], [256, 2], rtol=1e-5)
    assert np.flatnonzero(~chunk.valid).tolist() == list(range(100, 150))
    assert chunk.data[1999, 0] == 1999


def test_real_region_time_courses(data):
    path = data / "alice" / "s42-timecourses.txt"
    assert_allclose(select(path, role="response", sfreq=0.5)[0][0].read(0, 362), np.loadtxt(path))


def test_real_words_without_any_timing_are_counted(data):
    (source,), recording = select(data / "alice" / "annotations.tsv", role="stimulus")
    expected = pd.read_csv(data / "alice" / "annotations.tsv", sep="\t").dropna(subset="Word Onset")
    assert_allclose(source.events.onsets, np.sort(expected["Word Onset"]))
    assert source.events.labels[:2] == ["Alice", "was"]
    assert "31 rows" in recording.notes[0]


@pytest.mark.parametrize("timed", [False, True])
def test_a_feature_called_onsets_is_no_list_of_events(tmp_path, timed):
    envelope = np.random.default_rng(0).random(1000)
    columns = {"envelope": envelope, "onsets": np.diff(envelope, prepend=0).clip(0)}
    clock = {"time": np.arange(1000) / 100} if timed else {}
    pd.DataFrame(clock | columns).to_csv(tmp_path / "a.csv", index=False)
    (signal,), _ = select(tmp_path / "a.csv", role="stimulus", sfreq=None if timed else 100)
    assert (signal.stream.ch_names, signal.rate) == (("envelope", "onsets"), 100)


def test_accents_match_however_they_were_typed(saved):
    assert read_events(saved("onset,word\n1,ne\u0301e\n")).labels == ["née"]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 0.5 1\n3 0 2\n8 1 1\n",
        "sound.started,sound.stopped,weight,expStart\n,,,x\n1.5,2,1,x\n3,None,2,x\n8,9,1,x\n",
        "label,onset,duration,weight\na,1.5,.5,1\nb,3,0,2\nc,8,1,1\nTotal,12.5,1.5,4\n",
    ],
    ids=["FSL", "PsychoPy", "total"],
)
def test_logs_of_other_programs(saved, text):
    events = select(saved(text), role="stimulus")[0][0].events
    found = [events.onsets, events.durations, events.values["weight"]]
    assert_allclose(found, [[1.5, 3, 8], [0.5, 0, 1], [1, 2, 1]])


def test_one_of_several_onsets_is_named_like_a_stream(saved):
    path = saved("cue.started,cue.stopped,tone.started,tone.stopped\n1,2,,\n3,4,5,5.5\n")
    with pytest.raises(ValueError, match=r"'cue\.started', 'tone\.started'; name one"):
        select(path, role="stimulus")
    events = read_events(f"{path}:tone.started")
    assert (events.onsets.tolist(), events.durations.tolist()) == ([5], [0.5])


@pytest.mark.parametrize(
    ("last", "kept"), [("Total,7.5", False), ("total,2.5", True), ("cow,7.5", True)]
)
def test_only_a_total_that_adds_up_is_no_word(saved, last, kept):
    ratings = read_ratings(saved(f"word,rating\nant,1\ntotal cost,2.5\nbee,4\n{last}\n"))
    assert len(ratings) == 3 + kept


def test_a_slip_in_a_column_of_values_is_noted_and_labels_nothing(saved):
    text = "onset,surprisal,item\n1,2.5,a\n2,#DIV/0!,b\n3,1.5,c\n"
    (source,), recording = select(saved(text), role="stimulus")
    assert source.events.labels == ["a", "b", "c"] and "'surprisal'" in recording.notes[0]


@pytest.mark.parametrize("clock", ["time", "Fz"])
def test_a_signal_may_have_remarks_but_no_slips(saved, clock):
    rows = [f"{clock},Cz,block", *(f"{i / 100},{i}.5,rest" for i in range(300))]
    (signal,), _ = select(saved("\n".join(rows)), role="response", sfreq=100)
    assert_allclose(signal.read(0, 300)[:, -1], np.arange(300) + 0.5)
    rows[280] = "2.79,oops,rest"
    with pytest.raises(ValueError, match="line 281: 'oops'"):
        select(saved("\n".join(rows)), role="response", sfreq=100)


def test_rows_far_below_the_header_are_read_like_the_first(saved):
    rows = ["a;b", *(f"{i},5;0,000000000000123456789" for i in range(300))]
    rows[250:250] = ["", ";", "a;b", "n/a;n/a"]
    data = select(saved("\n".join(rows)), role="response", sfreq=1)[0][0].read(0, 999)
    assert_allclose(data[:, 0], np.insert(np.arange(300) + 0.5, 249, np.nan))
    assert_allclose(data[-1, 1], 1.23456789e-13, rtol=1e-12)


def test_a_table_is_freed_without_the_collector(saved):
    """A command postpones collection, so a cycle would keep the text of every subject."""
    path = saved("a,b\n" + "0.123456,1.234567\n" * 20_000)
    open_recording(path, sfreq=100)
    gc.disable()
    tracemalloc.start()
    try:
        assert open_recording(path, sfreq=100).streams["data"][0].n_times == 20_000
        assert tracemalloc.get_traced_memory()[0] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_rate_in_the_title_outranks_sfreq_and_says_so(tmp_path):
    rows = "".join(f"{i % 7},{i % 5},{i % 3}\n" for i in range(50))
    (path := tmp_path / "a.csv").write_text(f"Sample Rate = 250 Hz\nCz,Pz,Oz\n{rows}")
    recording = open_recording(path, sfreq=100)
    assert recording.streams["data"][0].stream.sfreq == 250
    assert recording.notes == ["'data' in a.csv keeps the 250 Hz that the file states."]


def test_only_the_header_tells_two_columns_of_integers_from_decimal_commas(tmp_path):
    (path := tmp_path / "a.csv").write_text("Session one\nonset,value\n1,1\n3,2\n5,1\n8,2\n")
    assert read_events(path).onsets.tolist() == [1, 3, 5, 8]
    path.write_text("Session one, eyes open\nonset\n1,1\n3,2\n5,1\n8,2\n")
    assert read_events(path).onsets.tolist() == [1.1, 3.2, 5.1, 8.2]
