"""Which rows enter a model: those whose target sample and whole lag window are valid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..streams import Array, finite_rows, join_masks, true_spans

# Leaving out a whole row is exact, and so few cost the other channels nothing.
_STRAY_ROWS = 16


@dataclass(frozen=True)
class Span:
    """Consecutive rows of the lag matrix, which is never built.

    Attributes:
        x: (n_rows + n_lags - 1, n_inputs); row i is `x[i : i + n_lags].ravel()`.
        y: (n_rows, n_targets).
        trial: Counts the trials.
        start: The position of its first target sample in the trial.
        number: How many samples came before that one, in all trials.
        groups: (n_rows,) the number of each row's group, if the caller sets the folds.
        masked: (n_rows, n_outputs) True where one of the last targets is only a stand-in.
    """

    x: Array
    y: Array
    trial: int
    start: int
    number: int
    groups: Array | None = None
    masked: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def stop(self) -> int:
        return self.start + len(self.y)

    def cut(self, start: int, stop: int) -> Self:
        """Rows `start:stop`, without a copy."""
        stop = min(stop, len(self))
        x = self.x[start : stop + len(self.x) - len(self.y)]
        groups, masked = (None if a is None else a[start:stop] for a in (self.groups, self.masked))
        place = self.trial, self.start + start, self.number + start
        return type(self)(x, self.y[start:stop], *place, groups, masked)


@dataclass(frozen=True)
class Levels:
    """The sum and number of each channel's finite samples so far.

    Their mean stands in for a sample that is missing, since it adds nothing to centred sums.

    Attributes:
        n_partial: The rows so far that lacked only some of the channels.
    """

    totals: Array | float = 0.0
    counts: Array | int = 0
    n_partial: int = 0

    def mend(self, y: Array) -> tuple[Self, Array, Array | None]:
        """The levels after these rows, the rows with stand-ins, and where those are.

        A row stays as it is if it lacks every channel, or one that has had no sample yet. So do
        the first few others.
        """
        with np.errstate(all="ignore"):
            totals = np.einsum("ij->j", y, dtype=float)
        counts = np.full(len(totals), len(y))
        if not len(own := np.flatnonzero(~np.isfinite(totals))):
            return type(self)(self.totals + totals, self.counts + counts, self.n_partial), y, None
        finite = np.isfinite(y[:, own])
        sums, seen = np.where(finite, y[:, own], 0).cumsum(0, float), finite.cumsum(0)
        totals[own], counts[own] = sums[-1], seen[-1]
        sums += np.broadcast_to(self.totals, len(totals))[own]
        seen += np.broadcast_to(self.counts, len(counts))[own]
        masked = np.zeros(y.shape, bool)
        masked[:, own] = ~finite
        masked[masked.all(axis=1) | ~seen.all(axis=1)] = False
        partial = np.flatnonzero(masked.any(axis=1))
        masked[partial[: max(_STRAY_ROWS - self.n_partial, 0)]] = False
        levels = type(self)(
            self.totals + totals, self.counts + counts, self.n_partial + len(partial)
        )
        if not masked.any():
            return levels, y, None
        y = y.astype(float)
        y[:, own] = np.where(masked[:, own], sums / np.maximum(seen, 1), y[:, own])
        return levels, y, masked


class Windower:
    """Turns consecutive samples into spans. Samples that are not finite are invalid.

    With `pad`, inputs beyond the ends of a trial or a gap count as zero, so every target sample
    gives a row. A sample of the brain, which is the input if `backward`, is also invalid where all
    its channels are masked.
    """

    def __init__(self, first: int, last: int, *, pad: bool = False, backward: bool = False) -> None:
        self.first, self.last, self.pad, self.backward = first, last, pad, backward
        self.before, self.after = max(-first, 0), max(last, 0)
        self.n_samples = self.n_invalid = 0
        self._tail: tuple[Array, ...] = ()  # x, y, groups, and which x and y rows are valid
        self._tail_masks: Array | None = None
        self._trial = self._stop = self._offset = 0

    def push(
        self,
        x: Array,
        y: Array,
        groups: Array | None,
        masked: Array | None,
        valid: Array | None,
        trial: int,
        start: int,
    ) -> list[Span]:
        """Take samples from position `start` on; a jump in position is a gap.

        `valid` says which rows of any further targets, which are kept elsewhere, are finite.
        """
        spans = [] if (trial, start) == (self._trial, self._stop) else self.flush()
        labels = np.full(len(x), -1) if groups is None else groups
        x_valid, y_valid = finite_rows(x), finite_rows(y)
        y_valid = y_valid if valid is None else y_valid & valid
        self.n_invalid += len(x) - int(np.count_nonzero(x_valid & y_valid))
        if masked is not None:
            (x_valid if self.backward else y_valid)[masked.all(axis=1)] = False
        columns = (x, y, labels, x_valid, y_valid)
        self._trial, self._stop = trial, start + len(x)
        self._offset, self.n_samples = self.n_samples - start, self.n_samples + len(x)
        if self.pad and not self._tail:
            self._tail = _padding(columns, self.before)
        return spans + self._advance(columns, None if self.backward else masked, self._stop)

    def flush(self) -> list[Span]:
        spans = []
        if self.pad and self._tail:
            spans = self._advance(_padding(self._tail, self.after), None, self._stop + self.after)
        self._tail, self._tail_masks = (), None
        return spans

    def _advance(self, columns: tuple[Array, ...], masked: Array | None, stop: int) -> list[Span]:
        if self._tail:
            masked = join_masks([self._tail_masks, masked], [len(self._tail[0]), len(columns[0])])
            columns = tuple(map(np.concatenate, zip(self._tail, columns, strict=True)))
        x, y, groups, x_valid, y_valid = columns
        kept = max(len(x) - self.before - self.after, 0)
        self._tail = tuple(column[kept:].copy() for column in columns)
        self._tail_masks = _some(masked, kept, len(x))
        targets = np.arange(self.before, self.before + kept)
        faults = np.concatenate([[0], np.cumsum(~x_valid)])
        whole = faults[targets + self.last + 1] == faults[targets + self.first]
        spans = []
        for low, high in true_spans(whole & y_valid[targets]):
            low, high = low + self.before, high + self.before
            labels = groups[low:high] if groups[low] >= 0 else None
            inputs = x[low + self.first : high + self.last]
            start = stop - len(x) + low
            place = self._trial, start, self._offset + start
            spans.append(Span(inputs, y[low:high], *place, labels, _some(masked, low, high)))
        return spans


def _some(masked: Array | None, start: int, stop: int) -> Array | None:
    return masked[start:stop].copy() if masked is not None and masked[start:stop].any() else None


def _padding(like: tuple[Array, ...], n: int) -> tuple[Array, ...]:
    x, y, groups, x_valid, y_valid = (np.zeros((n, *a.shape[1:]), a.dtype) for a in like)
    return x, y, groups, ~x_valid, y_valid
