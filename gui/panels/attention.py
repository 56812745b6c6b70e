"""Who is attended: each talker's correlation with the reconstruction."""

import numpy as np
import pyqtgraph as pg

from ..messages import Attended, Setup
from ..theme import faded
from .base import Panel, largest


class AttentionPanel(Panel):
    share = 6
    watches = (Attended,)

    @classmethod
    def suits(cls, setup: Setup) -> bool:
        return bool(setup.talkers)

    def build(self) -> None:
        self.title.setText("Attention")
        self.note.setText("shaded by the attended talker, more deeply when sure")
        self._colours = np.resize(self.theme.series, len(self.setup.talkers)).tolist()
        for name, colour in zip(self.setup.talkers, self._colours, strict=True):
            self.key(name, colour)
        self.time_axes("Pearson r", "Time (s)")
        self.shading = self.add(pg.ImageItem(axisOrder="col-major"))
        self.rule(0)
        self.curves = [self.curve(colour, 2) for colour in self._colours]

    def draw(self) -> None:
        decisions = self.scene.decisions
        self.say("" if decisions else "Decisions follow the first model")
        if not decisions:
            self.plot.setRange(xRange=(0, 30), yRange=(-0.2, 0.4), padding=0)
            return
        times, r = np.array([d.time for d in decisions]), np.array([d.r for d in decisions])
        for curve, values in zip(self.curves, r.T, strict=True):
            curve.setData(times, values)
        grid = np.linspace(times[0], times[-1], 2 * len(times))
        tints = [faded(self._colours[d.talker], 0.25 * d.confidence**3).getRgb() for d in decisions]
        pixels = np.array(tints, np.uint8)[np.searchsorted(times, grid), None]
        self.shading.setImage(pixels, levels=(0, 255), rect=(times[0], -2, np.ptp(times) or 1, 4))
        start, top = times[0] if len(times) == decisions.maxlen else 0, 1.15 * largest(r)
        self.plot.setXRange(start, max(times[-1], 30), padding=0)
        self.plot.setYRange(min(1.15 * r.min(), -0.2 * top), top, padding=0)
