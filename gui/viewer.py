"""The viewer of a run, as its command sees it: another process, which may stall or vanish.

Two threads serve the private pipes, so the engine never waits for either.
"""

import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from threading import Event, Thread
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

from ..sinks.terminal import say
from .display import has_display
from .messages import Request, Standing, Verdict, Weights

if TYPE_CHECKING:
    from ..engine.results.result import Result
    from ..engine.run import Delivery
    from ..sources.live.pacing import Pacer
    from ..workflows.live.loop import Loop
    from ..workflows.live.trial_session import TrialFeed
    from .feed import Feed

Outcome = TypeVar("Outcome")

_TICK_SECONDS = 0.04
_TICKS_PER_VITALS = 5
_START_SECONDS = 20.0
_REFIT_SECONDS = 3.0


class _Rewind(Exception):
    """Ends a replay that has to start again."""


class Viewer:
    """Enter it first, so that the window opens while the engine is still being imported.

    Args:
        wanted: Without it, or without a display, every method still works and shows nothing.
        hurry: Finish a replay at full speed once its window has gone.

    Attributes:
        title, duration, recording: Set them before the session begins.
    """

    def __init__(self, *, wanted: bool = True, hurry: bool = True) -> None:
        self.title, self.duration, self.recording = "", 0.0, ""
        self.process: subprocess.Popen[bytes] | None = None
        self._wanted, self._hurry = wanted, hurry
        self._settled, self._gone, self._visible = Event(), Event(), False
        self._session: Loop | None = None
        self._ticks: Iterator[Iterable[object]] = iter(())
        self._channel, self._rewind_to = 0, None
        self._threads: list[Thread] = []

    def __enter__(self) -> Self:
        if self._wanted and has_display():
            self._launch()
        elif self._wanted:
            say("There is no display, so the status stays in the terminal.", "yellow")
        return self

    def _launch(self) -> None:
        from . import __name__ as gui

        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        debugging = os.environ.get("NEURILL_DEBUG")
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{gui}.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if debugging else self._complaints,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C ends the run, and the window then shows its result
        )
        for serve, pipe in [(self._send, process.stdin), (self._receive, process.stdout)]:
            self._threads.append(Thread(target=serve, args=(pipe,), daemon=True))
            self._threads[-1].start()

    def __exit__(self, *_: object) -> None:
        if self.process:
            self._gone.set()
            self.process.kill()
            self.process.wait()
            for thread in self._threads:
                thread.join()
            self._complaints.close()

    def is_seen(self) -> bool:
        """Whether a window is on somebody's screen. This waits for it to start, or fail to."""
        if self.process:
            self._settled.wait(_START_SECONDS)
        return self._visible and not self._gone.is_set()

    @contextmanager
    def attach(self, session: "Loop") -> Iterator[Callable[[Any], object]]:
        """The `Attachment` that shows a session, and lets the window steer it."""
        if self.process is None:
            yield lambda _: None
            return
        feed = session.feed(self.title, self.duration, self.recording)
        session.taps.append(partial(self._steered, session))
        self._session, self._ticks = session, self._running(feed)
        if self._gone.is_set() and self._visible:
            self._release(session)
        try:
            yield feed
        finally:
            self._session = None

    def replay(self, run: "Callable[[Pacer], Outcome]", speed: float) -> Outcome:
        """Run a replay, and start it anew at each seek backwards: a model cannot unlearn."""
        from ..sources.live.pacing import Pacer

        pacer = Pacer(speed)
        while True:
            try:
                return run(pacer)
            except _Rewind:
                before, pacer = pacer, Pacer(pacer.speed)
                pacer.paused, pacer.skip_to = before.paused, self._rewind_to or 0.0
                self._rewind_to = None

    def finish(self, result: "Result", *, wait: bool) -> None:
        from .results import result_messages

        self.keep(lambda: result_messages(result, self.title), wait=wait)

    def keep(self, messages: Callable[[], Iterable[object]], *, wait: bool) -> None:
        """With `wait`, show a finished run until the window is closed."""
        if self.is_seen() and wait:
            self._ticks = self._finished(list(messages()))
            say("Close the window, or press Ctrl-C, to leave.")
            with suppress(KeyboardInterrupt):
                while not self._gone.wait(0.2):
                    pass

    def _steered(self, session: "Loop", deliveries: "Iterable[Delivery]") -> "Iterator[Delivery]":
        """A replay that leaps ahead also waits for its refits, or it would outrun them all."""
        pacer = session.pacer
        for delivery in deliveries:
            if pacer and (pacer.position < pacer.skip_to or pacer.speed == math.inf):
                session.await_refit(_REFIT_SECONDS)
            yield delivery
        if self._rewind_to is not None:
            raise _Rewind

    def _running(self, feed: "Feed | TrialFeed") -> Iterator[Iterable[object]]:
        yield [feed.setup]
        session = self._session
        for tick in count():
            over = self._session is not session
            messages = [*feed.collect(), *filter(None, [feed.weights])]
            if over:
                messages.append(feed.vitals()._replace(facts=(), recording=""))
            elif tick % _TICKS_PER_VITALS == 0:
                messages.append(feed.vitals())
            yield messages
            if over:
                back = self._rewind_to is not None
                yield [Verdict("Going back" if back else "Fitting the final model")]
                return

    def _finished(self, messages: list[object]) -> Iterator[Iterable[object]]:
        yield messages
        weights = [message for message in messages if isinstance(message, Weights)]
        while True:
            yield weights

    def _send(self, pipe: IO[bytes]) -> None:
        """Weights are offered at each tick, and sent if the window lacks the chosen channel's."""
        whole = sent = standing = None
        with suppress(OSError), pipe:
            while not self._gone.wait(_TICK_SECONDS):
                for message in next(self._ticks, ()):
                    if isinstance(message, Standing):
                        standing = message
                    elif isinstance(message, Weights):
                        chosen = min(self._channel, len(message.channels) - 1)
                        if not standing or (message is whole and sent and chosen in sent.channels):
                            continue
                        whole = message
                        sent = message = whole.within_reason(standing.r, chosen)
                    pickle.dump(message, pipe, protocol=5)
                pipe.flush()

    def _receive(self, pipe: IO[bytes]) -> None:
        with suppress(EOFError, pickle.UnpicklingError), pipe:
            while True:
                self._obey(pickle.load(pipe))
        if not self._gone.is_set():
            self._gone.set()
            if not self._settled.is_set():
                self._complaints.seek(0)
                cause = self._complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
                cause = cause or "The viewer ended as it started."
                say(f"{cause} The status stays in the terminal.", "yellow")
            elif session := self._session:
                self._release(session)
        self._settled.set()

    def _release(self, session: "Loop") -> None:
        """Losing the window never ends a run, nor leaves it paused."""
        if (pacer := session.pacer) is None:
            say("The window has closed. The recording goes on until Ctrl-C.", "yellow")
            return
        pacer.paused, pacer.speed = False, math.inf if self._hurry else pacer.speed
        pace = "at full speed" if self._hurry else "here"
        say(f"The window has closed. The replay finishes {pace}; Ctrl-C ends it now.", "yellow")

    def _obey(self, request: Request) -> None:
        session = self._session
        pacer = session and session.pacer
        match request:
            case ("ready", visible):
                self._visible = bool(visible)
                self._settled.set()
            case ("channel", channel):
                self._channel = int(channel)
            case ("stop", _) if session:
                session.stop()
            case ("pause", paused) if pacer:
                pacer.paused = bool(paused)
            case ("speed", speed) if pacer:
                pacer.speed = speed
            case ("seek", seconds) if pacer and seconds >= pacer.position:
                pacer.skip_to = seconds
            case ("seek", seconds) if pacer:
                self._rewind_to, pacer.stopped = seconds, True
