"""Finding a sound in a channel that recorded it.

Envelopes are compared, so the channel may be slow, band-limited, aliased or inverted. Pieces of
the sound are located one by one, and a line through their places gives the start and the drift.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal, stats

from ..engine.features import Envelope, Smooth
from ..engine.stages import Chain, FIRFilter, Resample, Stage
from ..engine.streams import Array, Chunk
from .base import Signal

MOST_DRIFT = 2e-3
_RATE = 200.0
_PIECE, _MOST_PIECES = 10.0, 24
_SLACK = 0.01  # seconds by which a piece may miss the line
_LEAST_R = 0.3


class Match(NamedTuple):
    """Second t of the sound falls at `start + stretch * t`; r is the pieces' median correlation."""

    start: float
    stretch: float
    r: float


def find_sound(sound: Signal, channel: Signal) -> Match | None:
    """None unless most pieces match well and agree on one place."""
    sfreq = min(channel.stream.sfreq, sound.stream.sfreq)
    cutoff = min(20, sfreq / 8)
    levels = [Envelope(_RATE), Smooth()]
    shared = [Resample(sfreq), FIRFilter(cutoff, transition=cutoff), *levels]
    whole, narrow = _contour(sound, levels), _contour(channel, shared)
    pairs = [
        (_contour(sound, shared), narrow),
        (whole, narrow),
        (whole, _contour(channel, [Resample(_RATE), Smooth()])),  # it may hold an envelope
    ]
    matches = [(match, pair) for pair in pairs if (match := _fit(*pair, 1.0))]
    if not matches:
        return None
    rough, pair = max(matches, key=lambda item: item[0].r)
    return _fit(*pair, rough.stretch)


def _contour(source: Signal, stages: list[Stage]) -> Array:
    """The stages' output at `_RATE`, without its slow changes."""
    chain, size, chunks = Chain(stages, source.stream), source.chunk_size, []
    for start in range(0, source.n_times, size):
        data = np.nan_to_num(source.read(start, min(start + size, source.n_times)))
        chunks += chain.push(Chunk.regular(data, source.rate, start=start))
    chunks += chain.flush()
    times = np.concatenate([chunk.times for chunk in chunks])
    values = np.concatenate([chunk.data[:, 0] for chunk in chunks])
    contour = np.interp(np.arange(0, source.n_times / source.rate, 1 / _RATE), times, values)
    return contour - ndimage.uniform_filter1d(contour, round(_RATE / 2))


def _fit(sound: Array, channel: Array, stretch: float) -> Match | None:
    grid = np.arange(len(sound))
    sound = np.interp(grid / stretch, grid, sound)
    size = min(round(_PIECE * _RATE), len(sound) // 4, len(channel) // 4)
    if size < _RATE / 2 or not channel.any():
        return None
    energy = np.cumsum(np.r_[0, channel**2])
    norms = np.sqrt(
        np.maximum(energy[size:] - energy[:-size], 1e-6 * energy[-1] * size / len(channel))
    )
    starts = np.linspace(0, len(sound) - size, min(len(sound) // size, _MOST_PIECES)).astype(int)
    found = [
        (start + size / 2, place - start, r)
        for start in starts
        if (piece := sound[start : start + size]).std() > 0.05 * sound.std()
        for place, r in [_locate(piece, channel, norms)]
    ]
    middles, lags, rs = np.reshape(found, (-1, 3)).T
    near = np.abs(lags - lags[:, None]) < MOST_DRIFT * np.abs(middles - middles[:, None]) + 4
    near &= rs >= _LEAST_R
    if near.sum(axis=1).max(initial=0) < 3:
        return None
    kept = near[near.sum(axis=1).argmax()]
    slope, lag, *_ = map(float, stats.theilslopes(lags[kept], middles[kept], method="joint"))
    kept &= np.abs(lags - lag - slope * middles) < _SLACK * _RATE
    inside = np.abs(middles + lag - len(channel) / 2) <= (len(channel) - size) / 2
    if kept.sum() < 3 or 2 * kept.sum() <= inside.sum():
        return None
    return Match(lag / _RATE, stretch * (1 + slope), float(np.median(rs[kept])))


def _locate(piece: Array, channel: Array, norms: Array) -> tuple[float, float]:
    """Where the piece first fits about as well as anywhere, between samples, and how well."""
    r = np.abs(signal.oaconvolve(channel, piece[::-1], "valid")) / (norms * np.linalg.norm(piece))
    first = int(np.argmax(r >= 0.9 * r.max()))
    peak = first + int(r[first : first + 20].argmax())
    if not 0 < peak < len(r) - 1:
        return peak, r[peak]
    before, best, after = r[peak - 1 : peak + 2]
    return peak + (after - before) / (2 * (2 * best - before - after) + 1e-12), best
