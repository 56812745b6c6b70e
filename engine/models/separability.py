"""What XᵀX shows that no amount of data could tell apart.

If an input always follows another, or itself, by the same time, then two columns of the lag matrix
are the same, and a fit shares one response between them.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ..streams import Array, listed
from .lags import Lags
from .solvers.basis import reciprocal

MOST_INPUTS = 64
# With fewer rows for each input, mixtures of inputs match by chance.
_ROWS_PER_INPUT = 12
# Mixtures that correlate this well count as the same. Smooth inputs do so at small shifts too, so
# the match must also be at least twice as close as at some smaller shift.
_ALIKE, _SAME = 0.93, 1 - 1e-4
_FAINT = 0.02  # a mixture with less of the variance is too slight to matter
_INVOLVED, _EVEN = 0.25, 0.25


class Confusion(NamedTuple):
    """What a design cannot separate.

    Attributes:
        shifted: (n_inputs, n_lags) True for weights that could as well belong to another lag.
        mixed: The same, also with those that could belong to another input at the same lag.
        notes: Sentences that say why.
    """

    shifted: Array
    mixed: Array
    notes: list[str]


def confusion(gram: Array, lags: Lags, names: Sequence[str], n_rows: int) -> Confusion:
    """Look for inputs that are copies of others within the lag window.

    Args:
        gram: The centred XᵀX.
    """
    shifted, mixed = np.zeros((2, *lags.mask.shape), bool)
    notes: dict[object, str] = {}
    if n_rows >= _ROWS_PER_INPUT * lags.n_inputs:
        owners = np.where(lags.is_event, names, lags.predictors)
        for shift, first, then in _copies(gram.reshape(*lags.mask.shape, *lags.mask.shape)):
            found, n = np.zeros_like(mixed), lags.n_lags - shift
            for i, j in product(first, then):
                if shift or owners[i] != owners[j]:
                    both = lags.mask[:n, i] & lags.mask[shift:, j]
                    found[:n, i] |= both
                    found[shift:, j] |= both
            if (found & ~mixed).any() or (shift and (found & ~shifted).any()):
                leaders, followers = ([names[int(i)] for i in side] for side in (first, then))
                note = _note(leaders, followers, shift / lags.sfreq)
                notes.setdefault(frozenset(leaders + followers), note)
            mixed, shifted = mixed | found, shifted | (found & (shift > 0))
    shifted, mixed = lags.to_coef(np.column_stack([shifted.ravel(), mixed.ravel()]))
    return Confusion(shifted, mixed, list(notes.values()))


def _copies(gram: Array) -> Iterator[tuple[int, Array, Array]]:
    """Each shift at which a mixture of some inputs comes back in others, with both sets."""
    own = np.einsum("aiaj->aij", gram)
    energies = np.einsum("aii->ai", own)
    # An input that some lags hardly see has an event or two, whose tail looks alike at any shift.
    even = energies.min(axis=0) > _EVEN * energies.max(axis=0)
    scale = reciprocal(np.sqrt(np.maximum(energies.sum(axis=0), 0))) * even
    scale = np.outer(scale, scale)
    values, vectors = np.linalg.eigh(own.sum(axis=0) * scale)
    if (null := vectors[:, values < 1 - _SAME] * (np.diagonal(scale) > 0)[:, None]).any():
        yield 0, _involved(null), _involved(null)
    matches = [1.0]
    for shift in range(1, len(gram)):
        early, late = (
            _whitener(side.mean(axis=0) * scale * len(gram)) for side in (own[:-shift], own[shift:])
        )
        cross = np.diagonal(gram, shift, 0, 2).mean(axis=-1) * scale * len(gram)
        left, match, right = np.linalg.svd(early.T @ cross @ late, full_matrices=False)
        alike = match > (_SAME if shift == 1 else max(_ALIKE, (1 + min(matches)) / 2))
        if alike.any():
            first, then = _involved(early @ left[:, alike]), _involved(late @ right[alike].T)
            if min(matches) < _SAME or not set(first) & set(then):
                yield shift, first, then
        matches.append(match.max(initial=0))


def _whitener(correlations: Array) -> Array:
    values, vectors = np.linalg.eigh(correlations)
    return vectors[:, values > _FAINT] / np.sqrt(values[values > _FAINT])


def _involved(mixtures: Array) -> Array:
    sizes = np.linalg.norm(mixtures, axis=1)
    return np.flatnonzero(sizes > _INVOLVED * sizes.max())


def _note(first: list[str], then: list[str], seconds: float) -> str:
    if not seconds:
        return (
            f"The design cannot separate {listed(first)}, as each is a sum of the others. How "
            "their kernels share the response is no finding. Leave one out."
        )
    if set(first) & set(then):
        return (
            f"The design cannot separate lags {seconds:.3g} s apart, as the timing of "
            f"{listed(first)} repeats that often. Those lags get no peak. Jitter the intervals, or "
            f"fit lags from 0 to just under {seconds:.3g} s."
        )
    return (
        f"The design cannot separate {listed(first)} from {listed(then)}, which always follows by "
        f"{seconds:.3g} s. Where their lags overlap, each kernel holds part of the other, and gets "
        "no peak. Jitter the interval, or model only one of them."
    )
