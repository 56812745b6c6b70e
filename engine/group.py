"""Kernels across subjects: their mean, and where it differs from zero."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from .models.learner import Learner
from .models.solvers.basis import reciprocal
from .results.notebook import card
from .results.result import Result
from .results.study import LEVEL, cluster_rows
from .sensors import sensor_layout, spacing
from .streams import Array, Stream, listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from .figures.drawing import Ax

# Flipping the signs of fewer subjects cannot give a two-sided p below 0.05.
LEAST_SUBJECTS = 6
MOST_TESTED = 500_000

_FORMING_P = 0.05
_MOST_NAMED = 8
_LONGEST_EDGE = 3.0  # in sensor spacings


@dataclass(frozen=True)
class Kernels:
    """Values of shape (n_channels, n_features, n_lags), with what each axis stands for.

    Attributes:
        values: One subject's kernels, or a mean over subjects.
        brain, features, times: The channels, the features' names, and the lags in seconds.
        rare: (n_features,) True for a label that is too rare to estimate.
        unresolved: (n_features, n_lags) True where the design cannot tell a value from another.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Encoder, Kernels, Result
        >>> x = np.random.default_rng(0).normal(size=2000)
        >>> Kernels.of(Result.of(Encoder(0, 0.05, 100).fit(x, np.roll(x, 2)))).values.shape
        (1, 1, 6)
    """

    values: Array
    brain: Stream
    features: Sequence[str]
    times: Array
    rare: Array | None = None
    unresolved: Array | None = None

    @classmethod
    def of(cls, result: Result) -> Self:
        """The `kernels` of a `result`."""
        fit, errors = result.fit, result.kernel_errors
        # The errors also show features that are confused at one lag, but large models have none.
        unresolved = fit.unresolved if errors is None else np.isinf(errors).sum(axis=0) > 0
        axes = result.brain, result.stimulus.ch_names, fit.kernel.lags.times
        return cls(result.kernels, *axes, fit.rare, unresolved)

    @property
    def unknown(self) -> Array:
        """(n_features, n_lags) True where the values are no finding."""
        unknown = np.zeros(self.values.shape[1:], bool)
        if self.rare is not None:
            unknown[self.rare] = True
        return unknown if self.unresolved is None else unknown | self.unresolved

    def matched(self, brain: Stream, features: Sequence[str], times: Array) -> Array:
        """On another `brain`, `features` and `times`, by name and time, with a mean square of 1.

        What it lacks is NaN, and so is what is `unknown`.
        """
        rows, columns = _found(brain.ch_names, self.brain.ch_names), _found(features, self.features)
        shares = np.array([np.interp(times, self.times, one) for one in np.eye(len(self.times))])
        values = self.values[np.ix_(rows, columns)] @ shares
        values[:, self.unknown[columns] @ shares > 1e-9] = np.nan
        values[rows < 0] = values[:, columns < 0] = np.nan
        values[..., (times < self.times[0] - 1e-9) | (times > self.times[-1] + 1e-9)] = np.nan
        known = values[np.isfinite(values)]
        return values * reciprocal(np.sqrt(np.sum(known**2) / max(known.size, 1)))


def _found(names: Sequence[str], among: Sequence[str]) -> Array:
    places = {name: i for i, name in enumerate(among)}
    return np.array([places.get(name, -1) for name in names], int)


def _mean(stack: Array) -> Array:
    return np.nansum(stack, axis=0) / np.maximum(np.isfinite(stack).sum(axis=0), 1)


def earlier_weights(results: dict[str, Result], learner: Learner) -> Array:
    """The mean of named results' weights, each at unit size, shaped like the learner's `coef_`."""
    lags, stack = learner.lags, []
    sides = [learner.outputs, learner.inputs]
    brain, stimulus = sides[::-1] if lags.backward else sides
    axes = (1, 0, 2) if lags.backward else (0, 1, 2)
    for name, result in results.items():
        if result.backward != lags.backward:
            raise ValueError(f"{name} and this model must both be encoders, or both decoders.")
        own = Kernels.of(result)
        own = Kernels(result.fit.kernel.coef.transpose(axes), own.brain, own.features, own.times)
        stack.append(own.matched(brain, stimulus.ch_names, lags.times))
        if not _same_places(own.brain, brain):
            raise ValueError(f"The voxels of {name} lie on another grid. Resample to one grid.")
        if np.isnan(stack[-1]).all():
            raise ValueError(
                f"{name} has no weight that this model has. Its channels are "
                f"{listed(own.brain.ch_names, 4)}, its features {listed(own.features, 4)} and its "
                f"lags {own.times[0]:g} to {own.times[-1]:g} s. Fit it with this pipeline."
            )
    return _mean(np.array(stack)).transpose(axes)


def _same_places(a: Stream, b: Stream) -> bool:
    return a.grid.matches(b.grid) if a.grid and b.grid else a.grid is b.grid


@dataclass(frozen=True)
class Cluster:
    """Neighbouring channels and lags of one feature, at which t passes the threshold.

    Attributes:
        mass: The sum of its t-values. Its sign is that of the kernels.
        p: Corrected over all channels, features and lags.
        tmin, tmax, peak_latency: Its first and last lag, and that of its largest t, in seconds.
    """

    feature: str
    p: float
    mass: float
    tmin: float
    tmax: float
    peak_latency: float
    peak_channel: str
    channels: list[str]


@dataclass(frozen=True, repr=False)
class GroupTest:
    """What `cluster_test` found.

    Attributes:
        mean: The mean of the subjects' kernels, each at unit size; NaN where none has a value.
        t: Shaped like `mean.values`.
        labels: Likewise: each value's place in `clusters`, or -1.
        clusters: Strongest first.
        spatial: Whether any channels are neighbours.
        notes: Sentences about what was not tested.
    """

    mean: Kernels
    t: Array
    labels: Array
    clusters: list[Cluster]
    spatial: bool
    notes: list[str]

    def __repr__(self) -> str:
        return f"<GroupTest: {self.verdict()[:-1]}>"

    def _repr_html_(self) -> str:
        return card(self.verdict(), (), [cluster_rows([*map(asdict, self.clusters)])], self.notes)

    def verdict(self) -> str:
        """How many clusters are significant, in a sentence."""
        n = sum(cluster.p < LEVEL for cluster in self.clusters)
        over = "neighbouring channels and lags" if self.spatial else "lags (no positions are known)"
        return f"{n} of {len(self.clusters):,} clusters over {over} have p < {LEVEL}."

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The mean kernels, with significant clusters in orange. The strongest feature is first.

        Args:
            ax: Matplotlib Axes for each of up to twelve features, or one for the first.
        """
        from .figures.drawing import MOST_KERNELS
        from .figures.group import plot_mean_kernels

        mean, found = self.mean, [i for i, own in enumerate(self.clusters) if own.p < LEVEL]
        names = [*dict.fromkeys([*(own.feature for own in self.clusters), *mean.features])]
        own = {name: mean.features.index(name) for name in names[:MOST_KERNELS]}
        panels = {n: (mean.values[:, i], np.isin(self.labels[:, i], found)) for n, i in own.items()}
        return plot_mean_kernels(mean.times, panels, ax)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cluster, strongest first, with the fields of `Cluster`."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.clusters), columns=[f.name for f in fields(Cluster)])


def cluster_test(
    subjects: Sequence[Kernels], *, n_permutations: int = 1024, seed: int = 0
) -> GroupTest:
    """MNE's two-sided, one-sample cluster permutation test, over the kernels at unit size.

    It covers the channels and features that at least half of the subjects have, at the first
    one's lags. A value that a subject lacks counts as 0, which no flip of its sign changes. So
    does one of a label that is too rare, or that the subject's design cannot separate.

    Args:
        subjects: At least six, each from `Kernels.of(result)`.
        n_permutations: How many random flips of the subjects' signs give the p-values.
        seed: That of the flips.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Kernels, Stream, cluster_test
        >>> values = np.random.default_rng(0).normal(5, 1, (8, 1, 1, 4))
        >>> axes = Stream("EEG", 10, ("Cz",)), ["tone"], np.arange(4) / 10
        >>> cluster_test([Kernels(own, *axes) for own in values])
        <GroupTest: 1 of 1 clusters over lags (no positions are known) have p < 0.05>
    """
    from mne import use_log_level
    from mne.stats import combine_adjacency, permutation_cluster_1samp_test
    from scipy.stats import t as student

    brain, features, times = _shared_axes(subjects)
    stack = np.array([own.matched(brain, features, times) for own in subjects])
    near, shape = neighbours(brain), stack.shape[1:]
    test: Any = permutation_cluster_1samp_test
    with use_log_level("error"):  # MNE logs to stdout, which may carry JSON
        t, found, p, _ = test(
            np.nan_to_num(stack).reshape(len(stack), -1),
            threshold=student.isf(_FORMING_P / 2, len(stack) - 1),
            n_permutations=n_permutations,
            stat_fun=_t_values,
            adjacency=combine_adjacency(near, sparse.eye_array(len(features)), len(times)),
            seed=seed,
            buffer_size=None,
        )
    values = np.where(np.isfinite(stack).any(axis=0), _mean(stack), np.nan)
    mean, labels, clusters = Kernels(values, brain, features, times), np.full(t.size, -1), []
    for i in sorted(range(len(found)), key=lambda i: -abs(t[found[i]].sum())):
        members = np.ravel(found[i])
        labels[members] = len(clusters)
        clusters.append(_cluster(mean, members, t[members], p[i]))
    notes = _untested(subjects, features)
    return GroupTest(mean, t.reshape(shape), labels.reshape(shape), clusters, bool(near.nnz), notes)


def _untested(subjects: Sequence[Kernels], features: Sequence[str]) -> list[str]:
    """A sentence for each reason to leave values out, with how many subjects it holds for."""
    rare, unresolved = Counter[str](), Counter[str]()
    for own in subjects:
        for i in np.flatnonzero(own.unknown.any(axis=1)).tolist():
            counts = rare if own.rare is not None and own.rare[i] else unresolved
            counts[own.features[i]] += 1
    reasons = {
        "labels that are too rare to estimate": rare,
        "the lags that the design cannot separate": unresolved,
    }
    notes, n = [], len(subjects)
    for reason, counts in reasons.items():
        which = [f"{name!r} in {counts[name]} of {n} subjects" for name in features if counts[name]]
        if which:
            more = f" and {len(which) - _MOST_NAMED} more" if len(which) > _MOST_NAMED else ""
            named = ", ".join(which[:_MOST_NAMED])
            notes.append(f"The cluster test leaves out {reason}: {named}{more}.")
    return notes


def _shared_axes(subjects: Sequence[Kernels]) -> tuple[Stream, list[str], Array]:
    if len(subjects) < LEAST_SUBJECTS:
        raise ValueError(
            f"A cluster test needs {LEAST_SUBJECTS} subjects for p < 0.05, not {len(subjects)}."
        )
    first = subjects[0]
    if not all(_same_places(first.brain, own.brain) for own in subjects):
        raise ValueError("A cluster test needs all subjects' voxels on one grid, such as MNI's.")
    names = _usual([own.brain.ch_names for own in subjects])
    features = _usual([own.features for own in subjects])
    if not 0 < (size := len(names) * len(features) * len(first.times)) <= MOST_TESTED:
        raise ValueError(
            f"The subjects share {size:,} weights by name; a cluster test takes from 1 to "
            f"{MOST_TESTED:,}."
        )
    kinds, places = {}, {}
    for brain in (own.brain for own in subjects[::-1]):
        kinds |= zip(brain.ch_names, brain.ch_types, strict=True)
        places |= {n: p for n, p in zip(brain.ch_names, brain.positions, strict=True) if p}
    brain = Stream(
        first.brain.name,
        first.brain.sfreq,
        tuple(names),
        tuple(kinds[name] for name in names),
        positions=tuple(map(places.get, names)),
        grid=first.brain.grid,
    )
    return brain, features, first.times


def _usual(lists: Sequence[Sequence[str]]) -> list[str]:
    counts = Counter(name for names in lists for name in names)
    return [name for name, count in counts.items() if 2 * count >= len(lists)]


def _t_values(x: Array) -> Array:
    """0 where every subject has 0, as outside a feature's lag window."""
    mean, n = x.mean(axis=0), len(x)
    squares = np.einsum("ij,ij->j", x, x) / n
    return mean * reciprocal(np.sqrt(np.maximum(squares - mean**2, 1e-12 * squares) / (n - 1)))


def _cluster(axes: Kernels, members: Array, t: Array, p: float) -> Cluster:
    channels, features, lags = np.unravel_index(members, axes.values.shape)
    names, times, peak = axes.brain.ch_names, axes.times[lags].tolist(), np.abs(t).argmax()
    return Cluster(
        axes.features[int(features[0])],
        float(p),
        float(t.sum()),
        min(times),
        max(times),
        times[peak],
        names[channels[peak]],
        [names[i] for i in np.unique(channels)],
    )


def neighbours(brain: Stream) -> sparse.coo_array:
    """Voxels that share a face, or sensors of one type that a Delaunay triangulation joins."""
    from scipy.spatial import KDTree

    if brain.grid and brain.voxels.shape[1] == 3:
        pairs = KDTree(brain.voxels).query_pairs(1.1, output_type="ndarray")
    else:
        kinds = np.array(brain.ch_types)
        groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        pairs = np.vstack([own[_sensor_pairs(brain.pick(own.tolist()))] for own in groups])
    rows, columns = np.vstack([pairs, pairs[:, ::-1]]).T
    return sparse.coo_array((np.ones(len(rows)), (rows, columns)), (brain.n_channels,) * 2)


def _sensor_pairs(sensors: Stream) -> Array:
    from scipy.spatial import Delaunay

    if (points := sensor_layout(sensors)) is None:
        return np.empty((0, 2), int)
    known = np.flatnonzero(np.isfinite(points[:, 0]))
    sites, which = np.unique(points[known].round(3) + 0.0, axis=0, return_inverse=True)
    triangles = Delaunay(sites, qhull_options="QJ").simplices if len(sites) > 3 else [range(3)]
    joined, longest = np.eye(len(sites), dtype=bool), _LONGEST_EDGE * spacing(points)
    for a, b in (edge for triangle in triangles for edge in combinations(triangle, 2)):
        joined[a, b] = joined[b, a] = np.linalg.norm(sites[a] - sites[b]) <= longest
    return known[np.argwhere(np.triu(joined[np.ix_(which.ravel(), which.ravel())], 1))]
