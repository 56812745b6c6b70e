"""A session's predictions, scores and decisions as LSL streams."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine.online.updates import Update
from ...engine.streams import Stream
from .outlet import Outlet

PREDICTIONS, SCORES, ATTENTION = "neurill-predictions", "neurill-scores", "neurill-attention"


class Broadcast:
    """A sink that publishes each update.

    Args:
        lsl: pylsl, as `load_lsl` returns it.
        outputs: What the model predicts.
        origin: Gives LSL's clock at time 0, so that a row has the stamp of the sample that it
            predicts. Without it, an update's last row is stamped with the present.
    """

    def __init__(
        self,
        lsl: Any,
        outputs: Stream,
        talkers: Sequence[str] = (),
        *,
        origin: Callable[[], float] | None = None,
    ) -> None:
        self.names = [PREDICTIONS, SCORES, *[ATTENTION] * bool(talkers)]
        self._clock, self._origin, self._talkers, self._seconds = (
            lsl.local_clock,
            origin,
            talkers,
            0,
        )
        self._predictions = Outlet(lsl, replace(outputs, name=PREDICTIONS), type="Predictions")
        columns = ("p", *(f"r {name}" for name in outputs.ch_names))
        self._scores = Outlet(lsl, Stream(SCORES, 1, columns), type="Scores", regular=False)
        if talkers:
            stream = Stream(ATTENTION, 1, ("talker", "confidence", *(f"r {t}" for t in talkers)))
            self._decisions = Outlet(lsl, stream, type="Attention", regular=False)

    def __call__(self, update: Update) -> None:
        if update.state.kernel is None:
            return
        origin = self._origin() if self._origin else self._clock() - update.times[-1]
        stamps, score = update.times + origin, update.state.score
        self._predictions.push(update.predictions, stamps)
        if score.seconds != self._seconds:
            self._seconds = score.seconds
            self._scores.push(np.append(score.p, score.r)[None], stamps[-1:])
        for decision in update.decisions:
            row = [self._talkers.index(decision.talker), decision.confidence, *decision.r]
            self._decisions.push(np.array([row]), np.array([decision.time + origin]))
