"""The live engine: each row is predicted, then scored, then learned."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..fmri.motion import MOTION
from ..fmri.recipe import motion_extras
from ..models.fit import Fit
from ..pipeline import RESPONSE, Pipeline
from ..result import Result
from ..run import Engine
from ..stages.backlog import Backlog
from ..streams import Array, Chunk, Events, Stream
from ..voxelwise.following import Follower
from ..voxelwise.learner import VoxelwiseLearner
from .attention import Attention, Decision, Listener
from .evidence import Scoreboard
from .prediction import Predictor
from .quality import ChannelWatch
from .succession import Succession
from .training import Refitter, Trainer
from .updates import Change, State, Update

_BLOCK_SECONDS = 1.0
_LEAST_BLOCK = 16
_LESSON_ROWS = 512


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
        realigned: Whether its updates hold the head's motion.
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
        motion = [] if attention else motion_extras(pipeline)
        self.engine = Engine(pipeline, streams, extras=[*self.extras, *motion])
        self.realigned = bool(motion)
        learner, front = self.engine.learner, self.engine.frontend
        self.design, n_outputs = learner.design, learner.outputs.n_channels
        sfreq = self.design.sfreq
        if front.features.n_channels != n_outputs * (1 + len(self.extras)) and attention:
            raise ValueError("Each talker needs as many channels as the decoder reconstructs.")
        self.refitter: Refitter = Trainer(learner)
        voxelwise = learner if isinstance(learner, VoxelwiseLearner) else None
        history = () if voxelwise else history  # it learns row by row, and needs no refits
        self._models = Succession(learner, start, frozen, history)
        self._repeating = history is not None
        block = max(round(_BLOCK_SECONDS * sfreq), learner.gap, _LEAST_BLOCK)
        self._board = Scoreboard(n_outputs, sfreq, block, half_life=learner.accumulator.half_life)
        self._follower: Follower | None = None
        if voxelwise and not frozen:
            saved_rows = start.n_rows if start else 0
            self._follower = Follower(voxelwise, self._models.gap, block, saved_rows)
        self._watch = ChannelWatch(front.inputs[RESPONSE])
        self._listener = Listener(attention, sfreq, n_outputs) if attention else None
        self._before, self._after = max(-self.design.first, 0), max(self.design.last, 0)
        self.lookahead = front.lookahead + self._after / sfreq
        self.rows = 0
        self.state = State(self._board.score, self._models.kernel)
        self._alerting: tuple[tuple[str, ...], str] = ((), "")
        self._predictor: Predictor | None = None
        n_brain, n_features = front.response.n_channels, front.features.n_channels
        n_motion = len(MOTION) * self.realigned
        n_own = n_features - n_outputs * len(self.extras) - n_motion
        sides = [slice(0, n_brain), slice(n_brain, n_brain + n_own)]
        self._x, self._y = sides if self.design.backward else sides[::-1]
        self._talkers = slice(n_brain + n_own, n_brain + n_features - n_motion)
        self._motion = slice(self._talkers.stop, n_brain + n_features)
        self._nuisance = slice(n_brain + n_features, None)
        self._n_unlearned = 0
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
        # Voxels in and around the head differ too much for a sensor's faults to apply.
        if role == RESPONSE and isinstance(piece, Chunk) and not self.inputs[RESPONSE].grid:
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
        n = len(rows.times)
        if (rows.segment, rows.start) == self._position:
            self._data.append(rows.data)
            self._times.append(rows.times)
        else:
            self._teach()
            self._data, self._times = Backlog(rows.data, self.rows), Backlog(rows.times, self.rows)
        self._keep(rows, n)
        self._position, self.rows = (rows.segment, rows.start + n), self.rows + n
        stop = self.rows - self._times.start - self._after
        return [self._predict(rows.segment, stop)] if stop > self._before else []

    def _keep(self, rows: Chunk, n: int) -> None:
        """Fill the next lesson row by row, so that handing it over takes no time."""
        if not (done := self._n_unlearned):
            room = _LESSON_ROWS - self.rows % _LESSON_ROWS
            self._lesson = (
                np.empty((room, rows.data.shape[1]), rows.data.dtype),
                np.empty(room),
                rows,
            )
        data, times, _ = self._lesson
        data[done : done + n], times[done : done + n] = rows.data, rows.times
        self._n_unlearned += n

    def _predict(self, segment: int, stop: int) -> Update:
        """Predict the rows held, from the first whose past is complete up to `stop`."""
        kernel, held, first = self._models.kernel, self._data.rows, self._before
        row, own = self._times.start + first, held[first:stop].copy()
        times, y, talkers = (
            self._times.rows[first:stop].copy(),
            own[:, self._y],
            own[:, self._talkers],
        )
        decisions: list[Decision] = []
        window = held[first + self.design.first : stop + self.design.last]
        if kernel is None:
            predictions = np.full(y.shape, np.nan)
        else:
            if self._predictor is None or self._predictor.kernel is not kernel:
                self._predictor = Predictor(kernel)
            predictions = self._predictor(window, self._x.start, row)
        if self._follower:
            predictions = self._follower(window[:, self._x], y, own[:, self._nuisance], predictions)
            skipped = int(np.isnan(predictions[:, 0]).sum())
            self._board.push(predictions[skipped:], y[skipped:], row + skipped)
            self._follower.show(self._board.score.r)
        elif kernel is not None:
            decisions = self._judge(row, times, predictions, y, talkers)
        self._data.drop_before(self.rows - first - self._after)
        self._times.drop_before(self._data.start)
        self._refresh(decisions[-1] if decisions else None)
        x, motion, made = own[:, self._x], own[:, self._motion], tuple(decisions)
        return Update(row, segment, times, x, y, predictions, talkers, made, self.state, motion)

    def _judge(
        self, row: int, times: Array, predictions: Array, targets: Array, talkers: Array
    ) -> list[Decision]:
        if self._models.filters is not None:
            self._board.filters = self._models.filters
        self._board.push(predictions, targets, row)
        return self._listener.push(times, predictions, talkers) if self._listener else []

    def _refresh(self, decision: Decision | None = None) -> None:
        state, models, score = self.state, self._models, self._board.score
        kernel, shown, alerts = models.kernel, None, self._watch.alerts
        if self._follower and self._follower.kernel:
            kernel, shown = self._follower.kernel, self._follower.shown
            alerts += self._follower.alerts
        alerts, error = alerting = alerts, models.error
        same = state.score is score and state.kernel is kernel
        if decision or not same or alerting != self._alerting:
            self._alerting = alerting
            alerts += (f"The last refit failed. {error}",) if error else ()
            since = models.history[-1].row if models.history else 0
            self.state = State(score, kernel, since, alerts, decision or state.decision, shown)

    def _teach(self) -> None:
        if n := self._n_unlearned:
            self._n_unlearned, (data, times, first) = 0, self._lesson
            rows = Chunk(data[:n], first.start, times[:n], np.ones(n, bool), first.segment)
            self.refitter.learn(self.engine.lesson(rows))
