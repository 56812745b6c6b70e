"""What the plots of a result share: the figure, colours, units and choices of channel."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..features.scales import band_frequency
from ..results.result import Result
from ..streams import Array, Stream

# From Okabe and Ito's palette, which is safe for colour-blind readers.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#a9b1ba", "#222831"
SIGNED, UNSIGNED = "RdBu_r", "viridis"

MOST_KERNELS = 12

_WIDTH = 9.0
_LONGEST = 36
_UNITS = {"T": (1e15, "fT"), "T/m": (1e13, "fT/cm"), "V": (1e6, "µV"), "": (1.0, "a.u.")}
_TYPES = {"mag": "Magnetometers", "grad": "Gradiometers", "eeg": "EEG", "misc": "Channels"}
_TYPES["bold"] = "BOLD"


class Plot(Figure):
    """A figure that a notebook shows without pyplot, and so without a backend."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png")
        return buffer.getvalue()


def panels(n_rows: int, n_columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure, `height` inches tall, and its (n_rows, n_columns) axes."""
    figure = Plot(figsize=(_WIDTH, height), layout="constrained")
    grid = figure.subplots(n_rows, n_columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return figure, grid


def literal(text: str) -> str:
    """A user's text, which matplotlib will not read as mathematics."""
    text = text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"
    return "".join(c if c.isprintable() else " " for c in text).replace("$", r"\$")


def title(axes: Any, text: str) -> None:
    axes.set_title(text, loc="left", fontsize=10, fontweight="bold")


def unit_of(stream: Stream, channel: int) -> tuple[float, str]:
    """The factor that takes a channel to its customary unit, and that unit."""
    return _UNITS.get(stream.units[channel], (1.0, stream.units[channel]))


def kernel_unit(result: Result, channel: int, feature: int) -> tuple[float, str]:
    factor, unit = unit_of(result.brain, channel)
    per = result.stimulus.units[feature]
    return factor, literal(f"{unit} per {per or 'unit'}" if per or unit != "a.u." else unit)


def feature_sizes(result: Result) -> Array:
    """What makes the weights of features comparable: their SD, or 1 where that is unknown."""
    return np.ones(result.stimulus.n_channels) if result.trace is None else result.trace.feature_std


def channel_groups(stream: Stream) -> list[tuple[str, Array]]:
    """The name and channels of each type and unit; only those may share an axis."""
    groups: dict[tuple[str, str], list[int]] = {}
    for i, key in enumerate(zip(stream.ch_types, stream.units, strict=True)):
        groups.setdefault(key, []).append(i)
    return [(_TYPES.get(kind, literal(kind)), np.array(own)) for (kind, _), own in groups.items()]


def feature_groups(result: Result) -> list[Array]:
    """The features of each predictor."""
    names = result.fit.kernel.lags.predictors
    if result.backward:
        names = [name.rpartition("/")[0] for name in result.stimulus.ch_names]
    return [np.flatnonzero(np.array(names) == name) for name in dict.fromkeys(names)]


def merit(result: Result) -> Array:
    """For each brain channel, its held-out r or the size of its pattern within its type."""
    if not result.backward:
        return np.nan_to_num(result.scores.r, nan=-np.inf)
    size = np.linalg.norm(
        result.kernels * (feature_sizes(result) * result.estimable)[:, None], axis=(1, 2)
    )
    for _, channels in channel_groups(result.brain):
        size[channels] /= size[channels].max() or 1
    return size


def shown_features(result: Result) -> list[int]:
    """One band of each spectrogram and all other estimable features, the strongest first."""
    size = np.linalg.norm(result.kernels[merit(result).argmax()], axis=1) * feature_sizes(result)
    chosen = []
    for group in feature_groups(result):
        bands = all(band_frequency(result.stimulus.ch_names[i]) for i in group)
        chosen += [int(group[size[group].argmax()])] if bands else group.tolist()
    return sorted((i for i in chosen if result.estimable[i]), key=lambda i: -size[i])


def index_of(stream: Stream, channel: str | int) -> int:
    if isinstance(channel, str):
        return stream.indices([channel])[0]
    if not 0 <= channel < stream.n_channels:
        raise ValueError(f"{channel} must be a name, or a number below {stream.n_channels}.")
    return channel
