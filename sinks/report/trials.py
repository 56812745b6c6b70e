"""Decoded trials as figures and a report."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...engine.decoding.scoreboard import Findings, Scoreboard
from ...engine.figures.drawing import BLUE, GREY, INK, SIGNED, literal, panels
from .page import Section, check_report, write_page

_MOST_LABELS, _MOST_COUNTS, _MOST_MARKS = 70, 16, 400


def plot_class_scores(board: Scoreboard) -> Figure:
    """A row for each class and a column for each trial, with a dot on the true class."""
    figure, grid = panels(1, 1, min(1.6 + 0.22 * len(board.classes), 9))
    axes, (edges, scores) = grid[0, 0], board.columns()
    top, rows = np.nanquantile(abs(scores), 0.98) or 1, np.arange(len(board.classes) + 1) - 0.5
    mesh = axes.pcolormesh(edges, rows, scores.T, cmap=SIGNED, vmin=-top, vmax=top, rasterized=True)
    known, size = board.truth >= 0, 9 if len(scores) <= _MOST_MARKS else 2
    middles = (edges[:-1] + edges[1:])[known] / 2
    axes.scatter(middles, board.truth[known], size, INK, edgecolors="white", linewidths=size / 25)
    axes.set_yticks(*_names(board), fontsize=8)
    axes.set(xlabel="Time (s)", ylim=rows[[-1, 0]])
    figure.colorbar(mesh, label="Score less the trial's mean")
    return figure


def plot_running_accuracy(board: Scoreboard) -> Figure:
    figure, grid = panels(1, 1, 2.8)
    axes, (times, accuracy, chance) = grid[0, 0], board.running()
    axes.plot(times, 100 * accuracy, color=BLUE, label="so far")
    axes.plot(times, 100 * chance, "--", color=GREY, label="chance")
    axes.set(xlabel="Time (s)", ylabel="Balanced accuracy (%)", ylim=(-2, 102))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def plot_confusion(board: Scoreboard) -> Figure:
    """Coloured by the share of each true class's trials."""
    figure, grid = panels(1, 1, min(3 + 0.25 * len(board.classes), 9))
    axes, counts = grid[0, 0], board.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    for row, column in np.argwhere(counts) if len(counts) <= _MOST_COUNTS else ():
        colour = "white" if shares[row, column] > 0.55 else INK
        axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
    axes.set_xticks(*_names(board), rotation=45, ha="right", rotation_mode="anchor", fontsize=8)
    axes.set_yticks(*_names(board), fontsize=8)
    axes.set(xlabel="Predicted", ylabel="True")
    figure.colorbar(image, label="Share of the true class (%)")
    return figure


def _names(board: Scoreboard) -> tuple[range, list[str]]:
    rows = range(0, len(board.classes), -(-len(board.classes) // _MOST_LABELS))
    return rows, [literal(board.classes[row]) for row in rows]


def write_trial_report(
    findings: Findings, path: Path | str, *, title: str | None = None, overwrite: bool = False
) -> None:
    """Write one HTML file. Its figures are those of the first design."""
    check_report(path, overwrite)
    board = findings.board
    figures = [("Classes", f"{len(board.classes):,}"), ("Trials", f"{len(board.times):,}")]
    figures += [("Design", each.design) for each in findings.evaluations[:1]]
    write_page(
        path,
        findings.verdict(),
        _sections(findings),
        found=findings.above_chance,
        figures=figures,
        title=title,
        headline=findings.headline(),
    )


def _sections(findings: Findings) -> list[Section]:
    board, sections = findings.board, [Section("Notes", findings.notes)] * bool(findings.notes)
    if findings.evaluations:
        table = [["Design", "Balanced accuracy", "Folds", "p"]]
        for each in findings.evaluations:
            p = f"{each.against_chance():.2g}".replace("nan", "-")
            table.append([each.design, f"{each.accuracy:.1%}", str(len(each.accuracies)), p])
        sections.append(Section("Designs", table=table))
    caption = "Each trial is scored by a model that had not seen it. A dot marks its true class."
    sections.append(Section("Class scores", figures=[(plot_class_scores(board), caption)]))
    if board.confusion.any():
        caption = "Chance is what the same guesses would score in shuffled order."
        sections.append(Section("Accuracy", figures=[(plot_running_accuracy(board), caption)]))
        caption = "A row for each true class, and a column for each predicted one."
        sections.append(Section("Confusion", figures=[(plot_confusion(board), caption)]))
    return sections
