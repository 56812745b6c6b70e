import numpy as np
import pytest

from neurill.engine.figures.showing import lively_start

TIMES = np.arange(6000) / 100


@pytest.mark.parametrize("kind", ["sound", "events"])
def test_silence_and_a_lone_trigger_are_skipped(kind):
    playing = np.random.default_rng(0).random(6000) if kind == "sound" else np.arange(6000) % 50 < 1
    stimulus = np.where(TIMES >= 31, playing, TIMES == 2)[:, None].astype(float)
    assert 30.5 < lively_start(TIMES, stimulus, np.zeros((6000, 1)), 6) <= 31


def test_without_any_stimulus_it_is_the_first_prediction():
    predictions = np.where(TIMES < 4, np.nan, 0)[:, None]
    assert lively_start(TIMES, np.ones((6000, 2)), predictions, 6) == 4
