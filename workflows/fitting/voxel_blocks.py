"""Solving blocks of voxels on a cluster, and resuming from the finished ones."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...engine.models.dual.backend import BlockJob, in_threads
from ...engine.models.dual.volumes import VolumeStore
from ...engine.streams import Array
from ...sinks.checkpoint import Checkpoint
from ...sinks.store.shared_volumes import SharedVolumes
from ...sinks.terminal import say
from .cluster import Client, spread

# Rows × rank × voxels. Less takes seconds, and is quicker without the means to resume.
LEAST_VOXEL_WORK = 1e10


class VoxelBlocks:
    """A `map_blocks` that skips finished blocks. A fit makes its passes in a fixed order.

    The workers of a `client` read the volumes from a copy in `folder`, which all share.
    """

    def __init__(self, client: Client | None, folder: Path, checkpoint: Checkpoint) -> None:
        self._client, self._folder, self._checkpoint = client, folder, checkpoint
        self._copies: dict[VolumeStore, SharedVolumes] = {}
        self._n_passes, self._resumed = 0, False

    def worthwhile(self, n_rows: int, n_weights: int, n_voxels: int) -> bool:
        return bool(self._client) or n_rows * min(n_rows, n_weights) * n_voxels >= LEAST_VOXEL_WORK

    def close(self) -> None:
        while self._copies:
            self._copies.popitem()[1].path.unlink(missing_ok=True)

    def __call__(self, job: BlockJob, blocks: Sequence[Array]) -> Iterator[list[Array]]:
        self._n_passes += 1
        task = f"{self._n_passes} {type(job.task).__name__}".encode() + job.rows.tobytes()
        names = (hashlib.sha256(task + block.tobytes()).hexdigest()[:32] for block in blocks)
        return self._outcomes(job, dict(zip(names, blocks, strict=True)))

    def _outcomes(self, job: BlockJob, blocks: dict[str, Array]) -> Iterator[list[Array]]:
        missing = {name: block for name, block in blocks.items() if not self._checkpoint.has(name)}
        if len(missing) < len(blocks) and not self._resumed:
            self._resumed = True
            say("Resuming from the finished blocks of voxels.")
        computed = iter(self._compute(job, [*missing.values()]))
        for name, block in blocks.items():
            if name not in missing:
                yield self._checkpoint.load(name) or job(block)
                continue
            outcome = next(computed)
            if self._checkpoint.due:
                self._checkpoint.save(name, outcome)
            yield outcome

    def _compute(self, job: BlockJob, blocks: Sequence[Array]) -> Iterable[list[Array]]:
        if not self._client:
            return in_threads(job, blocks)
        if job.volumes not in self._copies:
            path = self._folder / f"{uuid.uuid4().hex}.volumes"
            self._copies[job.volumes] = SharedVolumes(job.volumes, path)
        return spread(self._client, replace(job, volumes=self._copies[job.volumes]), blocks)
