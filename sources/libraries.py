"""What other libraries say about a file, in words that serve on the command line."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST = 300  # letters
_MOST = 5  # notes for one file
_PYTHON = re.compile(
    r"\w=(True|False|None|['\"])|\w\(\)|`|\bmne\.|https?://|\b(raw|info)[.\[]\w|reader function"
)
# These can quote the patient's fields, or concern only how MNE likes files to be named.
_WITHHELD = re.compile(r"patient|subject|birth|naming convention", re.I)
_PACKAGE = re.compile(r"(?:No module named '|pip install )([\w-]+)")
_ONE_AT_A_TIME = threading.RLock()  # the handling of warnings belongs to the whole process


def plainly(message: object) -> str:
    """On one line, without the sentences that only help a programmer."""
    sentences = re.split(r"(?<=[.!?]) ", " ".join(str(message).split()))
    return " ".join(own for own in sentences if not _PYTHON.search(own))[:_LONGEST].rstrip(".")


def missing_package(error: Exception) -> str | None:
    """The optional package whose absence caused this error, if that is what did."""
    found = _PACKAGE.search(str(error))
    return found[1] if found else None


@contextmanager
def warnings_as_notes(path: Path) -> Iterator[list[str]]:
    """A list that holds, after the block, the warnings that libraries raised or logged in it."""
    notes: list[str] = []
    texts: list[str] = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: texts.append(record.getMessage())
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        logging.getLogger().addHandler(handler)
        try:
            yield notes
        finally:
            logging.getLogger().removeHandler(handler)
    texts += [str(own.message) for own in caught if own.category in (UserWarning, RuntimeWarning)]
    folder = f"{path.absolute().parent}{os.sep}"  # it often names a person
    said = (plainly(text.replace(folder, "")) for text in texts if not _WITHHELD.search(text))
    said = [*dict.fromkeys(filter(None, said))]
    notes += [f"While reading {path.name}: {text}." for text in said[:_MOST]]
    if len(said) > _MOST:
        notes.append(f"{path.name} gave {len(said) - _MOST:,} more warnings.")
