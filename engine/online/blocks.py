"""Regrouping rows into blocks of one length, however they arrive."""

from collections.abc import Iterator

import numpy as np

from ..streams import Array


class Blocks:
    """Gathers `n_rows` rows of several arrays side by side, given the width of each."""

    def __init__(self, n_rows: int, *widths: int) -> None:
        self.n_rows = n_rows
        self._stores = [np.empty((n_rows, width)) for width in widths]
        self.filled = 0

    def push(self, *arrays: Array) -> Iterator[list[Array]]:
        """Yield each block that these rows complete; the next one overwrites it."""
        done, total = 0, len(arrays[0])
        while done < total:
            n = min(total - done, self.n_rows - self.filled)
            for store, array in zip(self._stores, arrays, strict=True):
                store[self.filled : self.filled + n] = array[done : done + n]
            done, self.filled = done + n, (self.filled + n) % self.n_rows
            if not self.filled:
                yield self._stores
