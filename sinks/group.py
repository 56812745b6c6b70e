"""A study's tables, and its summary in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from ..engine.group import Cluster, GroupTest
from ..engine.results.result import FDR
from .claims import replacing
from .exports import COLUMNS, check_table, write_table
from .protection import check_file
from .terminal import console, plain, say

# Each subject's `Result.summary()`.
Summaries = Mapping[str, Mapping[str, Any]]

FILES = SCORES, CLUSTERS, KERNELS = "scores.csv", "clusters.csv", "kernels.npz"
_LEVEL = 0.05
_SHOWN = 10


def check_group_file(path: Path, overwrite: bool) -> None:
    if path.name == KERNELS:
        check_file(path, (".npz",), overwrite)
    else:
        check_table(path, overwrite)


def write_group(folder: Path, summaries: Summaries, test: GroupTest | None) -> None:
    """Write a row for each subject and channel, and what the test found. Older files go."""
    rows = (
        (subject, *row)
        for subject, summary in summaries.items()
        for row in zip(*(summary[key] for key in ("channels", *COLUMNS)), strict=True)
    )
    write_table(folder / SCORES, ["subject", "channel", *COLUMNS], rows)
    if test is None:
        for name in (CLUSTERS, KERNELS):
            (folder / name).unlink(missing_ok=True)
        return
    rows = ((*astuple(cluster)[:-1], ", ".join(cluster.channels)) for cluster in test.clusters)
    write_table(folder / CLUSTERS, [field.name for field in fields(Cluster)], rows)
    mean = test.mean
    axes: Any = {"channels": mean.brain.ch_names, "features": mean.features, "times": mean.times}
    with replacing(folder / KERNELS) as draft:
        np.savez(draft, mean=mean.values, t=test.t, cluster=test.labels, **axes)


def show_group(summaries: Summaries, test: GroupTest | None) -> None:
    rows, means = [], []
    for subject, summary in summaries.items():
        r, q = (np.array(summary[key], float) for key in ("r", "q"))
        if np.isnan(r).all():
            rows.append([subject, "-", "-", "-", "0 of 0"])
            continue
        means.append(np.nanmean(r))
        best = [f"{np.nanmax(r):.3f}", summary["channels"][np.nanargmax(r)]]
        responding = f"{np.sum(q < FDR):,} of {np.isfinite(r).sum():,}"
        rows.append([subject, f"{means[-1]:.3f}", *best, responding])
    _show(["subject", "mean r", "best r", "best", "respond"], rows)
    if means:
        spread = f" (SD {np.std(means, ddof=1):.3f})" if len(means) > 1 else ""
        subjects = f"{len(means)} subjects" if len(means) > 1 else "1 subject"
        say(f"Held-out r over {subjects}: mean {np.mean(means):.3f}{spread}.", "bold")
    if test:
        _show_clusters(test)


def _show_clusters(test: GroupTest) -> None:
    found = [cluster for cluster in test.clusters if cluster.p < _LEVEL]
    rows = [
        [
            c.feature,
            "+" if c.mass > 0 else "−",
            f"{c.tmin:.3f} to {c.tmax:.3f}",
            f"{len(c.channels):,}",
            f"{c.peak_channel} at {c.peak_latency:.3f}",
            f"{c.p:.3g}",
        ]
        for c in found[:_SHOWN]
    ]
    if rows:
        _show(["feature", "sign", "lags (s)", "channels", "peak", "p"], rows)
    over = "neighbouring channels and lags" if test.spatial else "lags (no positions are known)"
    say(f"{len(found)} of {len(test.clusters):,} clusters over {over} have p < {_LEVEL}.", "bold")


def _show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    console().print(table)
