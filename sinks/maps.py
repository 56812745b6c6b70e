"""Values per voxel or vertex as NIfTI and GIFTI images."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine.fmri import to_grid
from ..engine.streams import Array, Stream
from .exports import write_table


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


def check_maps(folder: Path | str, stream: Stream, overwrite: bool) -> None:
    """Refuse channels that make no map, and a folder whose files might be replaced."""
    if not stream.grid:
        raise ValueError(f"Maps need NIfTI or GIFTI data, and {stream.name!r} has no grid.")
    if Path(folder).exists() and any(Path(folder).iterdir()) and not overwrite:
        raise FileExistsError(f"{folder} is not empty. Choose another --maps, or add --overwrite.")


def write_maps(
    folder: Path | str, stream: Stream, maps: Mapping[str, Array], *, overwrite: bool = False
) -> None:
    """Write an image for each map and, for volumes, all their clusters to clusters.tsv."""
    from ..engine.decoding.maps import Cluster, clusters

    check_maps(folder, stream, overwrite)
    files: dict[str, Array] = {}
    for name, values in maps.items():
        stem = re.sub(r"[^\w-]", "_", name).lstrip("-")[:100]
        while stem.lower() in map(str.lower, files):
            stem += "_"
        files[stem] = values
        write_map(Path(folder) / (stem + map_suffix(stream)), stream, values, overwrite=overwrite)
    if stream.grid and stream.grid.is_volume:
        rows = (
            [stem, *(round(value, 3) for value in cluster)]
            for stem, values in files.items()
            for cluster in clusters(stream, values)
        )
        write_table(Path(folder) / "clusters.tsv", ["map", *Cluster._fields], rows)
