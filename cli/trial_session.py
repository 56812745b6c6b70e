"""Decoding trials in real time, and showing them in the viewer."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..engine.decoding.live import TrialDecoder
from ..engine.decoding.scoreboard import Guess, Scoreboard
from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.streams import Chunk, Events, Stream
from ..gui.messages import Vitals, Weights
from ..gui.trials import latest_verdict, tally, trial_setup
from ..sources.runs import Run
from .loop import Loop
from .pacing import Pacer


class TrialSession(Loop[Guess]):
    """Gives each guess to the sinks as soon as its trial's window is complete.

    Args:
        alerts: Gives the acquisition's current alerts. Any thread may call it.

    Attributes:
        latency: The seconds spent on the piece that completed the latest trial.
    """

    def __init__(
        self,
        decoder: TrialDecoder,
        sinks: Sequence[Callable[[Guess], object]] = (),
        *,
        pacer: Pacer | None = None,
        alerts: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        super().__init__(sinks, pacer)
        self.decoder, self._alerts, self.latency = decoder, alerts, 0.0

    def inputs(self, stimulus: Stream) -> dict[str, Stream]:
        """What must be delivered."""
        return {STIMULUS: stimulus, RESPONSE: self.decoder.trials.source}

    def replay(self, runs: Sequence[Run]) -> None:
        pacer = self.pacer or Pacer(math.inf)
        each = ((run, self.inputs(run.sources[STIMULUS].stream)) for run in runs)
        self.run(pacer.pace(run.deliveries(own, seconds=pacer.piece)) for run, own in each)

    def push(self, role: str, piece: Chunk | Events | None) -> None:
        began = time.perf_counter()
        if guesses := self.decoder.push(role, piece):
            self.latency = time.perf_counter() - began
            self._publish(guesses)

    def alerts(self) -> tuple[str, ...]:
        return (*self._alerts(), *self._failures.copy().values())

    def notes(self) -> list[str]:
        stopped = [f"Stopped after {self.decoder.position:,.1f} s."] * self.stopped
        return [*self.decoder.trials.notes(), *stopped, *self._failures.values()]

    def _end_run(self) -> None:
        self._publish(self.decoder.end_run())

    def _time_of(self, news: Guess) -> float:
        return news.time


def replay_trials(
    runs: Sequence[Run],
    decoder: TrialDecoder,
    *,
    speed: float = 1.0,
    sinks: Sequence[Callable[[Guess], object]] = (),
) -> Scoreboard:
    """Decode finished recordings as if they were live. `math.inf` never waits."""
    session = TrialSession(decoder, sinks, pacer=Pacer(speed))
    session.replay(runs)
    for alert in session.alerts():
        warnings.warn(alert, stacklevel=2)
    return decoder.scoreboard()


class TrialFeed:
    """The viewer's messages about a session, which another thread collects."""

    weights: Weights | None = None

    def __init__(self, session: TrialSession, title: str, duration: float, recording: str) -> None:
        mode = "replay" if session.pacer else "live"
        self.setup = trial_setup(mode, title, duration)
        self._session, self._recording, self._n_sent = session, recording, -1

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
