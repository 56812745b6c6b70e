"""Every brain channel's score: on the head where positions are known, and otherwise as bars."""

import numpy as np
import pyqtgraph as pg

from ...engine.mosaic import has_slices
from ...engine.sensors import sensor_layout, sensor_map, spacing
from ...engine.streams import Array
from ..messages import Setup, Standing, Weights
from ..scene import CHOICE
from ..text import brief
from ..theme import faded
from .base import Panel, largest

_MOST_BARS = 320
_EDGE = 1.1


class ChannelPanel(Panel):
    column, share = 1, 7
    watches = (Standing, Weights, CHOICE)

    def values(self) -> Array:
        """r; for a decoder, weights beside the largest of their channel type. Sets the note."""
        scene, types = self.scene, np.array(self.setup.brain.ch_types)
        values, what = scene.strength.copy(), "r"
        if self.setup.backward:
            weights = scene.latest(Weights)
            what = f"relative {weights.name.lower() if weights else 'weight'}"
            for kind in set(types):
                values[types == kind] /= largest(values[types == kind])
        value, name = values[scene.channel], self.setup.brain.ch_names[scene.channel]
        self.note.setText(f"{name} · {what} = {value:.2f}" if np.isfinite(value) else name)
        return values

    def add_map(self, ring_size: int) -> None:
        """An image, its colour bar, and rings for the chosen channel that show on any colour."""
        self.plot.showAxes(False)
        self.plot.setAspectLocked()
        self.image = self.add(pg.ImageItem(axisOrder="row-major", colorMap="viridis"))
        self.bar = self.colour_bar(self.image.getColorMap())
        self.bar.axis.setLabel("" if self.setup.backward else "Held-out r", color=self.theme.muted)
        pens = pg.mkPen("black", width=4), pg.mkPen("white", width=2)
        self.rings = [pg.ScatterPlotItem(size=ring_size, pen=pen, brush=None) for pen in pens]
        for ring in self.rings:
            self.add(ring).setZValue(1)

    def responsive(self) -> Array:
        standing = None if self.setup.backward else self.scene.latest(Standing)
        return standing.responsive if standing else np.zeros(self.setup.brain.n_channels, bool)


class SensorPanel(ChannelPanel):
    @classmethod
    def suits(cls, setup: Setup) -> bool:
        return sensor_layout(setup.brain) is not None

    def build(self) -> None:
        theme = self.theme
        self.title.setText("Sensors")
        if not self.setup.backward:
            self.key("responds", theme.muted, "●")
        points = sensor_layout(self.setup.brain, spread=True)
        sites = sensor_layout(self.setup.brain)
        assert points is not None and sites is not None
        self.points, self._sites = points, sites
        self._known = np.flatnonzero(np.isfinite(points[:, 0]))
        self._size = min(0.55 * spacing(points), 0.075)
        self.add_map(ring_size=14)
        self.plot.setRange(xRange=(-1.22, 1.22), yRange=(-1.14, 1.25), padding=0)
        self.curve(theme.muted, 2).setData(*_head())
        self.dots = self.add(pg.ScatterPlotItem(pxMode=False, antialias=True))
        self._mapped = np.empty(0)

    def draw(self) -> None:
        values, known = self.values(), self._known
        levels, responsive = (0, max(largest(values, 0.1), 0.1)), self.responsive()[known]
        if not np.array_equal(values, self._mapped, equal_nan=True):
            self._mapped = values
            self.image.setVisible(bool(np.isfinite(values).any()))
            if self.image.isVisible():
                image = sensor_map(self._sites, values, size=_resolution(len(known)), extent=_EDGE)
                rect = (-_EDGE, -_EDGE, 2 * _EDGE, 2 * _EDGE)
                self.image.setImage(image, levels=levels, rect=rect)
            self.bar.setLevels(levels)
        brushes = [pg.mkBrush(self.theme.muted), pg.mkBrush("white")]
        self.dots.setData(
            pos=self.points[known],
            size=self._size * np.where(responsive, 1, 0.55),
            brush=[brushes[shown] for shown in responsive.tolist()],
            pen=pg.mkPen(faded("black", 0.5)),
        )
        for ring in self.rings:
            ring.setData(pos=self.points[known[known == self.scene.channel]])

    def click(self, x: float, y: float) -> None:
        distances = np.hypot(*(self.points[self._known] - (x, y)).T)
        if distances.min() < 0.3:
            self.scene.pick_channel(int(self._known[distances.argmin()]))


def _resolution(n_sensors: int) -> int:
    """As fine as takes about a frame to compute."""
    return int(np.clip(np.sqrt(1e6 / n_sensors), 32, 128))


def _head() -> tuple[Array, Array]:
    """The outline, nose and ears, with NaN between them."""
    turn, gap = np.exp(1j * np.linspace(0, 2 * np.pi, 121)), [complex(np.nan, np.nan)]
    half = np.linspace(-1.7, 1.7, 21)
    ear = _EDGE + 0.08 * np.cos(half) + 0.19j * np.sin(half)
    nose = [-0.14 + 1.09j, 1.23j, 0.14 + 1.09j]
    outline = np.concatenate([_EDGE * turn, gap, nose, gap, ear, gap, -ear])
    return np.real(outline), np.imag(outline)


class BarPanel(ChannelPanel):
    """With very many channels, each bar stands for the best of several neighbours."""

    @classmethod
    def suits(cls, setup: Setup) -> bool:
        return not SensorPanel.suits(setup) and not has_slices(setup.brain)

    def build(self) -> None:
        self.title.setText("Channels")
        if not self.setup.backward:
            self.key("responds", self.theme.good, "■")
        n = self.setup.brain.n_channels
        self._group = -(-n // _MOST_BARS)
        self.channels = np.arange(0, n, self._group)
        self.label("left", "Relative size" if self.setup.backward else "Held-out r")
        self.label("bottom", "Channel" if self._group == 1 else f"Best of each {self._group:,}")
        self.plot.getAxis("left").setWidth(68)
        self.rule(0)
        places = np.arange(len(self.channels))
        width = 0.8 if len(places) < 100 else 1
        self.bars = self.add(pg.BarGraphItem(x=places, height=0, width=width, pen=pg.mkPen(None)))
        self.plot.setXRange(-0.7, len(places) - 0.3, padding=0)

    def draw(self) -> None:
        values, theme, group = self.values(), self.theme, self._group
        self.say("" if np.isfinite(values).any() else "Scores follow the first model")
        padded = np.full(len(self.channels) * group, -np.inf)
        padded[: len(values)] = np.nan_to_num(values, nan=-2)
        self.channels = padded.reshape(-1, group).argmax(axis=1) + np.arange(0, len(padded), group)
        self.channels[self.scene.channel // group] = self.scene.channel
        brushes = [pg.mkBrush(c) for c in (faded(theme.measured, 0.6), theme.good, theme.text)]
        kinds = np.where(self.channels == self.scene.channel, 2, self.responsive()[self.channels])
        heights = np.nan_to_num(values[self.channels])
        self.bars.setOpts(height=heights, brushes=[brushes[kind] for kind in kinds])
        self.plot.setYRange(min(heights.min(), 0), max(heights.max(), 0.1), padding=0.05)
        step = -(-len(heights) // max(int(self.plot.vb.width() / 80), 1))
        names, places = self.setup.brain.ch_names, range(step // 2, len(heights), step)
        self.plot.getAxis("bottom").setTicks([[(i, brief(names[i * group], 11)) for i in places]])

    def click(self, x: float, y: float) -> None:
        self.scene.pick_channel(int(self.channels[np.clip(round(x), 0, len(self.channels) - 1)]))
