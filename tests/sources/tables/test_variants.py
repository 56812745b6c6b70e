"""Each text format, written in its ordinary variants, reads back the same."""

import csv

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from neurill.sources.sounds import read_sounds
from neurill.sources.tables.confounds import read_confounds
from neurill.sources.tables.events import read_events
from neurill.sources.words.embeddings import read_embeddings
from neurill.sources.words.ratings import read_ratings

WORDS = ["null", "None", "nan", "NA", "née", "ice cream", "=sum", "it's", 'a "b"', "x, y"]


@pytest.fixture(params=range(12))
def rng(request):
    return np.random.default_rng(request.param)


def save(rng, path, lines):
    end, mark = str(rng.choice(["\n", "\r\n"])), str(rng.choice(["", "\ufeff"]))
    path.write_bytes((mark + end.join(lines) + end * rng.integers(3)).encode())
    return path


def table(rng, path, header, rows):
    separator, decimal = str(rng.choice([*",;\t"])), rng.choice([*".,"])
    style = rng.choice([str.lower, str.upper, str.title, " {} ".format])
    rows = [
        [f"{v:.4f}".replace(".", decimal) if isinstance(v, float) else v for v in row]
        for row in rows
    ]
    rows.insert(rng.integers(len(rows)), [""] * rng.choice([0, len(header)]))
    with path.open("w", encoding="utf-8", newline="") as file:
        title = [["Study two"], []][: rng.integers(3)]
        csv.writer(file, delimiter=separator).writerows([*title, [*map(style, header)], *rows])
    return save(rng, path, path.read_text("utf-8").splitlines())


def numbers(rng, n):
    return rng.normal(size=(len(WORDS), n)).round(4)


def test_ratings_and_tables_of_vectors(tmp_path, rng):
    values = numbers(rng, 3)
    rows = [[word, *row] for word, row in zip(WORDS, values, strict=True)]
    path = table(rng, tmp_path / "a.csv", ["word", "size", "concreteness", "age"], rows)
    assert read_ratings(path) == dict(zip(WORDS, values[:, 1], strict=True))
    assert_allclose([read_embeddings(path)[word] for word in WORDS], values)


def test_embeddings(tmp_path, rng):
    values, blank, style = numbers(rng, 5), rng.choice([*" \t"]), rng.choice(["{:.4f}", "{:e}"])
    rows = zip(WORDS[:-1], values, strict=False)
    lines = [blank.join([w, *map(style.format, row)]) + " " * rng.integers(2) for w, row in rows]
    found = read_embeddings(save(rng, tmp_path / "a.txt", ["9 5"] * rng.integers(2) + lines))
    assert list(found) == WORDS[:-1]
    assert_allclose(list(found.values()), values[:-1], rtol=1e-6)


def test_confounds(tmp_path, rng):
    values, names = numbers(rng, 3), ["trans_x", "csf", "rot_z"]
    signal = read_confounds(table(rng, tmp_path / "a.tsv", names, values), 0.5)
    assert_allclose(signal.read(0, 99), values[:, [0, 2]])
    assert signal.stream.ch_names == ("trans_x", "rot_z")


def test_confounds_need_rows(tmp_path):
    (tmp_path / "a.tsv").write_text("trans_x\trot_z\n")
    with pytest.raises(ValueError, match="header but no rows"):
        read_confounds(tmp_path / "a.tsv", 0.5)


def test_sounds(tmp_path, rng):
    rows = [[code, f"son {code} é.wav"] for code in rng.permutation(3) + 1]
    for code, name in rows:
        soundfile.write(tmp_path / name, np.zeros(100 * code), 8000)
    style = rng.choice(["{}", "{:.1f}", "{:.2f}", "{:.0E}"])
    rows = [[style.format(code), name] for code, name in rows]
    sounds = read_sounds(table(rng, tmp_path / "a.csv", ["trigger", "file"], rows))
    sounds = sounds.columns["stimulus"]
    assert {code: s.n_times for code, s in sounds.items()} == {"1": 100, "2": 200, "3": 300}


def test_label_files(tmp_path, rng):
    edges, decimal = np.sort(abs(numbers(rng, 2)).ravel()).reshape(-1, 2), rng.choice([*".,"])
    times = [f"{start:f}\t{end:f}\t".replace(".", decimal) for start, end in edges]
    events = read_events(save(rng, tmp_path / "a.txt", map(str.__add__, times, WORDS)))
    assert_allclose(np.c_[events.onsets, events.onsets + events.durations], edges)
    assert events.labels == WORDS


def test_textgrids(tmp_path, rng):
    edges, long = np.cumsum(abs(numbers(rng, 1)) + 0.01).tolist(), rng.random() < 0.5
    span = [("xmin = ", 0), ("xmax = ", edges[-1])]
    fields = [
        *span,
        ("tiers? ", "<exists>"),
        ("size = ", 1),
        ("item []:\n item [1]:\n class = ", '"IntervalTier"'),
    ]
    fields += [("name = ", '"words"'), *span, ("intervals: size = ", len(WORDS))]
    for i, (start, end, word) in enumerate(zip([0, *edges], edges, WORDS, strict=False), 1):
        text = '"' + word.replace('"', '""') + '"'
        fields += [(f"intervals [{i}]:\n xmin = ", start), ("xmax = ", end), ("text = ", text)]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    path = save(rng, tmp_path / "a.TextGrid", lines + [f"{k * long}{v}" for k, v in fields])
    if rng.random() < 0.3:
        path.write_text(path.read_text("utf-8-sig"), "utf-16")
    events = read_events(path)
    assert_allclose(events.onsets + events.durations, edges)
    assert events.labels == WORDS
