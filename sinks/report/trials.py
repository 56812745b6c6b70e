"""Decoded trials as a report."""

from pathlib import Path

from ...engine.decoding.evaluation import design_rows
from ...engine.decoding.scoreboard import Findings
from ...engine.figures.accuracy import plot_class_scores, plot_confusion, plot_running_accuracy
from .page import Section, check_report, write_page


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
        sections.append(Section("Designs", table=design_rows(findings.evaluations)))
    caption = "Each trial is scored by a model that had not seen it. A dot marks its true class."
    figure = plot_class_scores(board.classes, *board.columns(), board.truth)
    sections.append(Section("Class scores", figures=[(figure, caption)]))
    if board.confusion.any():
        caption = "Chance is what the same guesses would score in shuffled order."
        figure = plot_running_accuracy(*board.running())
        sections.append(Section("Accuracy", figures=[(figure, caption)]))
        caption = "A row for each true class, and a column for each predicted one."
        figure = plot_confusion(board.classes, board.confusion)
        sections.append(Section("Confusion", figures=[(figure, caption)]))
    return sections
