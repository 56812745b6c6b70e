"""Decoding trials in real time, and showing them in the viewer."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...engine.decoding.live import TrialClassifier
from ...engine.decoding.scoreboard import Guess
from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.streams import Chunk, Events, Stream
from ...gui.messages import Vitals, Weights
from ...gui.trials import latest_verdict, tally, trial_setup
from ...sinks.terminal.guesses import GuessOutlets
from ...sources.live.pacing import Pacer
from .loop import Attachment, Loop


class TrialSession(Loop[Guess]):
    """Gives each guess to the sinks as soon as its trial's window is complete.

    Args:
        stimulus: The stream of events.
        sinks, attach, pacer, origin, alerts: See `Loop`.

    Attributes:
        latency: The seconds spent on the piece that completed the latest trial.
    """

    def __init__(
        self,
        decoder: TrialClassifier,
        stimulus: Stream,
        sinks: Sequence[Callable[[Guess], object]] = (),
        *,
        attach: Sequence[Attachment] = (),
        pacer: Pacer | None = None,
        origin: Callable[[], float] | None = None,
        alerts: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        inputs = {STIMULUS: stimulus, RESPONSE: decoder.trials.source}
        super().__init__(inputs, sinks, attach=attach, pacer=pacer, origin=origin, alerts=alerts)
        self.decoder, self.latency = decoder, 0.0

    def push(self, role: str, piece: Chunk | Events | None) -> None:
        began = time.perf_counter()
        if guesses := self.decoder.push(role, piece):
            self.latency = time.perf_counter() - began
            self._publish(guesses)

    def feed(self, title: str, duration: float, recording: str) -> "TrialFeed":
        return TrialFeed(self, title, duration, recording)

    def outlets(self, lsl: Any) -> GuessOutlets:
        return GuessOutlets(lsl, self.decoder.classes, self.origin)

    def notes(self) -> list[str]:
        stopped = [f"Stopped after {self.decoder.position:,.1f} s."] * self.stopped
        return [*self.decoder.trials.notes(), *stopped, *self._failures.values()]

    def _end_run(self) -> None:
        self._publish(self.decoder.end_run())

    def _time_of(self, news: Guess) -> float:
        return news.time


class TrialFeed:
    """The viewer's messages about a session, which another thread collects."""

    weights: Weights | None = None

    def __init__(self, session: TrialSession, title: str, duration: float, recording: str) -> None:
        mode = "replay" if session.pacer else "live"
        self.setup = trial_setup(mode, title, duration)
        self._session, self._recording, self._n_sent = session, recording, -1

    def __call__(self, guess: Guess) -> None:
        """The decoder keeps its guesses, so there is nothing to queue."""

    def collect(self) -> Iterator[object]:
        decoder = self._session.decoder
        if (n := len(decoder.guesses)) != self._n_sent:
            self._n_sent, board = n, decoder.scoreboard()
            yield tally(board)
            yield latest_verdict(board, decoder.guesses[n - 1] if n else None)

    def vitals(self) -> Vitals:
        session, pacer = self._session, self._session.pacer
        decoder, paused = session.decoder, bool(pacer and pacer.paused)
        facts = (
            "Paused" if paused else f"{len(decoder.guesses):,} trials",
            f"Latency {1e3 * session.latency:,.1f} ms",
            f"{n:,} events left out" if (n := decoder.trials.n_dropped) else "Nothing lost",
        )
        speed = pacer.speed if pacer else 1.0
        return Vitals(decoder.position, facts, session.alerts(), self._recording, speed, paused)
