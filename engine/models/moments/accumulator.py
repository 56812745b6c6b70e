"""From samples, as they arrive, to the moments of each fold."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...streams import Array, join_masks
from ..folds import AssignedSpan, FoldAssigner, Part, rotated
from ..repetition import Repetition
from ..rows import Levels, Span, Windower
from .sums import Moments
from .training import Census, TooLittleData, Training

MAX_KEPT_BYTES = 4 * 2**30

_INBOX_ROWS = 2048
_STEPS_PER_HALF_LIFE = 8


class Accumulator:
    """Windows, deals and sums a stream of inputs and targets.

    Args:
        first, last: The lag window, as input offsets from the target sample.
        n_folds: With 1, nothing is held out.
        gap: Samples between a fold's rows and any that train the model it scores.
        n_nuisance: How many of the first target columns are nuisance regressors.
        n_slots: How many sums to keep for each fold.
        half_life: Rows after which a row's weight has halved, in eight equal steps.
        pad: Take inputs beyond the edges as zero.
        backward: Whether the brain is the input, so that masks apply to that.
        keep_samples: Keep the rows as well, for a solver that needs them.

    Attributes:
        on_deal: Sees each hand, and again any that a snapshot had dealt ahead of time.
        mirror: For a decoder, an encoder's accumulator that takes the same samples.
        levels: If set, a NaN in one of an encoder's outputs is masked, and the others keep the row.
    """

    def __init__(
        self,
        first: int,
        last: int,
        *,
        n_folds: int = 1,
        gap: int = 1,
        n_nuisance: int = 0,
        n_slots: int = 1,
        half_life: float = np.inf,
        pad: bool = False,
        backward: bool = False,
        keep_samples: bool = False,
    ) -> None:
        self.half_life, self.keep_samples = half_life, keep_samples
        self.n_rows = 0
        self.on_deal: Callable[[AssignedSpan], None] | None = None
        self.mirror: Accumulator | None = None
        self.levels: Levels | None = None
        self._repetition = Repetition()
        self._extent = np.array([[np.inf], [-np.inf]])
        self._windower = Windower(first, last, pad=pad, backward=backward)
        # Blocks stay short against the half-life, or the latest fold would outweigh the others.
        self._dealer = FoldAssigner(n_folds, gap, longest=half_life / (2 * n_folds))
        self._moments = Moments(last - first + 1, n_nuisance=n_nuisance, n_slots=n_slots)
        self._hands: list[AssignedSpan] = []
        self._kept_bytes = 0
        self._borrowing = False
        self._inbox: list[tuple[Any, ...]] = []
        self._trial = self._start = self._stop = 0
        self._age = 0  # rows since the weights were last rescaled

    def new_trial(self) -> None:
        if self.mirror:
            self.mirror.new_trial()
        self._drain()
        self._repetition.new_trial()
        self._trial, self._start, self._stop = self._trial + 1, 0, 0

    def push(
        self,
        x: Array,
        y: Array,
        *,
        groups: Array | None = None,
        start: int | None = None,
        masked: Array | None = None,
        borrowed: bool = False,
    ) -> None:
        """Continue the trial, after a gap if `start` jumps.

        The arrays must never change, or if they are `borrowed`, not until `release`. `masked` is
        a `Chunk`'s.
        """
        if self.mirror:
            k = self._moments.n_nuisance
            sides = y[:, k:].copy(), np.hstack([y[:, :k], x]) if k or borrowed else x
            self.mirror.push(*sides, groups=groups, start=start, masked=masked)
        if borrowed and (self.keep_samples or len(x) < _INBOX_ROWS):
            x, y = x.copy(), y.copy()
        else:
            self._borrowing |= borrowed
        if start is not None and start != self._stop:
            self._drain()
            self._start = self._stop = start
        self._inbox.append((x, y, groups, masked))
        self._stop += len(x)
        if self._stop - self._start >= _INBOX_ROWS:
            self._drain()
        if self._moments.is_full and not self._borrowing:
            self._moments.flush()

    def release(self) -> None:
        """Finish with the borrowed arrays."""
        if self._borrowing:
            self._moments.flush()
            self._borrowing = False

    def snapshot(self) -> Training:
        """The data so far, as if they ended here. Later pushes are unaffected."""
        twin = self._finished()
        twin._require_rows()
        data = Training.of(twin._moments, twin._hands, twin._census())
        with suppress(TooLittleData):
            return replace(data, mirror=self.mirror.snapshot() if self.mirror else None)
        return data

    def _census(self) -> Census:
        return Census(self.n_rows, self._windower.n_invalid, self._extent, self._repetition.found)

    def _require_rows(self) -> None:
        if not self.n_rows:
            raise TooLittleData(
                f"No row has a valid target and a whole lag window of {self._moments.n_lags} valid "
                "samples. Give longer trials, shorten the window, pad the edges, or drop channels "
                "that are mostly NaN. Trials are (n_trials, n_times, n_channels)."
            )

    def merge(self, other: Self) -> None:
        """Add another accumulator's data as further trials."""
        if self.mirror and other.mirror:
            self.mirror.merge(other.mirror)
        other = other._finished()
        self.new_trial()
        self._extend(other._extent)
        self._repetition.absorb(other._repetition.totals())
        if other.n_rows:
            other._moments.scale(self._weight() / other._weight())
            self._moments.merge(other._moments)
            self._hands += other._hands
            self.n_rows += other.n_rows
            self._windower.n_invalid += other._windower.n_invalid

    @property
    def dealer(self) -> FoldAssigner:
        return self._dealer

    def totals(self) -> dict[str, Any]:
        """The sums so far, as plain containers. They hold neither kept samples nor ages."""
        twin = self._finished()
        return {
            "moments": twin._moments.totals(),
            "tally": twin._dealer.tally(),
            "n_rows": twin.n_rows,
            "n_invalid": twin._windower.n_invalid,
            "extent": twin._extent,
            "repetition": twin._repetition.totals(),
            "mirror": self.mirror.totals() if self.mirror else None,
        }

    def absorb(self, totals: dict[str, Any]) -> Callable[[Part], Part]:
        """Add another's `totals` as if its trials had been dealt here, after those absorbed so far.

        Returns:
            Where each of its parts went.
        """
        dealer = self._dealer
        if (steps := dealer.rotation(totals["tally"])) is None:
            raise ValueError(f"These trials must be dealt again, from fold {dealer.phase} on.")
        return self._absorb(totals, steps)

    def _absorb(self, totals: dict[str, Any], steps: int) -> Callable[[Part], Part]:
        dealer = self._dealer
        if self.mirror:
            self.mirror._absorb(totals["mirror"], steps)
        self._extend(totals["extent"])
        self._repetition.absorb(totals["repetition"])
        move = partial(rotated, steps=steps, n_folds=dealer.n_folds)
        if totals["n_rows"]:
            self._moments.absorb(totals["moments"], move, dealer.tally()["n_blocks"])
        dealer.skip(totals["tally"], steps)
        self.n_rows += totals["n_rows"]
        self._windower.n_invalid += totals["n_invalid"]
        return move

    def _extend(self, x: Array) -> None:
        """Take in the range of some inputs, or another's extent."""
        if x[0, 0] < np.inf:
            low, high = self._extent
            self._extent = np.array(
                [np.minimum(low, x.min(axis=0)), np.maximum(high, x.max(axis=0))]
            )

    def _finished(self) -> Self:
        self._drain()
        twin = copy(self)
        twin._windower, twin._dealer = copy(self._windower), self._dealer.copy()
        twin._moments, twin._hands, twin._inbox = self._moments.copy(), self._hands.copy(), []
        twin._deal(twin._windower.flush())
        twin._add(twin._dealer.finish())
        twin._moments.close()
        return twin

    def _drain(self) -> None:
        if not self._inbox:
            return
        xs, ys, labels, masks = zip(*self._inbox, strict=True)
        x, y = (parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in (xs, ys))
        groups = None if labels[0] is None else np.concatenate(labels)
        masked = join_masks(masks, [*map(len, xs)])
        if self.levels and masked is None:
            k = self._moments.n_nuisance
            self.levels, mended, masked = self.levels.mend(y[:, k:])
            y = y if masked is None else np.hstack([y[:, :k], mended])
        start, self._start, self._inbox = self._start, self._stop, []
        self._repetition.push(
            y[:, self._moments.n_nuisance :] if self._windower.backward else x, start
        )
        self._deal(self._windower.push(x, y, groups, masked, self._trial, start))

    def _deal(self, spans: list[Span]) -> None:
        for span in spans:
            self._extend(span.x)
            self._add(self._dealer.push(span))

    def _add(self, hands: list[AssignedSpan]) -> None:
        for hand in hands:
            self.n_rows += len(hand.span)
            if self.on_deal is not None:
                self.on_deal(hand)
            if self.keep_samples:
                self._keep(hand)
            if self.half_life == np.inf:
                self._moments.add(hand)
            else:
                self._add_fading(hand)

    def _keep(self, hand: AssignedSpan) -> None:
        self._hands.append(hand)
        self._kept_bytes += hand.span.x.nbytes + hand.span.y.nbytes
        check_kept(self._kept_bytes)

    @property
    def _step(self) -> int:
        return max(round(self.half_life / _STEPS_PER_HALF_LIFE), 1)

    def _weight(self) -> float:
        if self.half_life == np.inf:
            return 1.0
        return 2 ** (self._age // self._step * self._step / self.half_life)

    def _add_fading(self, hand: AssignedSpan) -> None:
        """Newer rows weigh more, which spares touching all the old sums at every step."""
        done = 0
        while done < len(hand.span):
            piece = hand.span.cut(done, done + self._step - self._age % self._step)
            self._moments.add(AssignedSpan(piece, hand.part, hand.turn), self._weight())
            done, self._age = done + len(piece), self._age + len(piece)
            if self._weight() > 2**20:
                self._moments.scale(1 / self._weight())
                self._age = 0


def check_kept(n_bytes: int) -> None:
    if n_bytes > MAX_KEPT_BYTES:
        raise ValueError(
            f"This solver keeps its samples, and they pass the limit of "
            f"{MAX_KEPT_BYTES / 2**30:g} GB. Use fewer channels, a lower rate, or the L2 error."
        )
