"""From a session's updates to the viewer's messages."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from ..engine.fmri import is_fmri
from ..engine.online.evidence import Score
from ..engine.online.updates import State, Update
from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.run import Delivery
from ..engine.streams import Chunk, Events
from ..sinks.terminal.status import verdict
from ..workflows.live.session import Session
from .messages import (
    Artefact,
    Attended,
    Marks,
    Motion,
    Rows,
    ScorePoint,
    Setup,
    Standing,
    Verdict,
    Vitals,
    Weights,
)

_MOST_MARKS = 4000


class Feed:
    """The sink, which only queues; another thread calls `collect`. Uncollected rows are dropped.

    Attributes:
        weights: The latest model's.
    """

    def __init__(self, session: Session, title: str, duration: float, recording: str) -> None:
        online, front = session.online, session.online.engine.frontend
        learner, backward = online.engine.learner, online.lags.backward
        self.setup = Setup(
            "replay" if session.pacer else "live",
            title,
            front.response,
            learner.outputs if backward else learner.inputs,
            online.lags.times,
            backward,
            tuple(online.attention.talkers) if online.attention else (),
            duration,
            realigned=online.realigned,
        )
        self.weights: Weights | None = None
        self._session, self._recording, self._capacity = session, recording, self.setup.capacity
        self._updates: deque[tuple[float, Update]] = deque()
        self._marks: deque[tuple[float, str]] = deque(maxlen=_MOST_MARKS)
        self._sfreq = online.inputs[RESPONSE].sfreq
        self._origin = self._end = self._skipped = 0.0
        self._state: State | None = None
        self._score: Score | None = None

    def __call__(self, update: Update) -> None:
        self._updates.append((self._origin, update))
        with suppress(IndexError):  # there is only one, or the other thread has just emptied it
            while self._updates[1][1].row <= update.row - self._capacity:
                self._updates.popleft()

    def watch(self, deliveries: Iterable[Delivery]) -> Iterator[Delivery]:
        """One run's pieces, unchanged. Updates hold neither its events nor its gaps."""
        self._origin = self._session.pacer.position if self._session.pacer else 0.0
        last: Chunk | None = None
        for role, piece in deliveries:
            if role == STIMULUS and isinstance(piece, Events) and piece.labels:
                onsets = (piece.onsets + self._origin).tolist()
                self._marks.extend(zip(onsets, piece.labels, strict=True))
            elif role == RESPONSE and isinstance(piece, Chunk) and len(piece):
                if last and last.segment == piece.segment:
                    self._skipped += piece.start - last.stop
                last, self._end = piece, self._origin + piece.times[-1]
            yield role, piece

    def collect(self) -> Iterator[object]:
        """What has happened since the last call."""
        taken = _drain(self._updates)
        if marks := _drain(self._marks):
            yield Marks([time for time, _ in marks], [label for _, label in marks])
        if taken:
            yield (rows := self._rows(taken))
            if self.setup.realigned:
                yield Motion(rows.times, np.concatenate([u.motion[:, -1] for _, u in taken]))
        for origin, update in taken:
            yield from (Artefact(origin + times, masked) for times, masked in update.left_out)
            for each in update.decisions:
                talker = self.setup.talkers.index(each.talker)
                yield Attended(origin + each.time, talker, each.confidence, each.r)
            if (score := update.state.score) is not self._score:
                self._score = score
                yield ScorePoint(score.seconds, score.r.astype("f4"), score.chance.astype("f4"))
        if (state := self._session.online.state) is not self._state:
            yield from self._news(state)

    def _rows(self, taken: list[tuple[float, Update]]) -> Rows:
        times = np.concatenate([origin + update.times for origin, update in taken])
        keys = ("talkers" if self.setup.backward else "inputs", "targets", "predictions")
        parts = ([getattr(update, key) for _, update in taken] for key in keys)
        return Rows(times, *(np.concatenate(part, dtype=np.float32) for part in parts))

    def _news(self, state: State) -> Iterator[object]:
        before, self._state, score = self._state, state, state.score
        if state.kernel is None:
            needed = (
                "a few dozen volumes" if is_fmri(self.setup.brain) else "several seconds of data"
            )
            yield Verdict("Learning the first model", f"It needs {needed}.")
            return
        if before is None or state.kernel is not before.kernel:
            coef = state.kernel.coef.swapaxes(0, 1) if self.setup.backward else state.kernel.coef
            name = "Weight"
            if state.response is not None:
                common = ~self._session.online.engine.labels.rare
                coef, name = state.response * common[:, None], "Response"
            channels = np.arange(len(coef)) if state.shown is None else state.shown
            self.weights = Weights(channels, coef, name)
        yield Standing(score.r, score.responsive)
        if score.detected is None:
            yield Verdict("No response yet", f"The sequential test stands at p = {score.p:.2f}.")
        else:
            detail = verdict(state).replace("Response detected", "The sequential test passed")
            yield Verdict("Response detected", detail, good=True)

    def vitals(self) -> Vitals:
        status, pacer = self._session.status(), self._session.pacer
        paused, (median, worst) = bool(pacer and pacer.paused), status.latency
        lost = (self._skipped + self._session.online.engine.frontend.n_invalid) / self._sfreq
        facts = (
            "Paused" if paused else f"Data age {1e3 * status.age:,.0f} ms",
            f"Latency {1e3 * median:.2f} ms (p99 {1e3 * worst:.2f})",
            f"Look-ahead {1e3 * status.lookahead:,.0f} ms",
            f"{lost:,.2f} s bad or lost" if lost else "Nothing lost",
        )
        if seconds := self._session.online.artefacts.seconds:
            facts += (f"{seconds:,.1f} s of artefacts left out",)
        speed = pacer.speed if pacer else 1.0
        return Vitals(float(self._end), facts, status.alerts, self._recording, speed, paused)


def _drain(queue: deque) -> list:
    taken = []
    with suppress(IndexError):
        for _ in range(len(queue)):
            taken.append(queue.popleft())
    return taken
