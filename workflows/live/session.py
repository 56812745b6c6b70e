"""A model of continuous data in real time, for replay, demo and live."""

import gc
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from ...engine.online.engine import OnlineEngine
from ...engine.online.updates import Update
from ...engine.online.warmup import warm_up
from ...engine.pipeline import RESPONSE
from ...engine.run import Delivery
from ...engine.streams import Chunk, Events
from ...sinks.terminal.status import Status, show_status, verdict
from ...sources.live.pacing import Pacer
from .loop import Attachment, Loop
from .refits import BackgroundRefitter

if TYPE_CHECKING:
    from ...gui.feed import Feed
    from ...sinks.live.broadcast import Broadcast

Sink = Callable[[Update], object]

_TIMED_PIECES = 1024


class Session(Loop[Update]):
    """Runs an engine in real time. Enter it before acquisition starts: that compiles its kernels.

    Args:
        sinks, attach, pacer, origin, alerts: See `Loop`.
        background: Refit in another process, unless the pacer's speed is infinite. Otherwise the
            loop waits for each refit, and the run is deterministic.
        status: Show the terminal status while it runs.
        behind: Gives the age in seconds of the latest piece at its delivery, to any thread.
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
    ) -> None:
        super().__init__(
            online.inputs, sinks, attach=attach, pacer=pacer, origin=origin, alerts=alerts
        )
        self.online = online
        if pacer:
            background, behind = background and pacer.speed < math.inf, lambda: pacer.behind
        self._background, self._shown = background and not online.answers_at_once, status
        self._behind = behind
        self._latencies, self._n_pieces = np.zeros(_TIMED_PIECES), 0
        self._arrived = time.perf_counter()

    def _start(self, stack: ExitStack) -> None:
        if not self._background:
            return
        self.online.refitter = refitter = BackgroundRefitter(self.online.engine.learner)
        stack.callback(refitter.close)
        warm_up(self.online)
        if not self.pacer:  # a replay loses nothing if its start competes for a core
            refitter.wait_until_ready()
        gc.collect()
        gc.freeze()  # or a full collection would walk every imported module, for 50 ms
        stack.callback(gc.unfreeze)

    def feed(self, title: str, duration: float, recording: str) -> "Feed":
        from ...gui.feed import Feed

        feed = Feed(self, title, duration, recording)
        self.taps.append(feed.watch)
        return feed

    def outlets(self, lsl: Any) -> "Broadcast":
        from ...sinks.live.broadcast import Broadcast

        talkers = self.online.attention.talkers if self.online.attention else ()
        return Broadcast(lsl, self.online.engine.learner.outputs, talkers, origin=self.origin)

    def run(
        self, runs: Iterable[Iterable[Delivery]], *, stop: Callable[[], object] | None = None
    ) -> None:
        with ExitStack() as stack:
            if self._shown:
                names = self.online.engine.learner.outputs.ch_names
                stack.enter_context(show_status(self.status, names))
            self._arrived = time.perf_counter()
            super().run(runs, stop=stop)

    def await_refit(self, seconds: float) -> None:
        if isinstance(refitter := self.online.refitter, BackgroundRefitter):
            refitter.wait_for_answer(seconds)

    def push(self, role: str, piece: Chunk | Events | None) -> None:
        began = time.perf_counter()
        self._publish(self.online.push(role, piece))
        self._latencies[self._n_pieces % _TIMED_PIECES] = time.perf_counter() - began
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
            online.rows / online.lags.sfreq,
            time.perf_counter() - self._arrived + self._behind(),
            (median, worst),
            online.lookahead,
            (*state.alerts, *self.alerts(), *self._starvation()),
        )

    def _starvation(self) -> list[str]:
        """Why no row has come of the samples so far, as when one channel sends only NaN."""
        front = self.online.engine.frontend
        starved = not self.online.rows and front.n_invalid > self.inputs[RESPONSE].sfreq
        return front.notes() if starved else []

    def notes(self) -> list[str]:
        state = self.online.state
        notes = [f"Sequential test: {verdict(state)}", *state.alerts]
        if self.stopped:
            notes.append(f"Stopped after {self.online.rows / self.online.lags.sfreq:,.1f} s.")
        return [*notes, *self._failures.values()]

    def _end_run(self) -> None:
        self._publish(self.online.end_run())

    def _time_of(self, news: Update) -> float:
        return news.times[-1]
