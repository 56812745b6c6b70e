"""Confound tables, as fMRIPrep writes them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...engine.fmri import CONFOUNDS
from ...engine.streams import Array, Stream, listed
from ..formats.arrays import ArraySignal
from ..opening import Spec, is_path, spec_name
from ..runs import Run
from .cells import Table
from .reader import read_table

_MOTION = "(trans|rot)_[xyz]"
STRATEGIES = {
    "motion": _MOTION,
    "motion24": _MOTION + "(_derivative1)?(_power2)?",
    "wm_csf": "white_matter|csf",
    "global": "global_signal",
    "compcor": "a_comp_cor_0[0-5]",
    "cosine": r"cosine_?\d+",
    "outliers": r"(motion_outlier|non_steady_state_outlier)_?\d+",
}
# Each run has components, cosines and outliers of its own, which only share their names.
_OF_ONE_RUN = re.compile(
    r"[atcwe]_?comp_?cor_?\d+|(cosine|aroma_motion|motion_outlier|non_?steady_?state_?outlier)_?\d+"
)
# A short run has no cosines, and a still one no outliers.
_OPTIONAL = ("cosine", "outliers")


def read_confounds(
    path: Spec,
    sfreq: float,
    names: Sequence[str] = ("motion",),
    *,
    decimal: str | None = None,
    encoding: str | None = None,
) -> ArraySignal:
    """The named columns and `STRATEGIES` of a table with a row per volume.

    A table without a header, such as FSL's or SPM's motion parameters, is taken whole.
    """
    source: Any = pd.DataFrame(path) if isinstance(path, np.ndarray) and path.ndim < 3 else path
    table = read_table(source, decimal=decimal, encoding=encoding)
    if not len(table):
        raise ValueError(f"{table.path} has a header but no rows.")
    columns = table.names
    if table.has_header:
        columns = list(dict.fromkeys(c for name in names for c in _columns(table, name)))
    data = np.array([_filled(table, c) for c in columns]).reshape(-1, len(table)).T
    return ArraySignal(data, Stream(CONFOUNDS, sfreq, tuple(map(str.lower, columns))))


def add_confounds(
    runs: Sequence[Run],
    paths: Sequence[Spec] | Spec,
    names: Sequence[str] = (),
    **options: str | None,
) -> None:
    """Give each run its table as the stream "confounds"; columns that it lacks are zero.

    A column that belongs to one run gets a name, and so a weight, of its own.
    """
    paths = list(paths) if isinstance(paths, list | tuple) else [paths]
    if len(paths) != len(runs):
        raise ValueError(
            f"There are {len(paths)} of `confounds` for {len(runs)} runs; give one each."
        )
    sfreq = runs[0].response.stream.sfreq
    tables = [read_confounds(path, sfreq, names or ("motion",), **options) for path in paths]
    own = [
        [
            f"{name} of run {i}" if _OF_ONE_RUN.fullmatch(name) else name
            for name in t.stream.ch_names
        ]
        for i, t in enumerate(tables, 1)
    ]
    columns = tuple(dict.fromkeys(name for names in own for name in names))
    stream = Stream(CONFOUNDS, sfreq, columns)
    for run, path, table, names in zip(runs, paths, tables, own, strict=True):
        if table.n_times != run.response.n_times:
            raise ValueError(
                f"{path if is_path(path) else spec_name(path)} has {table.n_times:,} rows, but its "
                f"run has {run.response.n_times:,} volumes. Check the order of `confounds`, and "
                "drop the same volumes from both."
            )
        data = np.zeros((table.n_times, len(columns)))
        data[:, stream.indices(names)] = table.read(0, table.n_times)
        signal = ArraySignal(data, stream)
        signal.offset, signal.rate = run.response.offset, run.response.rate
        run.sources[CONFOUNDS] = signal
        run.names = run.names | {CONFOUNDS: spec_name(path)}


def _columns(table: Table, name: str) -> list[str]:
    named = name.lower() in map(str.lower, table.names)
    pattern = re.escape(name) if named else STRATEGIES.get(name, "")
    found = [column for column in table.names if re.fullmatch(pattern, column, re.IGNORECASE)]
    if not found and name not in _OPTIONAL:
        raise ValueError(
            f"{table.path} has no columns for {name!r}. Name strategies, {listed([*STRATEGIES])}, "
            f"or its columns, {listed(table.names)}."
        )
    return found


def _filled(table: Table, column: str) -> Array:
    """A difference has no value in the first row, which takes that of the second."""
    values = table.numbers(column)
    if len(values) > 1 and np.isnan(values[0]):
        values[0] = values[1]
    table.refuse(column, ~np.isfinite(values), "is missing. Fill it in, or leave the column out")
    return values
