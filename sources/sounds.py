"""Recordings that hold many sounds, each started by a trigger."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..engine.features.playback import Playback, mix
from ..engine.stages.sinc import Sinc
from ..engine.streams import Array, Chunk, Events, listed
from .base import Signal
from .opening import AUDIO_SUFFIXES, select, split_spec

_CODES = ("trigger", "code", "marker", "event", "label", "value", "id")
_FORMATTED = re.compile(r"\d+[.,]0+|\d([.,]\d+)?E\+\d\d")  # whole numbers, out of a spreadsheet


class SoundTrack(Signal):
    """What was heard during `duration` seconds, as `Playback` makes it from events.

    Args:
        sounds: By label; of one channel and one rate.
    """

    def __init__(
        self, events: Events, sounds: Mapping[str, Signal], duration: float, *, delay: float = 0.0
    ) -> None:
        self._events, self._sounds, self._delay = events, sounds, delay
        self.rate = next(iter(sounds.values())).stream.sfreq
        playback = self._playback()
        super().__init__(playback.stream, int(duration * self.rate))
        self.playing = playback.schedule(events)

    def _playback(self) -> Playback:
        return Playback(self._sounds, self.rate, delay=self._delay)

    def read(self, start: int, stop: int) -> Array:
        return mix(self.playing, start, stop)

    def pick(self, indices: Sequence[int]) -> Signal:
        return copy(self)

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        playback, size, since = self._playback(), size or self.chunk_size, -np.inf
        for start in range(0, self.n_times, size):
            until = (min(start + size, self.n_times) + 0.5) / self.rate - self._delay
            yield from playback.push(self._events.between(since, until))
            since = until
        yield from playback.flush()


class _Upsampled(Signal):
    def __init__(self, sound: Signal, sfreq: float) -> None:
        self._sound, self._step = sound, sound.stream.sfreq / sfreq
        self._sinc = Sinc(sound.stream.sfreq, sfreq)
        super().__init__(replace(sound.stream, sfreq=sfreq), round(sound.n_times / self._step))

    def read(self, start: int, stop: int) -> Array:
        positions = np.arange(start, stop) * self._step
        centres = positions.astype(np.intp)
        first = max(int(centres[0]) - self._sinc.reach, 0)
        last = min(int(centres[-1]) + self._sinc.reach + 1, self._sound.n_times)
        return self._sinc(self._sound.read(first, last), centres - first, positions - centres)


def read_sounds(
    path: Path | str, *, encoding: str | None = None
) -> tuple[dict[str, Signal], list[str]]:
    """Read a table of trigger codes and sound files, whose paths are relative to the table.

    Returns:
        The sounds by code, all at the highest of their rates, and notes about their files.
    """
    return open_sounds(_sound_files(Path(path).expanduser(), encoding))


def open_sounds(files: Mapping[str, Path]) -> tuple[dict[str, Signal], list[str]]:
    """The sounds by label, all at the highest of their rates, and notes about their files."""
    sounds: dict[str, Signal] = {}
    notes: list[str] = []
    for code, spec in files.items():
        (sound, *_), recording = select(spec, role="stimulus")
        assert isinstance(sound, Signal)
        sounds[code] = sound
        notes += recording.notes
    sfreq = max(sound.stream.sfreq for sound in sounds.values())
    for code, sound in sounds.items():
        sounds[code] = _Upsampled(sound, sfreq) if sound.stream.sfreq < sfreq else sound
    return sounds, notes


def _sound_files(path: Path, encoding: str | None) -> dict[str, Path]:
    from .tables.reader import read_table

    table = read_table(
        path,
        encoding=encoding,
        is_heading=lambda name: _code_rank(name) < len(_CODES),
        is_datum=_is_sound,
    )
    rows = list(zip(*map(table.text, table.names), strict=True))
    columns = range(len(table.names))
    files = [i for i in columns if any(_is_sound(row[i]) for row in rows)]
    others = sorted(set(columns) - set(files), key=lambda i: _code_rank(table.names[i]))
    ranks = [_code_rank(table.names[i]) for i in others]
    if len(files) != 1 or not others or ranks.count(ranks[0]) > 1:
        raise ValueError(
            f"{path} needs one column of sound files and one named 'trigger'. "
            f"It has {listed(table.names)}."
        )
    found: dict[str, Path] = {}
    for row in rows:
        code, name = row[others[0]], row[files[0]]
        code = f"{float(code.replace(',', '.')):.15g}" if _FORMATTED.fullmatch(code) else code
        file = path.parent / Path(name.replace("\\", "/")).expanduser()
        if not code or not _is_sound(name):
            raise ValueError(f"{path}: the row {listed(row)} needs a trigger and a sound file.")
        if not split_spec(file)[0].exists():
            raise FileNotFoundError(f"{path} names {name!r}, but {file} does not exist.")
        if found.setdefault(code, file) != file:
            raise ValueError(f"{path} gives the trigger {code!r} two sounds. Keep one.")
    return found


def _is_sound(cell: str) -> bool:
    return any(part.endswith(AUDIO_SUFFIXES) for part in cell.lower().split(":"))


def _code_rank(heading: str) -> int:
    words = heading.lower().replace("_", " ").split()
    return next((i for i, word in enumerate(_CODES) if {word, word + "s"} & {*words}), len(_CODES))
