"""Where the selected voxels lie: discriminative, selective and conjunction maps, and clusters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..fmri import to_grid
from ..streams import Array, Stream, listed
from .designs import evaluate
from .evaluation import Evaluation
from .linear import LinearClassifier
from .trials import Trials


def discriminative_map(evaluation: Evaluation, *, folds: int = 2, subjects: int = 2) -> Array:
    """For each channel that is selected consistently, the share of folds that select it; else 0.

    Consistent is in `folds` folds of each of `subjects` subjects, or as many as there are. Where
    subjects are held out, each is one fold.
    """
    names, supports = np.array(evaluation.subjects), evaluation.supports
    each = [supports[names == name] for name in set(evaluation.subjects)]
    votes = np.sum([own.sum(axis=0) >= min(folds, len(own)) for own in each], axis=0)
    return supports.mean(axis=0) * (votes >= min(subjects, len(each)))


def selective_maps(
    subjects: Mapping[str, Trials],
    whole: Evaluation,
    classifier: LinearClassifier | None = None,
    *,
    labels: Sequence[str] = (),
    **options: Any,
) -> dict[str, Array]:
    """For each class, the discriminative map of all classes less that of all but this one.

    Args:
        whole: What `evaluate` gave for these subjects, this classifier and these options.
        labels: The classes to map; by default all.
    """
    if len(whole.classes) < 3 or not set(labels) <= set(whole.classes):
        raise ValueError(
            f"Selective maps need three classes or more, among them {listed(labels)}; there are "
            f"{listed(whole.classes)}."
        )
    maps = {}
    for label in labels or whole.classes:
        rest = {name: own.take(own.labels != label) for name, own in subjects.items()}
        without = evaluate(rest, classifier, design=whole.design, **options)
        maps[label] = discriminative_map(whole) * (discriminative_map(without) == 0)
    return maps


def conjunction_map(*maps: Array) -> Array:
    """The lowest value of the maps, so 0 wherever one of them is."""
    return np.min(maps, axis=0)


class VoxelCluster(NamedTuple):
    """Touching voxels: their number, their centre in millimetres and their highest value."""

    n_voxels: int
    x: float
    y: float
    z: float
    peak: float


def clusters(stream: Stream, values: Array) -> list[VoxelCluster]:
    """The groups of voxels above 0 that share faces, largest first."""
    if not stream.grid or not stream.grid.is_volume:
        raise ValueError(f"Clusters need a volume, and {stream.name!r} is none.")
    image = to_grid(stream, values, fill=0)
    numbers = np.zeros(image.shape, np.int32)
    ndimage.label(image > 0, output=numbers)
    own, affine = numbers[*stream.voxels.T], stream.grid.matrix
    places = stream.voxels @ affine[:3, :3].T + affine[:3, 3]
    sizes, peaks = np.bincount(own), np.zeros(own.max() + 1)
    np.maximum.at(peaks, own, values)
    centres = [np.bincount(own, axis)[1:] / sizes[1:] for axis in places.T]
    columns = [column.tolist() for column in (sizes[1:], *centres, peaks[1:])]
    return sorted(map(VoxelCluster, *columns), key=lambda c: (-c.n_voxels, -c.peak))
