"""What the viewer remembers between runs."""

from PySide6.QtCore import QByteArray, QSettings

from .theme import THEMES


class Preferences:
    """Kept in the user's settings; or, without `remember`, nowhere."""

    def __init__(self, *, remember: bool = True) -> None:
        ini, user = QSettings.Format.IniFormat, QSettings.Scope.UserScope
        self._settings = QSettings(ini, user, "neurill", "viewer") if remember else None

    def keep(self, key: str, value: str | int | QByteArray) -> None:
        if self._settings is not None:
            self._settings.setValue(key, value)
            self._settings.sync()

    def _value(self, key: str) -> object:
        return None if self._settings is None else self._settings.value(key)

    def state(self, key: str) -> QByteArray:
        """Empty if none was kept, which Qt's `restore` methods ignore."""
        return value if isinstance(value := self._value(key), QByteArray) else QByteArray()

    @property
    def theme(self) -> str:
        return name if (name := str(self._value("theme"))) in THEMES else "dark"

    @property
    def n_rows(self) -> int | None:
        return int(text) or None if (text := str(self._value("rows"))).isdecimal() else None
