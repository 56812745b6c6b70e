"""Putting a stimulus on the recording's clock: by a time, a trigger or a recorded channel."""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace

from ..engine.streams import listed
from .base import EventList, Recording, Signal, Source
from .opening import channel_of

Moment = float | str
_CHANNEL = "channel:"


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

    def place(
        self, source: Source, start: Moment | None, end: Moment | None, delay: float
    ) -> Source:
        """A copy of the source, on the recording's clock. `delay` is added to its times."""
        if not math.isfinite(delay):
            raise ValueError(f"`audio_delay={delay}` must be a number of seconds.")
        matched = isinstance(start, str) and start.startswith(_CHANNEL)
        if isinstance(source, EventList):
            if matched or end is not None:
                raise ValueError("`stimulus_end` and channel:NAME need a sound, not events.")
            return replace(source, events=source.events.shifted(self._start(start) + delay))
        if matched and end is not None:
            raise ValueError(f"{start} measures the drift itself. Leave out `stimulus_end`.")
        if matched:
            seconds, stretch = self._match(source, str(start).removeprefix(_CHANNEL))
        else:
            seconds = self._start(start)
            stretch = 1.0 if end is None else self._stretch(source, seconds, end)
        if matched or end is not None:
            self.notes.append(
                f"Corrected a drift of {(stretch - 1) * 1e6:+.0f} ppm between the stimulus and the "
                f"recording, {(stretch - 1) * source.n_times / source.rate * 1e3:+.1f} ms in all."
            )
        source = copy(source)
        source.offset += seconds + delay
        source.rate /= stretch
        return source

    def _start(self, start: Moment | None) -> float:
        times = self._times(start or 0.0, "`stimulus_start`")
        if len(times) > 1:
            self.notes.append(
                f"{start} occurs {len(times)} times; the stimulus starts at the first, at "
                f"{times[0]:g} s. To start a sound at each, use `sounds`."
            )
        return times[0]

    def _stretch(self, source: Signal, start: float, end: Moment) -> float:
        from .matching import MOST_DRIFT

        length = source.n_times / source.rate
        stop = min(self._times(end, "`stimulus_end`"), key=lambda t: abs(t - start - length))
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
            raise ValueError(f"{option} {moment} must be a finite time or a trigger.")
        if isinstance(moment, str) and moment.isdecimal() and seconds:
            onsets = [t - self.origin for t in self._triggers().get(moment, [])] or [seconds]
            if abs(onsets[0] - seconds) > 1e-3:
                raise ValueError(
                    f"{option} {moment} could be seconds, or the trigger {moment} at "
                    f"{onsets[0]:g} s. Write {moment}s or trigger:{moment}."
                )
        return [self.origin + seconds]

    def _event_lists(self) -> list[EventList]:
        trials = [s[self.trial] for s in self.recording.streams.values() if self.trial < len(s)]
        return [source for source in trials if isinstance(source, EventList)]

    def _triggers(self) -> dict[str, list[float]]:
        """Each label's onsets, in the first stream that has it."""
        found: dict[str, list[float]] = {}
        for source in reversed(self._event_lists()):
            own: dict[str, list[float]] = {}
            for label, onset in zip(source.events.labels, source.events.onsets, strict=True):
                own.setdefault(label, []).append(float(onset))
            found |= own
        return found

    def play(self, source: Source, sounds: Mapping[str, Signal], duration: float) -> Signal:
        """The sounds that the events start, with silence between them."""
        from .sounds import SoundTrack

        if not isinstance(source, EventList):
            raise ValueError("`sounds` needs events to start them, but `stimulus` is a signal.")
        labels = sorted(set(source.events.labels))
        if not sounds.keys() & labels:
            raise ValueError(
                f"The triggers of `sounds`, {listed([*sounds])}, never occur. "
                f"Found: {listed(labels, 30)}."
            )
        if silent := [label for label in labels if label not in sounds]:
            self.notes.append(f"The triggers {listed(silent)} have no sound; taken as silence.")
        if unused := [label for label in sounds if label not in labels]:
            self.notes.append(f"The triggers {listed(unused)} of `sounds` never occur.")
        return SoundTrack(source.events, sounds, duration)
