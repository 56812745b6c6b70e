"""How well a frozen model predicts new data. The result of a run is a new fit, and cannot say."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from ..engine.models.basis import reciprocal
from ..engine.online.updates import Update
from ..engine.result import Result


class SavedScores:
    """Correlates each output with its predictions, over all the rows of a session."""

    def __init__(self) -> None:
        self._n_rows = 0

    def attach(self, _: object) -> "nullcontext[SavedScores]":
        """The `Attachment`. A replay that starts again is scored anew."""
        self._n_rows = 0
        return nullcontext(self)

    def __call__(self, update: Update) -> None:
        rows = np.stack([update.targets, update.predictions], dtype=float)
        if not self._n_rows:  # less the first row, an offset costs no precision
            self._first, self._sums = rows[:, :1].copy(), np.zeros((5, rows.shape[2]))
        y, p = rows - self._first
        self._sums += np.sum([y, p, y * y, p * p, y * p], axis=1)
        self._n_rows += len(y)

    def report(self, result: Result) -> dict[str, Any]:
        """Add a note to the result, and return what --json prints beside it."""
        if not self._n_rows:
            return {}
        y, p, yy, pp, yp = self._sums / self._n_rows
        spread = np.sqrt(np.maximum(yy - y**2, 0) * np.maximum(pp - p**2, 0))
        r, defined = (yp - y * p) * reciprocal(spread), spread > 0
        if defined.any():
            result.notes.append(
                f"The saved model's r on these data: mean {r[defined].mean():.3f}, best "
                f"{r[defined].max():.3f}. The other scores are those of a new fit to them."
            )
        return {"saved_r": [float(own) if ok else None for own, ok in zip(r, defined, strict=True)]}
