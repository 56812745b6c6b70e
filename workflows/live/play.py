"""Standing in for a device."""

import math
from collections.abc import Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING, Annotated

from ...engine.settings import NOT_NEGATIVE, Flag
from ..importing import open_all
from ..keywords import takes
from ..settings import Reading
from ..values import Files, Place, Speed

if TYPE_CHECKING:
    from ...engine.streams import Chunk, Events
    from ...sources.base import Source

_BLOCK = 0.01
_PAUSE = 1.0  # between trials; a consumer sees it as a gap
# A consumer's buffer holds two minutes, and LSL cannot be told to wait for it.
_FASTEST = 50.0


class PlaySettings(Reading, title="Playing"):
    """What is played.

    Attributes:
        files: Every stream of each is published, all starting together.
        folder: Write the volumes of one NIfTI file or scanner series here, one at each TR.
        speed: Times real time, up to 50, which is max.
        wait: Seconds to wait for a consumer before starting, by default 15.
        network: Let other machines discover the streams too.
    """

    files: Files = field(default=(), kw_only=False)
    folder: Place = None
    speed: Speed = None
    wait: Annotated[float, NOT_NEGATIVE] = 15.0
    network: Flag = False


@takes(PlaySettings)
def play(settings: PlaySettings) -> None:
    """Publish recordings over LSL, as a device would, or write volumes as a scanner would."""
    from ...sinks.live.outlet import Outlet
    from ...sinks.live.player import await_consumers, publish
    from ...sinks.terminal import say
    from ...sources.base import Signal
    from ...sources.live.liblsl import load_lsl

    files, folder, wait = settings.files, settings.folder, settings.wait
    factor = _FASTEST if settings.speed == math.inf else settings.speed or 1.0
    if factor > _FASTEST:
        raise ValueError(f"`speed={factor:g}` must be at most {_FASTEST:g}, or max.")
    if folder is not None:
        from .scanner import play_scan

        if len(files) != 1:
            raise ValueError(f"`folder` plays one NIfTI file or series, not {len(files)}.")
        return play_scan(files[0], folder, speed=factor, sfreq=settings.sfreq)
    streams, notes = open_all(files, **settings.reading)
    if not any(streams.values()):
        raise ValueError("Name at least one file with a stream to play.")
    lsl, starts, pieces = load_lsl(local=not settings.network), _starts(streams), {}
    for name, trials in streams.items():
        if trials:
            first = trials[0]
            dtype = first.read(0, 1).dtype if isinstance(first, Signal) else "f4"
            outlet = Outlet(lsl, replace(first.stream, name=name), dtype=dtype)
            pieces[outlet] = _pieces(trials, starts, _BLOCK * max(factor, 1))
            say(f"lsl:{name}  ({outlet.type})")
    for note in notes:
        say(note)
    if wait > 0:
        say(f"Waiting up to {wait:g} s for a consumer.")
        await_consumers(pieces, wait)
    say(f"Playing {starts[-1] - _PAUSE:,.0f} s at {factor:g}×. Ctrl-C stops.")
    publish(pieces, lsl.local_clock, speed=factor)


def _starts(streams: "dict[str, list[Source]]") -> list[float]:
    """When each trial starts, and when one more would."""
    from ...sources.base import Signal

    starts = [0.0]
    for i in range(max(map(len, streams.values()))):
        sources = [trials[i] for trials in streams.values() if i < len(trials)]
        ends = [s.span[1] if isinstance(s, Signal) else max([0, *s.events.onsets]) for s in sources]
        starts.append(starts[-1] + max(ends) + _PAUSE)
    return starts


def _pieces(
    trials: "list[Source]", starts: list[float], seconds: float
) -> "Iterator[Chunk | Events]":
    from ...sources.base import Signal

    for source, start in zip(trials, starts, strict=False):
        if not isinstance(source, Signal):
            events = source.events.shifted(start)
            yield from (events.take([i]) for i in range(len(events)))
            continue
        size = max(round(seconds * source.rate), 1)
        for chunk in source.chunks(size * max(round(0.5 / seconds), 1)):
            chunk = replace(chunk, times=chunk.times + start)
            yield from (chunk.cut(i, i + size) for i in range(0, len(chunk), size))
