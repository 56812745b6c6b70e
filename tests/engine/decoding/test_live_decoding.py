import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import recall_score

from neurill.engine.decoding import TrialRecipe
from neurill.engine.decoding.live import LearnedClasses
from neurill.engine.decoding.scoreboard import Scoreboard
from neurill.engine.streams import Chunk, Events, Stream

STREAM = Stream("noise", 1, tuple(map(str, range(40))))


def decode(size, method):
    """Blocks of random labels on a random walk, whose neighbouring volumes are alike."""
    rng = np.random.default_rng(0)
    data, labels = rng.normal(size=(620, 40)).cumsum(axis=0), rng.choice([*"abcd"], 50)
    decoder = LearnedClasses(TrialRecipe(method, tmin=0, tmax=0), STREAM)
    decoder.push("stimulus", Events(12.0 * np.arange(50), np.full(50, 10.0), labels.tolist()))
    whole = Chunk(data, 0, np.arange(620.0), np.ones(620, bool))
    for start in range(0, 620, size):
        decoder.push("response", whole.cut(start, min(start + size, 620)))
    decoder.end_run()
    return decoder.scoreboard()


def test_a_block_never_teaches_its_own_later_volumes():
    assert decode(620, "volumes").summary()["accuracy"] < 0.4


def test_cutting_changes_no_guess():
    assert_allclose(decode(1, "average").scores, decode(77, "average").scores)


@pytest.mark.parametrize("n", [3, 9, 40])
def test_running_accuracy_is_balanced_and_chance_is_that_of_shuffles(n):
    rng = np.random.default_rng(0)
    board = Scoreboard(
        tuple("abcd"), np.arange(60.0), rng.normal(size=(60, 4)), rng.integers(-1, 4, 60)
    )
    _, accuracy, chance = (own[n - 1] for own in board.running())
    truth, guessed = (own[board.truth >= 0][:n] for own in (board.truth, board.predicted))
    assert_allclose(
        accuracy, recall_score(truth, guessed, labels=np.unique(truth), average="macro")
    )
    hits = np.array([np.roll(guessed, by) == truth for by in range(n)])
    assert_allclose(chance, np.mean([hits[:, truth == k].mean() for k in set(truth)]))
