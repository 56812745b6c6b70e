"""A small simulated story experiment: a moving head whose regions respond to kinds of words."""

from dataclasses import dataclass

import numpy as np

from ...engine.fmri.registration import resample, rigid
from ...engine.geometry import Grid
from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.streams import Array, Events, Stream
from ..base import EventList
from ..formats.arrays import ArraySignal
from ..runs import Run

_TOPICS = {
    "places": "river harbour meadow attic bridge market forest valley cellar garden",
    "people": "sister doctor neighbour captain uncle stranger teacher friend baker child",
    "actions": "climbed carried pushed threw ran lifted swam jumped pulled walked",
    "numbers": "three dozen twice hundred seven half first twenty pair several",
}
# Each topic's region, in millimetres.
_CENTRES = np.array([[-24, -48, 0], [42, -24, 6], [-36, 6, 24], [24, 42, 12]])
_RADIUS, _BRAIN = 17.0, np.array([62, 78, 50])
_SHAPE, _VOXEL, _TR = (25, 31, 21), 6.0, 2.0
_DIMENSIONS, _FINE = 8, 0.1


@dataclass(frozen=True)
class BoldSimulation:
    """A run and the truth behind it.

    Attributes:
        embeddings: A made-up vector for each word.
        regions: For each voxel, the index of the topic that it responds to, or -1.
        brain: Which voxels lie in the brain.
        motion: (n_times, 6) the head's shifts in mm and rotation vector in radians.
    """

    run: Run
    embeddings: dict[str, Array]
    topics: tuple[str, ...]
    regions: Array
    brain: Array
    motion: Array


def simulate_bold(*, duration: float = 600.0, snr: float = 1.0, seed: int = 0) -> BoldSimulation:
    """Simulate raw volumes with drift, AR(1) noise and head motion.

    Args:
        duration: Seconds, at a TR of 2 s.
        snr: The SD of a responsive voxel's signal over that of its noise.
        seed: The same one gives the same data.

    Example:
        >>> from neurill.sources import simulate_bold
        >>> simulate_bold(duration=20).run.response.n_times
        10
    """
    from scipy.signal import lfilter

    if not 20 <= duration <= 3600:
        raise ValueError(f"duration={duration:g} s must be from 20 s to an hour.")
    rng, n_times = np.random.default_rng(seed), round(duration / _TR)
    affine = np.diag([_VOXEL, _VOXEL, _VOXEL, 1])
    affine[:3, 3] = -_VOXEL * (np.array(_SHAPE) - 1) / 2
    grid = Grid(_SHAPE, affine, raw=True)
    stream = Stream("bold", 1 / _TR, grid.names(), grid=grid)
    places = stream.voxels * _VOXEL + affine[:3, 3]
    anatomy, brain = _anatomy(places, rng)
    near = np.linalg.norm(places[:, None] - _CENTRES, axis=2) < _RADIUS
    regions = np.where(near.any(axis=1) & brain, near.argmax(axis=1), -1)

    words, topics, embeddings = _story(duration, rng)
    white = rng.standard_normal((n_times, stream.n_channels), np.float32)
    change = np.asarray(lfilter([np.sqrt(1 - 0.3**2)], [1, -0.3], white, axis=0), np.float32)
    change[:, regions >= 0] += snr * _responses(words, topics, n_times)[:, regions[regions >= 0]]
    slow = np.cos(np.outer(np.linspace(0, np.pi, n_times), [1, 2]))
    change += slow @ rng.standard_normal((2, stream.n_channels))
    volumes = (anatomy * (1 + 0.01 * change)).astype(np.float32)

    motion = np.cumsum(rng.normal(0, [0.02] * 3 + [3e-4] * 3, (n_times, 6)), axis=0)
    motion -= motion[0]
    for volume, pose in zip(volumes, motion, strict=True):
        onto = np.linalg.solve(rigid(pose, np.zeros(3)) @ affine, affine)
        resample(volume.copy().reshape(_SHAPE, order="F"), onto, _SHAPE, volume)
        volume += 3 * rng.standard_normal(len(volume), np.float32)  # the receiver does not move
    signal = ArraySignal(volumes, stream, timed=True)
    sources = {RESPONSE: signal, STIMULUS: EventList.named("words", words)}
    run = Run(sources, dict.fromkeys(sources, "simulation"))
    return BoldSimulation(run, embeddings, tuple(_TOPICS), regions, brain, motion)


def _anatomy(places: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """An egg with a fissure, ventricles and folds, and which voxels are inside it."""
    from scipy.ndimage import gaussian_filter

    x, y, z = places.T
    depth = 1 - np.linalg.norm(places / _BRAIN * np.c_[1 + y / 500, np.ones((len(y), 2))], axis=1)
    folds = gaussian_filter(rng.standard_normal(_SHAPE), 1.2).ravel(order="F")
    fissure = np.exp(-((x / 6) ** 2)) * (1 + np.tanh(z / 20))
    ventricles = np.exp(-(((np.abs(x) - 12) / 8) ** 2) - (y / 25) ** 2 - (z / 10) ** 2)
    tissue = 800 + 60 * folds / folds.std() - 150 * fissure + 400 * ventricles
    return tissue * (1 + np.tanh(depth * 9)) / 2, depth > 0


def _story(duration: float, rng: np.random.Generator) -> tuple[Events, Array, dict[str, Array]]:
    """Two words a second, on a topic that changes every few seconds."""
    vocabulary = [words.split() for words in _TOPICS.values()]
    axes = np.linalg.qr(rng.standard_normal((_DIMENSIONS, len(vocabulary))))[0].T
    embeddings = {
        word: axis + 0.1 * rng.standard_normal(_DIMENSIONS)
        for axis, words in zip(axes, vocabulary, strict=True)
        for word in words
    }
    onsets = np.cumsum(rng.uniform(0.3, 0.7, int(duration / 0.3)))
    onsets = onsets[onsets < duration - 1]
    passages = np.cumsum(rng.random(len(onsets)) < 0.12)
    topics = rng.integers(len(vocabulary), size=passages[-1] + 1)[passages]
    labels = [str(rng.choice(vocabulary[topic])) for topic in topics]
    return Events(onsets, np.full(len(onsets), 0.25), labels), topics, embeddings


def _responses(words: Events, topics: Array, n_times: int) -> Array:
    """(n_times, n_topics) with unit SD: each topic's words through a double-gamma response."""
    from scipy.stats import gamma

    lags = np.arange(0, 32, _FINE)
    hrf = gamma.pdf(lags, 6) - gamma.pdf(lags, 16) / 6
    delays = _TR * np.arange(n_times)[:, None] - (words.onsets + words.durations / 2)
    responses = np.interp(delays, lags, hrf, left=0, right=0) @ np.eye(len(_TOPICS))[topics]
    return responses / np.maximum(responses.std(axis=0), 1e-9)
