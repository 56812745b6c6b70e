"""Learning runs in portions, which workers can take and a checkpoint can hold.

The portions depend on the data alone, so a fit is the same with and without a cluster.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import TypeVar
from weakref import WeakKeyDictionary

from ...engine.pipeline import Pipeline
from ...engine.run import Engine, Totals
from ...engine.streams import Chunk, Stream
from ...engine.threads import n_threads
from ...sinks.checkpoint import Checkpoint
from ...sinks.terminal import progress, say
from ...sources.base import Signal
from ...sources.runs import Run, read_ahead
from ..empty_channels import zeroed, zeroed_channels
from ..inputs import open_inputs
from ..settings import Inputs, located
from .cluster import Client, spread
from .divisibility import Indivisible, check_divisible, for_runs, settled
from .execution import Execution

# A portion has enough samples to outweigh starting an engine, and adding its moments to the rest.
LEAST_VALUES = 2**25
VALUES_PER_MOMENT = 4

Item = TypeVar("Item")


def learn_runs(engine: Engine, runs: Sequence[Run]) -> Iterator[tuple[float, list[Chunk]]]:
    """Push the runs, and yield the rows as they are learned, with the time their run began."""
    origin, several_threads = 0.0, n_threads() > 1
    for run in runs:
        # Reading, the stages and learning each have a thread, where there is something to overlap.
        threaded = several_threads and run.response.n_times > run.response.chunk_size
        ahead = read_ahead if threaded else _in_turn
        deliveries = ahead(run.deliveries(engine.frontend.inputs), 1)
        for rows in ahead(starmap(engine.frontend.push, deliveries), 8):
            engine.learn(rows)
            if rows:
                yield origin, rows
        engine.end_run()
        origin += run.duration


def _in_turn(items: Iterator[Item], depth: int) -> Iterator[Item]:
    return items


@dataclass(frozen=True)
class Shard:
    """Runs `start:stop`, the seconds before them, and the fold of their first short trial."""

    start: int
    stop: int
    seconds: float
    phase: int = 0

    @property
    def runs(self) -> slice:
        return slice(self.start, self.stop)


def portions_of(engine: Engine, runs: Sequence[Run]) -> list[Shard]:
    learner, lags = engine.learner, engine.learner.lags
    n_columns = 2 * lags.n_inputs + 7 * learner.outputs.n_channels
    least = max(LEAST_VALUES, VALUES_PER_MOMENT * learner.cv * lags.n_weights * n_columns)
    portions, n_values, seconds = list[Shard](), least, 0.0
    for i, run in enumerate(runs):
        if n_values >= least:
            portions.append(Shard(i, i, seconds))
            n_values = 0
        portions[-1], seconds = replace(portions[-1], stop=i + 1), seconds + run.duration
        for role, stream in engine.frontend.inputs.items():
            if isinstance(source := run.sources[role], Signal):
                n_values += source.n_times * stream.n_channels
    return portions


@dataclass(frozen=True, eq=False)
class _Reader:
    """Learns a portion with an engine of its own.

    Attributes:
        duration, n_runs: Of all portions.
        empty: The channels that are taken as flat.
    """

    pipeline: Pipeline
    streams: Mapping[str, Stream]
    inputs: Inputs
    duration: float
    n_runs: int
    empty: Sequence[str]

    def __call__(self, portion: Shard) -> Totals:
        """On a worker, which opens only the portion's files if each holds one run."""
        if len(self.inputs.responses) == self.n_runs:
            runs = open_inputs(self.inputs.of_runs(portion.runs))
        else:
            own = _OPENED.setdefault(self, {})
            if (thread := threading.get_ident()) not in own:
                own[thread] = open_inputs(self.inputs)
            runs = own[thread][portion.runs]
        return self.read(zeroed(runs, self.empty), portion)

    def read(
        self, runs: Sequence[Run], portion: Shard, update: Callable[[float], None] | None = None
    ) -> Totals:
        engine = Engine(for_runs(self.pipeline, portion.runs), self.streams)
        engine.follow(portion.seconds, self.duration, portion.phase)
        standing = engine.notes()
        for origin, rows in learn_runs(engine, runs):
            if update:
                update(portion.seconds + origin + rows[-1].times[-1])
        first, last = portion.start + 1, portion.stop
        place = f"Run {last}" if first == last else f"Runs {first}–{last}"
        notes = [note if note in standing else f"{place}: {note}" for note in engine.notes()]
        return engine.totals() | {"notes": notes}


# Files of several runs may be loaded whole. Each thread opens them once, until the job is released.
_OPENED = WeakKeyDictionary[_Reader, dict[int, list[Run]]]()


def learn_portions(
    like: Engine, runs: Sequence[Run], execution: Execution, checkpoint: Checkpoint
) -> Engine | None:
    """A new engine that has learned the runs, or None if one must take them all in turn."""
    try:
        check_divisible(like, len(runs))
        if len(portions := portions_of(like, runs)) < 2:
            raise Indivisible("they are too few to share out")
        pipeline = settled(like, runs[0])
    except Indivisible as reason:
        if execution.client:
            say(f"The runs are read here, as {reason}.")
        return None
    duration, inputs = sum(run.duration for run in runs), located(execution.inputs)
    reader = _Reader(pipeline, like.streams, inputs, duration, len(runs), zeroed_channels(runs[0]))
    engine = Engine(like.pipeline, like.streams)
    if saved := checkpoint.load("runs"):
        say(f"Resuming after run {saved['stop']} of {len(runs)}.")
        engine.absorb(saved["totals"])
        portions = [portion for portion in portions if portion.start >= saved["stop"]]
    accumulator = engine.learner.accumulator
    with progress("Reading", duration) as update:
        for portion, totals in _learned(reader, engine, runs, portions, execution.client, update):
            engine.absorb(totals)
            if not accumulator.n_rows:  # the trace's excerpt is taken from the first portion
                return None
            update(portion.seconds + sum(run.duration for run in runs[portion.runs]))
            if checkpoint.due:
                checkpoint.save("runs", {"stop": portion.stop, "totals": engine.totals()})
    # Fewer short trials than folds are cut up, which takes all of them at once.
    return engine if accumulator.dealer.fills_folds else None


def _learned(
    reader: _Reader,
    engine: Engine,
    runs: Sequence[Run],
    portions: Sequence[Shard],
    client: Client | None,
    update: Callable[[float], None],
) -> Iterator[tuple[Shard, Totals]]:
    """The caller absorbs each before it asks for the next, which sets that one's phase."""
    dealer = engine.learner.accumulator.dealer
    ahead = spread(client, reader, portions) if client else iter(())
    for portion in portions:
        totals = next(ahead, None)
        if totals is None or not engine.fits(totals):
            totals = reader.read(runs[portion.runs], replace(portion, phase=dealer.phase), update)
        yield portion, totals
