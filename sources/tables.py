"""The one table reader. Separators, titles, headers and decimal marks are settled here."""

import csv
import gzip
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..engine.streams import Array
from .base import reading
from .limits import (
    MOST_CELLS,
    MOST_COLUMNS,
    MOST_TABLE_BYTES,
    check_bytes,
    check_count,
    check_file,
    check_zip,
)

_NUMBER = re.compile(r"[-+−]?(?:\d[\d.,:]*|[.,]\d+)(?:[eE][-+]?\d+)?")
_MISSING = ("", "n/a")
_NOT_A_NUMBER = (*_MISSING, "na", "nan", "null", "none", "#n/a")
_WORD = re.compile(rf"(?!(?:{'|'.join(_NOT_A_NUMBER)}|inf|infinity)$)[^\W\d]", re.IGNORECASE)
_SAMPLE_ROWS = 200


def _grouped(mark: str, decimal: str) -> str:
    """A number with `mark` between its thousands."""
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{decimal}]\d*)?"


@dataclass(frozen=True)
class Table:
    """Cells as text, without padding; the index is each row's line in the file.

    Attributes:
        path: The file, for messages.
        cells: Columns have the header's names, or "column1" and so on where it has none.
        has_header: False for a table that begins with its data.
        decimal: The decimal mark, if the user or the format settled it.
    """

    path: Path
    cells: pd.DataFrame
    has_header: bool
    decimal: str | None = None
    _parsed: dict[str, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def column(self, name: str) -> Any:
        return self.cells[name]

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        """The columns without pandas, whose cost per column counts in a wide table."""
        return dict(zip(self.names, self.cells.to_numpy(object).T, strict=True))

    def is_numeric(self, name: str) -> bool:
        """Whether the column has a number, and nothing but numbers and blanks."""
        if any(map(_WORD.match, self._arrays[name][:20])):
            return False
        numbers, wrong = self._parse(name)
        return not wrong.any() and bool(np.isfinite(numbers).any())

    def numbers(self, name: str) -> Array:
        """A column as floats, NaN where blank; any other cell is refused with its line."""
        numbers, wrong = self._parse(name)
        self.refuse(name, wrong, "is not a number. Correct it, or write n/a")
        return numbers

    def refuse(self, name: str, rows: Array, problem: str) -> None:
        """Raise for the first of the marked rows, if there is one."""
        if rows.any():
            row = int(rows.argmax())
            raise ValueError(
                f"{self.path}, line {self.cells.index[row]}: "
                f"{self.column(name).iloc[row]!r} in column {name!r} {problem}."
            )

    def _parse(self, name: str) -> tuple[Array, Array]:
        if name not in self._parsed:
            self._parsed[name] = self._convert(name)
        numbers, wrong = self._parsed[name]
        return numbers.copy(), wrong

    def _convert(self, name: str) -> tuple[Array, Array]:
        if (numbers := self._plain(self._arrays[name].tolist())) is not None:
            return numbers, np.zeros(len(numbers), bool)
        text = self.column(name)
        text = text.str.replace("−", "-")
        decimal = self.decimal or self._evident_decimal
        if decimal is None:
            unclear = text.str.fullmatch(_grouped(",", ".")).to_numpy(bool)
            self.refuse(name, unclear, "may hold decimals or thousands. Give --decimal , or .")
        marks = " '’\u00a0\u202f" + ("." if decimal == "," else ",")
        grouped = text.str.fullmatch(_grouped(marks, decimal or "."))
        text = text.mask(grouped, text.str.replace(f"[{marks}]", "", regex=True))
        text = text.str.replace(",", ".") if self.decimal != "." else text
        numbers = np.array(pd.to_numeric(text, errors="coerce"), float)
        return numbers, np.isnan(numbers) & ~text.str.lower().isin(_NOT_A_NUMBER).to_numpy()

    def _plain(self, cells: list[str]) -> Array | None:
        """The quick way, for cells that are blank or numbers without marks between thousands."""
        joined, decimal = "".join(cells), self.decimal or self._evident_decimal
        if "_" in joined or ("." if decimal == "," else ",") in joined:
            return None
        if decimal == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            return np.array(["nan" if cell in _MISSING else cell for cell in cells], float)
        except ValueError:
            return None

    @cached_property
    def _evident_decimal(self) -> str | None:
        """The mark that some cell can only mean as a decimal one, unless both are."""
        step = max(self.cells.size // 20_000, 1)
        cells = {cell for cell in self.cells.to_numpy()[::step].ravel() if _NUMBER.fullmatch(cell)}
        found = [
            mark
            for mark, other in (".,", ",.")
            if any(
                re.fullmatch(rf"[-+−]?[\d{other}]*[{mark}]\d+(?:[eE].+)?", cell)
                and not re.fullmatch(_grouped(mark, other), cell)
                for cell in cells
            )
        ]
        return found[0] if len(found) == 1 else None


def read_table(
    path: Path | str,
    *,
    decimal: str | None = None,
    is_heading: Callable[[str], bool] = lambda _: False,
) -> Table:
    """Read delimited UTF-8 text, or the first sheet with any content of an .xlsx file.

    Args:
        path: The file.
        decimal: "." or ",", needed only where the numbers themselves leave it open.
        is_heading: Recognises a column's name, to tell the header from a title above it.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal {decimal!r} must be '.' or ','.")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    frame = _read_sheet(path) if path.suffix.lower() == ".xlsx" else _read_text(path)
    cells: Any = np.frompyfunc(str.strip, 1, 1)(frame.to_numpy(object))
    filled = cells.astype(bool)
    lines = np.flatnonzero(filled.any(axis=1))
    cells = cells[np.ix_(lines, filled.any(axis=0))]
    if not cells.size:
        raise ValueError(f"{path} is empty.")
    header, first = _find_header(cells[:_SAMPLE_ROWS].tolist(), is_heading)
    names = [""] * cells.shape[1] if header is None else cells[header].tolist()
    kept = np.arange(len(cells)) >= first
    if header is not None:  # files that were joined repeat their header
        alike = np.flatnonzero(cells[:, -1] == names[-1])
        kept[alike[(cells[alike] == cells[header]).all(axis=1)]] = False
    body = pd.DataFrame(cells[kept], lines[kept] + 1, pd.Index(_distinct(names)), dtype=object)
    return Table(path, body, header is not None, decimal)


def _read_sheet(path: Path) -> Any:
    with reading(path, "an Excel workbook"):
        check_zip(path, MOST_TABLE_BYTES)
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheet = next((sheet for sheet in sheets.values() if not sheet.empty), pd.DataFrame())
    return sheet.fillna("").map(lambda cell: normalize("NFC", str(cell)))


def _decoded(path: Path) -> str:
    check_file(path, MOST_TABLE_BYTES)
    with reading(path, "a table"):
        if packed := path.suffix.lower() == ".gz":
            with gzip.open(path) as file:  # seeking unpacks without keeping
                check_bytes(f"{path}, unpacked,", file.seek(MOST_TABLE_BYTES + 1), MOST_TABLE_BYTES)
        with (gzip.open if packed else open)(path, "rt", encoding="utf-8-sig") as file:
            try:
                text = file.read()
            except UnicodeDecodeError:
                text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{path} is not UTF-8 text: it is UTF-16, Windows-1252 or no table. Save it as UTF-8; "
            "in Excel, as 'CSV UTF-8' or .xlsx."
        )
    return normalize("NFC", text)


def _read_text(path: Path) -> Any:
    text = _decoded(path)
    with reading(path, "a table"):
        check_count(path, text.count("\n"), MOST_CELLS, "lines")
        lines = text.split("\n")
        sample = [line for line in lines[: 10 * _SAMPLE_ROWS] if line.strip()][:_SAMPLE_ROWS]
        if not sample:
            return pd.DataFrame()
        separator = _separator(sample)
        if separator == " ":
            lines = [" ".join(line.split()) for line in lines]
        if '"' in text:
            _join_broken_cells(lines, separator, sample)
        lines = [_escape_quotes(line, separator) if '"' in line else line for line in lines]
        width = max(line.count(separator) for line in lines) + 1
        check_count(path, width, MOST_COLUMNS, "columns")
        check_count(path, width * len(lines), MOST_CELLS, "cells")
        return pd.read_csv(
            io.StringIO("\n".join([separator.join(map(str, range(width))), *lines])),
            sep=separator,
            header=0,  # the line added above, which gives ragged rows one width
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )


def _separator(lines: list[str]) -> str:
    """The first candidate that splits most lines. One column gets a tab, which splits none."""
    tail = [line[:10_000] for line in lines[len(lines) // 2 :]]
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
        _NUMBER.fullmatch(word) and not word.endswith(",") for word in words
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
    rows: list[list[str]], is_heading: Callable[[str], bool]
) -> tuple[int | None, int]:
    """The header's row, if any, and the first row of data."""
    filled = [sum(cell != "" for cell in row) for row in rows]
    least = min(2, int(np.median(filled[len(rows) // 2 :])))
    numeric = [any(_NUMBER.fullmatch(cell) for cell in row) for row in rows]
    wide = [i for i, n in enumerate(filled) if n >= least]
    worded = [i for i in wide if any(cell.lower() not in _NOT_A_NUMBER for cell in rows[i])]
    first = next((i for i in wide if numeric[i]), len(rows))
    known = [i for i in worded if not numeric[i] and any(map(is_heading, rows[i]))]
    above = [i for i in worded if i < first]
    if not known and not above:
        # pandas numbers its columns from 0 unless told to write no header.
        counted = [str(i) for i in range(filled[0])]
        if len(counted) > 2 and [cell for cell in rows[0] if cell] == counted:
            return 0, 1
        return None, wide[0]
    header = max(known or above, key=lambda i: filled[i])
    return header, header + 1


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for i, name in enumerate(names):
        name = name or f"column{i + 1}"
        distinct[f"{name} ({i + 1})" if name in distinct else name] = None
    return list(distinct)
