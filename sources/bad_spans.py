"""Spans of a recording that its annotations, or the rows of a table, mark as unusable."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..engine.stages.events import MOST_LABELS
from ..engine.streams import Array, Chunk, Events
from .base import Signal, SignalView

# Stricter than for annotations, since "bad" and "edge" are also words and conditions.
BAD_ROW = re.compile(r"(?i:bad)[_ ]|EDGE[_ ]|New Segment/")


def split_bad_rows(events: Events) -> tuple[Events, Events]:
    """The rows that are events, and those that are bad spans, as MNE-BIDS writes them."""
    words = len(set(events.labels)) > MOST_LABELS
    bad = [bool(BAD_ROW.match(own)) or (own == "BAD" and not words) for own in events.labels]
    return events.take(np.flatnonzero(np.logical_not(bad))), events.take(np.flatnonzero(bad))


class WithBadSpans(SignalView):
    """A signal that is invalid during some events. One without a length takes one sample."""

    def __init__(self, whole: Signal, spans: Events) -> None:
        super().__init__(whole)
        self._spans = spans
        starts = spans.onsets - 0.5 / whole.rate
        self._bounds = np.array([starts, starts + np.maximum(spans.durations, 1 / whole.rate)]).T

    def pick(self, indices: Sequence[int]) -> Signal:
        picked = WithBadSpans(self._whole.pick(indices), self._spans)
        picked.stream = self.stream.pick(indices)
        picked.offset, picked.rate = self.offset, self.rate
        return picked

    def valid(self, start: int, stop: int) -> Array:
        outside = self._outside(self._whole.offset + np.arange(start, stop) / self._whole.rate)
        own = self._whole.valid(start, stop)
        return outside if own is None else outside & own

    @property
    def span(self) -> tuple[float, float]:
        return self.offset, float(self._moved(np.array(self._whole.span[1])))

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        for chunk in self._whole.chunks(size):
            outside, times = self._outside(chunk.times), self._moved(chunk.times)
            usable = outside if chunk.usable is None else outside & chunk.usable
            yield replace(chunk, times=times, valid=chunk.valid & outside, usable=usable)

    def _moved(self, times: Array) -> Array:
        """A stimulus is placed by changing its offset and its rate."""
        stretch = self._whole.rate / self.rate
        return times * stretch + (self.offset - self._whole.offset * stretch)

    def _outside(self, times: Array) -> Array:
        valid, rows = np.ones(len(times), bool), times.searchsorted(self._bounds)
        for first, last in rows[rows[:, 0] < rows[:, 1]]:
            valid[first:last] = False
        return valid
