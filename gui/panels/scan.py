"""What fMRI adds: slices coloured by r, the words of the story, and head motion."""

from bisect import bisect_right
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtWidgets import QSizePolicy

from ...engine.mosaic import Slicer, has_slices
from ..messages import Marks, Motion, Setup
from ..scene import CHOICE, TIME
from ..text import Label, brief, clock
from .base import Panel, draw_lines, largest
from .sensors import ChannelPanel

_N_SLICES, _N_COLUMNS = 8, 4
_N_WORDS = 60
_JERK = 0.5  # millimetres


class SlicePanel(ChannelPanel):
    share = 9

    @classmethod
    def suits(cls, setup: Setup) -> bool:
        return has_slices(setup.brain)

    def build(self) -> None:
        self.title.setText("Slices")
        self.key("subject's left", self.theme.muted, "◂")
        self.add_map(ring_size=11)
        self.plot.invertY()
        self._slicer, self._through = Slicer(self.setup.brain), -1
        self.mosaic = self._slicer.mosaic(_N_SLICES, _N_COLUMNS)
        self._heights: list[Any] = [
            self.add(pg.TextItem(color=self.theme.muted, anchor=(0, 0.95)))
            for _ in self.mosaic.labels
        ]
        n_rows, n_columns = self.mosaic.channels.shape
        self._rect = QRectF(0, 0, n_columns, n_rows * self.mosaic.aspect)
        self.plot.setRange(self._rect, padding=0.02)

    def draw(self) -> None:
        values = self.values()
        if self.scene.channel != self._through:
            self._show_channel(self.scene.channel)
        levels = (0, max(np.nan_to_num(values).max(), 0.1))
        self.image.setImage(self.mosaic.image(values), levels=levels, rect=self._rect)
        self.bar.setLevels(levels)

    def _show_channel(self, channel: int) -> None:
        """The slices change only if the channel lies in none of them."""
        self._through = channel
        if channel not in self.mosaic.channels:
            self.mosaic = self._slicer.mosaic(_N_SLICES, _N_COLUMNS, through=channel)
        aspect = self.mosaic.aspect
        for item, (column, row, z) in zip(self._heights, self.mosaic.labels, strict=True):
            item.setPlainText(f"z {round(z)}")
            item.setPos(column, row * aspect)
        for ring in self.rings:
            place = np.argwhere(self.mosaic.channels == channel)[:, ::-1]
            ring.setData(pos=(place + 0.5) * (1, aspect))

    def click(self, x: float, y: float) -> None:
        if self._rect.adjusted(0, 0, -1e-6, -1e-6).contains(x, y):
            channel = int(self.mosaic.channels[int(y / self.mosaic.aspect), int(x)])
            if channel >= 0:
                self.scene.pick_channel(channel)


class StoryPanel(Panel):
    """The latest words as running text."""

    share = 2
    watches = (TIME, Marks)

    @classmethod
    def suits(cls, setup: Setup) -> bool:
        return setup.story

    def build(self) -> None:
        self.title.setText("Story")
        self.canvas.hide()
        self.text = Label()
        self.text.setWordWrap(True)
        self.text.setAlignment(Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignLeft)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.text.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 4)
        layout: Any = self.layout()
        layout.addWidget(self.text, 1)

    def draw(self) -> None:
        marks = list(self.scene.marks)
        stop = bisect_right(marks, self.scene.now, key=lambda mark: mark[0])
        text = " ".join(brief(word, 24) for _, word in marks[max(stop - _N_WORDS, 0) : stop])
        room = int(1.8 * self.text.width())
        cut = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideLeft, room)
        self.text.setText(text if cut == text else f"… {cut.partition(' ')[2]}")
        self.note.setText(f"up to {clock(self.scene.now)}")


class MotionPanel(Panel):
    share = 3
    watches = (TIME, CHOICE, Motion)

    @classmethod
    def suits(cls, setup: Setup) -> bool:
        return setup.realigned

    def build(self) -> None:
        self.title.setText("Head motion")
        self.key(f"{_JERK} mm", self.theme.predicted, "╌")
        self.time_axes("mm")
        pen = pg.mkPen(self.theme.predicted, style=Qt.PenStyle.DashLine)
        self.add(pg.InfiniteLine(_JERK, 0, pen=pen))
        self.line = self.curve(self.theme.accent)

    def draw(self) -> None:
        (times, moved), (start, end) = self.scene.motion, self.scene.window
        shown = (times >= start) & (times <= end)
        self.plot.setXRange(start, end, padding=0)
        self.plot.setYRange(0, 1.15 * max(largest(moved[shown], _JERK), _JERK), padding=0.08)
        if shown.any():
            draw_lines(self.line, times[shown], moved[shown, None])
            self.note.setText(
                f"framewise displacement · mean {moved.mean():.2f} mm · "
                f"{(moved > _JERK).sum():,} of {len(moved):,} volumes above"
            )
