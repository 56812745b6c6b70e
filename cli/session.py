"""A model of continuous data in real time, for replay, demo and live."""

import gc
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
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
from .loop import Loop
from .pacing import Pacer
from .refits import BackgroundRefitter

Sink = Callable[[Update], object]
# Given the session, opens a sink that lasts as long as the session does.
Attachment = Callable[["Session"], AbstractContextManager[Sink]]

_TIMED_PIECES = 1024


class Session(Loop[Update]):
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
        super().__init__(sinks, pacer)
        self.online, self.origin, self._attach = online, origin, attach
        if pacer:
            background, behind = background and pacer.speed < math.inf, lambda: pacer.behind
        self._background, self._shown = background and not online.answers_at_once, status
        self._alerts, self._behind, self._clock = alerts, behind, clock
        self._latencies, self._n_pieces = np.zeros(_TIMED_PIECES), 0
        self._arrived = clock()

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
        with ExitStack() as stack:
            if self._shown:
                names = self.online.engine.learner.outputs.ch_names
                stack.enter_context(show_status(self.status, names))
            self._arrived = self._clock()
            super().run(runs, stop=stop)

    def await_refit(self, seconds: float) -> None:
        if isinstance(refitter := self.online.refitter, BackgroundRefitter):
            refitter.wait_for_answer(seconds)

    def push(self, role: str, piece: Chunk | Events | None) -> None:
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

    def _end_run(self) -> None:
        self._publish(self.online.end_run())

    def _time_of(self, news: Update) -> float:
        return news.times[-1]
