"""From a continuous recording and its events to one response per trial, as the data arrive."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from itertools import compress, starmap
from typing import Any, NamedTuple, Self

import numpy as np

from ..fmri import Detrend, Provisional, Trim
from ..pipeline.description import build, describe
from ..stages import Chain, Pick, Stage
from ..streams import Array, Chunk, Events, Stream, listed
from .glm import HRF_SECONDS, HRFS, drift_terms, estimators, regressors
from .trials import Trial, Trials

# Each method's (tmin, tmax).
_WINDOWS = {
    "glm": (0.0, 10.0),
    "conditions": (0.0, 10.0),
    "average": (4.0, 4.0),
    "volumes": (4.0, 4.0),
    "epochs": (0.0, 0.6),
}
_HISTORY = 600.0  # seconds before a trial that count, unless the recipe waits for the whole run
_SLACK = 1e-6


@dataclass(frozen=True)
class TrialRecipe:
    """How a recording becomes responses to its events.

    Attributes:
        method: "glm", a beta per trial; "conditions", a beta per label and run; "average", the
            mean of the window; "volumes", each of its samples as a trial; "epochs", all of them
            as one trial.
        stages: What the recording passes through first.
        tmin, tmax: The window runs from onset + tmin to onset + duration + tmax; if no sample
            falls inside, it is the nearest one. An epoch ignores the duration and has both ends.
        hrf: "spm" or "glover".
        drift, high_pass: The GLM's polynomial order, and the limit in Hz of its cosines.
        acquisition: The seconds that a volume takes, where silence follows it. The GLM takes the
            volume to stand for the middle of that time.
        shifts: Fit the GLM with the HRF later by each of these seconds. A channel then has one
            beta for each, like the samples of an epoch, and `BestShift` chooses among them.
        whole_run: Let the GLM, detrending and z-scoring wait for all that they need. Otherwise
            each trial is computed as if the run ended with its window.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Chunk, Events, Stream, decoding
        >>> ramp = Chunk.regular(np.arange(10.0)[:, None], sfreq=1)
        >>> events = Events(np.array([1.0, 5.0]), np.zeros(2), ["face", "house"])
        >>> cutter = decoding.TrialRecipe("epochs", tmax=2).bind(Stream("eeg", 1, ("Cz",)))
        >>> cutter.collect([[ramp, events]]).data.tolist()
        [[1.0, 2.0, 3.0], [5.0, 6.0, 7.0]]
    """

    method: str = "glm"
    stages: Sequence[Stage] = ()
    _: KW_ONLY
    tmin: float | None = None
    tmax: float | None = None
    hrf: str = "spm"
    drift: int = 1
    high_pass: float = 1 / 128
    acquisition: float = 0.0
    shifts: Sequence[float] = (0.0,)
    whole_run: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(self.stages))
        object.__setattr__(self, "shifts", tuple(self.shifts))
        if not self.shifts or (self.shifts != (0,) and not self.is_glm):
            raise ValueError(f"shifts={self.shifts} needs a GLM. Set tmin and tmax instead.")
        for key, valid in [("method", _WINDOWS), ("hrf", HRFS)]:
            if getattr(self, key) not in valid:
                raise ValueError(f"{key}={getattr(self, key)!r} is none of {listed([*valid])}.")
        for key in ("drift", "high_pass", "acquisition"):
            if not 0 <= getattr(self, key) < np.inf:
                raise ValueError(f"{key}={getattr(self, key)} must be 0 or more.")
        if not -np.inf < self.window[0] <= self.window[1] < np.inf:
            raise ValueError("tmin={:g} must not be after tmax={:g}.".format(*self.window))

    @property
    def window(self) -> tuple[float, float]:
        tmin, tmax = _WINDOWS[self.method]
        tmin = tmin if self.tmin is None else self.tmin
        return tmin, max(tmin, tmax) if self.tmax is None else self.tmax

    @property
    def is_glm(self) -> bool:
        return self.method in ("glm", "conditions")

    def bind(self, stream: Stream) -> "TrialStream":
        """Start on a recording with the channels and the rate of `stream`."""
        return TrialStream(self, stream)

    def provisional(self) -> Self:
        """The recipe for a live run: nothing in it waits for the run's end."""
        # At the end of its window, a parabola would follow the response itself.
        stages = [
            replace(s, order=min(s.order, 1)) if isinstance(s, Detrend) else s for s in self.stages
        ]
        stages = [replace(s, end=0.0) if isinstance(s, Trim) else s for s in stages]
        method = "glm" if self.is_glm else self.method
        return replace(self, method=method, stages=stages, whole_run=False)

    def to_dict(self) -> dict[str, Any]:
        return {field.name: describe(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_dict(cls, form: Mapping[str, Any]) -> Self:
        """The recipe whose `to_dict` gave `form`."""
        stages = [build(stage, Stage, "stages") for stage in form["stages"]]
        settings: dict[str, Any] = {**form, "stages": stages}
        return cls(**settings)


class _Event(NamedTuple):
    onset: float
    duration: float
    label: str


class TrialStream:
    """A recipe at work. Its trials do not depend on how the input was cut or interleaved.

    Attributes:
        source, stream: The channels that it takes, and those of its trials.
        n_dropped: Events whose window has a gap, or lies outside the recording.
    """

    def __init__(self, recipe: TrialRecipe, stream: Stream) -> None:
        slow = [i for i, stage in enumerate(recipe.stages) if isinstance(stage, Provisional)]
        split = slow[0] if slow and not recipe.whole_run else len(recipe.stages)
        self.recipe, self._chain = recipe, Chain(recipe.stages[:split], stream)
        self._rerun = Chain(recipe.stages[split:], self._chain.stream)  # anew for each trial
        self.source, self.stream = stream, self._rerun.stream
        self.n_dropped = 0
        self._step = 1 / self.stream.sfreq
        self._waits = recipe.method == "conditions" or (recipe.is_glm and recipe.whole_run)
        if recipe.is_glm and recipe.high_pass >= self.stream.sfreq / 2:
            raise ValueError(
                f"high_pass={recipe.high_pass:g} is in Hz, and must be below "
                f"{self.stream.sfreq / 2:g}. For a period of 128 s, give 0.0078."
            )
        self._restart()

    @property
    def n_features(self) -> int:
        """The length of a trial's data."""
        (tmin, tmax), step = self.recipe.window, self._step
        n_times = round(tmax / step) - round(tmin / step) + 1
        each = n_times if self.recipe.method == "epochs" else len(self.recipe.shifts)
        return self.stream.n_channels * each

    def narrowed(self) -> "TrialStream":
        """One that takes only the channels it picks, so that a fault in another costs no trial."""
        match self.recipe.stages:
            case (Pick() as first, *rest):
                source = self.source.pick(first.indices(self.source))
                return replace(self.recipe, stages=rest).bind(source)
        return self

    def _restart(self) -> None:
        self._chunks: list[Chunk] = []
        self._events: list[_Event] = []
        self._pending: list[_Event] = []
        self._until = self._now = -np.inf

    def push(self, piece: Chunk | Events) -> list[Trial]:
        """Take samples or events; return the trials whose windows are now complete."""
        if isinstance(piece, Events):
            new = [*map(_Event, piece.onsets.tolist(), piece.durations.tolist(), piece.labels)]
            self._events += new if self.recipe.is_glm else []
            self._pending = sorted(self._pending + new, key=self._end)
            self._until = piece.until
        else:
            self._hold(self._chain.push(piece))
        return [] if self._waits else self._release()

    def flush(self) -> list[Trial]:
        """End the run: return the remaining trials, and be ready for a run with a new clock."""
        self._hold(self._chain.flush())
        self._until = self._now = np.inf
        trials = self._fit(self._pending, -np.inf, np.inf) if self._waits else self._release()
        self._restart()
        return trials

    def collect(self, runs: Iterable[Iterable[Chunk | Events]]) -> Trials:
        """Push every piece of every run."""
        found = [[t for piece in run for t in self.push(piece)] + self.flush() for run in runs]
        return Trials.of(found, self.stream)

    def notes(self) -> list[str]:
        dropped = f"{self.n_dropped:,} events lack part of their window; left out."
        return self._chain.notes() + ([dropped] if self.n_dropped else [])

    def _hold(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            self._chunks += chunk.stretches()
            self._now = chunk.times[-1] if len(chunk) else self._now

    def _end(self, event: _Event) -> float:
        duration = 0 if self.recipe.method == "epochs" else event.duration
        return event.onset + duration + self.recipe.window[1]

    def _release(self) -> list[Trial]:
        trials, pending, glm = [], deque(self._pending), self.recipe.is_glm
        # A GLM also needs every event that could have a part in the window.
        while pending and self._end(pending[0]) <= min(self._now, self._until if glm else np.inf):
            event = pending[0]
            if glm:
                trials += self._fit([event], event.onset - _HISTORY, self._end(event))
            elif (cut := self._cut(event)) is None:
                break
            else:
                trials += cut
            pending.popleft()
        self._pending = [*pending]
        first = min([self._until, self._now, *(event.onset for event in pending)])
        first += min(self.recipe.window[0], 0) - self._step
        first -= _HISTORY if glm or self._rerun.processors else 0
        del self._chunks[: bisect_left(self._chunks, first, key=lambda chunk: chunk.times[-1])]
        self._events = [e for e in self._events if e.onset + e.duration + HRF_SECONDS >= first]
        return trials

    def _rows(self, start: float, stop: float) -> tuple[Array, Array]:
        """The times and prepared samples with start <= time < stop."""
        parts = self._chunks
        if self._rerun.processors:
            past = starmap(Chunk.cut, _between(parts, min(start, stop - _HISTORY), stop))
            parts = [out for chunk in past for out in self._rerun.push(chunk)] + self._rerun.flush()
        if not (found := _between(parts, start, stop)):
            return np.empty(0), np.empty((0, self.stream.n_channels))
        times = [chunk.times[low:high] for chunk, low, high in found]
        data = [chunk.data[low:high] for chunk, low, high in found]
        return (times[0], data[0]) if len(found) == 1 else (np.hstack(times), np.vstack(data))

    def _cut(self, event: _Event) -> list[Trial] | None:
        """The event's trials, or None if its last sample is still to come."""
        tmin, step, method = self.recipe.window[0], self._step, self.recipe.method
        start, stop = event.onset + tmin, self._end(event)
        if method == "epochs":
            n = self.n_features // self.stream.n_channels
            start = event.onset + (round(tmin / step) - 0.5) * step
            stop = start + n * step
            if self._now < stop - step:
                return None
            times, data = (rows[:n] for rows in self._rows(start, stop + step / 2))
            if not (whole := len(times) == n) and self._now < stop:
                return None
        else:
            times, data = self._rows(start, stop)
            if not len(times) and stop - start < step:
                start, stop = (start + stop - step) / 2, (start + stop + step) / 2
                times, data = self._rows(start, stop)
            whole = len(times) > 0
        if not whole or _longest_gap(start, times, stop) > 1.05 * step:
            self.n_dropped += 1
            return []
        if method == "volumes":
            rows = zip(data.copy(), times.tolist(), strict=True)
            return [Trial(row, event.label, event.onset, time) for row, time in rows]
        response = data.T.flatten() if method == "epochs" else data.mean(axis=0)
        return [Trial(response, event.label, event.onset, float(times[-1]))]

    def _fit(self, wanted: list[_Event], start: float, stop: float) -> list[Trial]:
        """Betas from the samples between `start` and `stop`."""
        recipe, (times, data) = self.recipe, self._rows(start, stop)
        seen = [event for event in wanted if self._is_seen(event, times)]
        self.n_dropped += len(wanted) - len(seen)
        if not seen:
            return []
        times = times + recipe.acquisition / 2
        reach = times[0] - HRF_SECONDS
        events = [e for e in self._events if reach < e.onset + e.duration and e.onset < times[-1]]
        events = [*dict.fromkeys(events)]
        onsets, durations, labels = map(np.array, zip(*events, strict=True))
        if recipe.method == "conditions":
            seen = [*{event.label: event for event in seen}.values()]
            names, codes = np.unique(labels, return_inverse=True)
            columns = names.searchsorted([event.label for event in seen])
        else:
            codes, columns = np.arange(len(events)), np.array([*map(events.index, seen)])
        members = codes[:, None] == np.unique(codes)
        drifts = drift_terms(times, order=recipe.drift, high_pass=recipe.high_pass)
        shifted = (regressors(times, onsets + by, durations, recipe.hrf) for by in recipe.shifts)
        fits = [estimators(np.hstack([own @ members, drifts]), columns) for own in shifted]
        identified = fits[np.abs(recipe.shifts).argmin()][1]
        if self._waits and not identified.all():
            lost = [f"{e.label} at {e.onset:g} s" for e in compress(seen, ~identified)]
            raise ValueError(
                f"The GLM cannot tell {listed(lost, 4)} from the other events in {len(times)} "
                "volumes. Use the method 'conditions' or 'average'."
            )
        self.n_dropped += int((~identified).sum())
        data = data - data[0]  # the constant absorbs the level, which would cost precision
        betas = np.stack([rows.astype(data.dtype) @ data for rows, _ in fits], axis=-1)
        found = zip(betas.reshape(len(seen), -1), seen, identified, strict=True)
        return [Trial(beta, e.label, e.onset, self._end(e)) for beta, e, known in found if known]

    def _is_seen(self, event: _Event, times: Array) -> bool:
        """Whether a sample falls where the event's response is large."""
        lags = times + self.recipe.acquisition / 2 - event.onset
        return bool(((lags >= 3) & (lags <= event.duration + max(9, 3 + self._step))).any())


def _between(chunks: list[Chunk], start: float, stop: float) -> list[tuple[Chunk, int, int]]:
    """The chunks with rows at these times, each with the range of those rows."""
    start, stop = start - _SLACK, stop - _SLACK
    first = bisect_left(chunks, start, key=lambda chunk: chunk.times[-1])
    last = bisect_left(chunks, stop, key=lambda chunk: chunk.times[0])
    found = [(own, *own.times.searchsorted((start, stop)).tolist()) for own in chunks[first:last]]
    return [(chunk, low, high) for chunk, low, high in found if low < high]


def _longest_gap(start: float, times: Array, stop: float) -> float:
    return max(times[0] - start, stop - times[-1], (times[1:] - times[:-1]).max(initial=0))
