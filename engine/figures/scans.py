"""Figures that only fMRI has: slices and head motion."""

import numpy as np
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure

from ..mosaic import Slicer, has_slices
from ..results.scored import ScoredFit
from ..streams import Array
from .drawing import BLUE, GREY, INK, ORANGE, UNSIGNED, Ax, axes_for, merit, share_time, title

_N_SLICES, _N_COLUMNS = 12, 6
_GREEN, _OTHERS = "#009e73", "#dde1e6"


def plot_slices(result: ScoredFit, *, ax: Ax = None) -> Figure:
    """Axial slices with the r of the voxels that respond, or of all if none does.

    A decoder's show its relative pattern.
    """
    if not has_slices(result.brain):
        raise ValueError("Slices need voxels. This model's channels lie in no volume.")
    values = merit(result)
    mosaic = Slicer(result.brain).mosaic(_N_SLICES, _N_COLUMNS, through=int(values.argmax()))
    n_rows, n_columns = mosaic.channels.shape
    height = np.clip(0.5 + 8 * mosaic.aspect * n_rows / n_columns, 2.5, 6)
    figure, [axes] = axes_for(ax, [1], float(height))
    shown = np.isfinite(values) if result.backward else result.responsive
    shown = shown if shown.any() else np.isfinite(values)
    image = np.where(mosaic.image(shown) == 1, mosaic.image(np.where(shown, values, 0)), np.nan)
    style = {"aspect": mosaic.aspect, "interpolation": "nearest"}
    inside = (mosaic.channels >= 0)[..., None] * np.array(to_rgba(_OTHERS))
    axes.imshow(inside, **style)
    drawn = axes.imshow(image, UNSIGNED, Normalize(0, max(values.max(), 0.1)), **style)
    for column, row, z in mosaic.labels:
        axes.text(column, row - 2, f"z = {round(z)} mm", fontsize=8, color=INK, va="bottom")
    axes.set_axis_off()
    label = "Relative pattern" if result.backward else "Held-out r"
    axes.figure.colorbar(drawn, cax=axes.inset_axes((1.02, 0.12, 0.015, 0.76)), label=label)
    return figure


def plot_motion(motion: Array) -> Figure:
    """The head's shifts and turns from the template, and its framewise displacement."""
    times, shifts, turns, moved = np.split(motion, [1, 4, 7], axis=1)
    figure, places = axes_for(None, [1, 1, 1], 4.8)
    for axes, values, name, unit, keys in [
        (places[0], shifts, "Shift", "mm", ["right", "forward", "up"]),
        (places[1], np.degrees(turns), "Turn", "degrees", ["pitch", "roll", "yaw"]),
    ]:
        axes.set_prop_cycle(color=[BLUE, ORANGE, _GREEN])
        axes.plot(times, values, lw=1.2)
        axes.legend(keys, ncols=3, frameon=False, fontsize=9, loc=(0.66, 1))
        axes.axhline(0, color=GREY, lw=0.5)
        axes.set_ylabel(unit)
        title(axes, name)
    places[2].plot(times, moved, color=INK, lw=1)
    places[2].set(ylabel="mm", ylim=(0, max(1.1 * moved.max(), 0.5)))
    title(places[2], "Framewise displacement")
    share_time(places, times.min(), times.max())
    return figure
