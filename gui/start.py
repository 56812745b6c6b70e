"""The start dialog, which puts a command together."""

import shlex
from collections.abc import Callable
from functools import partial
from threading import Thread

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QFileDialog, QFormLayout, QLineEdit, QWidget

from ..engine.streams import Stream
from .bars import button
from .layouts import column, row
from .preferences import Preferences
from .text import ComboBox, Label
from .theme import THEMES

_LSL = "lsl:"


def _list_streams() -> list[Stream]:
    from ..sources.live.lsl import list_streams

    return list_streams()


class StartDialog(QDialog):
    """The network is searched only when the user asks for the list of streams.

    Attributes:
        arguments: Those of `neurill`, once it has been accepted.
    """

    _listed = Signal(object)

    def __init__(self, list_streams: Callable[[], list[Stream]] = _list_streams) -> None:
        super().__init__()
        self.arguments: list[str] = []
        self._list_streams = list_streams
        self.response = _source("A recording, or lsl:NAME")
        self.stimulus = _source("A sound, an events table or lsl:NAME; by default, the triggers")
        self.start = QLineEdit(placeholderText="Seconds into the recording, or a trigger's name")
        self.out = QLineEdit(placeholderText="Optional; a live run gets a dated name")
        self.model = ComboBox()
        self.model.addItems(
            ["Encoder: predict the brain from the stimulus", "Decoder: reconstruct the stimulus"]
        )
        self.discover, self.found = button("List LSL streams", self._search), Label(role="detail")
        self.command = Label(role="detail")
        self.run = button("Run", lambda: self._finish(self.chosen()))
        self.run.setDefault(True)
        self._assemble()
        self._listed.connect(self._show_streams)
        for box in (self.response, self.stimulus, self.model):
            box.currentTextChanged.connect(self._refresh)
        for field in (self.start, self.out):
            field.textChanged.connect(self._refresh)
        self._refresh()

    def _assemble(self) -> None:
        THEMES[Preferences().theme].apply(self)
        self.setWindowTitle("neurill")
        self.setMinimumWidth(680)
        form = QFormLayout()
        form.setSpacing(10)
        form.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        for name, box in [("Brain", self.response), ("Stimulus", self.stimulus)]:
            form.addRow(name, row(box, button("Browse…", partial(self._browse, box)), grow=box))
        form.addRow("", row(self.discover, self.found, grow=self.found))
        form.addRow("Stimulus starts", self.start)
        form.addRow("Model", self.model)
        form.addRow("Save to", row(self.out, button("Browse…", self._browse_out), grow=self.out))
        self.command.setWordWrap(True)
        self.found.setWordWrap(True)
        self.command.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.demo = button("Try the demo", lambda: self._finish(["demo"]))
        result, cancel = button("Open a result…", self._open_result), button("Cancel", self.reject)
        buttons = row(self.demo, result, gap := QWidget(), cancel, self.run, grow=gap)
        headline = Label("Watch a model form", "headline")
        detail = Label("Replay files, or record streams as they arrive.", "detail")
        parts = headline, detail, form, self.command, buttons
        self.setLayout(column(*parts, grow=self.command, spacing=14, margins=(24, 20, 24, 20)))

    def chosen(self) -> list[str]:
        response = self.response.currentText().strip()
        live = response.startswith(_LSL)
        options = {
            "response": response,
            "stimulus": self.stimulus.currentText().strip(),
            "stimulus-start": "" if live else self.start.text().strip(),
            "out": self.out.text().strip(),
        }
        words = [f"--{option}={value}" for option, value in options.items() if value]
        return ["live" if live else "replay", *words, *["--backward"] * self.model.currentIndex()]

    def _refresh(self) -> None:
        chosen, ready = self.chosen(), bool(self.response.currentText().strip())
        self.run.setEnabled(ready)
        self.start.setEnabled(chosen[0] == "replay")
        self.command.setText(shlex.join(["neurill", *chosen]) if ready else "")

    def _finish(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.accept()

    def _browse(self, box: ComboBox) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a file")[0]:
            box.setCurrentText(path)

    def _browse_out(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save to", "result.zarr")[0]:
            self.out.setText(path)

    def _open_result(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Choose a result (.zarr)"):
            self._finish(["view", path])

    def _search(self) -> None:
        def search() -> None:
            try:
                self._listed.emit(self._list_streams())
            except (OSError, ValueError) as error:
                self._listed.emit(error)

        self.discover.setEnabled(False)
        self.found.setText("Looking…")
        Thread(target=search, daemon=True).start()

    def _show_streams(self, streams: list[Stream] | Exception) -> None:
        self.discover.setEnabled(True)
        if isinstance(streams, Exception):
            self.found.setText(str(streams))
            return
        names = ", ".join(stream.name for stream in streams)
        self.found.setText(f"Found {names}." if names else "None answered.")
        signals = sorted((s for s in streams if s.kind == "signal"), key=lambda s: -s.n_channels)
        others = [s for s in streams if s.kind != "signal"] + signals[1:]
        for box, fitting in [(self.response, signals), (self.stimulus, others)]:
            typed = box.currentText()
            box.clear()
            box.addItems([_LSL + stream.name for stream in fitting])
            if typed:
                box.setCurrentText(typed)


def _source(hint: str) -> ComboBox:
    box = ComboBox()
    box.setLineEdit(QLineEdit(placeholderText=hint))
    return box
