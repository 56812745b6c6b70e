"""Learning runs in portions, which workers can take and a checkpoint can hold.

The portions depend on the data alone, so a fit is the same with and without a cluster.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap

from ..engine.pipeline import RESPONSE, Pipeline
from ..engine.run import Engine, Totals
from ..engine.streams import Chunk, Stream
from ..sinks.checkpoint import Checkpoint
from ..sinks.terminal import progress, say
from ..sources.base import Signal
from ..sources.runs import Run, read_ahead
from .cluster import absolute, spread
from .empty_channels import zero_empty_channels
from .execution import Execution
from .opening import open_inputs
from .options import Inputs

# A portion has enough samples to outweigh starting an engine, and adding its moments to the rest.
LEAST_VALUES = 2**24
VALUES_PER_MOMENT = 4

_worker = threading.local()


def learn_runs(engine: Engine, runs: Sequence[Run]) -> Iterator[tuple[float, list[Chunk]]]:
    """Push the runs, and yield the rows as they are learned, with the time their run began."""
    origin = 0.0
    for run in runs:
        # Reading, the stages and learning each have a thread.
        deliveries = read_ahead(run.deliveries(engine.frontend.inputs))
        for rows in read_ahead(starmap(engine.frontend.push, deliveries), depth=8):
            engine.learn(rows)
            if rows:
                yield origin, rows
        engine.end_run()
        origin += run.duration


@dataclass(frozen=True)
class Portion:
    """Runs `start:stop`, the seconds before them, and the fold of their first short trial."""

    start: int
    stop: int
    seconds: float
    phase: int = 0


def portions_of(engine: Engine, runs: Sequence[Run]) -> list[Portion]:
    learner, design = engine.learner, engine.learner.design
    n_columns = 2 * design.n_inputs + 7 * learner.outputs.n_channels
    least = max(LEAST_VALUES, VALUES_PER_MOMENT * learner.cv * design.n_weights * n_columns)
    portions, n_values, seconds = list[Portion](), least, 0.0
    for i, run in enumerate(runs):
        if n_values >= least:
            portions.append(Portion(i, i, seconds))
            n_values = 0
        portions[-1], seconds = replace(portions[-1], stop=i + 1), seconds + run.duration
        for role, stream in engine.frontend.inputs.items():
            if isinstance(source := run.sources[role], Signal):
                n_values += source.n_times * stream.n_channels
    return portions


@dataclass(frozen=True)
class _Reader:
    pipeline: Pipeline
    streams: Mapping[str, Stream]
    wanted: Stream
    inputs: Inputs
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, portion: Portion) -> Totals:
        """On a worker, whose threads each open the files once."""
        if getattr(_worker, "name", None) != self.name:
            _worker.runs = zero_empty_channels(open_inputs(self.inputs), self.wanted)
            _worker.name = self.name
        return self.read(_worker.runs, portion)

    def read(
        self, runs: Sequence[Run], portion: Portion, update: Callable[[float], None] | None = None
    ) -> Totals:
        engine = Engine(self.pipeline, self.streams)
        engine.follow(portion.seconds, sum(run.duration for run in runs), portion.phase)
        standing = engine.notes()
        for origin, rows in learn_runs(engine, runs[portion.start : portion.stop]):
            if update:
                update(portion.seconds + origin + rows[-1].times[-1])
        first, last = portion.start + 1, portion.stop
        place = f"Run {last}" if first == last else f"Runs {first}–{last}"
        notes = [note if note in standing else f"{place}: {note}" for note in engine.notes()]
        return engine.totals() | {"notes": notes}


def learn_portions(
    like: Engine,
    runs: Sequence[Run],
    execution: Execution,
    checkpoint: Checkpoint,
) -> Engine | None:
    """A new engine that has learned the runs, or None if one must take them all in turn."""
    portions = [] if like.obstacle else portions_of(like, runs)
    if len(portions) < 2:
        if execution.client:
            say(f"The runs are read here, as {like.obstacle or 'they are too few to share out'}.")
        return None
    engine = Engine(like.pipeline, like.streams)
    if saved := checkpoint.load("runs"):
        say(f"Resuming after run {saved['stop']} of {len(runs)}.")
        engine.absorb(saved["totals"])
        portions = [portion for portion in portions if portion.start >= saved["stop"]]
    accumulator = engine.learner.accumulator
    with progress("Reading", sum(run.duration for run in runs)) as update:
        for portion, totals in _learned(engine, runs, portions, execution, update):
            engine.absorb(totals)
            if not accumulator.n_rows:  # the trace's excerpt is taken from the first portion
                return None
            update(sum(run.duration for run in runs[: portion.stop]))
            if checkpoint.due:
                checkpoint.save("runs", {"stop": portion.stop, "totals": engine.totals()})
    # Fewer short trials than folds are cut up, which takes all of them at once.
    return engine if accumulator.dealer.fills_folds else None


def _learned(
    engine: Engine,
    runs: Sequence[Run],
    portions: Sequence[Portion],
    execution: Execution,
    update: Callable[[float], None],
) -> Iterator[tuple[Portion, Totals]]:
    """The caller absorbs each before it asks for the next, which sets that one's phase."""
    wanted = engine.frontend.inputs[RESPONSE]
    reader = _Reader(engine.pipeline, engine.streams, wanted, absolute(execution.inputs))
    dealer = engine.learner.accumulator.dealer
    here = partial(reader.read, runs, update=update)
    ahead = spread(execution.client, reader, portions) if execution.client else iter(())
    for portion in portions:
        totals = next(ahead, None)
        if totals is None or not engine.fits(totals):
            totals = here(replace(portion, phase=dealer.phase))
        yield portion, totals
