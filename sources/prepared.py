"""A stimulus that is known beforehand, from a file, beside a scan that arrives live."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.streams import Chunk, Events, Stream
from .base import EventList, Recording, Source
from .placement import Placer

if TYPE_CHECKING:
    from ..engine.run import Delivery

# Seconds by which the stimulus is kept ahead, so that centred features delay no volume.
_LEAD = 30.0


def on_scan_clock(stimulus: Source, response: Stream, start: float = 0.0) -> Source:
    """Move a stimulus that begins `start` seconds into the scan onto the run's clock."""
    return Placer(Recording({}), 0).place(stimulus, start - response.start_time, None, 0.0)


def with_stimulus(
    deliveries: "Iterable[Delivery | None]", stimulus: Source, wanted: Stream
) -> "Iterator[Delivery | None]":
    """The deliveries, with the `wanted` channels of the stimulus ahead of each volume."""
    pieces, reached = _pieces(stimulus, wanted), -np.inf
    for delivery in deliveries:
        role, volumes = delivery or (None, None)
        needed = role == RESPONSE and isinstance(volumes, Chunk) and volumes.times[-1] + _LEAD
        while needed and reached < needed:
            reached, piece = next(pieces, (np.inf, None))
            yield STIMULUS, piece
        yield delivery


def _pieces(stimulus: Source, wanted: Stream) -> Iterator[tuple[float, Chunk | Events]]:
    if isinstance(stimulus, EventList):
        for stop in count(1):
            yield stop, stimulus.events.between(stop - 1 if stop > 1 else -np.inf, stop)
    else:
        picked = stimulus.pick(stimulus.stream.indices(wanted.ch_names))
        yield from ((c.times[-1], c) for c in picked.chunks(max(round(stimulus.rate), 1)))
