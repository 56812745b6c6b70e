"""Saving decoders of trials, their scores and their maps."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import zarr

from ..engine import layout
from ..engine.decoding.classifier import Classifier
from ..engine.decoding.evaluation import Evaluation
from ..engine.decoding.maps import Cluster, clusters
from ..engine.decoding.scoreboard import Scoreboard
from ..engine.streams import Array, Stream
from ..engine.words.decoder import WordDecoder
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
        _write(root, layout.CLASSIFIER, *classifier.to_stored())
        for evaluation in evaluations:
            _write(
                root.require_group(layout.EVALUATIONS), evaluation.design, *evaluation.to_stored()
            )


def save_word_decoder(
    decoder: WordDecoder,
    path: Path | str,
    *,
    coordinates: Array | None = None,
    overwrite: bool = False,
) -> None:
    """Write a store that `load_word_decoder` reads, with each voxel's (i, j, k) if given."""
    arrays = decoder.to_arrays() | ({} if coordinates is None else {"coordinates": coordinates})
    texts = {key: arrays.pop(key).tolist() for key in [*arrays] if arrays[key].dtype.kind == "U"}
    with create_store(path, overwrite=overwrite, kind="words") as root:
        _write(root, layout.WORD_DECODER, texts, arrays)


def write_session(
    root: zarr.Group, board: Scoreboard, learned: Classifier | None, notes: Sequence[str]
) -> None:
    """Add a live or replayed run's decoded trials to a store."""
    _write(root, layout.SCOREBOARD, *board.to_stored())
    if learned:
        _write(root, layout.CLASSIFIER, *learned.to_stored())
    root.attrs[layout.NOTES] = list(notes)


def _write(parent: zarr.Group, name: str, attrs: dict[str, Any], arrays: dict[str, Array]) -> None:
    """The attributes go last, so a group without them is unfinished."""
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
