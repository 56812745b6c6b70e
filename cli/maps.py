"""The option --maps: each voxel's or vertex's r as an image file."""

from pathlib import Path

import numpy as np

from ..engine.result import Result
from ..engine.streams import Stream
from ..sinks.exports import check_file
from ..sinks.maps import map_suffix, write_map
from ..sinks.terminal import say


def check_maps(path: Path | None, brain: Stream, *, backward: bool, overwrite: bool) -> None:
    """Refuse before the work rather than after it."""
    if path is None:
        return
    if backward or not brain.grid:
        raise ValueError("--maps needs an encoder of voxels or vertices. Leave it out.")
    endings = (".gii",) if map_suffix(brain).endswith(".gii") else (".nii", ".nii.gz")
    if not path.name.endswith(endings):
        raise ValueError(f"--maps {path} must end in {' or '.join(endings)}.")
    check_file(path, (path.suffix,), overwrite)


def save_maps(path: Path | None, result: Result, *, overwrite: bool) -> None:
    if path is not None:
        write_map(path, result.brain, np.nan_to_num(result.scores.r), overwrite=overwrite)
        say(f"Saved {path}")
