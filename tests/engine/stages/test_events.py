import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streaming import drive, make_events, run, signal_stream

from neurill.engine.stages import Boxcars, IIRFilter, Impulses
from neurill.engine.streams import Stream

UNLABELLED = Stream("words", 100, (), kind="events")
LABELLED = Stream("tones", 100, ("low", "high"), kind="events", columns=("level",))


@pytest.mark.parametrize("kernel", ["linear", "nearest", "lanczos"])
@pytest.mark.parametrize("size", [1, None])
def test_impulses_keep_their_mass(kernel, size):
    events = make_events([0, 0.07, 0.301, 0.304, 0.555], until=1)
    y = run(Impulses(kernel=kernel), UNLABELLED, events, size)[:, 0]
    assert len(y) == 100
    assert_array_equal(y[:10], [1, 0, 0, 0, 0, 0, 0, 1, 0, 0])
    assert_allclose([y[20:40].sum(), y[40:].sum()], [2, 1])


def test_linear_impulses_keep_their_time():
    y = run(Impulses(), UNLABELLED, make_events([0.1234], until=1))[:, 0]
    assert y @ np.arange(100) == pytest.approx(12.34)


def test_lanczos_impulses_have_three_lobes():
    y = run(Impulses(kernel="lanczos"), UNLABELLED, make_events([0.105], until=1))[:, 0]
    assert_allclose(y[7:15], np.array([0, 9, -50, 225, 225, -50, 9, 0]) / 368, atol=1e-12)


def test_boxcars_cover_fractions_and_return_to_zero():
    events = make_events([-0.05, 0.042, 0.1, 0.13], durations=[0.06, 0.03, 0, np.nan], until=0.15)
    expected = [1, 0.5, 0, 0, 0.3, 1, 1, 0.7, 0, 0, 1, 0, 0, 1, 0]
    assert_allclose(run(Boxcars(), UNLABELLED, events, 1)[:, 0], expected)


@pytest.mark.parametrize(
    ("stage", "sums"),
    [
        (Impulses(), {"low": 2, "high": 1}),
        (Impulses(()), {"tones": 3}),
        (Impulses(weights=("level",)), {"low": 2, "high": 1, "level": 7}),
        (Impulses(("low",), ("level",)), {"low": 2, "level": 2}),
    ],
)
def test_labels_and_weights_make_the_columns(stage, sums):
    labels = ["low", "high", "low"]
    events = make_events([0.1, 0.2, 0.3], labels=labels, level=[2, 5, np.nan], until=1)
    assert stage.bind(LABELLED).stream.ch_names == tuple(sums)
    assert_allclose(run(stage, LABELLED, events).sum(axis=0), list(sums.values()))


def test_many_labels_are_pooled():
    stream = Stream("words", 100, tuple(map(str, range(33))), kind="events")
    assert Impulses().bind(stream).stream.ch_names == ("words",)


def test_stray_and_late_events_are_counted():
    processor = Impulses().bind(UNLABELLED)
    pushes = [make_events([-3, -2, 0.1], until=0.5), make_events([0.2, 0.7, 5, 6, 7], until=1)]
    assert sum(c.data.sum() for c in drive(processor, pushes)) == 2
    before, late, after = processor.notes()
    assert before.startswith("2 ") and "before" in before
    assert late.startswith("1 ") and "late" in late
    assert after.startswith("3 ") and "after" in after


@pytest.mark.parametrize(
    ("stage", "stream", "message"),
    [
        (Impulses(("mid",)), LABELLED, "no label 'mid'. It has 'low', 'high'"),
        (Boxcars(weights=("pitch",)), LABELLED, "no numeric column 'pitch'. It has 'level'"),
        (Impulses(kernel="cubic"), LABELLED, "'linear', 'nearest', 'lanczos'"),
        (Impulses(), signal_stream(100), "needs events"),
        (IIRFilter(1), LABELLED, "Put Impulses or Boxcars before it"),
    ],
)
def test_mistakes_are_explained(stage, stream, message):
    with pytest.raises(ValueError, match=message):
        stage.bind(stream)
