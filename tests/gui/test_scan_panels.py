"""The panels of fMRI, fed planted data."""

import numpy as np
import pytest

from neurill.engine.geometry import Grid
from neurill.engine.mosaic import Slicer
from neurill.engine.streams import Stream
from neurill.gui import panels
from neurill.gui.messages import Marks, Motion, Rows, Setup, Standing
from neurill.gui.window import Window


def brain(affine):
    grid = Grid((5, 4, 3), affine)
    return Stream("bold", 0.5, grid.names(), grid=grid)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 0, 2, 3], [2, 0, 1, 3]])
def test_slices_have_the_front_up_and_the_left_on_the_left(order):
    stream = brain(affine := np.diag([-2.0, 2, 3, 1])[:, order])
    x, y, z = (stream.voxels @ affine[:3, :3].T).T
    mosaic = Slicer(stream).mosaic(9, 9)
    for values, axis, sign in [(x, 1, 1), (y, 0, -1)]:
        steps = np.diff(mosaic.image(values), axis=axis)
        assert set(steps[np.isfinite(steps)]) == {2 * sign}
    assert [label[2] for label in mosaic.labels] == sorted(set(z))


def test_a_click_picks_a_voxel_and_the_story_stops_at_now(qtbot):
    stream, times = brain(np.diag([2, 2, 3, 1])), 2.0 * np.arange(6)
    setup = Setup("live", "", stream, Stream("f", 0.5, ("rate",)), times[1:5], realigned=True)
    qtbot.addWidget(window := Window(remember=False))
    window.show()
    r, ones = np.linspace(0, 0.59, 60), np.ones((6, 60))
    words, motion = Marks([1, 9, 30], ["<b>Alice", "was", "later"]), Motion(times, times / 10)
    window.take([setup, Rows(times, ones[:, :1], ones, ones), Standing(r, r > 1), words, motion])
    window.scene.scroll_to(10)
    window.tick()
    shown = {type(panel): panel for panel in window.panels}
    slices = shown[panels.SlicePanel]
    ((row, column),) = np.argwhere(np.isclose(slices.image.image, 0.27))
    slices.click(column + 0.5, row + 0.5)
    window.tick()
    assert slices.note.text() == "v2_1_1 · r = 0.27"
    assert shown[panels.StoryPanel].text.text() == "<b>Alice was"
    assert "3 of 6 volumes above" in shown[panels.MotionPanel].note.text()
