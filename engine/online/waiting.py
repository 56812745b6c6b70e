"""Rows are predicted at once, but wait to be scored and learned until their artefacts are known."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ..streams import Array, Chunk

# Rows go on in multiples of this, which spares most pieces of a live session the work.
_BATCH = 8


class Waiting:
    """Passes masked rows on by their numbers alone, so that their arrival decides nothing.

    Args:
        delay: A row is surely masked, and predicted, once this many more have been taken.
        opening: The same for the first row of a run.

    Attributes:
        due: Before so many rows have been taken, no more are ready.
    """

    def __init__(self, delay: int, opening: int) -> None:
        self._delay, self._opening = delay, opening
        self._rows: deque[Chunk] = deque()
        self._predictions: deque[tuple[int, Array]] = deque()
        self._n_gone, self.due = 0, opening

    def add(self, chunks: Iterable[Chunk]) -> None:
        self._rows.extend(chunks)

    def predicted(self, row: int, predictions: Array) -> None:
        self._predictions.append((row, predictions))

    def ready(self, n_taken: int, *, ended: bool = False) -> Iterator[tuple[int, Chunk]]:
        """Once they are `due`, the rows whose wait is over, each with the number of its first."""
        stop = n_taken if ended else (n_taken - self._delay) // _BATCH * _BATCH
        self.due = stop + (self._opening if ended else self._delay + _BATCH)
        while (n := stop - self._n_gone) > 0:
            if n < len(rows := self._rows.popleft()):
                self._rows.appendleft(rows.cut(n, len(rows)))
                rows = rows.cut(0, n)
            self._n_gone += len(rows)
            yield self._n_gone - len(rows), rows

    def predictions(self, stop: int) -> Iterator[tuple[int, Array]]:
        """The predictions of rows before `stop` that have not been given yet."""
        parts: list[Array] = []
        first = end = 0
        while self._predictions and self._predictions[0][0] < stop:
            row, predictions = self._predictions.popleft()
            if row + len(predictions) > stop:
                self._predictions.appendleft((stop, predictions[stop - row :]))
            if parts and row != end:
                yield first, np.concatenate(parts)
                parts = []
            first, end = first if parts else row, row + len(predictions)
            parts.append(predictions[: stop - row])
        if parts:
            yield first, np.concatenate(parts)
