"""The rows that a learner has taken so far, whether it holds them as moments or as samples."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..streams import Array

# An output that is masked in more of the rows than this leaves counts as flat there.
_LEAST_KEPT = 0.1


class Census(NamedTuple):
    """Facts about the whole recording, whichever of its folds are in use.

    Attributes:
        n_rows, n_invalid: The rows used, and the samples that were NaN.
        extent: (2, n_inputs) the least and the greatest value of each input.
        repeated: Whether trials repeat a stimulus.
    """

    n_rows: int
    n_invalid: int
    extent: Array
    repeated: bool


class Snapshot(Protocol):
    """The rows of some folds, and of the guards between them. Later rows do not affect it."""

    @property
    def census(self) -> Census: ...

    @property
    def folds(self) -> Sequence[int]:
        """The folds that have rows to score."""
        ...

    @property
    def x_variance(self) -> Array:
        """Of each column of the lag matrix without the nuisance; exactly 0 for a constant one."""
        ...

    @property
    def y_variance(self) -> Array: ...

    def unfolded(self) -> Self:
        """The same rows, to be fitted but not validated."""
        ...


class TooLittleData(ValueError):
    """There are not yet enough valid rows for what was asked. More data may cure it.

    Example:
        >>> from neurill.engine import Encoder, TooLittleData
        >>> model = Encoder(0, 0.5, 100).partial_fit([1.0, 2.0], [0.0, 1.0])
        >>> try: model.coef_
        ... except TooLittleData: print("not yet")
        not yet
    """


def require_folds(data: Snapshot, purpose: str, n_lags: int) -> None:
    if len(data.folds) < 2:
        raise TooLittleData(
            f"Too little data to {purpose}: {data.census.n_rows:,} rows with {n_lags} lags do not "
            "fill enough cross-validation folds. Give more data or more groups, or shorten the lag "
            "window."
        )


def making_up(kept: Array) -> Array:
    """The factor on the sums of an output that is unmasked in this share of the rows."""
    return (kept >= _LEAST_KEPT) / np.maximum(kept, _LEAST_KEPT)
