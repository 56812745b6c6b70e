"""The ear's frequency scale, and the names of bands on it."""

import numpy as np

from ..streams import Array

MOST_BANDS = 128

_NARROWEST, _GROWTH = 24.7, 4.37e-3


def erb(frequency: Array) -> Array:
    """The equivalent rectangular bandwidth in Hz of the auditory filter at each frequency."""
    return _NARROWEST * (1 + _GROWTH * frequency)


def erb_spaced(fmin: float, fmax: float, n: int) -> Array:
    """n frequencies from fmin to fmax, a constant number of bandwidths apart."""
    return np.geomspace(fmin + 1 / _GROWTH, fmax + 1 / _GROWTH, n) - 1 / _GROWTH


def tone_frequencies() -> Array:
    """The multitone stimulus's ten frequencies: from 180 Hz, each two bandwidths above the last."""
    return (180 + 1 / _GROWTH) * (1 + 2 * _NARROWEST * _GROWTH) ** np.arange(10) - 1 / _GROWTH


def band_name(frequency: float) -> str:
    return f"{frequency:.0f} Hz"


def band_frequency(name: str) -> float | None:
    """The frequency in a channel name such as "180 Hz" or "spectrogram/180 Hz"."""
    number, _, unit = name.rpartition("/")[2].partition(" ")
    return float(number) if unit == "Hz" and number.isdecimal() else None
