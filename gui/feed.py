"""From a running model to the viewer's messages."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import numpy as np

from ..engine.fmri import is_fmri
from ..engine.online.engine import OnlineEngine
from ..engine.online.evidence import Score
from ..engine.online.progress import LiveModel, verdict
from ..engine.online.updates import State, Update
from ..engine.streams import Chunk, Events
from ..sinks.terminal.status import Status
from ..sources.live.pacing import Pacer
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
from .trials import latest_verdict, tally, trial_setup

if TYPE_CHECKING:
    from ..engine.decoding.live import TrialClassifier

_MOST_MARKS = 4000


class Feed:
    """The sink, which only queues; another thread calls `collect`. Uncollected rows are dropped.

    Args:
        status, pacer: Those of the model's session.

    Attributes:
        weights: The latest model's.
    """

    def __init__(
        self,
        model: LiveModel,
        status: Callable[[], Status],
        pacer: Pacer | None,
        title: str,
        duration: float,
        recording: str,
    ) -> None:
        mode = "replay" if pacer else "live"
        if isinstance(model, OnlineEngine):
            learner, lags = model.engine.learner, model.lags
            sides = (
                model.engine.frontend.response,
                learner.outputs if lags.backward else learner.inputs,
            )
            talkers = tuple(model.attention.talkers) if model.attention else ()
            self.setup = Setup(
                mode,
                title,
                *sides,
                lags.times,
                lags.backward,
                talkers,
                duration,
                None,
                model.realigned,
            )
        else:
            self.setup = trial_setup(mode, title, duration)
        self.pacer, self._model, self._status, self._recording = pacer, model, status, recording
        self.weights: Weights | None = None
        self._updates: deque[tuple[float, Update]] = deque()
        self._marks: deque[tuple[float, str]] = deque(maxlen=_MOST_MARKS)
        self._origin, self._capacity, self._n_guesses = 0.0, self.setup.capacity, -1
        self._state: State | None = None
        self._score: Score | None = None

    def __call__(self, news: object) -> None:
        if isinstance(news, Update):  # a classifier keeps its own guesses
            self._updates.append((self._origin, news))
            with suppress(IndexError):  # there is only one, or the other thread has just emptied it
                while self._updates[1][1].row <= news.row - self._capacity:
                    self._updates.popleft()

    def watch(self, _role: str, piece: Chunk | Events | None, origin: float) -> None:
        """Updates hold neither the events nor where their run began."""
        self._origin = origin
        if isinstance(piece, Events) and piece.labels:
            self._marks.extend(zip((piece.onsets + origin).tolist(), piece.labels, strict=True))

    def collect(self) -> Iterator[object]:
        """What has happened since the last call."""
        if isinstance(self._model, OnlineEngine):
            return self._predictions(self._model)
        return self._guesses(cast("TrialClassifier", self._model))

    def _guesses(self, classifier: "TrialClassifier") -> Iterator[object]:
        if (n := len(classifier.guesses)) != self._n_guesses:
            self._n_guesses, board = n, classifier.scoreboard()
            yield tally(board)
            yield latest_verdict(board, classifier.guesses[n - 1] if n else None)

    def _predictions(self, online: OnlineEngine) -> Iterator[object]:
        taken = _drain(self._updates)
        if marks := sorted(_drain(self._marks)):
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
        if (state := online.state) is not self._state:
            yield from self._standing(online, state)

    def _rows(self, taken: list[tuple[float, Update]]) -> Rows:
        times = np.concatenate([origin + update.times for origin, update in taken])
        keys = ("talkers" if self.setup.backward else "inputs", "targets", "predictions")
        parts = ([getattr(update, key) for _, update in taken] for key in keys)
        return Rows(times, *(np.concatenate(part, dtype=np.float32) for part in parts))

    def _standing(self, online: OnlineEngine, state: State) -> Iterator[object]:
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
                common = ~online.engine.labels.rare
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
        status, pacer = self._status(), self.pacer
        speed, paused = (pacer.speed, pacer.paused) if pacer else (1.0, False)
        age, *timing = status.timing
        lost = f"{status.lost:,.2f} s bad or lost" if status.lost else "Nothing lost"
        facts = ("Paused" if paused else age, *timing, lost, *status.progress.left_out)
        return Vitals(status.seconds, facts, status.alerts, self._recording, speed, paused)


def _drain(queue: deque) -> list:
    taken = []
    with suppress(IndexError):
        for _ in range(len(queue)):
            taken.append(queue.popleft())
    return taken
