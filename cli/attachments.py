"""The sinks that options add to a session, whichever command runs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..sinks.terminal import say
from .options import Online
from .session import Attachment, Session, Sink
from .viewer import Viewer


def attachments(online: Online, viewer: Viewer) -> list[Attachment]:
    return [viewer.attach, *[_outlets] * online.outlet]


@contextmanager
def _outlets(session: Session) -> Iterator[Sink]:
    from ..sinks.broadcast import Broadcast
    from ..sources.liblsl import load_lsl

    engine = session.online
    talkers = engine.attention.talkers if engine.attention else ()
    lsl = load_lsl(local=True)  # a live run has loaded it already, with the user's settings
    broadcast = Broadcast(lsl, engine.engine.learner.outputs, talkers, origin=session.origin)
    say(f"Publishing {', '.join(f'lsl:{name}' for name in broadcast.names)}")
    yield broadcast
