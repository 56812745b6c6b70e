"""The recent rows of a stream, kept contiguous for kernels that look back."""

import numpy as np

from ..streams import Array


class Backlog:
    """A queue of rows. Appending costs the new rows only, on average, and dropping is free.

    Attributes:
        start: The index, in the stream, of the oldest row held.
    """

    def __init__(self, rows: Array, start: int = 0) -> None:
        self._keep(np.array(rows, order="C"))
        self._head, self._tail = 0, len(rows)
        self.start = start

    def __len__(self) -> int:
        return self._tail - self._head

    @property
    def stop(self) -> int:
        return self.start + self._tail - self._head

    @property
    def rows(self) -> Array:
        """A read-only view, good until the next `append`."""
        return self._view[self._head : self._tail]

    def append(self, rows: Array) -> None:
        count = len(rows)
        if self._tail + count > len(self._store):
            self._make_room(count)
        self._store[self._tail : self._tail + count] = rows
        self._tail += count

    def drop_before(self, index: int) -> None:
        if index > self.start:
            count = min(index - self.start, self._tail - self._head)
            self._head += count
            self.start += count

    def __reduce__(self) -> tuple[type, tuple[Array, int]]:
        return Backlog, (self.rows, self.start)  # a copied view would no longer follow its store

    def _keep(self, store: Array) -> None:
        self._store, self._view = store, store.view()
        self._view.flags.writeable = False

    def _make_room(self, count: int) -> None:
        held = self.rows
        if 2 * len(held) + count > len(self._store):
            self._keep(np.empty((3 * len(held) + count, *held.shape[1:]), held.dtype))
        self._store[: len(held)] = held
        self._head, self._tail = 0, len(held)
