"""How a batch job is executed: where it runs, and what it keeps in order to resume."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from ...engine.models.dual.backend import BlockJob
from ...engine.models.dual.learner import VoxelwiseLearner
from ...engine.pipeline.description import describe
from ...engine.run import Engine
from ...engine.streams import Array
from ...sinks.checkpoint import Checkpoint, remove_checkpoints
from ...sinks.terminal import say
from ...sources.fingerprint import file_stamps, run_digest
from ...sources.opening import split_spec
from ...sources.runs import Run
from ..settings import Analysis, Inputs, ModelOutput, Study
from .cluster import Client, SpreadBlocks, absolute
from .subjects import SUBJECT

# Rows × rank × voxels. Less takes seconds, and is quicker without the means to resume.
LEAST_VOXEL_WORK = 1e10


@dataclass(frozen=True)
class Execution:
    """A `with` block on it removes the checkpoints, unless it fails. It can travel to a worker
    if it has no client.

    Attributes:
        folder: Holds the checkpoints. Workers must see it, as they must the inputs.
        command: A digest of the options.
        inputs: What the runs were opened from.
        client: Spreads the runs and the blocks of voxels.
        among_others: Keep the result too, because the job goes on with other subjects.
    """

    folder: Path
    command: str
    inputs: Inputs
    client: Client | None = None
    among_others: bool = False
    started: float = field(default_factory=time.time)

    @classmethod
    def of(cls, inputs: Inputs, analysis: Analysis, study: Study) -> Self:
        """Its checkpoints lie beside `out`, or else here."""
        inputs, analysis, study = absolute(inputs), absolute(analysis), absolute(study)
        out = analysis.output.out
        command = _digest(inputs, replace(analysis, output=ModelOutput()), study)
        homes = out.parents if out else ()
        home = next((p for p in homes if SUBJECT not in str(p)), Path.cwd())
        return cls(home / f".neurill-resume-{_digest(out or command)[:12]}", command, inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure and any(self.folder.glob("*.npz")):
            say(f"The same command will resume from {self.folder}.")
        else:
            remove_checkpoints(self.folder)

    def checkpoint(self, engine: Engine, runs: Sequence[Run]) -> Checkpoint:
        """It gives back only what came from the same files, pipeline and version."""
        inputs = absolute(self.inputs)
        specs = [*inputs.response, *inputs.stimulus, *inputs.confounds]
        stamps = file_stamps(split_spec(spec)[0] for spec in specs)

        def key() -> str:
            read = run_digest(runs, samples=inputs.sounds is not None)
            return _digest(version("neurill"), inputs, stamps, read, describe(engine.pipeline))

        return Checkpoint(self.folder, key, self.started)

    def note_written(self, paths: Iterable[Path]) -> None:
        """Remember these outputs, so that the same command may write them again."""
        for path in paths:
            self._receipt(path).save("written", True)

    def wrote(self, paths: Iterable[Path]) -> bool:
        """Whether all of these that exist are an interrupted attempt's, unchanged."""
        taken = [path for path in paths if path.exists()]
        return bool(taken) and all(self._receipt(path).has("written") for path in taken)

    def _receipt(self, path: Path) -> Checkpoint:
        def key() -> str:
            return _digest(self.command, path.absolute(), file_stamps([path]))

        return Checkpoint(self.folder, key, self.started)


@contextmanager
def voxel_blocks(engine: Engine, execution: Execution, checkpoint: Checkpoint) -> Iterator[None]:
    """While the block runs, a voxelwise learner spreads its blocks and keeps the finished ones."""
    learner = engine.learner
    if not isinstance(learner, VoxelwiseLearner):
        yield
        return
    backend, n_rows = learner.backend, learner.samples.shelf.n_rows
    work = n_rows * min(n_rows, learner.lags.n_weights) * learner.outputs.n_channels
    with closing(SpreadBlocks(execution.client, execution.folder)) as spreading:
        if execution.client or work >= LEAST_VOXEL_WORK:
            resuming = _Resuming(spreading if execution.client else backend.map, checkpoint)
            learner.backend = replace(backend, map=resuming)
        try:
            yield
        finally:
            learner.backend = backend


@dataclass
class _Resuming:
    """A `Backend.map` that skips finished blocks. A fit makes its passes in a fixed order."""

    map: Callable[[BlockJob, Sequence[Array]], Iterable[list[Array]]]
    checkpoint: Checkpoint
    n_passes: int = 0
    resumed: bool = False

    def __call__(self, job: BlockJob, blocks: Sequence[Array]) -> Iterator[list[Array]]:
        self.n_passes += 1
        task = _digest(self.n_passes, type(job.task).__name__, job.rows.tobytes())
        return self._outcomes(job, {_digest(task, block.tobytes()): block for block in blocks})

    def _outcomes(self, job: BlockJob, blocks: dict[str, Array]) -> Iterator[list[Array]]:
        missing = {name: block for name, block in blocks.items() if not self.checkpoint.has(name)}
        if len(missing) < len(blocks) and not self.resumed:
            self.resumed = True
            say("Resuming from the finished blocks of voxels.")
        computed = iter(self.map(job, [*missing.values()]))
        for name, block in blocks.items():
            if name not in missing:
                yield self.checkpoint.load(name) or job(block)
                continue
            outcome = next(computed)
            if self.checkpoint.due:
                self.checkpoint.save(name, outcome)
            yield outcome


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
