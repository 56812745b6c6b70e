"""Tables with a row of numbers for each word."""

import re
from math import isfinite
from pathlib import Path

import numpy as np

from ..engine.streams import Array, listed
from .tables import read_table

_WORD_HEADINGS = ("word", "words", "term", "token", "lemma", "concept", "noun")


def read_word_table(
    path: Path | str, *, decimal: str | None = None
) -> tuple[list[str], list[str], Array]:
    """The words, the numeric columns' names, and (n_words, n_columns) with NaN where blank."""
    table = read_table(path, decimal=decimal, is_heading=lambda n: n.lower() in _WORD_HEADINGS)
    numeric = [name for name in table.names if table.is_mostly_numeric(name)]
    named = [name for name in table.names if name.lower() in _WORD_HEADINGS]
    key = next(iter(named or [name for name in table.names if name not in numeric]), None)
    if key is None or not (numeric := [name for name in numeric if name != key]):
        raise ValueError(
            f"{path} needs a column of words and columns of numbers. It has {listed(table.names)}."
        )
    # Numbers to the left of the words count the rows.
    names = [name for name in table.names[table.names.index(key) :] if name in numeric] or numeric
    words, values = table.text(key).to_numpy(), table.matrix(names)
    kept = np.isfinite(values).any(axis=1) & (words != "")
    return words[kept].tolist(), names, values[kept]


def read_ratings(
    path: Path | str, column: str | None = None, *, decimal: str | None = None
) -> dict[str, float]:
    """Each word's rating; words with a blank are left out.

    Args:
        column: By default the only numeric one, or else the mean concreteness.
    """
    words, names, values = read_word_table(path, decimal=decimal)
    wanted = re.escape(column.strip()) if column else r"conc(reteness)?(\W?m(ean)?)?"
    found = [name for name in names if re.fullmatch(wanted, name, re.IGNORECASE)]
    if len(found := found if found or column else names) != 1:
        raise ValueError(f"Name the column of ratings in {path}, one of {listed(names)}.")
    rated = zip(words, values[:, names.index(found[0])].tolist(), strict=True)
    ratings: dict[str, float] = {}
    for word, rating in rated:
        if isfinite(rating):
            ratings.setdefault(word, rating)
    return ratings
