"""Putting a stimulus on the recording's clock: by a time, a trigger or a recorded channel."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace

from ..engine.streams import listed
from .base import EventList, Recording, Signal, Source
from .opening import channel_of

Moment = float | str
_CHANNEL = "channel:"


def moved(source: Source, seconds: float, stretch: float = 1.0) -> Source:
    """A copy in which what was at time t is at `seconds + stretch * t`."""
    if isinstance(source, EventList):
        events = source.events
        slow = replace(events, onsets=events.onsets * stretch, durations=events.durations * stretch)
        return replace(source, events=slow.shifted(seconds))
    source = copy(source)
    source.offset = source.offset * stretch + seconds
    source.rate /= stretch
    return source


def check_delay(delay: float) -> None:
    if not math.isfinite(delay):
        raise ValueError(f"`audio_delay={delay}` must be a number of seconds.")


@dataclass
class Placer:
    """Places stimuli in one trial of a recording, and notes what it found.

    Attributes:
        origin: The time from which seconds count: the response's first sample, for a stimulus
            that comes from another file.
    """

    recording: Recording
    trial: int
    origin: float = 0.0
    notes: list[str] = field(default_factory=list)

    def measure(
        self, stimuli: Iterable[Source], start: Moment | None, end: Moment | None
    ) -> tuple[float, float]:
        """When the stimuli start, and how many of the recording's seconds one of theirs takes.

        A drift is measured on the first sound among them, or else on the first signal.
        """
        matched = isinstance(start, str) and start.startswith(_CHANNEL)
        if not matched and end is None:
            return self._start(start), 1.0
        signals = [source for source in stimuli if isinstance(source, Signal)]
        if not signals:
            raise ValueError("`stimulus_end` and channel:NAME need a sound, not events.")
        sound = min(signals, key=lambda signal: signal.stream.kind != "audio")
        if end is None:
            seconds, stretch = self._match(sound, str(start).removeprefix(_CHANNEL))
        elif matched:
            raise ValueError(f"{start} measures the drift itself. Leave out `stimulus_end`.")
        else:
            stretch = self._stretch(sound, seconds := self._start(start), end)
        self.notes.append(
            f"Corrected a drift of {(stretch - 1) * 1e6:+.0f} ppm between the stimulus and the "
            f"recording, {(stretch - 1) * sound.n_times / sound.rate * 1e3:+.1f} ms in all."
        )
        return seconds, stretch

    def place(
        self, source: Source, start: Moment | None, end: Moment | None, delay: float
    ) -> Source:
        """A copy of one source, on the recording's clock. `delay` is added to its times."""
        seconds, stretch = self.measure([source], start, end)
        return moved(source, seconds + delay, stretch)

    def _start(self, start: Moment | None) -> float:
        times = self._times(start or 0.0, "stimulus_start")
        if len(times) > 1:
            self.notes.append(
                f"{start} occurs {len(times)} times; the stimulus starts at the first, at "
                f"{times[0]:g} s. To start a sound at each, use `sounds`."
            )
        return times[0]

    def _stretch(self, source: Signal, start: float, end: Moment) -> float:
        from .matching import MOST_DRIFT

        length = source.n_times / source.rate
        stop = min(self._times(end, "stimulus_end"), key=lambda t: abs(t - start - length))
        if abs((stop - start) / length - 1) > MOST_DRIFT:
            raise ValueError(
                f"The stimulus lasts {length:.3f} s, but its start and end, at {start:g} and "
                f"{stop:g} s, are {stop - start:.3f} s apart. Clocks drift by less than "
                f"{MOST_DRIFT:.1%}; check the file and `stimulus_end`."
            )
        return (stop - start) / length

    def _match(self, source: Signal, name: str) -> tuple[float, float]:
        from .matching import find_sound

        channel = channel_of(self.recording, name, "The recording")[self.trial]
        if (match := find_sound(source, channel)) is None:
            raise ValueError(
                f"The stimulus is not clearly in the channel {name!r}: its parts match weakly or "
                "at places that disagree. Check the file and the channel, or use a trigger."
            )
        self.notes.append(
            f"Found the stimulus in {name!r} at {match.start:.4f} s, r = {match.r:.2f}."
        )
        return channel.offset + match.start, match.stretch

    def _times(self, moment: Moment, option: str) -> list[float]:
        """Seconds, or every onset of a trigger. `trigger:7` names a numeric code."""
        try:
            seconds = float(str(moment).removesuffix("s"))
        except ValueError:
            label, found = str(moment).removeprefix("trigger:"), self._triggers()
            if label not in found:
                raise ValueError(
                    f"The trigger {label!r} never occurs. Found: {listed([*found], 30)}."
                ) from None
            return found[label]
        if not math.isfinite(seconds):
            raise ValueError(f"`{option}={moment}` must be a finite time or a trigger.")
        if isinstance(moment, str) and moment.isdecimal() and seconds:
            onsets = [t - self.origin for t in self._triggers().get(moment, [])] or [seconds]
            if abs(onsets[0] - seconds) > 1e-3:
                raise ValueError(
                    f"`{option}={moment}` could be seconds, or the trigger {moment} at "
                    f"{onsets[0]:g} s. Write {moment}s or trigger:{moment}."
                )
        return [self.origin + seconds]

    def _triggers(self) -> dict[str, list[float]]:
        """Each label's onsets, in the first stream that has it."""
        found: dict[str, list[float]] = {}
        sources = [s[self.trial] for s in self.recording.streams.values() if self.trial < len(s)]
        for events in (s.events for s in reversed(sources) if isinstance(s, EventList)):
            own: dict[str, list[float]] = {}
            for label, onset in zip(events.labels, events.onsets, strict=True):
                own.setdefault(label, []).append(float(onset))
            found |= own
        return found
