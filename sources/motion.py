"""Reading a saved result together with the head's motion."""

from pathlib import Path
from typing import Any

from ..engine import layout
from ..engine.fmri.result import STORED_MOTION, ScanResult
from ..engine.result import Result
from .results import load_result
from .store import open_store


def load_with_motion(path: Path | str) -> Result:
    """`load_result`, as a `ScanResult` if the volumes were realigned."""
    result = load_result(path)
    motion: Any = open_store(path).get(f"{layout.RESULT}/{STORED_MOTION}")
    return result if motion is None else ScanResult.adding(result, motion[...])
