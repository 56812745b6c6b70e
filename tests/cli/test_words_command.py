import numpy as np
import pytest

from neurill.engine.words.pairs import leave_two_out
from neurill.sources.simulations.nouns import simulate_nouns


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = simulate_nouns(n_words=12, n_voxels=60, n_dimensions=20, n_subjects=2, noise=1)
    for name, trials in study.subjects.items():
        np.savez(name, X=trials.patterns, words=trials.words)
    np.savez("both", words=trials.words, **{"<b>": list(study.embeddings["usage"].values())})
    rows = [" ".join(map(str, [w, *v])) for w, v in study.embeddings["senses"].items()]
    (tmp_path / "senses.txt").write_text("\n".join(rows[1:]))
    return study


def test_embeddings_are_compared_on_their_common_words(neurill, study, tmp_path):
    command = ["words", "P1.npz", "P2.npz", "--embeddings", "both.npz:<b>", "--embeddings"]
    command += ["senses.txt", "--mix", "<b>+senses", "--voxels", 20, "--out", "out.html"]
    found = neurill(*command, "--permutations", 9)
    assert "senses has no vector for 'word1'" in neurill.stderr
    assert list(found["embeddings"]) == ["<b>", "senses", "<b>+senses"]
    own = found["embeddings"]["<b>"]["subjects"]["P2"]
    inputs = study.embeddings["usage"], study.subjects["P2"]
    assert own["accuracy"] == leave_two_out(*inputs, words=found["words"], n_voxels=20).accuracy
    assert len(own["mismatched"]) == round(55 * (1 - own["accuracy"]))
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "&lt;b&gt;+senses" in page and "<b>+senses" not in page
    assert "--overwrite" in neurill(*command, fails=True)


def test_an_unknown_part_of_a_mixture_is_refused(neurill, study):
    message = neurill("words", "P1.npz", "--embeddings", "senses.txt", "--mix", "a+b", fails=True)
    assert "'senses'" in message


def test_the_sixty_nouns_reach_their_reference_with_one_command(neurill, data):
    trials, features = data / "mitchell" / "trials.npz", data / "mitchell" / "features.npz"
    found = neurill("words", trials, "--embeddings", f"{features}:glove300", "--permutations", 19)
    scores = found["embeddings"]["glove300"]
    assert scores["accuracy"] == pytest.approx(0.748, abs=5e-4) and scores["p"] == 0.05
