"""Sound files, in any format that soundfile reads."""

import re
from functools import partial
from pathlib import Path

import soundfile

from ..engine.streams import Array, Stream
from .base import LazyStreams, ReadOptions, Recording, Signal, reading

# libsndfile reads a cut file as a shorter sound, and says so only in its log.
_MISSTATED = re.compile(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)")
# A program that streams a sound cannot know its size, and states one at least this large.
_OPEN = 0x7FFF0000


def read_audio(path: Path, options: ReadOptions) -> Recording:
    """The stream "audio" is the mean of the channels; "left" and "right", or numbers, are one."""
    with reading(path, "a sound"):
        info = soundfile.info(path)
        if not info.frames:
            raise ValueError("it holds no samples")
        if (sizes := _MISSTATED.search(info.extra_info)) and int(sizes[2]) < int(sizes[1]) < _OPEN:
            raise ValueError(f"it is cut short, with {sizes[2]} of {sizes[1]} bytes")
    n, notes = info.channels, []
    names = ["left", "right"] if n == 2 else [str(i + 1) for i in range(n)] * (n > 1)

    def opened(channel: int | None) -> list[Signal]:
        if channel is None and names:
            notes.append(
                f"Averaged the {n} channels of {path.name}. To use one, write "
                f"{path.name}:{names[0]} or {path.name}:{names[-1]}."
            )
        return [AudioSignal(path, info.samplerate, info.frames, channel)]

    channels = {"audio": None} | {name: i for i, name in enumerate(names)}
    return Recording(LazyStreams({k: partial(opened, i) for k, i in channels.items()}), notes)


class AudioSignal(Signal):
    """One channel of a sound file, or with None the mean of all, where full scale is 1."""

    def __init__(self, path: Path, sfreq: float, n_times: int, channel: int | None) -> None:
        super().__init__(Stream("audio", sfreq, ("audio",), kind="audio"), n_times)
        self._path, self._channel = path, channel
        self._file: soundfile.SoundFile | None = None

    def read(self, start: int, stop: int) -> Array:
        # The file stays open until its end is read, since compressed formats seek slowly.
        with reading(self._path, "a sound"):
            if self._file is None or self._file.closed:
                self._file = soundfile.SoundFile(self._path)
            if self._file.tell() != start:
                self._file.seek(start)
            data = self._file.read(stop - start, dtype="float32", always_2d=True)
            if len(data) < stop - start:
                raise ValueError("it is shorter than its header says")
        if stop == self.n_times:
            self._file.close()
        if self._channel is None:
            return sum(data.T[1:], data[:, 0])[:, None] / data.shape[1]
        return data[:, [self._channel]]
