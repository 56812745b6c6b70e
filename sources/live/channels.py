"""One channel of a live stream as a stream of its own, which is recorded like any other."""

from dataclasses import replace

import numpy as np

from ...engine.streams import Chunk, Stream
from ...engine.timing.batches import Batch
from ...engine.timing.clock import Clock
from ...engine.timing.triggers import TriggerReader, trigger_settings
from ..trigger_channels import channel_names, is_trigger


class LiveChannel:
    """A trigger channel gives markers, and any other channels give their samples.

    Attributes:
        source: The name of the stream that holds it.
        names: The channels taken.
        stream: What it gives.
    """

    def __init__(self, source: Stream, channel: str, rules: str | None) -> None:
        self.source, self.names = source.name, channel_names(channel, source)
        self._columns = source.indices(self.names)
        self._own = self.stream = replace(
            source.pick(self._columns), name=f"{source.name} {channel}"
        )
        self._reader: TriggerReader | None = None
        self._clock: Clock | None = None
        if is_trigger(self._own, rules):
            self._reader = TriggerReader(channel, source.sfreq, trigger_settings(rules))
            self.stream = Stream(self._own.name, 0, (), kind="events")

    def push(self, batch: Batch) -> list[Batch]:
        """Take a batch of the source."""
        batch = batch._replace(name=self.stream.name, data=batch.data[:, self._columns])
        if not self._reader:
            return [batch]
        if not self._clock:  # the source's own clock model, so that a marker meets its sample
            self._origin = float(batch.stamps[0] + batch.correction)
            self._clock = Clock(self._own, self._origin)
        return self._markers(self._clock.push_batch(batch))

    def flush(self) -> list[Batch]:
        return self._markers(self._clock.flush()) if self._clock else []

    def notes(self) -> list[str]:
        return self._reader.notes() if self._reader else []

    def _markers(self, chunks: list[Chunk]) -> list[Batch]:
        assert self._reader
        scale = 1e6 if self._own.units == ("V",) else 1  # codes that were labelled microvolts
        found = [self._reader.push(chunk.data[:, 0] * scale, chunk.times) for chunk in chunks]
        texts = np.dtypes.StringDType()
        return [
            Batch(self.stream.name, np.array(events.labels, texts), events.onsets + self._origin)
            for events in found
            if len(events)
        ]
