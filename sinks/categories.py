"""Saving a classifier, its evaluations and its maps."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import zarr

from ..engine.decoding.classifier import CLASSIFIER, EVALUATIONS, Classifier
from ..engine.decoding.evaluation import Evaluation
from ..engine.decoding.maps import Cluster, clusters
from ..engine.streams import Array, Stream
from .maps import map_suffix, write_map
from .store import create_store

KIND = "categories"


def save_classifier(
    classifier: Classifier,
    path: Path | str,
    *,
    evaluations: Iterable[Evaluation] = (),
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a store that `load_classifier`, `load_evaluations` or plain zarr reads."""
    with create_store(path, overwrite=overwrite, kind=KIND, attrs=attrs) as root:
        write_stored(root, CLASSIFIER, classifier)
        for evaluation in evaluations:
            write_stored(root.require_group(EVALUATIONS), evaluation.design, evaluation)


def write_stored(parent: zarr.Group, name: str, item: Classifier | Evaluation) -> None:
    """The attributes go last, so a group without them is unfinished."""
    attrs, arrays = item.to_stored()
    group = parent.create_group(name, overwrite=True)
    config: Any = {"write_empty_chunks": True}
    for key, values in arrays.items():
        group.create_array(key, data=values, config=config)
    group.update_attributes(attrs)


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
    check_maps(folder, stream, overwrite)
    files: dict[str, Array] = {}
    for name, values in maps.items():
        stem = re.sub(r"[^\w-]", "_", name).lstrip("-")[:100]
        while stem.lower() in map(str.lower, files):
            stem += "_"
        files[stem] = values
        write_map(Path(folder) / (stem + map_suffix(stream)), stream, values, overwrite=overwrite)
    if stream.grid and stream.grid.is_volume:
        with (Path(folder) / "clusters.tsv").open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file, delimiter="\t")
            table.writerow(["map", *Cluster._fields])
            for stem, values in files.items():
                table.writerows([stem, *(round(v, 3) for v in c)] for c in clusters(stream, values))
