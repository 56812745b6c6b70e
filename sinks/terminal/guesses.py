"""Decoded trials in the terminal and over LSL."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from rich.table import Table

from ...engine.decoding.scoreboard import Guess
from ...engine.streams import Array, Stream
from ..live.outlet import Outlet
from . import console, plain, say

GUESSES, SCORES = "neurill-guesses", "neurill-class-scores"
_SHOWN, _MOST_COLUMNS, _MOST_CHANNELS = 5, 16, 1000


def show_guess(guess: Guess) -> None:
    right = guess.best == guess.label
    mark = "?" if not guess.scored else "✓" if right else "✗"
    scores = ", ".join(f"{name} ({s:.2f})" for name, s in islice(guess.scores.items(), _SHOWN))
    say(f"{guess.time:8.1f} s  {mark} was {guess.label}; scores {scores}", "green" * right)


def show_confusion(classes: Sequence[str], counts: Array) -> None:
    """Print it, unless it is empty or too wide."""
    if counts.any() and len(classes) <= _MOST_COLUMNS:
        table = Table("True class", *map(str, range(1, len(classes) + 1)), box=None)
        for i, (name, row) in enumerate(zip(classes, counts, strict=True), 1):
            table.add_row(*map(plain, [f"{i} {name}", *row]))
        console().print(table)


class GuessOutlets:
    """A sink that publishes the best class as a marker and, if the classes are known, the scores.

    Args:
        lsl: pylsl, as `load_lsl` returns it.
        origin: Gives LSL's clock at time 0, so that a guess is stamped with its window's end.
            Without it, the stamp is the present.
    """

    def __init__(
        self, lsl: Any, classes: Sequence[str], origin: Callable[[], float] | None = None
    ) -> None:
        self._clock, self._origin, self._scores = lsl.local_clock, origin, None
        self._best = Outlet(lsl, Stream(GUESSES, 0, (), kind="events"), type="Guesses")
        if 0 < len(classes) <= _MOST_CHANNELS:
            stream = Stream(SCORES, 1, tuple(classes))
            self._scores = Outlet(lsl, stream, type="Scores", regular=False)
        self.names = [GUESSES, *[SCORES] * bool(self._scores)]

    def __call__(self, guess: Guess) -> None:
        stamps = np.array([self._origin() + guess.time if self._origin else self._clock()])
        self._best.mark([guess.best], stamps)
        if outlet := self._scores:
            row = [guess.scores.get(name, np.nan) for name in outlet.stream.ch_names]
            outlet.push(np.array([row]), stamps)
