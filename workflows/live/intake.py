"""Keeping a device's samples coming, and so being recorded, whatever the analysis does."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import Self

from ...engine.pipeline import RESPONSE
from ...engine.run import Delivery
from ...engine.streams import Chunk

_LOOK_SECONDS = 0.1
# An analysis that has been away, or has left samples in the device, for this long is helped out.
_AWAY_SECONDS, _WAITING_SECONDS = 1.0, 5.0
# Once this much is held for it, it gets until LSL's buffer is half full.
_HELD_BYTES, _LAST_SECONDS = 2**28, 60.0
_PIECE_BYTES = 2**10  # what Python's objects take


class Intake:
    """A device's pieces, for an analysis that may stall, fall behind or fail.

    The analysis pulls them itself, which adds no latency. Whenever it does not keep up, a thread
    pulls for it and holds the pieces. Use it in a `with` block.

    Args:
        pieces: Pulling them records them. None stands for a short wait.
        waiting: Gives the seconds of samples that wait in a buffer which can overflow.

    Attributes:
        ended: Whether the last piece has been pulled.
        failure: What the device or its recorder raised, which ended the pieces.
    """

    def __init__(self, pieces: Generator[Delivery | None], waiting: Callable[[], float]) -> None:
        self._pieces, self._waiting = pieces, waiting
        self.ended, self._wanted = False, True
        self.failure: Exception | None = None
        # Each piece comes with the bytes, and the seconds of response, up to and including it.
        self._held: deque[tuple[Delivery, int, float]] = deque()
        self._pulled = self._taken = 0, 0.0
        self._seen = time.monotonic()
        self._turn, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._help, name="intake", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._pieces.close()

    def __iter__(self) -> Iterator[Delivery]:
        while self._wanted:
            self._seen = time.monotonic()
            if self._held:
                delivery, n_bytes, seconds = self._held.popleft()
                self._taken = n_bytes, seconds
                yield delivery
                continue
            with self._turn:
                if not self._held and self.ended:
                    return
                if not self._held:
                    self._pull()
        raise ValueError(
            "It fell too far behind the data. Next time pick fewer channels, a lower rate or a "
            "shorter lag window."
        )

    @property
    def held(self) -> float:
        """The seconds of the response that have been recorded, and wait for the analysis."""
        return self._pulled[1] - self._taken[1] if self._wanted else 0.0

    def drain(self) -> None:
        """Pull the remaining pieces, for their recording alone."""
        self._wanted = False
        with self._turn:
            self._held.clear()
            while not self.ended:
                self._pull()

    def _pull(self) -> None:
        try:
            delivery = next(self._pieces)
        except Exception as error:
            self.failure = None if isinstance(error, StopIteration) else error
            self.ended = True
            return
        if delivery and self._wanted:
            (role, piece), (n_bytes, seconds) = delivery, self._pulled
            if isinstance(piece, Chunk):
                n_bytes += piece.data.nbytes
                seconds = piece.times[-1] if role == RESPONSE else seconds
            self._pulled = n_bytes + _PIECE_BYTES, seconds
            self._held.append((delivery, *self._pulled))

    def _help(self) -> None:
        while not self._closing.wait(_LOOK_SECONDS):
            while not self._closing.is_set() and self._needs_help():
                with self._turn:
                    if self.ended:
                        return
                    self._pull()

    def _needs_help(self) -> bool:
        away, waiting = time.monotonic() - self._seen, self._waiting()
        if self._pulled[0] - self._taken[0] < _HELD_BYTES and self._wanted:
            return away > _AWAY_SECONDS or waiting > _WAITING_SECONDS
        if max(away, waiting) > _LAST_SECONDS:
            self._wanted = False
        return not self._wanted
