"""Decoded trials: class scores over time, running accuracy and the confusion matrix."""

import numpy as np
import pyqtgraph as pg

from ..text import brief
from ..trials import Tally
from .base import Panel, largest

_PIXELS = 2000
_LATEST = 200  # trials in view during a run
_MOST_COUNTS = 12


class ClassScorePanel(Panel):
    share = 6
    watches = (Tally,)

    def build(self) -> None:
        self.title.setText("Class scores")
        self.note.setText("less each trial's mean; orange is high")
        self.key("true class", self.theme.text, "●")
        self.time_axes(bottom="Time (s)")
        self.plot.invertY()
        self.image = self.add(pg.ImageItem(axisOrder="col-major", colorMap=self.theme.diverging))
        self.dots = self.add(pg.ScatterPlotItem(size=6, pen=self.theme.card, brush=self.theme.text))

    def draw(self) -> None:
        tally = self.scene.latest(Tally)
        self.say("" if tally and len(tally.truth) else "Scores follow the first trial")
        self.name_rows([brief(name) for name in tally.classes] if tally else [])
        if not tally or not len(tally.truth):
            self.plot.setRange(xRange=(0, 30), yRange=(-0.5, len(tally.classes) if tally else 1))
            return
        first = 0 if self.setup.mode == "result" else max(len(tally.truth) - _LATEST, 0)
        edges, scores, truth = tally.edges[first:], tally.scores[first:], tally.truth[first:]
        grid = np.linspace(edges[0], edges[-1], _PIXELS)
        pixels = np.nan_to_num(scores[edges[1:-1].searchsorted(grid)])
        top, n = largest(np.quantile(abs(pixels), [0.99])), len(tally.classes)
        self.image.setImage(pixels, levels=(-top, top), rect=(edges[0], -0.5, np.ptp(edges), n))
        self.dots.setData((edges[:-1] + edges[1:])[truth >= 0] / 2, truth[truth >= 0])
        self.plot.setRange(xRange=(edges[0], edges[-1]), yRange=(-0.5, n - 0.5), padding=0)


class AccuracyPanel(Panel):
    share = 4
    watches = (Tally,)

    def build(self) -> None:
        self.title.setText("Balanced accuracy")
        self.key("so far", self.theme.accent)
        self.key("chance", self.theme.muted)
        self.time_axes("%", "Time (s)")
        self.chance, self.accuracy = self.curve(self.theme.muted), self.curve(self.theme.accent, 2)

    def draw(self) -> None:
        tally = self.scene.latest(Tally)
        times, accuracy, chance = tally.running if tally else np.empty((3, 0))
        self.say("" if len(times) else "It needs trials whose labels are classes")
        self.accuracy.setData(times, 100 * accuracy)
        self.chance.setData(times, 100 * chance)
        span = tally.edges[[0, -1]] if tally and len(times) else (0, 30)
        self.plot.setRange(xRange=tuple(span), yRange=(-2, 102), padding=0)


class ConfusionPanel(Panel):
    column = 1
    watches = (Tally,)

    def build(self) -> None:
        self.title.setText("Confusion")
        self.note.setText("shaded by the share of each true class")
        self.label("left", "True")
        self.label("bottom", "Predicted")
        self.plot.getAxis("left").setWidth(112)
        self.plot.invertY()
        colours = pg.ColorMap(None, [self.theme.card, self.theme.accent])
        self.image = self.add(pg.ImageItem(axisOrder="row-major", colorMap=colours))
        self.counts: list[pg.TextItem] = []

    def draw(self) -> None:
        tally = self.scene.latest(Tally)
        self.say("" if tally and tally.confusion.any() else "No trial has been scored")
        if not tally or not (n := len(counts := tally.confusion)):
            return
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        self.image.setImage(shares, levels=(0, 1), rect=(-0.5, -0.5, n, n))
        self.plot.setRange(xRange=(-0.5, n - 0.5), yRange=(-0.5, n - 0.5), padding=0)
        self.name_rows([f"{brief(name)}  {i}" for i, name in enumerate(tally.classes, 1)])
        columns = range(0, n, -(-n // _MOST_COUNTS))
        self.plot.getAxis("bottom").setTicks([[(i, str(i + 1)) for i in columns]])
        while self.counts:
            self.plot.removeItem(self.counts.pop())
        for row, column in np.argwhere(counts) if n <= _MOST_COUNTS else ():
            colour = self.theme.card if shares[row, column] > 0.6 else self.theme.text
            text = self.add(pg.TextItem(str(counts[row, column]), colour, anchor=(0.5, 0.5)))
            text.setPos(column, row)
            self.counts.append(text)


TRIAL_PANELS: list[type[Panel]] = [ClassScorePanel, AccuracyPanel, ConfusionPanel]
