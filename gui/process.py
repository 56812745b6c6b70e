"""The viewer's own process. Messages come on stdin and requests leave on stdout.

Both are private pipes to the neurill that started it. Windows that outlive it close.
"""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from queue import Queue
from threading import Thread

import psutil

from .display import advice
from .messages import Request

_QUEUED = 256
_UNSEEN = ("offscreen", "minimal")


def _read(inbox: Queue[object]) -> None:
    """A full inbox stops the reading, so a frozen window takes no more memory."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(sys.stdin.buffer))
    os._exit(0)


def main() -> None:
    requests = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    inbox: Queue[object] = Queue(_QUEUED)
    Thread(target=_read, args=(inbox,), daemon=True).start()
    try:
        from .application import start_qt
        from .window import Window
    except ImportError as error:
        print(advice(str(error)), file=sys.stderr, flush=True)
        os._exit(1)

    def receive() -> Iterator[object]:
        return (inbox.get() for _ in range(inbox.qsize()))

    def send(request: Request) -> None:
        with suppress(OSError):
            requests.write(pickle.dumps(tuple(request)))

    application = start_qt()
    window = Window(receive, send)
    window.show()
    application.processEvents()
    send(Request("ready", application.platformName() not in _UNSEEN))
    with suppress(psutil.AccessDenied):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    application.exec()
    os._exit(0)  # an orderly exit would wait for the thread that holds stdin


if __name__ == "__main__":
    main()
