"""Saving a result."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import zarr

from ..engine import layout
from ..engine.result import Result
from .store import create_store

if TYPE_CHECKING:
    from ..engine.models.estimators import Decoder, Encoder


def save_result(
    result: "Result | Encoder | Decoder", path: Path | str, *, overwrite: bool = False
) -> None:
    """Write a store that `load_result`, or plain zarr, reads."""
    result = Result.of(result)
    with create_store(path, overwrite=overwrite, kind="result") as root:
        write_result(root, result)


def write_result(root: zarr.Group, result: Result) -> None:
    """The attributes go last, so a group without them is an unfinished result."""
    attrs, arrays = result.to_stored()
    group = root.create_group(layout.RESULT, overwrite=True)
    for name, values in arrays.items():
        chunks = (max(2**22 // max(values[:1].nbytes, 1), 1), *values.shape[1:])
        chunks = tuple(max(min(c, n), 1) for c, n in zip(chunks, values.shape, strict=True))
        config: Any = {"write_empty_chunks": True}
        group.create_array(name, data=values, chunks=chunks, compressors=None, config=config)
    group.update_attributes(attrs)
