"""Word vectors from GloVe, word2vec and fastText files, tables and .npz archives."""

import codecs
import gzip
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from ...engine.features.words import find_word, spellings
from ...engine.streams import Array, listed
from ..base import existing, reading
from ..formats.arrays import open_npz
from ..opening import Spec, is_path, spec_name, split_spec

_TABLES = (".csv", ".tsv", ".tab", ".xlsx")
_HEADER = re.compile(rb"(\d+)[ \t]+(\d+)\s*")
_ROW_END = re.compile(rb"\s[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?\s*$")
_BLOCK = 2**20

# A word and its vector, or None where the vector is not needed.
Rows = Iterator[tuple[str, Array | None]]
Needs = Callable[[str], bool]


def read_embeddings(
    path: Spec,
    words: Iterable[str] | None = None,
    *,
    limit: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> dict[str, Array]:
    """Map words to vectors. Of two rows for one word, the first counts.

    Args:
        path: Text with a word and its numbers on each line, or word2vec's binary form, either
            perhaps gzipped; a table; or .npz, as PATH:NAME if it holds several matrices. Or a
            dict of vectors, or a DataFrame with the words as a column or as its index.
        words: Read only these, whatever their case and the punctuation around them. They are the
            keys of the result, as given, and those that the file lacks are left out.
        limit: Read only this many rows. Published files begin with the most common words.
        decimal: A table's decimal mark, where its numbers leave it open.
        encoding: That of text which is not UTF-8.

    Example:
        >>> from neurill.sources import read_embeddings
        >>> read_embeddings({"cat": [1, 0], "dog": [0, 1]}, ["Dog,", "emu"])
        {'Dog,': array([0., 1.])}
    """
    asked = None if words is None else [*dict.fromkeys([words] if type(words) is str else words)]
    forms = {form for word in asked or () for form in spellings(word)}
    if is_path(path):
        path, name = split_spec(path)
        rows = _rows(path, name, lambda word: asked is None or word in forms, decimal, encoding)
    else:
        rows = _mapped_rows(path) if isinstance(path, Mapping) else _table_rows(path, decimal, None)
        path = Path(spec_name(path))
    found: dict[str, Array] = {}
    n_rows = n_garbled = 0
    for word, vector in islice(rows, limit):
        n_rows, n_garbled = n_rows + 1, n_garbled + ("\ufffd" in word)
        if vector is not None:
            found.setdefault(word, vector)
    if n_garbled > n_rows / 1000 and not encoding:  # a few are cut short in published files
        advice = "Name its encoding, as with `encoding=cp1252`."
        warnings.warn(f"{path.name} has words that are not UTF-8. {advice}", stacklevel=2)
    if asked is not None:
        found = {str(word): found[entry] for word in asked if (entry := find_word(word, found))}
    if not found:
        raise ValueError(f"{path} has no vector" + (f" for {listed(asked)}." if asked else "s."))
    if broken := [word for word, vector in found.items() if not np.isfinite(vector).all()]:
        raise ValueError(f"In {path}, the vectors of {listed(broken)} are not finite. Remove them.")
    return found


def _rows(
    path: Path, name: str | None, needs: Needs, decimal: str | None, encoding: str | None
) -> Rows:
    suffix = (path := existing(path)).suffix.lower()
    if suffix == ".npz":
        yield from _archive_rows(path, name)
        return
    if suffix not in _TABLES:
        file: Any = gzip.open(path) if suffix == ".gz" else path.open("rb", _BLOCK)  # noqa: SIM115
        with reading(path, "word vectors"), file:
            first = file.readline(_BLOCK).removeprefix(codecs.BOM_UTF8)
            binary = re.search(rb"[\x00-\x08\x0e-\x1f]", first + file.peek(4096)[:4096])
            if binary and (header := _HEADER.fullmatch(first)):
                yield from _binary_rows(file, int(header[1]), int(header[2]), needs)
                return
            if encoding:  # otherwise the bytes are skimmed as they are, which is quicker
                file.seek(0)
                file = map(str.encode, io.TextIOWrapper(file, encoding))
                first = next(file, b"").removeprefix(codecs.BOM_UTF8)
            elif binary:
                raise ValueError(
                    "it is neither UTF-8 nor word2vec's binary form. Of fastText, use the .vec; "
                    "for other text, give `encoding`"
                )
            if suffix != ".txt" or (_ROW_END.search(first) and not re.search(rb"\d[,;] ", first)):
                yield from _text_rows(chain([first], file), needs)
                return
    yield from _table_rows(path, decimal, encoding)


def _text_rows(lines: Iterator[bytes], needs: Needs) -> Rows:
    head = list(islice(lines, 100))
    size = median_high([len(line.split()) for line in head if line.strip()] or [0]) - 1
    header = _HEADER.fullmatch(head[0])
    header = header if header and (size > 1 or int(header[2]) == size) else None
    if (size := int(header[2]) if header else size) < 1:
        raise ValueError("its lines do not hold a word and its numbers")
    n_rows, skip = 0, bool(header)
    stated = skip and any(len(line.split()) == size + 1 for line in head[1:])
    for number, line in enumerate(chain(head[skip:], lines), 1 + skip):
        if not (line := line.rstrip()):
            continue
        n_rows += 1
        try:
            yield _text_row(line, size, needs, stated)
        except ValueError:
            start = line[:30].decode(errors="replace")
            raise ValueError(f"line {number} ({start!r}) is no word and {size} numbers") from None
    if header and n_rows < int(header[1]):
        warnings.warn(f"The embeddings end after {n_rows} of {int(header[1])} words.", stacklevel=2)


def _text_row(line: bytes, size: int, needs: Needs, stated: bool) -> tuple[str, Array | None]:
    """Unless the size is `stated`, a word that ends in a number is a row with one too many."""
    if line.count(b" ") == size and b"\t" not in line:
        token = line[: line.find(b" ")]
    else:  # the word holds spaces, other blanks part the numbers, or the row is damaged
        token, *numbers = line.rsplit(None, size)
        if len(numbers) < size or (not stated and re.search(rb"\s-?\d+\.\d+(\s|$)", token)):
            raise ValueError
    word = token.decode(errors="replace").strip()
    if not needs(word):
        return word, None
    return word, np.array(line[len(token) :].split(), np.float32).reshape(size)


def _binary_rows(file: Any, n_rows: int, size: int, needs: Needs) -> Rows:
    buffer, start = b"", 0
    for row in range(n_rows):
        while not (end := buffer.find(b" ", start) + 1) or end + 4 * size > len(buffer):
            if len(buffer) - start > 4 * _BLOCK or not (more := file.read(_BLOCK)):
                raise ValueError(f"it ends after {row:,} of its {n_rows:,} words")
            buffer, start = buffer[start:] + more, 0
        word, start = buffer[start:end].strip().decode(errors="replace"), end + 4 * size
        yield word, np.frombuffer(buffer, "<f4", size, end).copy() if needs(word) else None


def _mapped_rows(vectors: Mapping[Any, Any]) -> Rows:
    try:
        matrix = np.array([*map(np.atleast_1d, vectors.values())], float)
    except (TypeError, ValueError):
        matrix = None
    if matrix is None or matrix.ndim > 2:
        raise ValueError("The embeddings must give each word a vector of numbers, all of one size.")
    return zip(map(str, vectors), matrix, strict=True)


def _table_rows(path: Spec, decimal: str | None, encoding: str | None) -> Rows:
    from .ratings import read_word_table

    words, _, values = read_word_table(path, decimal=decimal, encoding=encoding)
    if n_blank := int((blank := np.isnan(values)).sum()):
        note = f"{n_blank:,} blanks in {spec_name(path)} take their column's mean."
        warnings.warn(note, stacklevel=2)
        values = np.where(blank, np.nanmean(values, axis=0), values)
    return zip(words, values, strict=True)


def _archive_rows(path: Path, name: str | None) -> Rows:
    """An array of words beside a matrix, or else an array named after each word."""
    with reading(path, "word vectors"), open_npz(path) as archive:
        arrays = dict(archive)
    texts = {key: a.astype(str).tolist() for key, a in arrays.items() if a.dtype.kind in "US"}
    if not texts and len({a.shape for a in arrays.values()}) == 1:
        return ((word, vector) for word, vector in arrays.items() if vector.ndim == 1)
    words = texts.get("words") or next(iter(texts.values()), [])
    matrices = [key for key, a in arrays.items() if a.ndim == 2 and len(a) == len(words)]
    if len(chosen := [key for key in matrices if name in (None, key)]) != 1:
        wanted = f"a matrix {name!r}" if name else "one matrix"
        raise ValueError(
            f"{path} needs an array 'words' and {wanted} with a row for each. Its matrices of "
            f"that length are {listed(matrices)}; name one as {path}:NAME."
        )
    return zip(words, arrays[chosen[0]].astype(float), strict=True)
