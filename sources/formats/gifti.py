"""GIFTI time series."""

from typing import Any

import numpy as np

from ...engine.geometry import Grid
from ..base import ReadOptions, Recording, reading
from ..datasets.sidecars import bold_stream, image_path, read_sidecar
from .arrays import ArraySignal

_STRUCTURE = "AnatomicalStructurePrimary"


def read_gifti(source: Any, options: ReadOptions) -> Recording:
    """One hemisphere, stored as an array per volume or as one (n_vertices, n_times) array."""
    import nibabel

    path = image_path(source)
    with reading(path, "a GIFTI time series"):
        image: Any = nibabel.load(path) if source is path else source
        if image.get_arrays_from_intent("pointset"):
            raise ValueError("it is a mesh")
        data = np.vstack([array.data.T for array in image.darrays], dtype=np.float32)
        meta = {**image.darrays[0].meta, **image.meta}
        step = float(meta.get("TimeStep", 0))
    if len(data) < 2:
        raise ValueError(f"{path} holds one map, not a time series.")
    grid = Grid(data.shape[1:], structure=meta.get(_STRUCTURE, ""))
    # TimeStep has no unit. FreeSurfer writes milliseconds, and others seconds.
    tr, blank = step / 1e3 if step > 60 else step, np.all(~np.isfinite(data), axis=0)
    stream = bold_stream(path.name, grid, tr, read_sidecar(path), blank, options)
    return Recording({"bold": [ArraySignal(data, stream, timed=True)]}, options.notes)
