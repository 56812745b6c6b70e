"""A corpus of plain text, as a stream of words."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from .base import reading

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_BLOCK = 2**20


def read_corpus(path: Path | str) -> Iterator[list[str]]:
    """Words in lower case, a piece at a time; an empty piece ends each document.

    Args:
        path: A document in UTF-8, perhaps gzipped, or a folder of .txt and .txt.gz documents.
    """
    path = Path(path).expanduser()
    texts = (f for f in path.rglob("[!.]*") if f.name.lower().endswith((".txt", ".txt.gz")))
    if not (files := [path] if path.is_file() else sorted(texts)):
        raise FileNotFoundError(f"{path} is neither a file nor a folder with .txt files.")
    for file in files:
        opener = gzip.open if file.suffix.lower() == ".gz" else open
        with reading(file, "UTF-8 text"), opener(file, "rt", encoding="utf-8-sig") as text:
            while block := text.read(_BLOCK):
                while len(block) < _BLOCK + 100 and (letter := text.read(1).strip()):
                    block += letter  # up to the end of the word
                if words := _WORD.findall(normalize("NFC", block).lower().replace("’", "'")):
                    yield words
        yield []
