"""Multitone scenes: clouds of equally loud tones at ten frequencies."""

from dataclasses import dataclass

import numpy as np

from ...engine.features.scales import band_name, tone_frequencies
from ...engine.streams import Array, Events

DENSITIES = (2, 4, 6, 8, 10)  # tones per second, over all frequencies
_TONE, _RAMP, _GAP, _BIN = 0.18, 0.01, 0.04, 0.02
# The level in dB that sounds as loud as 60 dB at 1 kHz, by frequency (ISO 226:2003).
_CONTOUR = {
    **{160: 72.5, 200: 69.9, 250: 67.5, 315: 65.4, 400: 63.5, 500: 62.1, 630: 60.8},
    **{800: 59.9, 1000: 60.0, 1250: 62.2, 1600: 63.2, 2000: 60.0, 2500: 57.3},
}


@dataclass(frozen=True)
class Multitone:
    """A scene's sound and what it is made of.

    Attributes:
        sound: (n_times,) at `sfreq`, within ±1.
        tones: Labelled like "180 Hz", with a "frequency" column.
        frequencies, amplitudes: (10,), in Hz and as a share of full scale.
    """

    sound: Array
    sfreq: float
    tones: Events
    frequencies: Array
    amplitudes: Array

    def envelopes(self, sfreq: float) -> Array:
        """(n_times, 10): the exact amplitude at each frequency, sampled at `sfreq`."""
        times = np.arange(round(len(self.sound) / self.sfreq * sfreq)) / sfreq
        out = np.zeros((len(times), len(self.frequencies)))
        bands = self.frequencies.searchsorted(self.tones.values["frequency"])
        for onset, band in zip(self.tones.onsets, bands, strict=True):
            rows = slice(*times.searchsorted([onset, onset + _TONE]))
            out[rows, band] = self.amplitudes[band] * _gate(times[rows] - onset)
        return out


def loudness_gains(frequencies: Array) -> Array:
    """The gain in dB, in steps of 2, that makes each tone as loud as one at 1 kHz and 60 dB."""
    levels = np.interp(np.log(frequencies), np.log([*_CONTOUR]), [*_CONTOUR.values()])
    return 2 * np.round((levels - _CONTOUR[1000]) / 2)


def simulate_multitone(
    duration: float = 50.0, *, density: float = 6, sfreq: float = 44_100.0, seed: int = 0
) -> Multitone:
    """Tones of 180 ms with 10 ms ramps, which start independently at each frequency.

    Onsets are uniform on a 20 ms grid, given that tones of one frequency are at least 40 ms apart.

    Args:
        duration: Seconds.
        density: Tones per second over all frequencies; `DENSITIES` has the usual five.
        sfreq: The sound's rate in Hz.
        seed: The same one gives the same data.

    Example:
        >>> from neurill.sources import simulate_multitone
        >>> len(simulate_multitone(5, density=4).tones)
        20
    """
    if not (1 <= duration <= 3600 and 0 < density <= 40 and 5000 <= sfreq <= 192_000):
        raise ValueError(
            f"duration={duration}, density={density} and sfreq={sfreq} must be from 1 to 3600 s, "
            "up to 40 tones per second and from 5000 to 192000 Hz."
        )
    rng, frequencies = np.random.default_rng(seed), tone_frequencies()
    amplitudes = 10 ** (loudness_gains(frequencies) / 20)
    amplitudes /= amplitudes.sum()  # so that not even all ten together clip
    bands = np.arange(max(round(density * duration), 1)) % len(frequencies)
    onsets = np.concatenate([_onsets(n, duration, rng) for n in np.bincount(bands)])
    order = onsets.argsort(kind="stable")
    onsets, bands = onsets[order], np.sort(bands)[order]
    times = np.arange(int(_TONE * sfreq)) / sfreq
    waves = np.sin(2 * np.pi * np.outer(frequencies, times)) * np.outer(amplitudes, _gate(times))
    sound = np.zeros(round(duration * sfreq), np.float32)
    for onset, band in zip(onsets, bands, strict=True):
        rest = sound[round(onset * sfreq) :]
        rest[: len(times)] += waves[band, : len(rest)]
    pitches = frequencies[bands]
    labels = [band_name(pitch) for pitch in pitches]
    tones = Events(onsets, np.full(len(onsets), _TONE), labels, {"frequency": pitches})
    return Multitone(sound, sfreq, tones, frequencies, amplitudes)


def _onsets(n: int, duration: float, rng: np.random.Generator) -> Array:
    """Draw from the bins that are left once each tone has the room that it needs."""
    room = round((_TONE + _GAP) / _BIN) - 1
    n_bins = int((duration - _TONE) / _BIN + 1e-9) + 1 - (n - 1) * room
    return _BIN * (np.sort(rng.choice(n_bins, n, replace=False)) + room * np.arange(n))


def _gate(times: Array) -> Array:
    return np.sin(np.pi / 2 * np.clip(np.minimum(times, _TONE - times) / _RAMP, 0, 1)) ** 2
