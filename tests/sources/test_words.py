import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from neurill.sources.base import ReadOptions
from neurill.sources.formats.textgrid import read_textgrid
from neurill.sources.tables.events import read_events
from neurill.sources.words import corpus
from neurill.sources.words.embeddings import read_embeddings
from neurill.sources.words.images import image_embeddings, pretrained_network
from neurill.sources.words.ratings import read_ratings

INTERVALS = [(-0.5, 1e-5, "café"), (1e-5, 1, "sp"), (1, 2, 'say ""hi""'), (2, 3, ""), (3, 4, "NA")]
WORDS = ["the", "null", "1990", "café", "Alice", '"', "word"]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 5)).round(4)


def textgrid(tiers, *, long=True):
    lines = ["xmin = -0.5", "xmax = 4", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for i, name in enumerate(tiers, 1):
        lines += [f"  item [{i}]:", '  class = "IntervalTier"', f'  name = "{name}"']
        lines += ["  xmin = -0.5", "  xmax = 4", f"  intervals: size = {len(INTERVALS)}"]
        for j, (start, end, text) in enumerate(INTERVALS, 1):
            lines += [
                f"  intervals [{j}]:",
                f"xmin = {start} ",
                f"xmax = {end}",
                f'text = "{text}" ',
            ]
    if not long:
        lines = [line.split("= ")[-1].removeprefix("tiers? ") for line in lines if line[-1] != ":"]
    return "\n".join(['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *lines])


@pytest.mark.parametrize("long", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_form_of_textgrid_gives_the_same_words(tmp_path, long, encoding, newline):
    path = tmp_path / "a.TextGrid"
    path.write_text(textgrid(["phones", "Ann - words"], long=long), encoding, newline=newline)
    recording = read_textgrid(path, ReadOptions())
    events = recording.streams[recording.roles["stimulus"]][0].events
    assert recording.roles == {"stimulus": "Ann - words"}
    assert events.labels == ["café", 'say "hi"', "NA"]
    assert_allclose([events.onsets, events.durations], [[-0.5, 1, 3], [0.50001, 1, 1]])


def test_two_tiers_of_words_leave_the_choice_open(tmp_path):
    (path := tmp_path / "a.TextGrid").write_text(textgrid(["words", "words"]), "utf-8")
    recording = read_textgrid(path, ReadOptions())
    assert (list(recording.streams), recording.roles) == (["words", "words (2)"], {})


def test_a_cut_textgrid_is_refused(tmp_path):
    text, path = textgrid(["phones", "words"]), tmp_path / "a.TextGrid"
    for length in range(1, len(text) - 2, 7):
        path.write_text(text[:length], "utf-8")
        with pytest.raises(ValueError, match=r"a\.TextGrid"):
            read_textgrid(path, ReadOptions())


def rows(words=WORDS, separator=" ", end="\n"):
    pairs = zip(words, MATRIX, strict=True)
    return "".join(separator.join([word, *map(str, vector)]) + end for word, vector in pairs)


def binary(end=b"\n"):
    pairs = zip(WORDS, MATRIX.astype("<f4"), strict=True)
    return b"7 5\n" + b"".join(word.encode() + b" " + v.tobytes() + end for word, v in pairs)


FRAME = pd.DataFrame(MATRIX, pd.Index(WORDS, name="Word"))
FORMS = {
    "glove.txt": rows().encode(),
    "windows.txt": rows(end="\r\n").encode("utf-8-sig") + b"\r\n",
    "tabs.txt": rows(separator="\t").encode(),
    "fasttext.vec": ("7 5\n" + rows(end=" \n")).encode(),
    "glove.txt.gz": gzip.compress(rows().encode()),
    "word2vec.bin": binary(),
    "word2vec.bin.gz": gzip.compress(binary(b"")),
    "numbered.csv": FRAME.to_csv().encode(),
    "bare.csv": FRAME.to_csv(header=False).encode(),
    "indexed.csv": FRAME.add_prefix("d").reset_index().to_csv(sep=";", decimal=",").encode(),
    "headed.txt": FRAME.add_prefix("d").to_csv(sep="\t").encode(),
    "commas.txt": FRAME.to_csv(header=False).encode(),
    "book.xlsx": FRAME.to_excel,
    "matrix.npz": lambda path: np.savez(path, words=WORDS, vectors=MATRIX),
    "named.npz": lambda path: np.savez(path, **dict(zip(WORDS, MATRIX, strict=True))),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_embeddings_gives_the_same_vectors(tmp_path, name):
    form, path = FORMS[name], tmp_path / name
    form(path) if callable(form) else path.write_bytes(form)
    found = read_embeddings(path)
    assert list(found) == WORDS
    assert_allclose([*found.values()], MATRIX, atol=1e-6)
    some = read_embeddings(path, ["“THE,”", "alice", "gryphon"])
    assert list(some) == ["“THE,”", "alice"]
    assert_allclose([*some.values()], MATRIX[[0, 4]], atol=1e-6)
    assert list(read_embeddings(path, limit=2)) == WORDS[:2]


def test_words_may_hold_spaces(tmp_path):
    words = [". . .", "route 66", *WORDS[2:]]
    (path := tmp_path / "glove.txt").write_text(rows(words), "utf-8")
    assert_allclose([read_embeddings(path)[word] for word in words], MATRIX, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (rows().replace(f" {MATRIX[2, -1]}", "").encode(), "line 3 "),
        (rows().replace(f" {MATRIX[0, -1]}", "").encode(), "line 1 "),
        (rows().replace(f"{MATRIX[3, -1]}\n", f"{MATRIX[3, -1]} ").encode(), "line 4 "),
        (binary()[:-9], "after 6 of its 7"),
        (b"\xba\x16O/\x0c\0\0\0", "binary"),
        (b"", "a.vec"),
    ],
)
def test_damaged_embeddings_are_refused(tmp_path, content, message):
    (path := tmp_path / "a.vec").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_embeddings(path, ["word"])


def test_blanks_take_the_mean_and_slips_are_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("word,Size,Conc.M\nant,1,5\nowl,,4\nelk,3,na\n")
    with pytest.warns(UserWarning, match="2 blanks"):
        assert_allclose([*read_embeddings(path).values()], [[1, 5], [2, 4], [3, 4.5]])
    assert read_ratings(path) == {"ant": 5, "owl": 4}
    assert read_ratings(path, "size") == {"ant": 1, "elk": 3}
    path.write_text("word,a,b\nant,1,5\nowl,2x,4\nelk,3,1\n")
    with pytest.raises(ValueError, match="line 3"):
        read_embeddings(path)


@pytest.mark.parametrize("blank", ["", "n/a", "NA"])
def test_no_other_column_stands_in_for_the_concreteness(tmp_path, blank):
    (path := tmp_path / "a.csv").write_text(f"word,Conc.M,count\nant,{blank},7\nowl,{blank},9\n")
    with pytest.raises(ValueError, match=r"'Conc\.M' of .*a\.csv is empty"):
        read_ratings(path)
    assert read_ratings(path, "count") == {"ant": 7, "owl": 9}
    path.write_text("Conc.M,word,count\n5,ant,7\n4,owl,9\n")
    assert read_ratings(path) == {"ant": 5, "owl": 4}


def test_real_tables_of_words(data):
    assert read_ratings(data / "words/brysbaert2014.csv")["a cappella"] == 2.92
    with pytest.warns(UserWarning, match="blanks"):
        assert read_embeddings(data / "words/binder2016.csv")["accident"].shape == (65,)
    assert read_embeddings(data / "mitchell/features.npz:verbs25")["dog"].shape == (25,)
    with pytest.raises(ValueError, match="glove300"):
        read_embeddings(data / "mitchell/features.npz")


def test_a_corpus_is_read_in_pieces_that_split_no_word(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_BLOCK", 7)
    (tmp_path / "a.txt").write_text("Don’t follow the white\nrabbit, Alice!", "utf-8")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"'Curiouser'"))
    text = " ".join(" ".join(piece) or "|" for piece in corpus.read_corpus(tmp_path))
    assert text == "don't follow the white rabbit alice | curiouser |"


@pytest.fixture
def pictures(tmp_path):
    for word, colour in {"cherry": (200, 0, 0), "tomato": (220, 20, 0), "sky": (0, 0, 200)}.items():
        (tmp_path / word).mkdir()
        (tmp_path / word / "notes.txt").write_text("no picture")
        for i in range(2):
            Image.new("RGB", (40, 30), tuple(c + 10 * i for c in colour)).save(
                tmp_path / word / f"{i}.PNG"
            )
    return tmp_path


def test_a_word_gets_the_mean_output_for_its_pictures(pictures):
    def colours(images):
        return np.mean(images, axis=(1, 2))

    found = image_embeddings(pictures, ["Sky", "idea"], network=colours)
    assert {word: vector.tolist() for word, vector in found.items()} == {"Sky": [5, 5, 205]}
    assert image_embeddings(pictures, network=colours, n_images=1)["sky"][2] in (200, 210)


def test_a_real_network_sees_like_pictures_as_alike(pictures):
    pytest.importorskip("timm")
    found = image_embeddings(pictures, network=pretrained_network("resnet18.a1_in1k"))
    r = np.corrcoef([found[word] for word in ("cherry", "tomato", "sky")])
    assert found["sky"].shape == (512,) and r[0, 1] > r[0, 2]


def test_a_chronological_textgrid_gives_each_tier_its_entries(tmp_path):
    lines = [
        *('"Praat chronological TextGrid text file"', "0 3   ! Time domain.", "2   ! Tiers."),
        *('"IntervalTier" "words" 0 3', '"TextTier" "beeps" 0 3', "", "! words:"),
        *("1 0 1", '  "say ""hi!"""', "2 0.5", '  "x"', "1 1 2", '  "sp"', "1 2 3", '  "TWO"'),
    ]
    (path := tmp_path / "a.TextGrid").write_text("\n".join(lines))
    words, beeps = read_events(path), read_events(f"{path}:beeps")
    assert (words.onsets.tolist(), words.labels) == ([0, 2], ['say "hi!"', "TWO"])
    assert (words.durations.tolist(), beeps.onsets.tolist()) == ([1, 1], [0.5])
    path.write_text("\n".join(lines[:-1]))
    with pytest.raises(ValueError, match="middle of an entry"):
        read_events(path)


def test_a_stated_width_lets_a_word_end_in_a_number(tmp_path):
    rows = "the 0.1 0.2\nweb 2.0 0.3 0.4\ncat 0.5 0.6\n"
    (path := tmp_path / "a.vec").write_text("3 2\n" + rows)
    assert read_embeddings(path)["web 2.0"] == pytest.approx([0.3, 0.4])
    for header in ("", "3 1\n"):
        path.write_text(header + rows)
        with pytest.raises(ValueError, match="is no word and"):
            read_embeddings(path)
