"""Limits on what is loaded whole, checked before any memory is taken for it."""

import zipfile
from pathlib import Path

from .base import LimitError

MOST_ARRAY_BYTES = 16 * 2**30
MOST_TABLE_BYTES = 2**30
MOST_TEXTGRID_BYTES = 2**28
MOST_CELLS = 100_000_000
MOST_COLUMNS = 100_000
MOST_CHANNELS = 2_000_000
MOST_VOXELS = 20_000_000

_REMEDY = "Split it into runs, or save it as FIF, .npy or zarr, which are read in pieces"


def check_count(where: Path | str, n: int, most: int, what: str) -> None:
    if n > most:
        remedy = f"Save fewer {what}" if what in ("channels", "voxels") else _REMEDY
        raise LimitError(f"{where} holds {n:,} {what}, and the limit is {most:,}. {remedy}.")


def check_bytes(where: Path | str, n: int, most: int = MOST_ARRAY_BYTES) -> None:
    check_count(where, n, most, "bytes")


def check_file(path: Path, most: int = MOST_ARRAY_BYTES) -> None:
    check_bytes(path, path.stat().st_size, most)


def check_zip(path: Path, most: int = MOST_ARRAY_BYTES) -> None:
    """Check the unpacked size. `zipfile` never gives more than the sizes that are stated."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(f"{path}, unpacked,", sum(item.file_size for item in archive.infolist()), most)
