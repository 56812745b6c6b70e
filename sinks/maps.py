"""Values per voxel or vertex as NIfTI and GIFTI images."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine.fmri import to_grid
from ..engine.streams import Stream


def map_image(stream: Stream, values: ArrayLike, *, fill: float = 0.0) -> Any:
    """(n_channels,) or (n_channels, n_maps) values as nibabel's NIfTI or GIFTI image.

    Args:
        stream: The channels that the values belong to, such as a fit's `outputs`.
        fill: The value of every other place.
    """
    from nibabel import Nifti1Image
    from nibabel.gifti import gifti

    data, grid = to_grid(stream, values, fill=fill), stream.grid
    assert grid
    if grid.is_volume:
        image: Any = Nifti1Image(data, grid.matrix)
        image.set_sform(grid.matrix, grid.space)
        image.set_qform(grid.matrix, grid.space)
        image.header.set_xyzt_units("mm")
        return image
    maps = np.ascontiguousarray(data.reshape(len(data), -1).T)
    meta = {"AnatomicalStructurePrimary": grid.structure} if grid.structure else {}
    arrays = [gifti.GiftiDataArray(own) for own in maps]
    return gifti.GiftiImage(meta=gifti.GiftiMetaData(meta), darrays=arrays)


def map_suffix(stream: Stream) -> str:
    """How the name of a map of these channels ends."""
    return ".func.gii" if stream.grid and not stream.grid.is_volume else ".nii.gz"


def write_map(
    path: Path | str,
    stream: Stream,
    values: ArrayLike,
    *,
    fill: float = 0.0,
    overwrite: bool = False,
) -> None:
    """Save `map_image` as .nii or .nii.gz, or as .gii for a surface."""
    path, image = Path(path), map_image(stream, values, fill=fill)
    endings = (".gii",) if map_suffix(stream).endswith(".gii") else (".nii", ".nii.gz")
    if not path.name.endswith(endings):
        raise ValueError(f"{path} must end in {' or '.join(endings)} to hold this map.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or add --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
