"""Finding flat and saturated channels, and silencing them where they stand."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from ..stages.base import Processor, SignalProcessor, Stage
from ..streams import Array, Stream, listed
from .calibration import Calibrated, Pass
from .health import ChannelHealth
from .opening import OpeningLearner


@dataclass(frozen=True)
class Silence(Stage):
    """Set channels to zero. They keep their places, get no score and enter no other channel.

    Attributes:
        flat, saturated: Their names, by what was wrong with them. Both are treated alike.

    Example:
        >>> from neurill.engine import Chunk, Stream, denoising
        >>> running = denoising.Silence(flat=["Cz"]).bind(Stream("eeg", 100, ("Cz", "Pz")))
        >>> running.push(Chunk.regular([[7.0, 2.0]], 100))[0].data.tolist(), running.stream.bads
        ([[0.0, 2.0]], ('Cz',))
    """

    flat: tuple[str, ...] = ()
    saturated: tuple[str, ...] = ()
    independent_runs = True

    @property
    def names(self) -> tuple[str, ...]:
        return self.flat + self.saturated

    def bind(self, stream: Stream) -> Processor:
        return _Silencer(stream, self)


class _Silencer(SignalProcessor):
    def __init__(self, source: Stream, stage: Silence) -> None:
        bads = tuple(dict.fromkeys(source.bads + stage.names))
        super().__init__(source, replace(source, bads=bads))
        self._stage, self._kept = stage, np.ones(source.n_channels, np.float32)
        self._kept[source.indices(stage.names)] = 0

    def process(self, x: Array) -> Array:
        return x * self._kept if self._stage.names else x

    def notes(self) -> list[str]:
        found = {"Flat": self._stage.flat, "Saturated": self._stage.saturated}
        return [f"{k} channels were set to zero: {listed(v, 40)}." for k, v in found.items() if v]


@dataclass(frozen=True)
class BadChannels(Calibrated):
    """Silence the channels that are flat or saturated for too long. It must precede any filter.

    Calibrated on whole runs, it becomes a `Silence`. On a live stream it judges the opening
    seconds; a channel that fails later is held at its usual level from the next second on.

    Attributes:
        limit: The seconds, in total, that a channel may be flat or saturated; and at most half
            of the data.
        calibration: The seconds that a live stream is held back for, once.

    Example:
        >>> from neurill.engine import Chunk, Stream, denoising
        >>> running = denoising.BadChannels(calibration=1).bind(Stream("eeg", 100, ("Cz", "Pz")))
        >>> out = running.push(Chunk.regular([[7.0, t % 5] for t in range(100)], 100))
        >>> running.notes()
        ["Flat channels were set to zero: 'Cz'."]
    """

    limit: float = 12.5
    _: KW_ONLY
    calibration: float = 30.0

    def __post_init__(self) -> None:
        if not self.limit > 0:
            raise ValueError(f"limit={self.limit} must be a positive number of seconds.")

    def calibrate(self, stream: Stream, runs: Iterable[Pass]) -> list[Stage]:
        return [_judge(stream, (chunk.data for run in runs for chunk in run.chunks), self.limit)]

    def bind(self, stream: Stream) -> Processor:
        return OpeningLearner(stream, stream, self.calibration, partial(self._learn, stream))

    def _learn(self, stream: Stream, stretches: list[Array], notes: list[str]) -> Processor:
        silence = _judge(stream, stretches, self.limit)
        return _Watcher(stream, silence, self.limit, np.concatenate(stretches).mean(axis=0))


def _judge(stream: Stream, arrays: Iterable[Array], limit: float) -> Silence:
    health = ChannelHealth(stream)
    for x in arrays:
        health.update(x)
    bad = health.stuck_seconds > min(limit, health.seconds / 2)
    names, flat = np.array(stream.ch_names), health.flat_seconds >= health.saturated_seconds
    return Silence(tuple(names[bad & flat].tolist()), tuple(names[bad & ~flat].tolist()))


class _Watcher(_Silencer):
    """A failing channel is held at its level, as zero would be a step for later stages."""

    def __init__(self, source: Stream, stage: Silence, limit: float, level: Array) -> None:
        super().__init__(source, stage)
        self._health, self._limit, self._level = ChannelHealth(source), limit, level
        self._failed = np.zeros(source.n_channels, dtype=bool)
        self._due = self._period = max(round(source.sfreq), 1)

    def process(self, x: Array) -> Array:
        out, done = x * self._kept, 0
        while done < len(x):
            rows = slice(done, min(done + self._due, len(x)))
            self._health.update(x[rows])
            out[rows, self._failed] = self._level[self._failed]
            self._due, done = self._due - (rows.stop - done), rows.stop
            if not self._due:
                self._failed = (self._health.stuck_seconds > self._limit) & (self._kept > 0)
                self._due = self._period
        return out

    def notes(self) -> list[str]:
        names = [self.source.ch_names[i] for i in np.flatnonzero(self._failed)]
        late = f"Channels went flat or saturated and were held from then on: {listed(names, 40)}."
        return super().notes() + ([late] if names else [])
