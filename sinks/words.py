"""A comparison of embeddings as figures and a report.

As `ax`, a plot takes matplotlib Axes for each panel, or one for its main panel.
"""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..engine.figures.drawing import BLUE, GREY, INK, ORANGE, SIGNED, Ax, axes_for, literal, title
from ..engine.streams import Array
from ..engine.words.comparison import TASKS, Comparison, overlap_rows, score_rows
from .report.page import Section, check_report, write_page

_SIGNIFICANT = 0.05
_MOST_LABELS = 70
_MOST_COMPARED = 3


def plot_accuracy(comparison: Comparison, *, ax: Ax = None) -> Figure:
    """A bar for each embedding's mean accuracy, and a line for each subject."""
    return comparison.plot(ax)


def plot_mismatch_overlap(
    comparison: Comparison, first: str, second: str, subject: str | None = None, *, ax: Ax = None
) -> Figure:
    """The pairs that either embedding swaps in one subject, by default the first, or both do."""
    subject = subject or next(iter(comparison.subjects))
    own, other = (comparison.mismatches(name, subject) > 0 for name in (first, second))
    colours = np.array([to_rgb(colour) for colour in ("white", ORANGE, BLUE, INK)])
    figure, [axes] = axes_for(ax, [1], 8)
    _word_image(axes, comparison, colours[own + 2 * other])
    title(axes, f"Mismatched pairs of {literal(subject)}")
    _legend(axes, first, second)
    return figure


def plot_mismatches(comparison: Comparison, first: str, second: str, *, ax: Ax = None) -> Figure:
    """Two embeddings' mismatches, averaged over the subjects, and their difference."""
    figure, places = axes_for(ax, [3], 4)
    own, other = comparison.mismatches(first), comparison.mismatches(second)
    for axes, name, matrix in zip(places[:-1], (first, second), (own, other), strict=False):
        image = _word_image(axes, comparison, matrix, named=False, cmap="Greys", vmin=0, vmax=1)
        axes.figure.colorbar(image, location="bottom", shrink=0.7, label="Share of subjects")
        title(axes, literal(name))
    image = _word_image(
        places[-1], comparison, own - other, named=False, cmap=SIGNED, vmin=-1, vmax=1
    )
    places[-1].figure.colorbar(image, location="bottom", shrink=0.7, label="First less second")
    title(places[-1], "Difference")
    return figure


def plot_best_voxels(
    comparison: Comparison,
    first: str,
    second: str,
    subject: str | None = None,
    n: int = 50,
    *,
    ax: Ax = None,
) -> Figure:
    """Where two embeddings' most predictable voxels lie; without coordinates, their scores."""
    subject = subject or next(iter(comparison.subjects))
    own, other = (comparison.best_voxels(name, subject, n) for name in (first, second))
    places, labels = comparison.subjects[subject].coordinates, ["i", "j", "k"]
    if places is None:
        scores: list[Any] = [comparison.outcomes[name][subject].voxels for name in (first, second)]
        places, labels = np.column_stack(scores), [f"r of {literal(e)}" for e in (first, second)]
    views = list(combinations(range(len(labels)), 2))
    figure, panels = axes_for(ax, [len(views)], 3.6)
    for axes, (x, y) in zip(panels, views, strict=False):
        axes.scatter(*np.unique(places[:, [x, y]], axis=0).T, s=4, color=GREY, rasterized=True)
        both = np.intersect1d(own, other)
        # Voxels hide each other in a projection, so later marks are smaller.
        for voxels, colour, size in [(own, ORANGE, 60), (other, BLUE, 28), (both, INK, 14)]:
            alone = voxels if voxels is both else np.setdiff1d(voxels, both)
            axes.scatter(places[alone, x], places[alone, y], s=size, color=colour)
        axes.set(xlabel=labels[x], ylabel=labels[y])
    title(panels[0], f"Best {len(own)} voxels of {literal(subject)}")
    _legend(panels[-1], first, second)
    return figure


def _legend(axes: Any, first: str, second: str) -> None:
    if first == second:
        return
    patches = [Patch(color=colour) for colour in (ORANGE, BLUE, INK)]
    labels = [literal(first), literal(second), "both"]
    axes.legend(patches, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _word_image(
    axes: Any, comparison: Comparison, matrix: Array, *, named: bool = True, **style: Any
) -> Any:
    """A matrix over the words, which are grouped by category where that is known."""
    words, categories = comparison.words, next(iter(comparison.subjects.values())).categories
    groups = np.array([categories.index(own) for own in categories] or [0] * len(words))
    order = np.argsort(groups, kind="stable")
    image = axes.imshow(matrix[order][:, order], interpolation="none", **style)
    for border in np.flatnonzero(np.diff(groups[order])) + 0.5:
        axes.axhline(border, color=GREY, lw=0.4)
        axes.axvline(border, color=GREY, lw=0.4)
    labels = [literal(words[i]) for i in order] if named and len(words) <= _MOST_LABELS else []
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
    axes.set_yticks(range(len(labels)), labels, fontsize=7)
    axes.spines[:].set_visible(True)
    return image


def write_word_report(comparison: Comparison, path: Path | str, *, overwrite: bool = False) -> None:
    """Write one HTML file with the scores, and the errors and voxels of the best embeddings."""
    check_report(path, overwrite)
    names = sorted(comparison.outcomes, key=comparison.accuracy, reverse=True)
    p = comparison.p_value(names[0])
    verdict = f"{names[0]} matches {comparison.accuracy(names[0]):.1%} of held-out pairs"
    verdict += f" (p = {p:.2g}, uncorrected)." if p else "; chance is 50%."
    headline = [
        ("Task", TASKS[comparison.direction]),
        ("Words", f"{len(comparison.words):,}"),
        ("Subjects", f"{len(comparison.subjects):,}"),
    ]
    found = p is not None and p * len(names) < _SIGNIFICANT
    write_page(
        path,
        verdict,
        _sections(comparison, names),
        found=found,
        figures=headline,
        headline=f"{comparison.accuracy(names[0]):.1%} accuracy",
    )


def _sections(comparison: Comparison, names: list[str]) -> list[Section]:
    accuracy = plot_accuracy(comparison), "Each pair is matched by a model that saw neither word."
    sections = [Section("Scores", comparison.notes, [accuracy], table=score_rows(comparison))]
    if len(names) > 1:
        sections.append(Section("Overlaps", table=overlap_rows(comparison)))
    for other in names[1:_MOST_COMPARED] or names:
        pair = comparison, names[0], other
        figures = [(plot_mismatch_overlap(*pair), "Each mark is a pair that was swapped.")]
        if len(comparison.subjects) > 1:
            figures.append((plot_mismatches(*pair), "The same words, over all subjects."))
        if comparison.direction == "encode":
            figures.append((plot_best_voxels(*pair), "Ranked by r over held-out words."))
        sections.append(Section(" and ".join(dict.fromkeys(pair[1:])), figures=figures))
    return sections
