"""Denoising source separation (de Cheveigné and Simon, 2008): the mixtures that repeat best."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ..mne_objects import make_evoked
from ..models.solvers.basis import inverse_root, reciprocal
from ..stages import Chain, IIRFilter
from ..stages.base import Processor, Stage
from ..stages.channels import Selection
from ..streams import Array, Chunk, Stream
from .calibration import Calibrated, Pass, Presentation
from .spatial import Mixer, scatter
from .withhold import Withhold

_GUARD = 1.0  # seconds over which noise remembers the training time
_NEGLIGIBLE = 1e-6  # of a standardised channel's variance: below it lies rounding, not signal


@dataclass(frozen=True)
class Components:
    """Virtual sensors of unit variance, the most repeatable first.

    Attributes:
        filters: (n_channels, n_components); the sensors are `data @ filters`.
        patterns: (n_channels, n_components), the field of each in the data's units. Its sign makes
            the channel that follows the component most closely positive.
        repeatability: The share of each one's power that is left in the average of the repeats.
    """

    filters: Array
    patterns: Array
    repeatability: Array

    @classmethod
    def of(cls, total: Array, evoked: Array) -> "Components":
        """From the covariance of the single repeats and that of their average."""
        scale = reciprocal(np.sqrt(np.diagonal(total)))
        root = inverse_root(total)
        root = root[:, np.sum((root * reciprocal(scale)[:, None]) ** 2, axis=0) < 1 / _NEGLIGIBLE]
        shares, rotation = np.linalg.eigh(root.T @ evoked @ root)
        filters = root @ rotation[:, ::-1]
        patterns = total @ filters
        closest = np.abs(patterns * scale[:, None]).argmax(axis=0)
        signs = np.sign(patterns[closest, np.arange(len(shares))])
        return cls(filters * signs, patterns * signs, shares[::-1])


def repeatable_components(repeats: Sequence[Array] | Array) -> Components:
    """DSS on arrays: the mixtures of channels that repeat best. Score them on other time.

    Args:
        repeats: Two or more finite responses to one stimulus, each (n_times, n_channels).

    Returns:
        `filters` and `patterns`, (n_channels, n_components), and each one's `repeatability`.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.denoising import repeatable_components
        >>> repeats = np.random.default_rng(0).normal(size=(10, 500, 2))
        >>> repeats[:, :, 1] += 3 * np.sin(np.arange(500))
        >>> repeatable_components(repeats).repeatability.round(1).tolist()
        [0.8, 0.1]
    """
    if len(repeats) < 2 or len({np.shape(x) for x in repeats}) > 1 or np.ndim(repeats[0]) != 2:
        raise ValueError("DSS needs two or more repeats of one shape, (n_times, n_channels).")
    total = np.sum([scatter([x])[1] for x in repeats], axis=0)
    if not np.isfinite(total).all():
        raise ValueError("The repeats hold NaN or infinity. Cut those times from all of them.")
    evoked, n = scatter([np.sum(repeats, axis=0, dtype=float)])[1], len(repeats)
    return Components.of(total / (n * len(repeats[0])), evoked / (n * n * len(repeats[0])))


@dataclass(frozen=True)
class VirtualSensors(Stage):
    """Fixed mixtures of channels, which are matched by name.

    Attributes:
        channels: The names of the inputs.
        weights: For each virtual sensor, its weight on each input.
        patterns: For each, its field at each input, in the data's units.

    Example:
        >>> from neurill.engine import Chunk, Stream, denoising
        >>> stage = denoising.VirtualSensors(["L", "R"], weights=[[1, -1]], patterns=[[0.5, -0.5]])
        >>> running = stage.bind(Stream("meg", 100, ("R", "L")))
        >>> running.push(Chunk.regular([[2.0, 5.0]], 100))[0].data.tolist()
        [[3.0]]
    """

    channels: tuple[str, ...]
    weights: tuple[tuple[float, ...], ...]
    patterns: tuple[tuple[float, ...], ...]
    independent_runs = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("weights", "patterns"):
            rows = tuple(tuple(map(float, row)) for row in getattr(self, key))
            if {len(row) for row in rows} != {len(self.channels)}:
                raise ValueError(f"Each row of {key} needs {len(self.channels)} numbers.")
            object.__setattr__(self, key, rows)

    def bind(self, stream: Stream) -> Processor:
        weights = np.zeros((stream.n_channels, len(self.weights)))
        weights[stream.indices(self.channels)] = np.transpose(self.weights)
        names = tuple(f"DSS {i + 1}" for i in range(len(self.weights)))
        return Mixer(stream, Stream(stream.name, stream.sfreq, names), weights)

    def to_evoked(self, sensors: Stream, component: int = 0) -> Any:
        """A `component`'s field as a one-sample `mne.Evoked`; `sensors` has types and positions."""
        stream, field = sensors.pick(sensors.indices(self.channels)), self.patterns[component]
        return make_evoked(np.array(field)[:, None], stream, 0.0, f"DSS {component + 1}")


@dataclass(frozen=True)
class DSS(Calibrated):
    """Reduce the channels to the virtual sensors that repeat best when a stimulus repeats.

    Calibration turns it into `VirtualSensors` and a `Withhold` of the time that it learned from.
    Until then, as on a live stream, the channels pass unchanged.

    Attributes:
        n_components: How many virtual sensors to keep.
        train: The share of each repeat, from its beginning, to learn from.
        band: The edges in Hz of the second-order Butterworth filter that it learns through.
        starts, duration: Seconds; the repeats within each run. By default they are the
            presentations of one and the same stimulus.

    Example:
        >>> import numpy as np
        >>> from neurill import calibrated, sources
        >>> from neurill.engine import Stream, denoising
        >>> x, meg = np.random.default_rng(0).random((2000, 2)), Stream("meg", 100, ("a", "b"))
        >>> runs = [sources.Run({"response": sources.ArraySignal(x, meg)})]
        >>> calibrated([denoising.DSS(starts=(0, 10), duration=10)], runs)
        [VirtualSensors(...), Withhold(spans=(((-1.0, 4.0), (9.0, 14.0)),))]
    """

    n_components: int = 1
    _: KW_ONLY
    train: float = 0.3
    band: tuple[float, float] = (1.0, 15.0)
    starts: tuple[float, ...] = ()
    duration: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_components < 1 or not 0 < self.train < 1:
            raise ValueError(
                f"n_components={self.n_components} must be at least 1, and train={self.train} "
                "between 0 and 1, which leaves time to score."
            )
        if bool(self.starts) != ((self.duration or 0) > 0):
            raise ValueError("Give the repeats' starts and their duration together, in seconds.")

    def bind(self, stream: Stream) -> Processor:
        return _Uncalibrated(stream, range(stream.n_channels))

    def calibrate(self, stream: Stream, runs: Iterable[Pass]) -> list[Stage]:
        low, high = self.band
        band = IIRFilter(low, high if high < stream.sfreq / 2 else None, order=2)
        sums, used = _Sums(), []
        for run in runs:
            spans = self._training_spans(run)
            chain = Chain([band], stream)
            chunks = (out for chunk in run.chunks for out in chain.push(chunk))
            if sum(sums.add(chunk, spans, stream.sfreq) for chunk in chunks):
                used.append(spans)
        counts = Counter(span.stimulus for spans in used for span in spans)
        repeated = [stimulus for stimulus, count in counts.items() if count > 1]
        found = sums.components(repeated)
        if self.n_components > len(found.repeatability):
            raise ValueError(
                f"n_components={self.n_components} exceeds the rank of the data, "
                f"{len(found.repeatability)}."
            )
        maps: Any = [m[:, : self.n_components].T for m in (found.filters, found.patterns)]
        trained = [[p for p in spans if p.stimulus in repeated] for spans in used]
        withheld: Any = [[(p.start - _GUARD, p.stop + _GUARD) for p in run] for run in trained]
        return [VirtualSensors(stream.ch_names, *maps), Withhold(withheld)]

    def _training_spans(self, run: Pass) -> list[Presentation]:
        given = [Presentation(0, start, start + (self.duration or 0)) for start in self.starts]
        whole = given or run.presentations
        return [replace(p, stop=p.start + self.train * (p.stop - p.start)) for p in whole]


class _Uncalibrated(Selection):
    def notes(self) -> list[str]:
        return ["DSS needs the whole recording, so these are the channels without it."]


class _Sums:
    """For each stimulus, the sum of its repeats at each time, their count, and their products."""

    def __init__(self) -> None:
        self._sums: dict[Hashable, Array] = {}  # the count is a last column
        self._products: dict[Hashable, Array] = {}

    def add(self, chunk: Chunk, spans: list[Presentation], sfreq: float) -> int:
        """Add the rows that fall in the spans; return the chunk's length."""
        for span in spans:
            first, last = chunk.times.searchsorted([span.start, span.stop])
            if first == last:
                continue
            x = np.column_stack([chunk.data[first:last], np.ones(last - first)])
            start = int((chunk.times[first] - span.start) * sfreq + 0.5 - 1e-6)
            sums = self._sums.get(span.stimulus, x[:0])
            if len(sums) < start + len(x):
                size = max(start + len(x), int((span.stop - span.start) * sfreq) + 2)
                sums = self._sums[span.stimulus] = np.pad(sums, ((0, size - len(sums)), (0, 0)))
            sums[start : start + len(x)] += x
            self._products[span.stimulus] = self._products.get(span.stimulus, 0) + x.T @ x
        return len(chunk)

    def components(self, stimuli: list[Hashable]) -> Components:
        stimuli = [s for s in stimuli if s in self._sums and self._sums[s][:, -1].max() > 1]
        if not stimuli:
            raise ValueError(
                "DSS needs repeats, and no stimulus is presented twice. Give runs that share a "
                "stimulus, or set its `starts` and `duration`, or leave DSS out."
            )
        total = np.sum([self._products[s] for s in stimuli], axis=0)
        sums = np.vstack([self._sums[s] for s in stimuli])
        rows = sums[:, :-1] * reciprocal(np.sqrt(sums[:, -1:]))
        n, mean = total[-1, -1], total[-1, :-1] / total[-1, -1]
        level = np.outer(mean, mean)
        return Components.of(total[:-1, :-1] / n - level, rows.T @ rows / n - level)
