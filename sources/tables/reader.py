"""The one table reader. Separators, titles, headers and totals are settled here."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...engine.streams import Array
from ..base import existing, reading
from ..limits import MOST_CELLS, MOST_COLUMNS, MOST_TABLE_BYTES, check_count, check_zip
from ..text import open_text, plain_text
from .cells import MISSING, NOT_A_NUMBER, NUMBER, Table, evident_decimal

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
# Before 3.1, pandas reads only a number's first 17 digits, and counts leading zeros among them.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_COMMENT = re.compile(r'"?[#%](?!N/A|[A-Z/0]+[!?])')  # but not Excel's errors, such as #REF!
_BIDS = re.compile(r"(events|channels|_stim|_physio)\.tsv(\.gz)?$", re.IGNORECASE)

Recogniser = Callable[[str], bool]
Tabular = Path | str | pd.DataFrame


def read_table(
    path: Tabular,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    is_heading: Recogniser = lambda _: False,
    is_datum: Recogniser = lambda _: False,
) -> Table:
    """Read delimited text, the first sheet with any content of an .xlsx file, or a DataFrame.

    Args:
        decimal: "." or ",", needed only where the numbers themselves leave it open.
        encoding: That of text which is not UTF-8.
        is_heading: Recognises a column's name, to tell the header from a title above it.
        is_datum: Recognises text that, like a number, never stands in a header.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal={decimal!r}` must be '.' or ','.")
    if isinstance(path, pd.DataFrame | pd.Series):
        return _without_total(_from_frame(pd.DataFrame(path), decimal))
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"A table is a path or a pandas DataFrame, not {type(path).__name__}.")
    path = existing(path)
    workbook = path.suffix.lower() == ".xlsx"
    text = _workbook_text(path) if workbook else _text(path, encoding)
    check_count(path, text.count("\n"), MOST_CELLS, "lines")
    # BIDS prescribes tabs and points. They are guessed only in a file that evidently has others.
    bids = _BIDS.search(path.name)
    tabbed = workbook or (bids and re.match(r".*\t", text))
    with reading(path, "a table"):
        lines, separator = _regular_lines(text, "\t" if tabbed else "", is_heading)
        width = max(map(str.count, lines, repeat(separator))) + 1
        check_count(path, width, MOST_COLUMNS, "columns")
        check_count(path, width * len(lines), MOST_CELLS, "cells")

        def cells(row: int) -> list[str]:
            own = next(csv.reader([lines[row]], delimiter=separator))
            return [cell.strip() for cell in own] + [""] * (width - len(own))

        filled = (i for i in range(len(lines)) if any(cells(i)))
        places = list(islice(filled, np.clip(_SAMPLE_CELLS // width, 12, _SAMPLE_ROWS)))
        if not (rows := [*map(cells, places)]):
            raise ValueError("it is empty")
        header, first = _find_header(rows, is_heading, is_datum)
        start = places[first] if header is None else places[header] + 1
        names = [""] * width if header is None else rows[header]
        times = [i for i, name in enumerate(names) if name.lower() in ("onset", "duration")]
        if bids and {*"".join(row[i] for row in rows for i in times)} & {".", ","} == {"."}:
            decimal = decimal or "."
        parse = partial(_parse_lines, lines[start:], separator, width)
        texts = cache(partial(parse, set(range(width)), "."))
        sample = {cell for row in rows[first:] for cell in row}
        mark = decimal or evident_decimal(sample)
        # Commas further down may yet show that the points part thousands.
        unsure = mark is None and any("." in cell for cell in sample)
        worded = {i for i, cell in enumerate(rows[-1]) if unsure or _is_word(cell)}
        columns = parse(worded, mark or ".")

    blank = np.array([np.isnan(c) if c.dtype == float else c == "" for c in columns])
    # Files that were joined repeat their header.
    kept = ~blank.all(axis=0) & (columns[-1] != (names[-1] or None))
    for i in np.flatnonzero(~kept).tolist():  # a row of n/a is a sample too
        kept[i] = any(row := cells(start + i)) and row != names
    used = [i for i in range(width) if not blank[i].all() or any(row[i] for row in rows)]
    named = _distinct(names, used)
    table = Table(
        path,
        {name: columns[i] for name, i in named.items()},
        cache(lambda: {name: texts()[i] for name, i in named.items()}),
        start + 1 + np.arange(len(kept)),
        header is not None,
        decimal,
        "\n".join(text[:10_000].split("\n")[:start]),
    )
    return _without_total(table.rows(kept))


def _from_frame(frame: Any, decimal: str | None) -> Table:
    """Its index is a column too, if that has a name or holds text."""
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    names = [str(name).strip() if has_header else "" for name in frame.columns]
    series = [frame.iloc[:, i] for i in range(len(names))]
    if any(frame.index.names) or frame.index.inferred_type == "string":
        names = [str(name or "") for name in frame.index.names] + names
        series = [own for _, own in frame.index.to_frame().items()] + series
    series = [own.dt.total_seconds() if own.dtype.kind == "m" else own for own in series]
    named = {name: series[i] for name, i in _distinct(names, range(len(names))).items()}

    def text(own: Any) -> Array:
        cells = zip(own.tolist(), own.isna().tolist(), strict=True)
        return np.array(["" if blank else str(cell).strip() for cell, blank in cells], object)

    return Table(
        Path("DataFrame"),
        {
            name: np.array(own.astype(float)) if own.dtype.kind in "fiu" else text(own)
            for name, own in named.items()
        },
        cache(lambda: {name: text(own) for name, own in named.items()}),
        1 + np.arange(len(frame)),
        has_header or any(names),
        decimal,
    )


def _distinct(names: list[str], used: Iterable[int]) -> dict[str, int]:
    """The columns in use, each under a name of its own."""
    named: dict[str, int] = {}
    for number, i in enumerate(used, 1):
        name = names[i] or f"column{number}"
        named[f"{name} ({number})" if name in named else name] = i
    return named


def _is_word(cell: str) -> bool:
    return cell.lower() not in NOT_A_NUMBER and not NUMBER.fullmatch(cell)


def _without_total(table: Table) -> Table:
    """A last row is a summary only if it is called a total and holds the sums of the others."""
    last = [c[-1] for c in table.columns.values() if c.dtype != float and len(c) > 2]
    if not any(map(_TOTAL.fullmatch, last)):
        return table
    numbers = [table.numbers(name) for name in table.names if table.is_numeric(name)]
    pairs = [(c[-1], np.nansum(c[:-1])) for c in numbers if np.isfinite(c[-1])]
    adds_up = pairs and np.allclose(*zip(*pairs, strict=True), rtol=1e-3, atol=5e-3)
    return table.rows(np.arange(len(table)) < len(table) - 1) if adds_up else table


def _workbook_text(path: Path) -> str:
    with reading(path, "an Excel workbook"):
        check_zip(path, MOST_TABLE_BYTES)
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheet: Any = next((sheet for sheet in sheets.values() if not sheet.empty), pd.DataFrame())
    cells = sheet.mask(sheet.isna(), "").map(lambda cell: re.sub(r"[\t\r\n]+", " ", str(cell)))
    return cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _text(path: Path, encoding: str | None) -> str:
    with open_text(path, "a table", encoding, MOST_TABLE_BYTES) as file:
        if "\0" in (text := file.read()):
            raise UnicodeError
    # Presentation's log goes on with further tables, which repeat its events.
    logged = re.match(r"(?i)\W*scenario -", text)
    return re.split(r'(?i)\n[" ]*event type\b(?!.*ttime)', text)[0] if logged else text


def _parse_lines(
    lines: list[str], separator: str, width: int, worded: set[int], decimal: str
) -> list[Array]:
    """Each column as floats, or as text if it is among the `worded` or is not plain numbers."""
    numbered = separator.join(map(str, range(width)))  # gives ragged rows one width
    blanks = {i: MISSING for i in range(width) if i not in worded}
    frame = pd.read_csv(
        io.BytesIO("\n".join([numbered, *lines, ""]).encode()),
        sep=separator,
        decimal=decimal,
        dtype=(dict.fromkeys(worded, object) if blanks else object) if worded else None,
        na_values=blanks if worded else MISSING,
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT,
    )
    numeric = np.array([dtype.kind in "fi" for dtype in frame.dtypes])
    if slips := set(np.flatnonzero(~numeric).tolist()) - worded:
        return _parse_lines(lines, separator, width, worded | slips, decimal)
    numbers = iter(frame.loc[:, numeric].to_numpy(float).T)
    words: Any = iter(np.frompyfunc(str.strip, 1, 1)(frame.loc[:, ~numeric].to_numpy(object).T))
    return [next(numbers if plain else words) for plain in numeric]


def _regular_lines(text: str, separator: str, is_heading: Recogniser) -> tuple[list[str], str]:
    """Lines that a strict parser reads as they were meant, and their separator."""
    uncommented = (m[0] for m in re.finditer(r"(?m)^.*\S.*", text) if not _COMMENT.match(m[0]))
    sample = list(islice(uncommented, _SAMPLE_ROWS)) or [""]
    separator = separator or _separator(sample)
    lines = (text := plain_text(text)).removesuffix("\n").split("\n")
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    if "#" in text or "%" in text:
        _blank_comments(lines, separator, is_heading)
    if '"' in text:
        _join_broken_cells(lines, separator, sample)
        lines = [_escape_quotes(line, separator) if '"' in line else line for line in lines]
    return lines, separator


def _blank_comments(lines: list[str], separator: str, is_heading: Recogniser) -> None:
    """Spare a header that is written as a comment, as NumPy does, and a row labelled like "#1"."""
    rows = [i for i, line in enumerate(lines) if line and not _COMMENT.match(line)] or [0]
    first, last = ([c.strip(' "') for c in lines[i].split(separator)] for i in (rows[0], rows[-1]))
    for i in [i for i, line in enumerate(lines) if _COMMENT.match(line)]:
        own = (bare := re.sub(r"^[#%]+ +", "", lines[i])).split(separator)
        fits, numbered = len(own) == len(first), any(NUMBER.fullmatch(c.strip()) for c in own)
        if i < rows[0] and not any(lines[i + 1 : rows[0]]) and not numbered:
            prose = len(own) < 2 or not own[1] or (separator == " " and any(map(str.islower, own)))
            heads = any(map(NUMBER.fullmatch, first)) and (any(map(is_heading, own)) or not prose)
            lines[i] = bare if fits and heads else ""
        elif not (numbered and _is_word(last[0]) and lines[i].count(separator) + 1 == len(last)):
            lines[i] = ""


def _separator(lines: list[str]) -> str:
    """The first candidate that splits most lines. One column gets a tab, which splits none."""
    tail = [line[:1000] for line in lines[len(lines) // 2 :]]
    single = [bool(re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line)) for line in lines]
    header = lines[max(single.index(True) - 1, 0)] if any(single) else lines[0]
    if "," not in header and all(single[len(lines) // 2 :]):  # a column with decimal commas
        return "\t"
    number = rf"{NUMBER.pattern}(?<!,)"  # between spaced numbers, commas are decimal ones
    spaced = all(re.fullmatch(rf"\s*{number}(\s+{number})+\s*", line) for line in tail)
    for separator in "\t;| " if spaced else "\t;|, ":
        rows = [next(csv.reader([line.strip(" ")], delimiter=separator)) for line in tail]
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            return separator
    return next((separator for separator in "\t;," if separator in lines[0]), "\t")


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
    if not known and first < len(rows) - 1 and not NUMBER.fullmatch(rows[first][0]):
        # A header may name columns 0, 1, 2. It shows by a heading that has numbers below it.
        pairs = zip(rows[first], rows[first + 1], strict=True)
        known = [first] * any(is_heading(cell) and NUMBER.fullmatch(below) for cell, below in pairs)
    above = [i for i in worded if i < first]
    if not known and not above:
        # A header like 0, 1, 2, as pandas writes, perhaps after a column of names.
        named = not rows[0][0] or is_heading(rows[0][0])
        own = [cell for cell in rows[0][named:] if cell]
        counts = [[*map(str, range(start, start + len(own)))] for start in (0, named)]
        return (0, 1) if len(own) + named > 2 and own in counts else (None, wide[0])
    header = max(known or above, key=lambda i: filled[i])
    return header, header + 1
