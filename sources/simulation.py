"""A seeded MEG recording with a planted kernel."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.streams import Array, Stream
from .arrays import ArraySignal
from .runs import Run

# The latency, width (both in seconds) and size of each component of the auditory response.
_COMPONENTS = ((0.05, 0.012, 0.5), (0.1, 0.018, -1.0), (0.19, 0.03, 0.35))


@dataclass(frozen=True)
class Simulation:
    """A run and its truth: each channel is `field` times the stimulus convolved with `kernel`.

    Attributes:
        kernel: (n_features, n_lags), at `times` seconds.
        field: (n_channels,), in tesla.
    """

    run: Run
    kernel: Array
    times: Array
    field: Array


def helmet(n_channels: int) -> Array:
    """(n_channels, 3) sensor positions in metres, spread evenly over a cap."""
    height = 1 - 1.2 * (np.arange(n_channels) + 0.5) / n_channels
    angle, radius = np.arange(n_channels) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - height**2)
    return 0.11 * np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def dipole_fields(sensors: Array, places: Array, moments: Array) -> Array:
    """(n_dipoles, n_channels) radial fields of current dipoles in a sphere, each peaking at 1."""
    apart = sensors - places[:, None]
    fields = np.einsum("dsk,sk->ds", np.cross(moments[:, None], apart), sensors)
    fields /= np.linalg.norm(apart, axis=2) ** 3
    return fields / np.abs(fields).max(axis=1, keepdims=True)


def simulate_meg(
    duration: float = 120.0,
    *,
    n_channels: int = 64,
    n_features: int = 4,
    sfreq: float = 500.0,
    noise: float = 2.0,
    seed: int = 0,
) -> Simulation:
    """Both auditory cortices follow smooth random features, under autocorrelated brain noise.

    Args:
        duration: Seconds.
        noise: Its standard deviation, as a multiple of the response's in the best channel.
    """
    if not 1 <= duration <= 3600:
        raise ValueError(f"duration={duration} must be from 1 to 3600 s.")
    rng, n_times = np.random.default_rng(seed), round(duration * sfreq)

    def drifting(n: int, seconds: float) -> Array:
        pole = np.exp(-1 / (seconds * sfreq))
        white = rng.standard_normal((n_times, n))
        return np.asarray(signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=0))

    features, times = drifting(n_features, 0.02), np.arange(round(0.35 * sfreq)) / sfreq
    shape = sum(size * np.exp(-0.5 * ((times - t) / width) ** 2) for t, width, size in _COMPONENTS)
    kernel = np.linspace(1, 0.5, n_features)[:, None] * shape
    source = signal.oaconvolve(features, kernel.T, axes=0)[:n_times].sum(axis=1)
    sensors, ears = helmet(n_channels), np.array([[-0.055, 0, 0.01], [0.055, 0, 0.01]])
    field = 1e-13 / source.std() * dipole_fields(sensors, ears, np.array([[0, 0.4, 1]] * 2)).sum(0)
    others = dipole_fields(sensors, 0.6 * helmet(40), rng.standard_normal((40, 3)))
    background = drifting(40, 0.05) @ others + 0.3 * rng.standard_normal((n_times, n_channels))
    meg = np.outer(source, field) + 1e-13 * noise * background / background.std()
    names = tuple(f"MEG {i + 1:03}" for i in range(n_channels))
    kinds, units = ("mag",) * n_channels, ("T",) * n_channels
    brain = Stream("MEG", sfreq, names, kinds, units, positions=tuple(map(tuple, sensors)))
    stimulus = Stream("features", sfreq, tuple(f"feature {i + 1}" for i in range(n_features)))
    sources = {RESPONSE: ArraySignal(meg, brain), STIMULUS: ArraySignal(features, stimulus)}
    return Simulation(Run({**sources}, dict.fromkeys(sources, "simulation")), kernel, times, field)
