import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from neurill.sources.datasets.nouns import read_word_trials

NOUNS = [("bear", "animal", 2, 1), ("cat", "animal", 2, 2), ("arm", "bodypart", 3, 1)]


def test_the_original_layout_is_grouped_by_word(tmp_path):
    random = np.random.default_rng(0)
    patterns, places = random.normal(size=(3, 2, 5)), random.integers(1, 50, (5, 3), np.uint8)
    shown = [(2, 0), (0, 0), (1, 0), (1, 1), (2, 1), (0, 1)]
    fields = [(name, object) for name in ("word", "cond", "cond_number", "word_number", "epoch")]
    info = np.array([[(*NOUNS[word], epoch + 1) for word, epoch in shown]], fields)
    cells = np.empty((6, 1), object)
    for row, trial in enumerate(shown):
        cells[row, 0] = patterns[trial][None]
    meta = {"study": "science", "nvoxels": 5, "colToCoord": places}
    savemat(path := tmp_path / "data-science-P1.mat", {"data": cells, "info": info, "meta": meta})
    trials = read_word_trials(path)
    assert trials.words == ("bear", "cat", "arm")
    assert trials.categories == ("animal", "animal", "bodypart")
    assert_array_equal(trials.patterns, patterns)
    assert_array_equal(trials.coordinates, places - 1)
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(ValueError, match=r"Cannot read .*P1\.mat"):
        read_word_trials(path)


def test_every_layout_of_an_archive_gives_the_same_trials(tmp_path):
    patterns, words = np.arange(24.0).reshape(3, 2, 4), np.array(["b", "a", "c"])
    rows = patterns.reshape(6, 4)
    for arrays in [
        {"X": patterns, "words": words},
        {"X": rows, "words": words.repeat(2)},
        {"responses": rows, "words": words.astype("S"), "word_index": np.arange(3).repeat(2)},
    ]:
        np.savez(tmp_path / "trials.npz", **arrays)
        trials = read_word_trials(tmp_path / "trials.npz")
        assert trials.words == tuple(words)
        assert_array_equal(trials.patterns, patterns)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.eye(2)}, "needs 'X' and 'words'"),
        ({"X": np.eye(2), "words": ["a", "b"], "word_index": [1, 2]}, "from 0 to 1"),
        ({"X": np.eye(3), "words": ["a", "b"]}, r"shape \(3, 3\)"),
        ({"X": np.eye(2), "words": np.array(["a", "b"], object)}, "pickle"),
    ],
)
def test_a_wrong_archive_is_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "trials.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_word_trials(tmp_path / "trials.npz")
