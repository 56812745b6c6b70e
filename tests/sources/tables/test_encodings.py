"""Every reader of text takes the encoding that it is told, and names the option otherwise."""

import numpy as np
import pytest
import soundfile

from neurill.sources.sounds import read_sounds
from neurill.sources.tables.events import read_events
from neurill.sources.words.corpus import read_corpus
from neurill.sources.words.embeddings import read_embeddings
from neurill.sources.words.ratings import read_ratings

TEXTGRID = '"ooTextFile short"\n"TextGrid"\n\n0\n1\n<exists>\n1\n"IntervalTier"\n"words"\n0\n1\n1\n'
READERS = {
    "events.csv": ("onset,word\n1,née\n", lambda *a, **k: read_events(*a, **k).labels),
    "a.TextGrid": (TEXTGRID + '0\n1\n"née"\n', lambda *a, **k: read_events(*a, **k).labels),
    "ratings.csv": ("word,rating\nnée,1\n", read_ratings),
    "vectors.csv": ("word,a,b\nnée,1,2\n", read_embeddings),
    "corpus.txt": ("Née.", lambda *a, **k: next(read_corpus(*a, **k))),
    "sounds.csv": (
        "trigger,file\nnée,a.wav\n",
        lambda *a, **k: read_sounds(*a, **k).columns["stimulus"],
    ),
}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
@pytest.mark.parametrize("name", READERS)
def test_other_text_needs_its_encoding(tmp_path, name, encoding):
    text, read = READERS[name]
    soundfile.write(tmp_path / "a.wav", np.zeros(9), 8000)
    (tmp_path / name).write_text(text, encoding)
    assert list(read(tmp_path / name, encoding=encoding)) == ["née"]
    with pytest.raises(ValueError, match=f"{name}.*`encoding"):
        read(tmp_path / name)


def test_word_vectors_in_another_encoding_do_not_lose_words_in_silence(tmp_path):
    (path := tmp_path / "a.vec").write_text("née 1.0 2.0\nle 3.0 4.0\n", "cp1252")
    assert list(read_embeddings(path, ["née", "le"], encoding="cp1252")) == ["née", "le"]
    with pytest.warns(UserWarning, match=r"a\.vec.*`encoding"):
        read_embeddings(path, ["née", "le"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_option_reaches_every_text_of_a_fit(tmp_path, neurill, encoding):
    rng, files = np.random.default_rng(0), {}
    files["bold.csv"] = ["région,aire", *(f"{a},{b}" for a, b in rng.normal(size=(200, 2)))]
    files["words.csv"] = ["onset,word", *(f"{3 * i + 0.5},{'éè'[i % 2]}" for i in range(100))]
    files["vectors.txt"] = ["é 1.0 0.0", "è 0.0 1.0"]
    files["motion.tsv"] = ["déplacement\tb", *(f"{a}\t{b}" for a, b in rng.normal(size=(200, 2)))]
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines), encoding)
    options = ["--response", "--stimulus", "--embeddings", "--confounds"]
    given = [x for pair in zip(options, map(tmp_path.joinpath, files), strict=True) for x in pair]
    given += ["--tr", 2, "--confound-columns", "déplacement", "--encoding", encoding]
    assert "no vector" not in str(neurill("fit", *given)["notes"])
