"""Figures of how often classes or words were decoded rightly. They take plain arrays."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ..streams import Array
from .drawing import ABOVE, BLUE, GREY, INK, SIGNED, Ax, axes_for, literal, title

_MOST_LABELS, _MOST_COUNTS, _MOST_MARKS = 70, 16, 400


def plot_accuracies(
    means: Mapping[str, float],
    chance: float,
    parts: Sequence[Array] = (),
    ax: Ax = None,
    colour: str = BLUE,
) -> Figure:
    """A bar from chance to each named mean, and a dot for each of its `parts`, such as folds."""
    figure, [axes] = axes_for(ax, [1], 1.2 + 0.4 * len(means))
    rows, values = np.arange(len(means)), 100 * np.array([*means.values()])
    axes.barh(rows, values - 100 * chance, 0.6, left=100 * chance, color=colour)
    for row, own in enumerate(parts):
        heights = row + np.linspace(-0.25, 0.25, len(own) + 2)[1:-1]
        axes.plot(100 * own, heights, "o", color=INK, mec="white", ms=5, clip_on=False)
    axes.axvline(100 * chance, color=INK, lw=0.8)
    axes.set_yticks(rows, [f"{literal(name)}  {mean:.1%}" for name, mean in means.items()])
    margin = max(3 - len(means), 0) / 2 + 0.6
    axes.set_xlim(max(min(100 * chance - 5, axes.get_xlim()[0]), 0), 100)
    axes.set(xlabel=f"Accuracy (%); chance is {chance:.1%}", ylim=(rows[-1] + margin, -margin))
    return figure


def plot_embeddings(
    names: Sequence[str], subjects: Mapping[str, Sequence[float]], heading: str, ax: Ax
) -> Figure:
    """The mean accuracy of each named embedding, and a line for each of several subjects."""
    figure, [axes] = axes_for(ax, [1], max(1.2 + 0.4 * len(names), 0.8 + 0.17 * len(subjects)))
    each = np.array([*subjects.values()])
    if len(each) > 1:
        lines = axes.plot(100 * each.T, range(len(names)), "o-", lw=0.6, ms=4)
        style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": 8}
        axes.legend(lines, [*map(literal, subjects)], **style)
    means = dict(zip(names, each.mean(axis=0), strict=True))
    plot_accuracies(means, 0.5, ax=axes, colour=GREY if len(each) > 1 else BLUE)
    title(axes, heading)
    return figure


def plot_class_scores(
    classes: Sequence[str], edges: Array, scores: Array, truth: Array, ax: Ax = None
) -> Figure:
    """A row for each class and a column for each trial, with a dot on the true class."""
    figure, [axes] = axes_for(ax, [1], min(1.6 + 0.22 * len(classes), 9))
    top, rows = np.nanquantile(abs(scores), 0.98) or 1, np.arange(len(classes) + 1) - 0.5
    mesh = axes.pcolormesh(edges, rows, scores.T, cmap=SIGNED, vmin=-top, vmax=top, rasterized=True)
    known, size = truth >= 0, 9 if len(scores) <= _MOST_MARKS else 2
    middles = (edges[:-1] + edges[1:])[known] / 2
    axes.scatter(middles, truth[known], size, INK, edgecolors="white", linewidths=size / 25)
    axes.set_yticks(*_names(classes), fontsize=8)
    axes.set(xlabel="Time (s)", ylim=rows[[-1, 0]])
    axes.figure.colorbar(mesh, label="Score less the trial's mean")
    return figure


def plot_running_accuracy(times: Array, accuracy: Array, chance: Array, ax: Ax = None) -> Figure:
    figure, [axes] = axes_for(ax, [1], 2.8)
    axes.plot(times, 100 * accuracy, color=BLUE, label="so far")
    axes.plot(times, 100 * chance, "--", color=GREY, label="chance")
    axes.set(xlabel="Time (s)", ylabel="Balanced accuracy (%)", ylim=(-2, 102))
    axes.legend(**ABOVE)
    return figure


def plot_confusion(classes: Sequence[str], counts: Array, ax: Ax = None) -> Figure:
    """Coloured by the share of each true class's trials."""
    figure, [axes] = axes_for(ax, [1], min(3 + 0.25 * len(classes), 9))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    for row, column in np.argwhere(counts) if len(counts) <= _MOST_COUNTS else ():
        colour = "white" if shares[row, column] > 0.55 else INK
        axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
    axes.set_xticks(*_names(classes), rotation=45, ha="right", rotation_mode="anchor", fontsize=8)
    axes.set_yticks(*_names(classes), fontsize=8)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.figure.colorbar(image, label="Share of the true class (%)")
    return figure


def plot_beside_confusion(
    main: Callable[..., Figure], classes: Sequence[str], counts: Array, ax: Ax
) -> Figure:
    """What `main` draws on an Axes, and the confusion matrix if there is room and a count."""
    figure, places = axes_for(ax, [2 if counts.any() else 1], min(3 + 0.1 * len(classes), 5))
    main(ax=places[0])
    if len(places) > 1:
        plot_confusion(classes, counts, places[1])
    return figure


def _names(classes: Sequence[str]) -> tuple[range, list[str]]:
    rows = range(0, len(classes), -(-len(classes) // _MOST_LABELS))
    return rows, [literal(classes[row]) for row in rows]
