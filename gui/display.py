"""Why a window cannot open, and what to do about it."""

import os
import sys

_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 fonts-dejavu-core libxkbcommon-x11-0 "
    "libx11-xcb1 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)


def has_display() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, names))


def advice(cause: str) -> str:
    """A message for Qt's own words on why it did not start."""
    cause = cause.strip().rstrip(".")
    if "could not connect to display" in cause:
        remedy = "Check DISPLAY, or connect with `ssh -X`."
    elif "No module named" in cause:
        remedy = "Install it with `pip install pyqtgraph PySide6-Essentials`."
    else:
        remedy = f"On Debian or Ubuntu, `sudo apt install {_PACKAGES}` gives Qt its libraries."
    return f"The viewer could not start ({cause}). {remedy}"
