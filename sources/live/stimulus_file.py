"""A stimulus that is known beforehand, from a file, beside a scan that arrives live."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.run import Delivery
from ...engine.streams import Chunk, Events, Stream
from ..base import EventList, Source
from ..opening import select
from ..pairing import kept_stimuli, scan_lead
from ..placement import moved

# Seconds by which the stimulus is kept ahead, so that centred features delay no volume.
_LEAD = 30.0


class StimulusFile:
    """Adds stimuli that are timed from the scan's start, if there are any, to live streams.

    Args:
        streams: The live ones, by role.
        stimuli: By role, or the unnamed one.

    Attributes:
        streams: By role, with those stimuli.
    """

    def __init__(
        self, streams: Mapping[str, Stream], stimuli: Source | Mapping[str, Source] | None = None
    ) -> None:
        stimuli = {STIMULUS: stimuli} if isinstance(stimuli, Source) else stimuli or {}
        self._live = set(streams)
        self._stimuli = {r: on_scan_clock(own, streams[RESPONSE]) for r, own in stimuli.items()}
        self.streams = {**streams, **{role: own.stream for role, own in stimuli.items()}}

    @classmethod
    def kept_in(cls, recording: Path, streams: Mapping[str, Stream]) -> Self:
        """With the stimulus files that a live run stored."""
        paths = kept_stimuli(recording).items()
        return cls(streams, {role: select(path, role="stimulus")[0][0] for role, path in paths})

    def others(self, inputs: Mapping[str, Stream]) -> dict[str, Stream]:
        """Those of an engine's inputs that arrive live."""
        return {role: stream for role, stream in inputs.items() if role in self._live}

    def join(
        self, deliveries: Iterable[Delivery | None], inputs: Mapping[str, Stream]
    ) -> Iterable[Delivery | None]:
        for role, stimulus in self._stimuli.items():
            if role in inputs:
                deliveries = with_stimulus(deliveries, stimulus, inputs[role], role)
        return deliveries


def on_scan_clock(stimulus: Source, response: Stream, start: float = 0.0) -> Source:
    """Move a stimulus that begins `start` seconds into the scan onto the run's clock."""
    return moved(stimulus, start - scan_lead(response, stimulus))


def with_stimulus(
    deliveries: Iterable[Delivery | None], stimulus: Source, wanted: Stream, name: str = STIMULUS
) -> Iterator[Delivery | None]:
    """The deliveries, with the `wanted` channels of the stimulus ahead of each volume."""
    pieces, reached = _pieces(stimulus, wanted), -np.inf
    for delivery in deliveries:
        role, volumes = delivery or (None, None)
        needed = role == RESPONSE and isinstance(volumes, Chunk) and volumes.times[-1] + _LEAD
        while needed and reached < needed:
            reached, piece = next(pieces, (np.inf, None))
            yield name, piece
        yield delivery


def _pieces(stimulus: Source, wanted: Stream) -> Iterator[tuple[float, Chunk | Events]]:
    if isinstance(stimulus, EventList):
        for stop in count(1):
            yield stop, stimulus.events.between(stop - 1 if stop > 1 else -np.inf, stop)
    else:
        picked = stimulus.pick(stimulus.stream.indices(wanted.ch_names))
        yield from ((c.times[-1], c) for c in picked.chunks(max(round(stimulus.rate), 1)))
