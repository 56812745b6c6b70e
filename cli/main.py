"""The `neurill` command."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from inspect import BoundArguments
from typing import Any

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from ..sinks.terminal import say, speaking
from ..workflows.decoding.settings import categories
from ..workflows.errors import explained
from .commands import demo, fit, live, replay
from .importing import import_files
from .info import info
from .play import play
from .report import report
from .startup import tune_process
from .view import view
from .words import words

_WITH_RESPONSES = ("fit", "replay", "live", "categories")


def _version() -> str:
    from importlib.metadata import version

    return version("neurill")


app = App(
    name="neurill",
    help="Fit encoding and decoding models of MEG, EEG and fMRI while the data arrive.",
    version=_version,
    help_format="markdown",
    default_parameter=Parameter(negative=""),
)
_COMMANDS = [demo, fit, replay, live, categories, words, view, report, play, import_files, info]
for rank, command in enumerate(_COMMANDS):
    app.command(command, name=command.__name__.removesuffix("_files"), sort_key=rank)


def parse(arguments: Sequence[str] | None) -> tuple[Callable[..., Any], BoundArguments]:
    """The command and its options. A mistake raises ValueError, like any other bad input."""
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    except UnusedCliTokensError as error:
        words, (name, *_) = " ".join(error.unused_tokens or ()), error.command_chain or [""]
        raise ValueError(
            f"No option takes {words!r}. `neurill {name} --help` lists them"
            + ("; files follow --response and --stimulus." if name in _WITH_RESPONSES else ".")
        ) from None
    except CycloptsError as error:
        raise ValueError(str(error)) from None
    bound.apply_defaults()
    return command, bound


def run(arguments: Sequence[str] | None) -> None:
    command, bound = parse(arguments)
    command(*bound.args, **bound.kwargs)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. NEURILL_DEBUG=1 shows the traceback of an error."""
    if arguments is None:
        tune_process()
    with speaking(spell=as_options):
        try:
            run(arguments)
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return 130
        except Exception as error:
            say(f"Error: {explained(error)}", "red")
            return 1
    return 0


def as_options(message: str) -> str:
    """A message names settings as Python does: `n_bands`, `reject=0` or `realign=False`."""

    def option(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        if f"--{name}" not in _options():
            return match[0]
        return {None: f"--{name}", "True": f"--{name}", "False": f"--no-{name}"}.get(
            value, f"--{name} {value}"
        )

    return re.sub(r"`(\w+)(?:=([^`]*))?`", option, message)


@cache
def _options() -> set[str]:
    return {
        name
        for c in app
        if c[0] != "-"
        for a in app[c].assemble_argument_collection()
        for name in a.names
    }
