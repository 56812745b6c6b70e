"""Nothing here is skipped: without Qt or its libraries, these tests fail."""

import pytest
from PySide6.QtCore import QSettings


@pytest.fixture(scope="session")
def qapp_args():
    return ["neurill", "-platform", "offscreen"]


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """In this process and in its children, the user's settings stay untouched."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path))
