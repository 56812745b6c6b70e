"""Runs as calibration reads them: the response, and when each stimulus was presented."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

import numpy as np

from ..engine.denoising.calibration import Pass, Presentation
from ..engine.features.playback import Sound
from ..engine.pipeline import STIMULUS
from ..engine.streams import Array, Stream
from .base import EventList
from .runs import Run, read_ahead
from .sounds import SoundTrack

_BLOCK = 2**16
_JITTER = 0.02  # seconds


def passes(runs: Sequence[Run], wanted: Stream) -> Iterator[Pass]:
    """Each run's response, with these channels."""
    for run in runs:
        response = run.response.pick(run.response.stream.indices(wanted.ch_names))
        yield Pass(read_ahead(response.chunks()), presentations(run))


def presentations(run: Run) -> list[Presentation]:
    """Stimuli are told apart by their contents, whatever their files are called."""
    source = run.sources.get(STIMULUS)
    if isinstance(source, SoundTrack):
        prints = {id(sound): sound for _, sound in source.playing}
        prints = {key: _fingerprint(sound) for key, sound in prints.items()}
        return [
            Presentation(prints[id(sound)], *(source.offset + n / source.rate for n in ends))
            for first, sound in source.playing
            for ends in [(first, first + sound.n_times)]
        ]
    if isinstance(source, EventList):
        onsets, labels = source.events.onsets.tolist(), tuple(source.events.labels)
        if not onsets:
            return []
        timing = _Timing(np.array(onsets) - onsets[0])
        return [Presentation((labels, timing), onsets[0], onsets[-1])]
    if source is None:
        return []
    start, stop = source.span
    return [Presentation(_fingerprint(source), start, min(stop, run.duration))]


class _Timing:
    """Onsets from the first one, which are equal to others up to the jitter of triggers."""

    def __init__(self, onsets: Array) -> None:
        self.onsets = onsets

    def __hash__(self) -> int:
        return len(self.onsets)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Timing) or hash(self) != hash(other):
            return False
        return np.allclose(self.onsets, other.onsets, rtol=0, atol=_JITTER)


def _fingerprint(sound: Sound) -> bytes:
    digest = sha256()
    for start in range(0, sound.n_times, _BLOCK):
        digest.update(sound.read(start, min(start + _BLOCK, sound.n_times)).tobytes())
    return digest.digest()
