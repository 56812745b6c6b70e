"""Decoded trials in the terminal."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from ...engine.streams import Array
from . import console, plain

if TYPE_CHECKING:
    from ...engine.decoding.scoreboard import Guess

_SHOWN, _MOST_COLUMNS = 5, 16


def guess_line(guess: "Guess") -> Text:
    right = guess.best == guess.label
    mark = "?" if not guess.scored else "✓" if right else "✗"
    scores = ", ".join(f"{name} ({s:.2f})" for name, s in islice(guess.scores.items(), _SHOWN))
    line = f"{guess.time:8.1f} s  {mark} was {guess.label}; scores {scores}"
    return plain(line, "green" if right else "")


def show_confusion(classes: Sequence[str], counts: Array) -> None:
    """Print it, unless it is empty or too wide."""
    if counts.any() and len(classes) <= _MOST_COLUMNS:
        table = Table("True class", *map(str, range(1, len(classes) + 1)), box=None)
        for i, (name, row) in enumerate(zip(classes, counts, strict=True), 1):
            table.add_row(*map(plain, [f"{i} {name}", *row]))
        console().print(table)
