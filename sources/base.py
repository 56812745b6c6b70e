"""What every finite source is: a stream that can be read in pieces."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..engine.streams import Array, Chunk, Events, Stream


class Signal(ABC):
    """Samples that are read lazily, so that memory does not grow with the recording.

    Sample i falls at `offset + i / rate` seconds on the run's clock. `rate` differs from the
    nominal `stream.sfreq` by the drift of the device's clock.
    """

    def __init__(self, stream: Stream, n_times: int) -> None:
        self.stream = stream
        self.n_times = n_times
        self.offset = 0.0
        self.rate = stream.sfreq

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """Samples `start:stop` as (n_times, n_channels)."""

    def valid(self, start: int, stop: int) -> Array | None:
        """Which of these samples the recording marks as usable; None if it marks nothing."""
        return None

    @property
    def span(self) -> tuple[float, float]:
        """When it starts and ends on the run's clock."""
        return self.offset, self.offset + self.n_times / self.rate

    @property
    def chunk_size(self) -> int:
        """How many samples are best read at once."""
        return max(2**20 // max(self.stream.n_channels, 4), 1)

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        size = size or self.chunk_size
        for start in range(0, self.n_times, size):
            stop = min(start + size, self.n_times)
            data, valid = self.read(start, stop), self.valid(start, stop)
            yield Chunk.regular(data, self.rate, start=start, offset=self.offset, valid=valid)


@dataclass(frozen=True)
class EventList:
    """All the events of one stream."""

    stream: Stream
    events: Events


Source = Signal | EventList


@dataclass
class Recording:
    """The streams of one file.

    Attributes:
        streams: By name, each as a list with one source per trial; continuous data have one.
        notes: Sentences about how the file was read that the user should see.
    """

    streams: dict[str, list[Source]]
    notes: list[str] = field(default_factory=list)
