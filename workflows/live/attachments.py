"""The sinks that options add to a session, whichever command runs it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...gui.viewer import Viewer
from ...sinks.terminal import say
from ..settings import Online
from .loop import Attachment, Loop


def attachments(online: Online, viewer: Viewer) -> list[Attachment]:
    return [viewer.attach, *[_outlets] * online.outlet]


@contextmanager
def _outlets(session: Loop) -> Iterator[Callable[[Any], object]]:
    from ...sources.live.liblsl import load_lsl

    # A live run has loaded it already, with the user's settings.
    outlets = session.outlets(load_lsl(local=True))
    say(f"Publishing {', '.join(f'lsl:{name}' for name in outlets.names)}")
    yield outlets
