"""The recent rows of a stream, kept contiguous for kernels that look back."""

import numpy as np

from ..streams import Array


class Backlog:
    """A queue of rows. Appending costs the new rows only, on average, and dropping is free.

    Attributes:
        start: The index, in the stream, of the oldest row held.
    """

    def __init__(self, rows: Array, start: int = 0) -> None:
        self._store = np.array(rows, order="C")
        self._head, self._tail = 0, len(rows)
        self.start = start

    def __len__(self) -> int:
        return self._tail - self._head

    @property
    def stop(self) -> int:
        return self.start + len(self)

    @property
    def rows(self) -> Array:
        """A read-only view, good until the next `append`."""
        view = self._store[self._head : self._tail]
        view.flags.writeable = False
        return view

    def append(self, rows: Array) -> None:
        if self._tail + len(rows) > len(self._store):
            self._make_room(len(rows))
        self._store[self._tail : self._tail + len(rows)] = rows
        self._tail += len(rows)

    def drop_before(self, index: int) -> None:
        count = min(max(index - self.start, 0), len(self))
        self._head += count
        self.start += count

    def _make_room(self, count: int) -> None:
        held = self.rows
        if 2 * len(held) + count > len(self._store):
            self._store = np.empty((3 * len(held) + count, *held.shape[1:]), held.dtype)
        self._store[: len(held)] = held
        self._head, self._tail = 0, len(held)
