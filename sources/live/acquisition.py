"""Live LSL streams as deliveries for the engine."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.streams import Stream
from ...engine.timing.batches import ALLOWANCE, Batch
from ...engine.timing.clock import Clock
from ...engine.timing.timeline import Timeline
from ..montage import with_positions
from ..trigger_channels import as_stim, is_declared, trigger_channels
from .channels import LiveChannel
from .device import Device, StreamStatus
from .lsl import Directory, Inlet, NoStreamError, full_header, named_channel

_TICK = 0.05
_GRACE = 1.0
_GLANCE = 0.004  # how long one signal is awaited before the others are looked at


class Acquisition(Device):
    """Subscribes to LSL streams; from then on their samples wait until they are delivered.

    Args:
        names: By role, the name of a stream, or else its type. "response" must be among them.
            Another role may take one channel of a stream, as NAME:CHANNEL.
        timeout: Seconds to look for them.
        montage: A standard montage or a FIF file with the response's sensor positions.
        allowance: Seconds by which a marker may trail the response and still count live.
        triggers: Rules for a trigger channel, as for `open_recording`.
        or_own_triggers: Take the response's trigger channel if the unnamed stimulus, or the only
            one, does not answer in time.
    """

    def __init__(
        self,
        names: Mapping[str, str],
        *,
        timeout: float = 10.0,
        montage: Path | str | None = None,
        allowance: float = ALLOWANCE,
        triggers: str | None = None,
        or_own_triggers: bool = False,
    ) -> None:
        super().__init__(allowance)
        self._directory = Directory()
        _compile_clock()
        names = {role: name.removeprefix("lsl:") for role, name in names.items()}
        self._notes: list[str] = []
        found = self._find(names, timeout, or_own_triggers)
        outlets = {outlet.name(): outlet for outlet in found}
        with ThreadPoolExecutor(len(outlets)) as pool:
            inlets = dict(zip(outlets, pool.map(Inlet, outlets.values()), strict=True))
        self._given_up: set[str] = set()
        self._by_role = {role: inlets[o.name()] for role, o in zip(names, found, strict=True)}
        self._response = self._by_role[RESPONSE]
        self._inlets = [i for i in inlets.values() if i is not self._response] + [self._response]
        self.streams = {role: inlet.stream for role, inlet in self._by_role.items()}
        if (response := self._response.stream).kind == "events":
            raise ValueError(f"{response.name!r} holds markers, but a response must be a signal.")
        if montage:
            placed = with_positions(response, montage)
            self.streams = {r: placed if s is response else s for r, s in self.streams.items()}
        self._channels: list[LiveChannel] = []
        for (role, name), outlet in zip(names.items(), found, strict=True):
            self._narrow(role, named_channel(name, outlet), triggers)
        if triggers and all(own.stream.kind != "events" for own in self._channels):
            raise ValueError(
                "`triggers` needs a trigger channel. Name it with `stimulus=lsl:NAME:CHANNEL`, "
                "and add auto to `triggers` unless its type or its name marks it as one."
            )
        self.timeline = Timeline(self.streams, self.streams)
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="lsl", daemon=True)
        self._watcher.start()

    def _find(self, names: dict[str, str], timeout: float, or_own_triggers: bool) -> list[Any]:
        """The outlet of each role."""
        try:
            return self._directory.find([*names.values()], timeout)
        except NoStreamError:
            if or_own_triggers:
                kept = {r: n for r, n in names.items() if r != STIMULUS and len(names) > 2}
                with suppress(NoStreamError):
                    found = self._directory.find([kept.get(r, names[RESPONSE]) for r in names], 0)
                    if trigger_channels(full_header(found[[*names].index(RESPONSE)]).stream):
                        self._notes.append("No markers answered, so the trigger channel is used.")
                        return found
            raise

    def _narrow(self, role: str, channel: str | None, rules: str | None) -> None:
        """Give a role its one channel, if it named one or named the response's own stream."""
        stream, response = self.streams[role], self.streams[RESPONSE]
        if channel and (role == RESPONSE or stream.kind == "events"):
            raise ValueError(f"{stream.name!r} serves as a whole here. Leave out :{channel}.")
        shared = role != RESPONSE and stream.name == response.name
        if shared and not channel:
            if len(own := trigger_channels(stream)) != 1:
                raise ValueError(
                    f"{stream.name!r} cannot be its own stimulus. Name another stream with "
                    f"`stimulus`, or one of its channels as lsl:{stream.name}:CHANNEL."
                )
            channel = own[0]
        elif role != RESPONSE and is_declared(stream, rules):
            channel = channel or stream.ch_names[0]
        if channel:
            part = LiveChannel(stream, channel, rules)
            if all(part.stream != other.stream for other in self._channels):  # roles may share it
                self._channels.append(part)
            self.streams[role] = part.stream
            self.streams[RESPONSE] = as_stim(response, part.names if shared else [])

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        for inlet in self._inlets:
            inlet.close()

    def status(self) -> dict[str, StreamStatus]:
        status, clocks = {}, self.timeline.clocks
        for role, inlet in self._by_role.items():
            backlog = inlet.waiting / (inlet.stream.sfreq or math.inf)
            age = max(time.monotonic() - inlet.arrival, backlog)
            n_lost = clocks[role].n_lost if role in clocks else 0
            status[role] = StreamStatus(inlet.stream.name, inlet.state, age, backlog, n_lost)
        return status

    def notes(self) -> list[str]:
        notes = [note for inlet in self._inlets for note in inlet.notes] + self.timeline.notes()
        return self._notes + notes + [note for own in self._channels for note in own.notes()]

    def _refusal(self) -> str:
        return next((inlet.refusal for inlet in self._inlets if inlet.refusal), "")

    def _batches(self, duration: float) -> Iterator[Batch | None]:
        wanted = {stream.name for stream in self.streams.values()}
        for batch in self._arrivals(duration):
            if not batch:
                yield None
                continue
            parts = [b for c in self._channels if c.source == batch.name for b in c.push(batch)]
            whole = [batch] if batch.name in wanted else []
            # Markers go ahead of their samples, except that the response sets time 0.
            yield from parts + whole if self.timeline.clocks else whole + parts
        yield from (batch for channel in self._channels for batch in channel.flush())

    def _arrivals(self, duration: float) -> Iterator[Batch | None]:
        ticked = time.monotonic()
        while not self._over(duration):
            for batch in self._round():
                ticked = time.monotonic()
                if batch := self._within(batch, duration):
                    yield batch
            if time.monotonic() - ticked >= _TICK:
                ticked = time.monotonic()
                yield None
        yield from self._drain(duration)

    def _round(self) -> Iterator[Batch]:
        """Wait for the signal that is furthest behind, and take what the others have."""
        clocks = self.timeline.clocks
        if not clocks:  # the others wait in their inlets until the response sets time 0
            yield from filter(None, [self._response.pull(_TICK)])
            return
        behind = min(clocks, key=lambda role: clocks[role].time)
        awaited = self._by_role[behind]
        idle = not any(inlet.waiting for inlet in self._inlets)
        first = awaited.pull((_GLANCE if len(clocks) > 1 else _TICK) if idle else 0)
        # A backlog of the response must not outrun a stimulus that is still on its way.
        outrun = clocks[behind].time < self.timeline.time - _GRACE
        if not first and outrun and behind not in self._given_up:
            first = awaited.pull(_GRACE)
            self._given_up.add(behind)
        if first:
            self._given_up.discard(behind)
        for inlet in self._inlets:  # the response comes last, so that its markers are in
            if batch := first if inlet is awaited else inlet.pull():
                yield batch

    def _within(self, batch: Batch, duration: float) -> Batch | None:
        """Cut the response at the run's end."""
        if duration == math.inf or batch.name != self._response.stream.name:
            return batch
        stamps = batch.stamps + batch.correction
        origin = self.timeline.origin if self.timeline.clocks else stamps[0]
        beyond = stamps > origin + duration - 0.5 / self._response.stream.sfreq
        if not beyond.any():
            return batch
        self._stopping, n = True, int(beyond.argmax())
        return batch._replace(data=batch.data[:n], stamps=batch.stamps[:n]) if n else None

    def _over(self, duration: float) -> bool:
        silence = time.monotonic() - self._response.arrival
        late = self.timeline.time + silence > duration and self._response.state != "ok"
        return self._stopping or late or bool(self._refusal())

    def _drain(self, duration: float) -> Iterator[Batch]:
        """What had arrived by the end, and the markers that trail it."""
        for inlet in reversed(self._inlets):
            left = inlet.waiting
            while left > 0 and (batch := inlet.pull()):
                left -= len(batch.stamps)
                if not (batch := self._within(batch, duration)):
                    break
                yield batch
            if not self.timeline.clocks:
                return
            time.sleep(self.allowance if inlet is self._response else 0)

    def _watch(self) -> None:
        while not self._closed.wait(0.1):
            outlets = self._directory.outlets()
            for inlet in self._inlets:
                with suppress(RuntimeError, ConnectionError):  # it is tried again
                    inlet.watch(outlets)


def _compile_clock() -> None:
    Clock(Stream("", 1, ("",)), 0.0).push(np.zeros((1, 1)), np.zeros(1))
