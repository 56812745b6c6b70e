"""The panels of decoded trials, in the real window."""

import numpy as np
from numpy.testing import assert_allclose

from neurill.engine.decoding.scoreboard import Guess, Scoreboard
from neurill.gui.trials import latest_verdict, tally, trial_setup
from neurill.gui.window import Window

BOLD = "<b>x</b>"
GUESSES = [
    Guess(10, 0, BOLD, {BOLD: 1, "y": -1}, True),
    Guess(20, 10, "y", {"y": 1, BOLD: -1}, True),
    Guess(30, 20, "probe", {"y": 1, BOLD: 0}, False),
    Guess(40, 30, "y", {BOLD: 2, "y": 0}, True),
]


def test_scores_accuracy_and_confusion_follow_each_trial(qtbot):
    qtbot.addWidget(window := Window(remember=False))
    window.show()
    window.take([trial_setup("live", "run", 0)])
    for n in range(len(GUESSES) + 1):
        board = Scoreboard.of(GUESSES[:n])
        window.take([tally(board), latest_verdict(board, GUESSES[n - 1] if n else None)])
        window.tick()
    scores, accuracy, confusion = window.panels
    assert_allclose(scores.dots.getData(), [[5, 15, 35], [0, 1, 1]])
    assert_allclose(scores.image.image[[0, -1]], [[1, -1], [1, -1]])
    assert_allclose(accuracy.accuracy.getData(), [[10, 20, 40], [100, 100, 75]])
    assert_allclose(confusion.image.image, np.array([[1, 0], [0.5, 0.5]]))
    assert window.banner.headline.text() == BOLD and "It was y" in window.banner.detail.text()
