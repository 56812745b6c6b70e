"""The one table reader. Separators, titles, headers and totals are settled here."""

import csv
import gzip
import io
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..engine.streams import Array
from .base import reading
from .cells import MISSING, NOT_A_NUMBER, NUMBER, Table, evident_decimal
from .limits import (
    MOST_CELLS,
    MOST_COLUMNS,
    MOST_TABLE_BYTES,
    check_bytes,
    check_count,
    check_file,
    check_zip,
)

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Recogniser = Callable[[str], bool]


class _Sheet(NamedTuple):
    """A file's rows, all of one width.

    Attributes:
        head: Its first rows that hold anything, by their number from 0.
        columns: Gives the columns from a row on. Those in a set of indices come as text, and the
            others as floats if they are plain numbers with a decimal mark.
        is_empty: Says whether a row holds nothing.
    """

    head: dict[int, list[str]]
    columns: Callable[[int, set[int], str], list[Array]]
    is_empty: Callable[[int], bool]


def read_table(
    path: Path | str,
    *,
    decimal: str | None = None,
    is_heading: Recogniser = lambda _: False,
    is_datum: Recogniser = lambda _: False,
) -> Table:
    """Read delimited UTF-8 text, or the first sheet with any content of an .xlsx file.

    Args:
        path: The file.
        decimal: "." or ",", needed only where the numbers themselves leave it open.
        is_heading: Recognises a column's name, to tell the header from a title above it.
        is_datum: Recognises text that, like a number, never stands in a header.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal {decimal!r} must be '.' or ','.")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    sheet = _read_workbook(path) if path.suffix.lower() == ".xlsx" else _read_text(path)
    if not sheet.head:
        raise ValueError(f"{path} is empty.")
    with reading(path, "a table"):
        table = _table(path, sheet, decimal, is_heading, is_datum)
    return _without_total(table)


def _table(
    path: Path, sheet: _Sheet, decimal: str | None, is_heading: Recogniser, is_datum: Recogniser
) -> Table:
    places, rows = list(sheet.head), list(sheet.head.values())
    header, first = _find_header(rows, is_heading, is_datum)
    start, sample = places[first] if header is None else places[header] + 1, rows[first:]
    names = [""] * len(rows[0]) if header is None else rows[header]
    everything, cells = set(range(len(names))), {cell for row in sample for cell in row}
    mark = decimal or evident_decimal(cells)
    worded = {i for row in sample[:1] for i, cell in enumerate(row) if _is_word(cell)}
    if mark is None and any("." in cell for cell in cells):
        worded = everything  # commas further down may yet show that the points part thousands
    columns = sheet.columns(start, worded, mark or ".")
    texts = cache(lambda: sheet.columns(start, everything, "."))

    blank = np.array([np.isnan(c) if c.dtype == float else c == "" for c in columns])
    kept = np.asarray(~blank.all(axis=0))
    for i in np.flatnonzero(~kept).tolist():  # a row of n/a is a sample too
        kept[i] = not sheet.is_empty(start + i)
    if names[-1] and columns[-1].dtype != float:  # files that were joined repeat their header
        for i in np.flatnonzero(columns[-1] == names[-1]):
            kept[i] = [column[i] for column in texts()] != names
    unused = {i for i in np.flatnonzero(blank.all(axis=1)) if not any(row[i] for row in rows)}
    used = sorted(everything - unused)
    named = _distinct([names[i] for i in used])
    table = Table(
        path,
        dict(zip(named, (columns[i] for i in used), strict=True)),
        lambda: dict(zip(named, (texts()[i] for i in used), strict=True)),
        start + 1 + np.arange(len(kept)),
        header is not None,
        decimal,
    )
    return table.rows(kept)


def _is_word(cell: str) -> bool:
    return cell.lower() not in NOT_A_NUMBER and not NUMBER.fullmatch(cell)


def _without_total(table: Table) -> Table:
    """A last row is a summary only if it is called a total and holds the sums of the others."""
    last = [c[-1] for c in table.columns.values() if c.dtype != float and len(c) > 2]
    if not any(map(_TOTAL.fullmatch, last)):
        return table
    numbers = [table.numbers(name) for name in table.names if table.is_numeric(name)]
    pairs = [(c[-1], np.nansum(c[:-1])) for c in numbers if np.isfinite(c[-1])]
    if pairs and np.allclose(*zip(*pairs, strict=True), rtol=1e-3, atol=5e-3):
        return table.rows(np.arange(len(table)) < len(table) - 1)
    return table


def _stripped(cells: Array) -> Any:
    return np.frompyfunc(str.strip, 1, 1)(cells)


def _read_workbook(path: Path) -> _Sheet:
    with reading(path, "an Excel workbook"):
        check_zip(path, MOST_TABLE_BYTES)
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheet: Any = next((sheet for sheet in sheets.values() if not sheet.empty), pd.DataFrame())
    cells = sheet.fillna("").map(lambda c: normalize("NFC", str(c)).strip()).to_numpy(object)
    filled = cells.astype(bool).any(axis=1)
    head = {int(i): cells[i].tolist() for i in np.flatnonzero(filled)[:_SAMPLE_ROWS]}
    return _Sheet(head, lambda start, *_: list(cells[start:].T), lambda i: not filled[i])


def _decoded(path: Path) -> str:
    check_file(path, MOST_TABLE_BYTES)
    packed = path.suffix.lower() == ".gz"
    with reading(path, "a table"), (gzip.open if packed else open)(path, "rb") as file:
        if packed:  # seeking unpacks without keeping
            check_bytes(f"{path}, unpacked,", file.seek(MOST_TABLE_BYTES + 1), MOST_TABLE_BYTES)
            file.seek(0)
        content = file.read()
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return normalize("NFC", io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
    raise ValueError(
        f"{path} is not UTF-8 text: it is UTF-16, Windows-1252 or no table. Save it as UTF-8; "
        "in Excel, as 'CSV UTF-8' or .xlsx."
    )


def _read_text(path: Path) -> _Sheet:
    text = _decoded(path)
    with reading(path, "a table"):
        lines, separator = _regular_lines(path, text)
        width = max(map(str.count, lines, repeat(separator))) + 1
        check_count(path, width, MOST_COLUMNS, "columns")
        check_count(path, width * len(lines), MOST_CELLS, "cells")

        def cells(row: int) -> list[str]:
            own = next(csv.reader([lines[row]], delimiter=separator))
            return [cell.strip() for cell in own] + [""] * (width - len(own))

        filled = ((i, row) for i in range(len(lines)) if any(row := cells(i)))
        head = dict(islice(filled, np.clip(_SAMPLE_CELLS // width, 12, _SAMPLE_ROWS)))

    columns = partial(_parse_lines, lines, separator, width)
    return _Sheet(head, columns, lambda row: not any(cells(row)))


def _parse_lines(
    lines: list[str], separator: str, width: int, start: int, worded: set[int], decimal: str
) -> list[Array]:
    numbered = separator.join(map(str, range(width)))  # gives ragged rows one width
    if decimal == separator:
        worded, decimal = set(range(width)), "."
    blanks = {i: MISSING for i in range(width) if i not in worded}
    frame = pd.read_csv(
        io.BytesIO("\n".join([numbered, *lines[start:], ""]).encode()),
        sep=separator,
        decimal=decimal,
        dtype=(dict.fromkeys(worded, object) if blanks else object) if worded else None,
        na_values=blanks if worded else MISSING,
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
    )
    numeric = np.array([dtype.kind in "fi" for dtype in frame.dtypes])
    numbers = iter(frame.loc[:, numeric].to_numpy(float).T)
    others = frame.loc[:, ~numeric].to_numpy(object)
    if slips := set(np.flatnonzero(~numeric).tolist()) - worded:
        return _parse_lines(lines, separator, width, start, worded | slips, decimal)
    words = iter(_stripped(others).T)
    return [next(numbers if plain else words) for plain in numeric]


def _regular_lines(path: Path, text: str) -> tuple[list[str], str]:
    """Lines that a strict parser reads as they were meant, and their separator."""
    check_count(path, text.count("\n"), MOST_CELLS, "lines")
    lines = text.removesuffix("\n").split("\n")
    sample = list(islice(filter(str.strip, lines), _SAMPLE_ROWS)) or [""]
    if (separator := _separator(sample)) == " ":
        lines = [" ".join(line.split()) for line in lines]
    if '"' in text:
        _join_broken_cells(lines, separator, sample)
        lines = [_escape_quotes(line, separator) if '"' in line else line for line in lines]
    return lines, separator


def _separator(lines: list[str]) -> str:
    """The first candidate that splits most lines. One column gets a tab, which splits none."""
    tail = [line[:1000] for line in lines[len(lines) // 2 :]]
    if "," not in lines[0] and all(re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in tail):
        return "\t"
    for separator in "\t;|, ":
        rows = [next(csv.reader([line.strip(" ")], delimiter=separator)) for line in tail]
        if separator == "," and all(_spaced_numbers(line) for line in tail):
            continue
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            return separator
    return next((separator for separator in "\t;," if separator in lines[0]), "\t")


def _spaced_numbers(line: str) -> bool:
    return len(words := line.split()) > 1 and all(
        NUMBER.fullmatch(word) and not word.endswith(",") for word in words
    )


def _join_broken_cells(lines: list[str], separator: str, sample: list[str]) -> None:
    """Rejoin rows that a line break in a quoted cell has split, keeping the line numbers.

    A lone quote looks the same, except that the lines around it are whole rows.
    """
    usual = np.median([line.count(separator) for line in sample])
    for i, line in enumerate(lines):
        if line.count('"') % 2 and f'{separator}"' in separator + line:
            end = next((j for j, rest in enumerate(lines[i + 1 : i + 50], i + 1) if '"' in rest), i)
            parts = lines[i : end + 1]
            closed = end > i and parts[-1].count('"') % 2
            if closed and sum(part.count(separator) >= usual for part in parts) <= 1:
                lines[i : end + 1] = ["\n".join(parts), *[""] * (end - i)]


def _escape_quotes(line: str, separator: str) -> str:
    """Quote the cells that merely contain a quote, so that none swallows the rows after it."""
    mark = re.escape(separator)
    cell = rf'(?:^|(?<={mark}))(?: *("(?:[^"]|"")*") *(?={mark}|$)|[^{mark}]+)'
    if separator == "\t":  # no cell holds a tab, so two lone quotes never pair up across one
        cell = cell.replace('[^"]', '[^"\t]')
    return re.sub(cell, lambda m: m[1] or '"' + m[0].replace('"', '""') + '"', line)


def _find_header(
    rows: list[list[str]], is_heading: Recogniser, is_datum: Recogniser
) -> tuple[int | None, int]:
    """The header's row, if any, and the first row of data."""
    filled = [len(row) - row.count("") for row in rows]
    least = min(2, int(np.median(filled[len(rows) // 2 :])))
    data = [any(NUMBER.fullmatch(cell) or is_datum(cell) for cell in row) for row in rows]
    wide = [i for i, n in enumerate(filled) if n >= least]
    worded = [i for i in wide if any(cell.lower() not in NOT_A_NUMBER for cell in rows[i])]
    first = next((i for i in wide if data[i]), len(rows))
    known = [i for i in worded if not data[i] and any(map(is_heading, rows[i]))]
    above = [i for i in worded if i < first]
    if not known and not above:
        return (0, 1) if _counts_columns(rows[0], is_heading) else (None, wide[0])
    header = max(known or above, key=lambda i: filled[i])
    return header, header + 1


def _counts_columns(row: list[str], is_heading: Recogniser) -> bool:
    """Whether it is a header like 0, 1, 2, as pandas writes, perhaps after a column of names."""
    named = not row[0] or is_heading(row[0])
    cells = [cell for cell in row[named:] if cell]
    starts = (0, 1) if named else (0,)
    counts = ([*map(str, range(start, start + len(cells)))] for start in starts)
    return len(cells) + named > 2 and cells in counts


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for i, name in enumerate(names):
        name = name or f"column{i + 1}"
        distinct[f"{name} ({i + 1})" if name in distinct else name] = None
    return list(distinct)
