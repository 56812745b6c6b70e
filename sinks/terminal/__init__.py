"""The terminal: messages and progress, all on stderr so that stdout can carry JSON."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def console(*, stderr: bool = True) -> Console:
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    """Users' text as they typed it: never markup, and never a terminal escape."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text)), style=style)


def say(text: object, style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs; the block reports how much of `total` is complete."""
    terminal = console()
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        yield lambda completed: bar.update(task, completed=completed)
