"""The terminal: messages and progress, all on stderr so that stdout can carry JSON."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class _Voice:
    verbose: bool = True
    spell: Callable[[str], str] = str


_VOICES = [_Voice()]


@contextmanager
def speaking(**changes: Any) -> Iterator[None]:
    """While the block runs, print nothing unless `verbose`, and pass messages through `spell`.

    A message names a setting in backticks, as Python does. The command line spells it as an option.
    """
    _VOICES.append(voice := replace(_VOICES[-1], **changes))
    try:
        yield
    finally:
        _VOICES[:] = [other for other in _VOICES if other is not voice]


def console(*, stderr: bool = True) -> Console:
    quiet = not _VOICES[-1].verbose
    return Console(stderr=stderr, quiet=quiet, highlight=False, markup=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    """Users' text as they typed it: never markup, and never a terminal escape."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text)), style=style)


def spelled(text: object) -> str:
    return _VOICES[-1].spell(str(text))


def say(text: object, style: str = "") -> None:
    console().print(plain(spelled(text), style), soft_wrap=True)


def print_json(facts: Any) -> None:
    """One JSON object on stdout."""
    print(json.dumps(_spelled(facts), allow_nan=False, default=str))


def _spelled(value: Any, *, message: bool = False) -> Any:
    if isinstance(value, dict):
        keys = ("notes", "failed")
        return {k: _spelled(v, message=message or k in keys) for k, v in value.items()}
    if message and isinstance(value, list):
        return [_spelled(item, message=True) for item in value]
    return _VOICES[-1].spell(value) if message and isinstance(value, str) else value


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs; the block reports how much of `total` is complete."""
    terminal = console()
    shown = terminal.is_terminal and not terminal.quiet
    with Progress(console=terminal, transient=True, disable=not shown) as bar:
        task = bar.add_task(description, total=total)
        yield lambda completed: bar.update(task, completed=completed)
