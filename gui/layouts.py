"""Widgets side by side, or one above another."""

from functools import partial

from PySide6.QtWidgets import QBoxLayout, QHBoxLayout, QLayout, QVBoxLayout, QWidget


def _box(
    kind: type[QHBoxLayout | QVBoxLayout],
    *parts: QWidget | QLayout,
    grow: QWidget,
    spacing: int = -1,
    margins: tuple[int, int, int, int] = (0, 0, 0, 0),
) -> QBoxLayout:
    """The part to `grow` takes the spare room. A spacing of -1 is that of the layout around it."""
    box = kind()
    box.setSpacing(spacing)
    box.setContentsMargins(*margins)
    for part in parts:
        if isinstance(part, QLayout):
            box.addLayout(part)
        else:
            box.addWidget(part, int(part is grow))
    return box


row, column = partial(_box, QHBoxLayout), partial(_box, QVBoxLayout)
