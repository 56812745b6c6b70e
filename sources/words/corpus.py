"""A corpus of plain text, as a stream of words."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..text import open_text, plain_text

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_BLOCK = 2**20


def read_corpus(path: Path | str, *, encoding: str | None = None) -> Iterator[list[str]]:
    """Words in lower case, a piece at a time; an empty piece ends each document.

    Args:
        path: A document, perhaps gzipped, or a folder of .txt and .txt.gz documents.
        encoding: That of text which is not UTF-8.

    Example:
        >>> from pathlib import Path
        >>> from neurill.sources import read_corpus
        >>> _ = Path("story.txt").write_text("Once upon a time.")
        >>> list(read_corpus("story.txt"))
        [['once', 'upon', 'a', 'time'], []]
    """
    path = Path(path).expanduser()
    texts = (f for f in path.rglob("[!.]*") if f.name.lower().endswith((".txt", ".txt.gz")))
    if not (files := [path] if path.is_file() else sorted(texts)):
        raise FileNotFoundError(f"{path} is neither a file nor a folder with .txt files.")
    for file in files:
        with open_text(file, "text", encoding) as text:
            while block := text.read(_BLOCK):
                while len(block) < _BLOCK + 100 and (letter := text.read(1).strip()):
                    block += letter  # up to the end of the word
                if words := _WORD.findall(plain_text(block).lower().replace("’", "'")):
                    yield words
        yield []
