"""Pipelines and results in a few lines, for the terminal."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rich.table import Table

from ...engine.results.abridging import abridged
from ...engine.results.result import FDR, Result
from ...engine.results.verdict import LOCKED, TOO_EARLY
from . import console, plain, say

_BEST = 8
_USUAL = [("criterion", "balanced"), ("device", "cpu")]
_REMARKS = {
    TOO_EARLY: (
        " So short a run can neither show a response nor rule one out. Record more, or check the "
        "stimulus's timing (`stimulus_start`)."
    ),
    LOCKED: (
        " Trials repeat a stimulus, so this shows a response that is locked to it, and not that "
        "these features cause it."
    ),
}


def call(table: Mapping[str, Any]) -> str:
    """A described stage or model as the call that builds it, without what is unset."""
    settings = {key: value for key, value in table.items() if _is_set(key, value)}
    texts = (
        f"{key}={call(value) if isinstance(value, dict) and 'type' in value else _brief(value)}"
        for key, value in settings.items()
    )
    return f"{table['type']}({', '.join(texts)})"


def _is_set(key: str, value: object) -> bool:
    return key in ("tmin", "tmax") or (key != "type" and bool(value) and (key, value) not in _USUAL)


def _brief(value: object) -> str:
    if isinstance(value, str) and value.startswith("<"):  # it stands for something long
        return value
    text = f"{value:g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def pipeline_lines(description: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A heading and its stages for each part of a described pipeline."""

    def chain(stages: list[dict[str, Any]]) -> str:
        return " → ".join(map(call, stages)) or "as it is"

    description = abridged(description)
    lines = [("response", chain(description["response"]))]
    for feature in [*description["features"], *description["nuisance"]]:
        lines.append((feature["name"], chain(feature["stages"])))
    if description["filters"]:
        lines.append(("both", chain(description["filters"])))
    if threshold := description.get("reject"):
        lines.insert(1, ("artefacts", f"left out beyond {threshold:g} robust SD"))
    return [*lines, ("model", call(description["model"]))]


def show_lines(lines: list[tuple[str, str]]) -> None:
    grid = Table.grid(padding=(0, 2))
    for heading, text in lines:
        grid.add_row(plain(heading, "bold"), plain(text))
    console().print(grid)


def verdict(result: Result) -> str:
    r, q = result.scores.r, result.scores.q
    scored = np.isfinite(r)
    if not scored.any():
        return "Every channel is flat, so none has a score."
    remark = _REMARKS.get(result.headline, "")
    if len(r) == 1:
        return f"Held-out r: {r[0]:.3f} (p = {q[0]:.2g}).{remark}"
    return (
        f"Held-out r: mean {r[scored].mean():.3f}, best {r[scored].max():.3f}. "
        f"{result.responsive.sum():,} of {scored.sum():,} respond "
        f"(false discovery rate {FDR:.0%}).{remark}"
    )


def best_rows(result: Result, n: int) -> list[list[str]]:
    """Headings, then the figures of the n best outputs."""
    scores = result.scores
    columns = {"r": (scores.r, ".3f"), "R²": (scores.r2, ".4f"), "p": (scores.p, ".1e")}
    if not result.backward:  # a decoder's weights need not peak where the response does
        columns["peak (s)"] = (result.peak_latency, ".3f")
    rows = [["feature" if result.backward else "channel", *columns]]
    for i in np.argsort(-scores.r)[:n]:
        cells = [format(v[i], style) if np.isfinite(v[i]) else "-" for v, style in columns.values()]
        rows.append([result.fit.outputs.ch_names[i], *cells])
    return rows


def show_result(result: Result) -> None:
    """The notes, the best channels and the verdict."""
    for note in result.notes:
        say(f"Note: {note}", "yellow")
    headings, *rows = best_rows(result, _BEST)
    table = Table(headings[0], box=None, pad_edge=False)
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*map(plain, row))
    console().print(table)
    say(verdict(result), "bold")
