"""Stages that need a pass over whole runs before the model's own pass."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..stages import Chain, Pick, Stage
from ..streams import Chunk, Stream


@dataclass(frozen=True)
class Presentation:
    """One playing of a stimulus, in seconds on its run's clock. Repeats have equal `stimulus`."""

    stimulus: Hashable
    start: float
    stop: float


@dataclass(frozen=True)
class Pass:
    """One run, to be read once."""

    chunks: Iterable[Chunk]
    presentations: Sequence[Presentation] = ()


# Starts reading every run, with the channels of the given stream.
Reader = Callable[[Stream], Iterable[Pass]]


@dataclass(frozen=True)
class Calibrated(Stage):
    """A stage that `calibrate` replaces with fixed ones, whose settings hold what it learned.

    `bind` gives a provisional processor, for a stream that cannot be read beforehand.
    """

    @abstractmethod
    def calibrate(self, stream: Stream, runs: Iterable[Pass]) -> list[Stage]:
        """Read the `runs` of `stream`, as they reach this stage."""


def calibrate(stages: Sequence[Stage], stream: Stream, read: Reader) -> list[Stage]:
    """The same stages with each `Calibrated` one fixed in turn, at one pass over the runs each."""
    fixed: list[Stage] = []
    for stage in stages:
        if isinstance(stage, Calibrated):
            fixed += stage.calibrate(*processed(fixed, stream, read))
        else:
            fixed.append(stage)
    return fixed


def processed(
    stages: Sequence[Stage], stream: Stream, read: Reader
) -> tuple[Stream, Iterator[Pass]]:
    """What the stages put out, run by run. Each run must be read to its end before the next."""
    if stages and isinstance(first := stages[0], Pick):  # a fault in another channel costs nothing
        stream, stages = stream.pick(first.indices(stream)), stages[1:]
    chain = Chain(stages, stream)

    def through(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            yield from (part for out in chain.push(chunk) for part in out.stretches())
        yield from chain.flush()

    return chain.stream, (Pass(through(run.chunks), run.presentations) for run in read(stream))
