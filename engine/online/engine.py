"""The live engine: each row is predicted, then scored, then learned."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..models.fit import Fit
from ..pipeline import RESPONSE, Pipeline
from ..result import Result
from ..run import Engine
from ..stages.backlog import Backlog
from ..streams import Array, Chunk, Events, Stream
from .attention import Attention, Decision, Listener
from .evidence import Scoreboard
from .quality import ChannelWatch
from .succession import Succession
from .training import Refitter, Trainer
from .updates import Change, State, Update

_BLOCK_SECONDS = 1.0
_LEAST_BLOCK = 16
_LESSON_ROWS = 256


class OnlineEngine:
    """Runs a pipeline on streams and predicts as it goes, whatever the size of the pieces.

    A row is predicted as soon as its whole lag window has arrived.

    Args:
        streams: By role, as for `Engine`.
        start: A saved model that predicts from the first row, and is blended with later refits.
        frozen: Predict with `start` alone.
        history: That of an earlier session on the same data, whose predictions are to be repeated.
        attention: Also decide who is attended.

    Attributes:
        engine: The front end and the learner.
        refitter: Where it learns. By default in the caller's thread, which is deterministic;
            replace it before the first push to learn elsewhere.
        lookahead: Seconds of later data that a prediction waits for.
        rows: How many rows it has taken.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        streams: Mapping[str, Stream],
        *,
        start: Fit | None = None,
        frozen: bool = False,
        history: Iterable[Change] | None = None,
        attention: Attention | None = None,
    ) -> None:
        self.attention = attention
        self.extras = attention.features(pipeline, streams) if attention else []
        self.engine = Engine(pipeline, streams, extras=self.extras)
        learner, front = self.engine.learner, self.engine.frontend
        self.design, n_outputs = learner.design, learner.outputs.n_channels
        sfreq = self.design.sfreq
        if front.features.n_channels != n_outputs * (1 + len(self.extras)) and attention:
            raise ValueError("Each talker needs as many channels as the decoder reconstructs.")
        self.refitter: Refitter = Trainer(learner)
        self._models = Succession(learner, start, frozen, history)
        self._repeating = history is not None
        block = max(round(_BLOCK_SECONDS * sfreq), learner.gap, _LEAST_BLOCK)
        self._board = Scoreboard(n_outputs, sfreq, block, half_life=learner.accumulator.half_life)
        self._watch = ChannelWatch(front.inputs[RESPONSE])
        self._listener = Listener(attention, sfreq, n_outputs) if attention else None
        self._before, self._after = max(-self.design.first, 0), max(self.design.last, 0)
        self.lookahead = front.lookahead + self._after / sfreq
        self.rows = 0
        self.state = State(self._board.score, self._models.kernel)
        self._alerting: tuple[tuple[str, ...], str] = ((), "")
        self._unlearned: list[Chunk] = []
        self._position: tuple[int, int] | None = None

    @property
    def inputs(self) -> dict[str, Stream]:
        """The streams to push, with the channels to push."""
        return self.engine.frontend.inputs

    @property
    def history(self) -> list[Change]:
        """Two integers for each model that has predicted."""
        return self._models.history

    @property
    def answers_at_once(self) -> bool:
        """Whether it must keep its own `refitter`, to repeat a history."""
        return self._repeating

    def push(self, role: str, piece: Chunk | Events | None) -> list[Update]:
        """Take the next piece of a stream, or None once it has ended."""
        rows = self.engine.frontend.push(role, piece)
        if role == RESPONSE and isinstance(piece, Chunk):
            self._watch.push(piece)
        return self._take(rows)

    def end_run(self) -> list[Update]:
        return self._take(self.engine.frontend.flush())

    def result(self) -> Result:
        """The model and scores that `Engine` gives for the same data."""
        self._teach()
        self.engine.learner.accumulator = self.refitter.finish()
        self.engine.model.expire()
        return self.engine.result()

    def _take(self, chunks: list[Chunk]) -> list[Update]:
        """Cut the rows wherever something is scheduled, so that their arrival decides nothing."""
        updates, models = [], self._models
        for chunk in chunks:
            done = 0
            while done < len(chunk):
                change = models.advance(self.refitter, self.rows - self._after) + self._after
                lesson = (self.rows // _LESSON_ROWS + 1) * _LESSON_ROWS
                n = int(min(len(chunk) - done, min(change, models.due, lesson) - self.rows))
                updates += self._step(chunk if n == len(chunk) else chunk.cut(done, done + n))
                done += n
                if self.rows in (lesson, models.due):
                    self._teach()
                if self.rows == models.due:
                    models.request(self.refitter)
        self._refresh()
        return updates

    def _step(self, rows: Chunk) -> list[Update]:
        x, y, _ = self.engine.sides(rows)
        columns = (rows.times, x, y, self.engine.extras(rows))
        if (rows.segment, rows.start) == self._position:
            for backlog, column in zip(self._recent, columns, strict=True):
                backlog.append(column)
        else:
            self._teach()
            self._recent = [Backlog(column, self.rows) for column in columns]
        self._position, self.rows = (rows.segment, rows.stop), self.rows + len(rows)
        self._unlearned.append(rows)
        return [self._predict(rows.segment)] if len(self._recent[0]) > self._span else []

    @property
    def _span(self) -> int:
        return self._before + self._after

    def _predict(self, segment: int) -> Update:
        kernel, held = self._models.kernel, [backlog.rows for backlog in self._recent]
        row, stop = self._recent[0].start + self._before, len(held[0]) - self._after
        times, x, y, talkers = (column[self._before : stop].copy() for column in held)
        decisions: list[Decision] = []
        if kernel is None:
            predictions = np.full(y.shape, np.nan)
        else:
            window = held[1][self._before + self.design.first : stop + self.design.last]
            predictions = kernel.apply(window)
            decisions = self._judge(row, times, predictions, y, talkers)
        for backlog in self._recent:
            backlog.drop_before(self.rows - self._span)
        self._refresh(decisions[-1] if decisions else None)
        return Update(row, segment, times, x, y, predictions, talkers, (*decisions,), self.state)

    def _judge(
        self, row: int, times: Array, predictions: Array, targets: Array, talkers: Array
    ) -> list[Decision]:
        if self._models.filters is not None:
            self._board.filters = self._models.filters
        self._board.push(predictions, targets, row)
        return self._listener.push(times, predictions, talkers) if self._listener else []

    def _refresh(self, decision: Decision | None = None) -> None:
        state, models, score = self.state, self._models, self._board.score
        alerts, error = alerting = self._watch.alerts, models.error
        same = state.score is score and state.kernel is models.kernel
        if decision or not same or alerting != self._alerting:
            self._alerting = alerting
            alerts += (f"The last refit failed. {error}",) if error else ()
            since = models.history[-1].row if models.history else 0
            self.state = State(score, models.kernel, since, alerts, decision or state.decision)

    def _teach(self) -> None:
        if parts := self._unlearned:
            self._unlearned = []
            joined = {
                key: np.concatenate([getattr(part, key) for part in parts])
                for key in ("data", "times", "valid")
            }
            self.refitter.learn(self.engine.lesson(replace(parts[0], **joined)))
