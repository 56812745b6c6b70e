"""Solving blocks of voxels on a cluster, and resuming from the finished ones."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...engine.models.dual.backend import BlockJob
from ...engine.models.dual.learner import VoxelwiseLearner
from ...engine.run import Engine
from ...engine.streams import Array
from ...sinks.checkpoint import Checkpoint
from ...sinks.store.shared_volumes import SharedVolumes
from ...sinks.terminal import say
from .cluster import Client, spread

# Rows × rank × voxels. Less takes seconds, and is quicker without the means to resume.
LEAST_VOXEL_WORK = 1e10


@contextmanager
def voxel_blocks(
    engine: Engine, client: Client | None, folder: Path, checkpoint: Checkpoint
) -> Iterator[None]:
    """While the block runs, a voxelwise learner spreads its blocks and keeps the finished ones."""
    learner = engine.learner
    if not isinstance(learner, VoxelwiseLearner):
        yield
        return
    backend, n_rows = learner.backend, learner.samples.shelf.n_rows
    work = n_rows * min(n_rows, learner.lags.n_weights) * learner.outputs.n_channels
    with closing(SpreadBlocks(client, folder)) as spreading:
        if client or work >= LEAST_VOXEL_WORK:
            resuming = _Resuming(spreading if client else backend.map, checkpoint)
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


@dataclass
class SpreadBlocks:
    """A `Backend.map` whose workers read the volumes from a copy in `folder`, which all share."""

    client: Client
    folder: Path
    _copies: dict[Any, Any] = field(default_factory=dict)

    def __call__(self, job: BlockJob, blocks: Sequence[Array]) -> Iterator[list[Array]]:
        if job.shelf not in self._copies:
            path = self.folder / f"{uuid.uuid4().hex}.volumes"
            self._copies[job.shelf] = SharedVolumes(job.shelf, path)
        return spread(self.client, replace(job, shelf=self._copies[job.shelf]), blocks)

    def close(self) -> None:
        while self._copies:
            self._copies.popitem()[1].path.unlink(missing_ok=True)


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
