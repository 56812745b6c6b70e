import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streaming import run, signal_stream

from neurill.engine.stages import Pick, Rereference, Standardize
from neurill.engine.streams import Chunk

TYPES = ("mag", "stim", "eeg", "eeg", "ref_meg", "eog", "misc", "eeg")
MIXED = signal_stream(100, 8, ch_types=TYPES, bads=("ch3",))
NOISE = np.random.default_rng(0).standard_normal((200, 8))


@pytest.mark.parametrize(
    ("pick", "kept"),
    [
        (Pick(), [0, 2, 7]),
        (Pick(exclude="ch2"), [0, 7]),
        (Pick(types=["meg", "eog"]), [0, 5]),
        (Pick(names=("ch3", "ch1")), [3, 1]),
        (Pick(names=("ch1", "ch2")), [1, 2]),
    ],
)
def test_pick_keeps_the_right_channels(pick, kept):
    assert pick.indices(MIXED) == kept
    assert_array_equal(run(pick, MIXED, NOISE), NOISE[:, kept])


def test_pick_falls_back_on_untyped_channels():
    assert Pick().indices(signal_stream(100, 2, ch_types=("stim", "misc"))) == [1]


def test_picking_nothing_lists_the_types():
    with pytest.raises(ValueError, match="Its types are 'eeg', 'eog'"):
        Pick(types=("grad",)).bind(MIXED)


def test_a_changed_channel_count_is_refused():
    with pytest.raises(ValueError, match="had 8 channels and now has 3"):
        Pick().bind(MIXED).push(Chunk.regular(NOISE[:, :3], 100))


@pytest.mark.parametrize(("channels", "references"), [((), [2, 7]), (("ch2",), [2])])
def test_rereferencing_changes_only_good_eeg(channels, references):
    expected = NOISE.copy()
    expected[:, [2, 7]] -= NOISE[:, references].mean(axis=1, keepdims=True)
    assert_allclose(run(Rereference(channels), MIXED, NOISE), expected)


@pytest.mark.parametrize("half_life", [None, 0.3])
def test_standardize_equals_running_moments_from_pandas(half_life):
    frame = pd.DataFrame(NOISE)
    if half_life:
        window = frame.ewm(halflife=half_life * 100)
        sd = window.std(bias=True)
    else:
        window = frame.expanding()
        sd = window.std(ddof=0)
    y = run(Standardize(half_life), MIXED, 1e-13 * NOISE + 1e-9)
    assert_allclose(y, ((frame - window.mean()) / sd).fillna(0), atol=1e-8)


def test_standardize_gives_zero_for_a_flat_channel():
    assert_array_equal(run(Standardize(), signal_stream(100), np.full((50, 1), 0.1)), 0)
