"""A mock scanner: volumes appear in a folder at the pace of the scan."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...engine.streams import Chunk, Stream
from ..maps import map_image
from ..protection import check_place

# The name and content of each file of one volume.
Export = list[tuple[str, bytes]]


def copied_volumes(volumes: Iterable[Sequence[Path]], series: int) -> Iterator[Export]:
    """A series' own files, under names that say nothing about the patient."""
    for number, files in enumerate(volumes, 1):
        own: Export = []
        for i, file in enumerate(files, 1):
            known = filter(file.name.lower().endswith, (".nii.gz", ".nii", ".par", ".rec"))
            ending = next(known, f"_{i:03}.dcm")
            own.append((f"{series:03}_{number:06}{ending}", file.read_bytes()))
        yield own


def nifti_volumes(stream: Stream, chunks: Iterable[Chunk], series: int) -> Iterator[Export]:
    """A NIfTI file for each volume, with a sidecar beside the first."""
    if not stream.grid or not stream.grid.is_volume:
        raise ValueError(f"{stream.name!r} holds no volumes, so no scanner could write it.")
    settings: dict[str, object] = {
        "RepetitionTime": 1 / stream.sfreq,
        "StartTime": stream.start_time,
    }
    if stream.grid.slice_times:
        settings["SliceTiming"] = stream.grid.slice_times
        settings["SliceEncodingDirection"] = "ijk"[stream.grid.slice_axis]
    extra = [(f"run-{series}_bold.json", json.dumps(settings).encode())]
    for chunk in chunks:
        for number, row in enumerate(chunk.data, chunk.start + 1):
            name = f"run-{series}_vol-{number:06}_bold.nii"
            # NaN outside a mask would make the whole volume a gap.
            file = [(name, map_image(stream, np.nan_to_num(row)).to_bytes())]
            yield extra + file if np.isfinite(row).any() else extra
            extra = []


def next_series(folder: Path) -> int:
    """A number that no earlier export into this folder has used."""
    heads = (file.name.removeprefix("run-").partition("_")[0] for file in folder.glob("*_*"))
    return max((int(head) for head in heads if head.isdecimal()), default=0) + 1


def export(
    volumes: Iterable[Export],
    folder: Path,
    tr: float,
    *,
    speed: float = 1.0,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Write each volume once it would have been acquired. No file is ever replaced."""
    check_place(folder / "volume")
    folder.mkdir(parents=True, exist_ok=True)
    began = clock()
    for number, files in enumerate(volumes, 1):
        sleep(max(began + number * tr / speed - clock(), 0))
        for name, content in files:
            with (folder / name).open("xb") as file:
                file.write(content)
