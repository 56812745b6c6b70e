"""Where voxels and vertices lie. A channel's name holds its place, so picking cannot lose it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Grid:
    """A volume, whose voxel (i, j, k) is the channel "vi_j_k", or a surface with channels "vi".

    A whole volume is flattened with i fastest, as in a NIfTI file.

    Attributes:
        shape: (ni, nj, nk), or (n_vertices,).
        affine: 4 × 4, from (i, j, k, 1) to millimetres right, anterior and superior.
        slice_times: Seconds from the start of a volume to each slice, unless already corrected.
        slice_axis: The axis along which the slices are stacked.
        space: NIfTI's code for the affine's frame: 1 scanner, 2 aligned, 3 Talairach, 4 MNI.
        structure: GIFTI's name for a surface, such as "CortexLeft".
        raw: Whether the volumes come straight from a scanner, with the head's motion in them.
    """

    shape: tuple[int, ...]
    affine: Any = ()
    slice_times: tuple[float, ...] = ()
    slice_axis: int = 2
    space: int = 1
    structure: str = ""
    raw: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        object.__setattr__(self, "affine", tuple(tuple(map(float, row)) for row in self.affine))
        object.__setattr__(self, "slice_times", tuple(map(float, self.slice_times)))
        usable = self.matrix.shape == (4, 4) and np.isfinite(self.matrix).all()
        if self.is_volume and not (usable and np.linalg.det(self.matrix)):
            raise ValueError(f"A volume needs an invertible 4 × 4 affine, not {self.affine}.")

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3

    @property
    def matrix(self) -> NDArray[Any]:
        """The affine as an array."""
        return np.array(self.affine)

    def names(self) -> tuple[str, ...]:
        """The channels of the whole grid."""
        names = [f"v{i}" for i in range(self.shape[0])]
        for size in self.shape[1:]:
            names = [name + end for end in [f"_{i}" for i in range(size)] for name in names]
        return tuple(names)

    def locate(self, names: Sequence[str]) -> NDArray[Any]:
        """The indices that these channels' names hold, (n_channels, n_axes)."""
        text = "_".join(names).replace("v", "")
        return np.fromstring(text, np.intp, sep="_").reshape(len(names), len(self.shape))

    def matches(self, other: "Grid") -> bool:
        """Whether equal names mean equal places. Raw volumes get there by motion correction."""
        if (self.shape, self.structure) != (other.shape, other.structure):
            return False
        if self.raw and other.raw:
            own, theirs = self.matrix[:3, :3], other.matrix[:3, :3]
            turn = own @ np.linalg.inv(theirs)
            return np.allclose(turn @ turn.T, np.eye(3), atol=1e-2) and np.trace(turn) > 2.7
        return np.allclose(self.matrix, other.matrix, atol=1e-2)
