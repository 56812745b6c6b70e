"""Reading a saved result."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..engine import layout
from ..engine.result import Result
from .base import reading
from .store import open_store


def trial_groups(path: Path | str) -> set[str]:
    """The groups of a store that are about trials; a model of continuous data has none."""
    root = open_store(path)
    names = layout.CLASSIFIER, layout.WORD_DECODER, layout.EVALUATIONS, layout.SCOREBOARD
    return {name for name in names if name in root}


def load_result(path: Path | str) -> Result:
    """The result in a store that `neurill fit` or `save_result` wrote."""
    group: Any = open_store(path).get(layout.RESULT)
    if group is None or not group.attrs:
        raise ValueError(f"{path} holds no fitted model. Make one with `neurill fit --out`.")
    with reading(path, "a result"):
        members = group.members(max_depth=1)
        arrays = {
            name: read_whole(array) for name, array in members if isinstance(array, zarr.Array)
        }
        return Result.from_stored(group.attrs, arrays)


def read_whole(array: zarr.Array) -> np.ndarray:
    if array.size and array.nchunks_initialized < array.nchunks:
        raise ValueError(f"part of {array.basename!r} is missing")
    return np.asarray(array[...])
