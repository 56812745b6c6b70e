"""Finding a channel by part of its name."""

from collections.abc import Sequence

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCompleter, QLineEdit


class Search(QLineEdit):
    found = Signal(int)

    def __init__(self) -> None:
        super().__init__(placeholderText="Find a channel  ( / )")
        self.setFixedWidth(170)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._names: Sequence[str] = ()
        self._model = QStringListModel(self)
        completer = QCompleter(self._model, self)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.setCompleter(completer)
        completer.activated.connect(self._find, Qt.ConnectionType.QueuedConnection)
        self.returnPressed.connect(lambda: self._find(self.text()))

    def set_names(self, names: Sequence[str]) -> None:
        self._names = names
        self._model.setStringList(list(names))

    def _find(self, text: str) -> None:
        """The exact name, or else the shortest that holds the text."""
        part = text.casefold()
        matches = [i for i, name in enumerate(self._names) if part in name.casefold()]
        if text and matches:
            self.found.emit(
                min(matches, key=lambda i: (self._names[i] != text, len(self._names[i])))
            )
            self._leave()

    def _leave(self) -> None:
        self.clear()
        self.clearFocus()

    def keyPressEvent(self, event: QKeyEvent, /) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._leave()
        else:
            super().keyPressEvent(event)
