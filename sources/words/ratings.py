"""Tables with a row of numbers for each word."""

import re
from math import isfinite

import numpy as np

from ...engine.streams import Array, listed
from ..tables.cells import Table
from ..tables.reader import Tabular, read_table

_WORD_HEADINGS = ("word", "words", "term", "token", "lemma", "concept", "noun")


def read_word_table(
    path: Tabular, *, decimal: str | None = None, encoding: str | None = None
) -> tuple[list[str], list[str], Array]:
    """The words, the numeric columns' names, and (n_words, n_columns) with NaN where blank."""
    table, words, names = _open(path, decimal, encoding)
    values = table.matrix(names)
    kept = np.isfinite(values).any(axis=1) & (words != "")
    return words[kept].tolist(), names, values[kept]


def read_ratings(
    path: Tabular,
    column: str | None = None,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
) -> dict[str, float]:
    """Each word's rating; words with a blank are left out.

    Args:
        path: A table or DataFrame with a column of words.
        column: By default the mean concreteness, or else the only numeric one.
        decimal, encoding: As for `open_recording`.

    Example:
        >>> import pandas as pd
        >>> from neurill.sources import read_ratings
        >>> read_ratings(pd.DataFrame({"word": ["cat", "idea"], "concreteness": [4.9, 1.6]}))
        {'cat': 4.9, 'idea': 1.6}
    """
    table, words, names = _open(path, decimal, encoding)
    wanted = re.escape(column.strip()) if column else r"conc(reteness)?(\W?m(ean)?)?"
    named = [name for name in table.names if re.fullmatch(wanted, name, re.IGNORECASE)]
    found = [name for name in named if name in names] or named
    if len(found := found if found or column else names) != 1:
        raise ValueError(f"Name the column of ratings in {table.path}, one of {listed(names)}.")
    ratings: dict[str, float] = {}
    for word, rating in zip(words.tolist(), table.numbers(found[0]).tolist(), strict=True):
        if word and isfinite(rating):
            ratings.setdefault(word, rating)
    if not ratings:
        raise ValueError(
            f"Column {found[0]!r} of {table.path} is empty. Fill it in, or name one of "
            f"{listed(names)}."
        )
    return ratings


def _open(
    path: Tabular, decimal: str | None, encoding: str | None
) -> tuple[Table, Array, list[str]]:
    """The table, each row's word, and the names of the numeric columns."""
    table = read_table(
        path, decimal=decimal, encoding=encoding, is_heading=lambda n: n.lower() in _WORD_HEADINGS
    )
    numeric = [name for name in table.names if table.is_mostly_numeric(name)]
    named = [name for name in table.names if name.lower() in _WORD_HEADINGS]
    key = next(iter(named or [name for name in table.names if name not in numeric]), None)
    if key is None or not (numeric := [name for name in numeric if name != key]):
        raise ValueError(
            f"{table.path} needs a column of words and columns of numbers. It has "
            f"{listed(table.names)}."
        )
    # Numbers to the left of the words count the rows.
    names = [name for name in table.names[table.names.index(key) :] if name in numeric] or numeric
    return table, table.text(key).to_numpy(), names
