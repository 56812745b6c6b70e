"""Turning a file's bytes into text, and spelling that text one way."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unicodedata import normalize

from .base import reading
from .limits import check_bytes, check_file


@contextmanager
def open_text(path: Path, what: str, encoding: str | None, most: int = 0) -> Iterator[Any]:
    """Open a file, gzipped or not, to read it as `what`. By default it is UTF-8.

    Args:
        most: The limit in bytes, for a file that will be read whole.
    """
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    if most:
        check_file(path, most)
    with reading(path, what), opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
        if most and opener is gzip.open:  # seeking unpacks without keeping
            check_bytes(f"{path}, unpacked,", file.buffer.seek(most + 1), most)
            file.seek(0)
        try:
            yield file
            return
        except UnicodeError:
            pass
    raise ValueError(
        f"{path} is not {encoding or 'UTF-8'} text. If it is UTF-16, Windows-1252 or the like, "
        "give `encoding=utf-16` or `encoding=cp1252`. Or save it as UTF-8, or in Excel as "
        "'CSV UTF-8'."
    )


def plain_text(text: str) -> str:
    """Text that looks alike, spelled alike: accents are composed, and no-break spaces plain."""
    for space in "\u00a0\u2007\u202f":
        text = text.replace(space, " ")
    return normalize("NFC", text.replace("\ufeff", "").replace("\u200b", ""))
