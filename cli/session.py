"""The loop that replay, demo and live share: deliveries in, updates out to the sinks."""

import gc
import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Self

import numpy as np

from ..engine.online.engine import OnlineEngine
from ..engine.online.updates import Update
from ..engine.online.warmup import warm_up
from ..engine.pipeline import RESPONSE
from ..engine.result import Result
from ..engine.run import Delivery
from ..engine.streams import Chunk, Events
from ..sinks.status import Status, show_status, verdict
from .pacing import Pacer
from .refits import BackgroundRefitter

Sink = Callable[[Update], object]
# Given the session, opens a sink that lasts as long as the session does.
Attachment = Callable[["Session"], AbstractContextManager[Sink]]

_TIMED_PIECES = 1024


class Session:
    """Runs an engine in real time. Enter it before acquisition starts: that compiles its kernels.

    Args:
        sinks: Each gets every update, in the loop's thread, so it must be quick. One that raises
            is reported, and called again with the next update.
        attach: Sinks that need the session, or need closing. They are opened on entering.
        pacer: That of a replay, for attachments to steer. At infinite speed nothing is refitted
            in the background.
        origin: Gives LSL's clock at time 0 of a live run.
        background: Refit in another process. Otherwise the loop waits for each refit, and the
            run is deterministic.
        status: Show the terminal status while it runs.
        alerts: Gives the acquisition's current alerts. Like `behind`, any thread may call it.
        behind: Gives the age in seconds of the latest piece at its delivery.
    """

    def __init__(
        self,
        online: OnlineEngine,
        sinks: Sequence[Sink] = (),
        *,
        attach: Sequence[Attachment] = (),
        pacer: Pacer | None = None,
        origin: Callable[[], float] | None = None,
        background: bool = True,
        status: bool = False,
        alerts: Callable[[], Iterable[str]] = tuple,
        behind: Callable[[], float] = float,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.online, self.sinks, self.stopped = online, list(sinks), False
        self.pacer, self.origin, self._attach = pacer, origin, attach
        self._stop: Callable[[], object] | None = None
        # An attachment that needs the raw pieces adds a generator that passes each run through.
        self.taps: list[Callable[[Iterable[Delivery]], Iterable[Delivery]]] = []
        if pacer:
            background, behind = background and pacer.speed < math.inf, lambda: pacer.behind
        self._background, self._shown = background and not online.answers_at_once, status
        self._alerts, self._behind, self._clock = alerts, behind, clock
        self._failures: dict[int, str] = {}
        self._latencies, self._n_pieces = np.zeros(_TIMED_PIECES), 0
        self._arrived = clock()
        self._waiting = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.sinks += [stack.enter_context(attachment(self)) for attachment in self._attach]
            if self._background:
                self.online.refitter = refitter = BackgroundRefitter(self.online.engine.learner)
                stack.callback(refitter.close)
                warm_up(self.online)
                if not self.pacer:  # a replay loses nothing if its start competes for a core
                    refitter.wait_until_ready()
                gc.collect()
                gc.freeze()  # or a full collection would walk every imported module, for 50 ms
                stack.callback(gc.unfreeze)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self, runs: Iterable[Iterable[Delivery]], *, stop: Callable[[], object] | None = None
    ) -> None:
        """Take runs until they end, `stopped` is set, or Ctrl-C is pressed.

        Args:
            stop: Called at Ctrl-C to make the deliveries end, so that what they still hold is not
                lost. Without it, or at a second Ctrl-C, the loop ends after the present piece.
        """
        with ExitStack() as stack:
            if self._shown:
                names = self.online.engine.learner.outputs.ch_names
                stack.enter_context(show_status(self.status, names))
            self._stop = stop
            stack.enter_context(self._interruptible(stop))
            self._arrived = self._clock()
            for deliveries in runs:
                for tap in self.taps:
                    deliveries = tap(deliveries)
                try:
                    for delivery in self._until_stopped(deliveries):
                        self.push(*delivery)
                finally:
                    self._publish(self.online.end_run())
                if self.stopped:
                    break

    def stop(self) -> None:
        """End the run as Ctrl-C does. Any thread may call this."""
        if self._stop:
            self._stop()
        else:
            self.stopped = True
        if self.pacer:
            self.pacer.stopped = True

    def push(self, role: str, piece: Chunk | Events | None) -> None:
        """One turn of the loop."""
        began = self._clock()
        self._publish(self.online.push(role, piece))
        self._latencies[self._n_pieces % _TIMED_PIECES] = self._clock() - began
        self._n_pieces += 1
        if role == RESPONSE:
            self._arrived = began

    def status(self) -> Status:
        """Safe to call from any thread."""
        online, state = self.online, self.online.state
        latencies = np.sort(self._latencies[: max(self._n_pieces, 1)])
        median, worst = (float(latencies[int(q * len(latencies))]) for q in (0.5, 0.99))
        return Status(
            state,
            online.rows / online.design.sfreq,
            self._clock() - self._arrived + self._behind(),
            (median, worst),
            online.lookahead,
            (*state.alerts, *self._alerts(), *self._failures.copy().values()),
        )

    def result(self) -> Result:
        """What `fit` gives for the same data, with notes on the session. Ask before leaving it."""
        result = self.online.result()
        result.notes += self.notes()
        return result

    def notes(self) -> list[str]:
        state = self.online.state
        notes = [f"Sequential test: {verdict(state.score)}", *state.alerts]
        if self.stopped:
            notes.append(f"Stopped after {self.online.rows / self.online.design.sfreq:,.1f} s.")
        return [*notes, *self._failures.values()]

    def _publish(self, updates: list[Update]) -> None:
        for update in updates:
            for i, sink in enumerate(self.sinks):
                try:
                    sink(update)
                except Exception as error:
                    name = getattr(sink, "__name__", type(sink).__name__)
                    self._failures.setdefault(
                        i,
                        f"{name} failed, first at {update.times[-1]:.2f} s. "
                        f"{type(error).__name__}: {error}",
                    )

    def _until_stopped(self, deliveries: Iterable[Delivery]) -> Iterator[Delivery]:
        pieces = iter(deliveries)
        while not self.stopped:
            delivery = None
            with suppress(KeyboardInterrupt):
                self._waiting = True
                delivery = next(pieces, None)
                self._waiting = False
            if self._waiting:
                self._waiting, self.stopped = False, True
            if delivery is None:
                return
            yield delivery

    @contextmanager
    def _interruptible(self, stop: Callable[[], object] | None) -> Iterator[None]:
        """Ctrl-C may break off the wait for a piece, but never the work on one."""
        gentle = [stop] if stop else []

        def interrupt(*_: object) -> None:
            if gentle:
                gentle.pop()()
            elif not self.stopped:
                self.stopped = True
                if self._waiting:
                    raise KeyboardInterrupt

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)
                )
            yield
