"""A live stimulus as it reached the ear: delayed, or as the sounds that its markers start."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import isfinite
from pathlib import Path

from ...engine.features.playback import Playback
from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.run import Delivery
from ...engine.streams import Chunk, Events, Stream


class LivePlayback:
    """Does to deliveries what `open_runs` does to files with the same options.

    Attributes:
        streams: By role, as the engine gets them.
    """

    def __init__(
        self,
        streams: Mapping[str, Stream],
        *,
        sounds: Path | None = None,
        delay: float = 0.0,
        encoding: str | None = None,
    ) -> None:
        if not isfinite(delay):
            raise ValueError(f"`audio_delay={delay}` must be a number of seconds.")
        self.streams, self._delay, self._playback = dict(streams), delay, None
        if sounds is not None:
            from ..sounds import read_sounds

            if streams[STIMULUS].kind != "events":
                raise ValueError("`sounds` needs markers to start them; `stimulus` is a signal.")
            played, _ = read_sounds(sounds, encoding=encoding)
            self._playback = Playback(played, next(iter(played.values())).stream.sfreq)
            self.streams[STIMULUS] = self._playback.stream

    def __call__(self, deliveries: Iterable[Delivery | None]) -> Iterator[Delivery]:
        for role, piece in filter(None, deliveries):
            if self._delay and role != RESPONSE:
                piece = _delayed(piece, self._delay)
            if self._playback and role == STIMULUS:
                sound = self._playback.flush() if piece is None else self._play(piece)
                yield from ((role, chunk) for chunk in sound)
                if piece is not None:
                    continue
            yield role, piece

    def _play(self, piece: Chunk | Events) -> list[Chunk]:
        assert self._playback and isinstance(piece, Events)
        return self._playback.push(piece)


def _delayed(piece: Chunk | Events | None, seconds: float) -> Chunk | Events | None:
    if isinstance(piece, Chunk):
        return replace(piece, times=piece.times + seconds)
    return None if piece is None else piece.shifted(seconds)
