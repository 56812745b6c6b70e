"""Turning events that carry vectors into a sampled signal."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..streams import Array, Chunk, Events, Stream, listed
from .base import Processor


class Kernel(NamedTuple):
    """How one event spreads over the grid. All lengths are in samples.

    Attributes:
        reach: It is zero this far before the onset, and further than this after the end.
        weights: Maps (grid points minus the onset, the duration) to a weight for each point.
        lasting: Whether the duration counts; if not, an event ends at its onset.
    """

    reach: float
    weights: Callable[[Array, float], Array]
    lasting: bool = False


def _nearest(offsets: Array, duration: float) -> Array:
    return ((offsets > -0.5) & (offsets <= 0.5)).astype(float)


def _linear(offsets: Array, duration: float) -> Array:
    return np.maximum(1 - np.abs(offsets), 0)


def _lanczos(offsets: Array, duration: float) -> Array:
    """Three lobes, scaled so that the six taps sum to one."""
    if offsets[0] % 1 == 0:
        return _nearest(offsets, duration)
    u = np.concatenate([offsets, offsets[0] % 1 + np.arange(-3, 3)])
    taps = np.sinc(u) * np.sinc(u / 3) * (np.abs(u) < 3)
    return taps[:-6] / taps[-6:].sum()


def _coverage(offsets: Array, duration: float) -> Array:
    """The share of each sample's period that the event covers; an instant covers one period."""
    if duration == 0:
        return _linear(offsets, duration)
    return np.maximum(np.minimum(offsets + 0.5, duration) - np.maximum(offsets - 0.5, 0), 0)


BOXCAR = Kernel(1, _coverage, lasting=True)
_IMPULSES = {
    "linear": Kernel(1, _linear),
    "nearest": Kernel(0.5, _nearest),
    "lanczos": Kernel(3, _lanczos),
}


def impulse_kernel(name: str) -> Kernel:
    if name not in _IMPULSES:
        raise ValueError(f"kernel={name!r} must be one of {listed(list(_IMPULSES))}.")
    return _IMPULSES[name]


class _Event(NamedTuple):
    onset: float
    duration: float
    first: int  # it touches the grid points first:stop
    stop: int
    vector: Array


class Scatter(Processor):
    """Adds each event's vector to the grid k / sfreq, k >= 0, spread by a kernel.

    Args:
        source: Events, with `sfreq` set to the grid's rate.
        ch_names: The output's columns. Their type is "stim": they rest at zero.
        vectors: Maps events to (n_events, n_columns). A row of zeros is no event.
        kernel: The shape of one event.
    """

    def __init__(
        self,
        source: Stream,
        ch_names: Sequence[str],
        vectors: Callable[[Events], Array],
        kernel: Kernel,
    ) -> None:
        if source.kind != "events":
            raise ValueError(f"{source.name!r} is a sampled signal, and this stage needs events.")
        stream = Stream(source.name, source.sfreq, tuple(ch_names), ("stim",) * len(ch_names))
        reach = kernel.reach / stream.sfreq
        super().__init__(stream, lookahead=reach, memory=reach)
        self._vectors, self._kernel = vectors, kernel
        self._pending: list[_Event] = []
        self._until = -math.inf
        self._emitted = 0
        self._strays: Counter[str] = Counter()

    def push(self, events: Events, /) -> list[Chunk]:
        if not events.until < math.inf:
            raise ValueError(
                f"until={events.until} of {self.stream.name!r} must be a finite time in seconds, "
                "since the signal is filled up to it."
            )
        if len(events):
            self._admit(events)
        self._until = max(self._until, events.until)
        final = max(self._until * self.stream.sfreq - self._kernel.reach, -1)
        return self._emit(min(math.floor(final + 1e-10) + 1, self._grid_end()))

    def flush(self) -> list[Chunk]:
        out = self._emit(self._grid_end())
        beyond = sum(event.onset >= self._emitted for event in self._pending)
        self._strays["came after the recording's end and were left out"] += beyond
        self._pending, self._until, self._emitted = [], -math.inf, 0
        return out

    def notes(self) -> list[str]:
        name = self.stream.name
        return [f"{n} of the events in {name!r} {fate}." for fate, n in self._strays.items() if n]

    def _grid_end(self) -> int:
        return math.ceil(max(self._until, 0) * self.stream.sfreq - 1e-9)

    def _admit(self, events: Events) -> None:
        sfreq, (reach, _, lasting) = self.stream.sfreq, self._kernel
        vectors = self._vectors(events)
        # Rounding puts 0.07 s at 100 Hz on sample 7 exactly.
        onsets = np.round(events.onsets * sfreq, 9)
        durations = np.nan_to_num(events.durations, posinf=1e9).clip(0) * lasting
        durations = np.round(durations * sfreq, 9)
        for i in np.flatnonzero(vectors.any(axis=1)):
            onset, duration = float(onsets[i]), float(durations[i])
            if not math.isfinite(onset):
                self._strays["had no onset and were left out"] += 1
                continue
            first, stop = math.floor(onset - reach) + 1, math.floor(onset + duration + reach) + 1
            if onset + duration < 0:
                self._strays["came before the recording's start"] += 1
            elif max(first, 0) < self._emitted:
                self._strays["arrived too late to be used in full"] += 1
            if stop > self._emitted:
                self._pending.append(_Event(onset, duration, first, stop, vectors[i]))

    def _emit(self, stop: int) -> list[Chunk]:
        start = self._emitted
        if stop <= start:
            return []
        out = np.zeros((stop - start, self.stream.n_channels))
        for event in self._pending:
            low, high = max(event.first, start), min(event.stop, stop)
            if low < high:
                weights = self._kernel.weights(np.arange(low, high) - event.onset, event.duration)
                out[low - start : high - start] += weights[:, None] * event.vector
        self._pending = [event for event in self._pending if event.stop > stop]
        self._emitted = stop
        times = np.arange(start, stop) / self.stream.sfreq
        return [Chunk(out, start, times, np.ones(len(out), dtype=bool))]
