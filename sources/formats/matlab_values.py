"""MATLAB's cells and matrices, which pymatreader gives without their axes of length 1."""

from typing import Any

import numpy as np

from ...engine.streams import Array
from ..limits import check_bytes


def items(cell: Any) -> list[Any]:
    """The contents of a cell; a cell of one comes as its content."""
    return cell if isinstance(cell, list) else [] if cell is None else [cell]


def texts(cell: Any) -> list[str]:
    """The strings of a cell or of a character matrix; none unless all are strings."""
    values = items(cell.tolist() if isinstance(cell, np.ndarray) and cell.ndim < 2 else cell)
    return [text.strip() for text in values] if all(isinstance(v, str) for v in values) else []


def numbers(value: Any) -> Array:
    """The numbers of a matrix in a row, or one NaN for anything else."""
    array = np.ravel(value if isinstance(value, np.ndarray | int | float) else np.nan)
    return array if array.dtype.kind in "fiu" else np.array([np.nan])


def matrices(cell: Any, where: str, *, volumes: bool = False) -> list[Array]:
    """Each trial with two axes, a vector being a column; with `volumes`, perhaps with three."""
    trials = []
    for number, trial in enumerate(items(cell), 1):
        if hasattr(trial, "toarray"):
            check_bytes(where, 8 * trial.shape[0] * trial.shape[1])
            trial = trial.toarray()
        array = np.asarray(trial if isinstance(trial, np.ndarray | int | float) else None)
        if array.dtype.kind not in "fiub" or array.ndim > 2 + volumes or not array.size:
            raise ValueError(
                f"Trial {number} of {where} is no matrix of real numbers. Remove it from both the "
                "response and the stimulus."
            )
        trials.append(array.reshape(-1, 1) if array.ndim < 2 else array)
    if not trials:
        raise ValueError(f"{where} holds no trials.")
    return trials
