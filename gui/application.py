"""Starting Qt."""

import os
import signal
import sys

from PySide6.QtCore import QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from .display import advice


def start_qt(*, offscreen: bool = False) -> QApplication:
    """The application. Where Qt would abort, the process says why on stderr and exits with 1."""
    if isinstance(running := QApplication.instance(), QApplication):
        return running
    said: list[str] = []

    def listen(kind: QtMsgType, _: object, text: str) -> None:
        said[:] = said or [text]
        if kind == QtMsgType.QtFatalMsg:
            print(advice(said[0].splitlines()[0]), file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(listen)
    application = QApplication(["neurill", *(["-platform", "offscreen"] if offscreen else [])])
    if application.platformName() != "offscreen":  # which warns of all that a screen would do
        qInstallMessageHandler(None)
    application.setStyle("Fusion")
    return application


def run_until_closed(application: QApplication) -> None:
    """Python cannot raise KeyboardInterrupt inside Qt's loop, so Ctrl-C closes the windows."""
    before = signal.signal(signal.SIGINT, lambda *_: application.closeAllWindows())
    try:
        application.exec()
    finally:
        signal.signal(signal.SIGINT, before)
