"""Decoded trials as the messages that show them. No Qt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ..engine.streams import Array, Stream
from .messages import Setup, Verdict, Vitals

if TYPE_CHECKING:
    from ..engine.decoding.scoreboard import Findings, Guess, Scoreboard


class Tally(NamedTuple):
    """All trials so far. The fields are those of `Scoreboard`, and of its `columns`."""

    classes: tuple[str, ...]
    edges: Array
    scores: Array
    truth: Array
    running: tuple[Array, Array, Array]
    confusion: Array


def tally(board: "Scoreboard") -> Tally:
    return Tally(board.classes, *board.columns(), board.truth, board.running(), board.confusion)


def trial_setup(mode: Literal["replay", "live", "result"], title: str, duration: float) -> Setup:
    rows = Stream("trials", 1, ("score",))
    return Setup(mode, title, rows, rows, np.zeros(1), duration=duration, trials=True)


def latest_verdict(board: "Scoreboard", guess: "Guess | None") -> Verdict:
    """The lamp is lit while the latest guess is right."""
    if guess is None:
        return Verdict("No trial decoded yet", "Each is decoded as its window ends.")
    own, right = board.summary(), guess.best == guess.label
    detail = "Right." if right else f"It was {guess.label}." if guess.scored else "Not scored."
    if own["n_tested"]:
        detail += (
            f" Balanced accuracy so far is {own['accuracy']:.1%}; chance is {own['chance']:.1%}."
        )
    return Verdict(guess.best, detail, right)


def findings_messages(findings: "Findings", title: str) -> Iterator[object]:
    yield trial_setup("result", title, 0.0)
    yield tally(findings.board)
    yield Verdict(findings.headline(), findings.verdict(), findings.above_chance)
    facts = [title, *(f"{each.design}: {each.accuracy:.1%}" for each in findings.evaluations)]
    yield Vitals(facts=(*facts, *findings.notes))
