"""Time-shifted PCA (de Cheveigné and Simon, 2007): regressing out the reference sensors."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from ..models.moments.accumulator import MomentAccumulator
from ..models.products import convolve, correlate
from ..models.solvers.basis import reciprocal
from ..stages import Pick
from ..stages.backlog import Backlog
from ..stages.base import Processor, SignalProcessor, Stage
from ..stages.channels import Selection
from ..streams import Array, Stream, listed
from .ica import broadband_filters
from .opening import OpeningLearner

_ROWS_PER_COMPONENT = 10
_MOST_WEIGHTS = 6000


@dataclass(frozen=True)
class _Taps:
    """Where the noise is read: reference columns, and mixtures of the ones kept in `stream`."""

    source: Stream
    stream: Stream
    references: list[int]
    kept: slice | list[int]
    virtual: Array

    def noise(self, x: Array) -> Array:
        return np.hstack([x[:, self.references], x[:, self.kept] @ self.virtual])


@dataclass(frozen=True)
class TSPCA(Stage):
    """Subtract from each channel its best prediction from earlier and later reference samples.

    The references are left out of the output. Beyond a stretch's ends they are predicted.

    Attributes:
        shift: Seconds by which noise may lead or lag the references; the look-ahead once running.
        references: Their names; by default the good channels of type "ref_meg".
        n_virtual: How many more to make from the other channels: the independent components with
            the most broadband power.
        calibration: The opening seconds that it learns from, and holds back once.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Chunk, Stream, denoising
        >>> noise = np.random.default_rng(0).normal(size=3000)
        >>> x = Chunk.regular(np.column_stack([np.roll(noise, 2), noise]), 100)  # 20 ms apart
        >>> [out] = denoising.TSPCA(references="ref").bind(Stream("meg", 100, ("a", "ref"))).push(x)
        >>> print(out.data[10:].std().round(2))
        0.0
    """

    shift: float = 0.05
    references: tuple[str, ...] = ()
    _: KW_ONLY
    n_virtual: int = 0
    calibration: float = 30.0

    def bind(self, stream: Stream) -> Processor:
        if not 0 <= self.shift < math.inf or self.n_virtual < 0:
            raise ValueError(
                f"shift={self.shift} and n_virtual={self.n_virtual} must be 0 or more."
            )
        names = self.references or reference_names(stream)
        if not names and not self.n_virtual:
            raise ValueError(
                f"TSPCA needs reference sensors, and {stream.name!r} has no good channel of type "
                f"'ref_meg', only {listed(sorted(set(stream.ch_types)))}. Name the references, "
                "or leave TSPCA out."
            )
        references, half = stream.indices(names), round(self.shift * stream.sfreq)
        if (size := (2 * half + 1) * (len(references) + self.n_virtual)) > _MOST_WEIGHTS:
            raise ValueError(
                f"shift={self.shift:g} s at {stream.sfreq:g} Hz gives {size:,} shifted "
                f"references; the limit is {_MOST_WEIGHTS:,}. Lower it, or resample first."
            )
        typed = (stream.ch_names[i] for i, kind in enumerate(stream.ch_types) if kind == "ref_meg")
        kept = Pick(stream.ch_names, exclude=(*names, *typed)).indices(stream)
        clean = stream.pick(kept)
        taps = _Taps(stream, clean, references, _columns(kept), np.empty((len(kept), 0)))
        learn = partial(self._learn, taps, half)
        return OpeningLearner(stream, clean, self.calibration, learn, reach=half / stream.sfreq)

    def _learn(self, taps: _Taps, half: int, stretches: list[Array], notes: list[str]) -> Processor:
        n_rows = sum(max(len(x) - 2 * half, 0) for x in stretches)
        if n_rows < _ROWS_PER_COMPONENT:
            notes.append(f"TSPCA found only {n_rows} samples to learn from, and removed nothing.")
            return Selection(taps.source, taps.source.indices(taps.stream.ch_names))
        if self.n_virtual:
            virtual = broadband_filters(np.vstack(stretches)[:, taps.kept], self.n_virtual)
            taps = replace(taps, virtual=virtual)
        noises = list(map(taps.noise, stretches))
        accumulator = MomentAccumulator(-half, half)
        for noise in noises:
            accumulator.new_trial()
            accumulator.push(noise, noise[:, :1])
        data = accumulator.snapshot()
        level = data.x_mean.reshape(2 * half + 1, -1).mean(axis=0)
        signals = [x[half:, taps.kept][: -half or None] for x in stretches]
        cross, total = _cross([noise - level for noise in noises], signals, 2 * half + 1)
        cross -= np.outer(data.x_mean - np.resize(level, len(cross)), total)
        gram, most = data.gram.dense(), n_rows // _ROWS_PER_COMPONENT
        root = _whitening(gram, most)
        if root.shape[1] == most < len(gram):
            notes.append(f"TSPCA learned from {n_rows:,} samples, so only {most} components went.")
        outer = half * len(level)
        head, tail = np.arange(outer), np.arange(len(gram) - outer, len(gram))
        edges = _extension(gram, head, most), _extension(gram, tail, most)
        return _Subtractor(taps, root @ (root.T @ cross), level, edges)


def reference_names(stream: Stream) -> tuple[str, ...]:
    """The good reference sensors."""
    channels = zip(stream.ch_names, stream.ch_types, strict=True)
    return tuple(name for name, kind in channels if kind == "ref_meg" and name not in stream.bads)


def _cross(noises: list[Array], signals: list[Array], n_lags: int) -> tuple[Array, Array]:
    """The lagged products with the signals, and their sum; exactly 0 for a flat channel."""
    sums, step = np.zeros((n_lags * noises[0].shape[1] + 1, signals[0].shape[1])), _step(n_lags)
    for noise, x in zip(noises, signals, strict=True):
        for i in range(0, len(x), step):
            y = x[i : i + step]
            sums[:-1] += correlate(noise[i : i + step + n_lags - 1], y, n_lags)
            sums[-1] += np.ones(len(y)) @ y
    first, last = next(x[[0, -1]] for x in signals if len(x))
    flat = np.flatnonzero(first == last)
    for x in signals:
        flat = flat[(x[:, flat] == first[flat]).all(axis=0)]
    sums[:, flat] = 0
    return sums[:-1], sums[-1]


def _step(n_lags: int) -> int:
    """Rows that are few enough to stay in the cache, and many enough for the lag window."""
    return max(1024, 16 * n_lags)


def _columns(indices: list[int]) -> slice | list[int]:
    """A slice where possible, which spares a copy."""
    adjacent = indices == list(range(indices[0], indices[-1] + 1))
    return slice(indices[0], indices[-1] + 1) if adjacent else indices


def _whitening(gram: Array, most: int) -> Array:
    """The strongest principal components of standardised columns; more would fit the brain too."""
    scale = reciprocal(np.sqrt(np.diagonal(gram).clip(0)))
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    kept = np.flatnonzero(values > 1e-12 * values[-1])[-most:]
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def _extension(gram: Array, missing: Array, most: int) -> Array:
    """Weights that predict these columns of a lag window from the others.

    Holding the level instead would make a kink, which the filters may amplify greatly.
    """
    known = np.setdiff1d(np.arange(len(gram)), missing)
    root = _whitening(gram[np.ix_(known, known)], most)
    return root @ (root.T @ gram[np.ix_(known, missing)])


class _Subtractor(SignalProcessor):
    def __init__(self, taps: _Taps, weights: Array, level: Array, edges: tuple[Array, ...]) -> None:
        super().__init__(taps.source, taps.stream)
        self._taps, self._weights, self._level = taps, weights, level
        self._half, self._edges = len(weights) // len(level) // 2, edges

    def begin(self, first: Array, start: int) -> None:
        self._noise, self._extended = Backlog(np.empty((0, len(self._level)))), False
        self._waiting = np.empty((0, self.stream.n_channels))

    def process(self, x: Array) -> Array:
        self._noise.append(self._taps.noise(x) - self._level)
        return self._subtract(x[:, self._taps.kept])

    def end(self) -> Array:
        if not self._half:
            return super().end()
        rows = self._noise.rows
        known = np.pad(rows, ((self._half, 0), (0, 0)), "edge")[-self._half - 1 :]
        self._noise.append(self._beyond(known, self._edges[1]))
        return self._subtract(self._waiting[:0])

    def _beyond(self, known: Array, weights: Array) -> Array:
        return (known.ravel() @ weights).reshape(self._half, known.shape[1])

    def _subtract(self, x: Array) -> Array:
        if not self._extended and len(self._noise) > self._half:
            before = self._beyond(self._noise.rows[: self._half + 1], self._edges[0])
            self._noise, self._extended = Backlog(np.vstack([before, self._noise.rows])), True
        rows, overlap = self._noise.rows, 2 * self._half
        out = np.empty((max(len(rows) - overlap, 0), x.shape[1]))
        old = min(len(self._waiting), len(out))
        ready, step, done = x[: len(out) - old], _step(overlap + 1), 0
        blocks = [ready[i : i + step] for i in range(0, len(ready), step)]
        for signal in filter(len, [self._waiting[:old], *blocks]):
            part = out[done : done + len(signal)]
            convolve(rows[done : done + len(part) + overlap], self._weights, out=part)
            np.subtract(signal, part, out=part)
            done += len(part)
        self._noise.drop_before(self._noise.start + len(out))
        self._waiting = np.concatenate([self._waiting[old:], x[len(ready) :]])
        return out
