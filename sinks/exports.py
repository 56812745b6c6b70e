"""Exported files: the check of their names, tables, and a result's scores as one."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.result import Result

if TYPE_CHECKING:
    from ..engine.models.estimators import Decoder, Encoder

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
COLUMNS = ("r", "r2", "p", "q", "peak_latency")


def check_file(path: Path | str, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """Refuse a name of the wrong kind, or one that is taken."""
    if Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or add --overwrite.")


def check_table(path: Path | str, overwrite: bool) -> None:
    check_file(path, tuple(_DELIMITERS), overwrite)


def write_scores(
    result: "Result | Encoder | Decoder", path: Path | str, *, overwrite: bool = False
) -> None:
    """Write a .csv or .tsv file with a row for each output; what is undefined stays empty."""
    check_table(path, overwrite)
    summary, path = Result.of(result).summary(), Path(path)
    columns = {key: summary[key] for key in COLUMNS}
    if len(summary["shares"]) > 1:
        columns |= {f"r2_{name}": share for name, share in summary["shares"].items()}
    write_table(
        path, ["channel", *columns], zip(summary["channels"], *columns.values(), strict=True)
    )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A .csv or .tsv file that spreadsheets open, in which text stays text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=_DELIMITERS[path.suffix.lower()]).writerows(
            [_as_text(cell) if isinstance(cell, str) else cell for cell in row]
            for row in chain([header], rows)
        )


def _as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from taking the label for a formula."""
    return f"'{label}" if label.lstrip().startswith(("=", "+", "-", "@")) else label
