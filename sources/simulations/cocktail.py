"""A seeded EEG recording of a listener who switches between two talkers."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.streams import Array, Stream
from ..formats.arrays import ArraySignal
from ..runs import Run
from .meg import helmet

TALKERS = ("left", "right")
CUED = "cued"

_SFREQ = 64.0
_N_SOURCES = 24


@dataclass(frozen=True)
class Cocktail:
    """A run whose stimulus holds both talkers' envelopes and, as "cued", the attended one's.

    Attributes:
        attended: (n_times,) the index in `TALKERS` at each sample.
    """

    run: Run
    attended: Array


def simulate_cocktail(
    duration: float = 240.0, *, n_channels: int = 32, noise: float = 8.0, seed: int = 0
) -> Cocktail:
    """The brain follows both talkers, the ignored one a third as much. Turns last 30 to 60 s.

    Args:
        duration: Seconds.
        noise: Its standard deviation, as a multiple of the response's in the best channel.
        n_channels: Of EEG, at 64 Hz.
        seed: The same one gives the same data.

    Example:
        >>> from neurill.sources import simulate_cocktail
        >>> simulate_cocktail(10).attended.shape
        (640,)
    """
    if not 1 <= duration <= 3600:
        raise ValueError(f"duration={duration} must be from 1 to 3600 s.")
    rng, n_times = np.random.default_rng(seed), round(duration * _SFREQ)
    syllables = signal.butter(2, (1.5, 7), "bandpass", fs=_SFREQ, output="sos")
    waves = np.asarray(signal.sosfilt(syllables, rng.standard_normal((n_times, 2)), axis=0))
    envelopes = np.logaddexp(0, 3 * waves / waves.std())
    switches = np.cumsum(rng.uniform(30, 60, int(duration // 30) + 1))
    attended = np.searchsorted(switches, np.arange(n_times) / _SFREQ) % 2
    cued, ignored = (envelopes[np.arange(n_times), which] for which in (attended, 1 - attended))
    lags = np.arange(round(0.35 * _SFREQ)) / _SFREQ
    kernel = np.exp(-(((lags - 0.18) / 0.04) ** 2)) - np.exp(-(((lags - 0.09) / 0.03) ** 2))
    source = np.convolve(cued + ignored / 3, kernel)[:n_times]
    sensors = helmet(n_channels)
    places = np.vstack([[0, 0.04, 0.1], helmet(_N_SOURCES)])
    maps = np.exp(-np.sum((places[:, None] - sensors) ** 2, axis=2) / 0.07**2)
    slow = signal.lfilter([1], [1, -0.8], rng.standard_normal((n_times, _N_SOURCES)), axis=0)
    background = np.asarray(slow) @ maps[1:] + rng.standard_normal((n_times, n_channels))
    eeg = np.outer(source / source.std(), maps[0] / maps[0].max())
    eeg = 1e-6 * (eeg + noise * background / background.std())
    names = tuple(f"EEG {i + 1:03}" for i in range(n_channels))
    kinds, units = ("eeg",) * n_channels, ("V",) * n_channels
    brain = Stream("EEG", _SFREQ, names, kinds, units, positions=tuple(map(tuple, sensors)))
    speech = Stream("envelopes", _SFREQ, (*TALKERS, CUED))
    sources = {
        RESPONSE: ArraySignal(eeg, brain),
        STIMULUS: ArraySignal(np.column_stack([envelopes, cued]), speech),
    }
    return Cocktail(Run({**sources}, dict.fromkeys(sources, "simulation")), attended)
