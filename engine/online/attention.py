"""Auditory attention: which talker does a decoder's reconstruction resemble most?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ..pipeline import Feature, Pipeline
from ..stages import Pick
from ..streams import Array, Stream, listed
from .blocks import Blocks
from .evidence import block_products

_HOP_SECONDS = 1.0
_LONGEST_SECONDS = 600.0
_SECONDS_PER_SWITCH = 60.0
# The whitening filter's length, and the white noise that it takes the envelopes to lie in: their
# own power, spread over a rate of this many Hz. Without it, a stop band's noise would count too.
_WHITENING_SECONDS = 0.125
_FLOOR_HZ = 640.0
# How far the attended talker's correlation may lead in one hop, in standard deviations.
_LEADS = np.array([0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.7, 0.9, 1.2, 1.6, 2.2])


@dataclass(frozen=True)
class Attention:
    """What to decide between.

    Attributes:
        talkers: Each is a channel of the stream that the decoder's feature reads, or the role of a
            stream of its own. All pass through that feature's stages.
        window: Seconds of data behind each decision.

    Example:
        >>> from neurill.engine import Attention
        >>> Attention(["left", "right"], window=5).talkers
        ['left', 'right']
    """

    talkers: Sequence[str]
    window: float = 10.0

    def __post_init__(self) -> None:
        if not 2 <= len(set(self.talkers)) == len(self.talkers):
            raise ValueError(f"Name two or more different talkers, not {listed(self.talkers)}.")
        if not 0 < self.window <= _LONGEST_SECONDS:
            raise ValueError(f"window={self.window} must be from 0 to {_LONGEST_SECONDS:g} s.")

    def features(self, pipeline: Pipeline, streams: Mapping[str, Stream]) -> list[Feature]:
        """The feature of the `pipeline` for each talker among the `streams`."""
        if not pipeline.model.backward or len(pipeline.features) != 1:
            raise ValueError(
                "Attention decoding needs a decoder of one feature, such as the envelope."
            )
        features = (attending(pipeline, name, streams).features[0] for name in self.talkers)
        return [replace(f, name=f"talker {i + 1}") for i, f in enumerate(features)]


def attending(pipeline: Pipeline, talker: str, streams: Mapping[str, Stream]) -> Pipeline:
    """The same decoder, with this talker as the target that it learns from and is scored on."""
    feature = pipeline.features[0]
    stages = feature.stages
    stages = stages[1:] if stages and isinstance(stages[0], Pick) else stages
    if talker in streams:
        return replace(pipeline, features=[replace(feature, stages=stages, stream=talker)])
    return replace(pipeline, features=[replace(feature, stages=(Pick((talker,)), *stages))])


@dataclass(frozen=True)
class Decision:
    """Who is attended.

    Attributes:
        time: When its window ended, in seconds.
        talker: The one whose envelope matches best.
        confidence: The probability that this is right.
        r: (n_talkers,) each one's correlation with the reconstruction over the window, both
            whitened.
    """

    time: float
    talker: str
    confidence: float
    r: Array


class Listener:
    """Decides once a second, or once a window if that is shorter.

    A least-squares reconstruction is already weighted by each frequency's signal-to-noise ratio, so
    the likelihood ratio of two talkers weighs frequencies by the inverse of the envelopes' power.
    Both sides therefore pass through the prediction-error filter of the envelopes so far.

    The confidence is Bayes' rule for correlations with normal errors. It needs to know by how much
    the attended talker leads, and learns that without labels: attention dwells, so a hidden Markov
    model for each possible lead says which of them explain the correlations so far.
    """

    def __init__(self, attention: Attention, sfreq: float, n_columns: int = 1) -> None:
        self._names, n = attention.talkers, len(attention.talkers)
        self._n_hops = max(round(attention.window / _HOP_SECONDS), 1)
        hop = round(attention.window * sfreq / self._n_hops)
        if hop < 4:
            raise ValueError(
                f"window={attention.window} s at {sfreq:g} Hz leaves {hop} samples to compare at "
                "a time, and 4 are needed. Lengthen it, or raise the rate."
            )
        self._blocks = Blocks(hop, n_columns, n * n_columns, 1)
        self._order, self._floor = max(round(_WHITENING_SECONDS * sfreq), 1), sfreq / _FLOOR_HZ
        self._scatter = np.zeros((self._order + 1, self._order + 1))
        self._window = np.empty((2, 0, n * n_columns))  # with `_order` earlier rows
        self._switch = hop / sfreq / _SECONDS_PER_SWITCH
        self._belief = np.full((len(_LEADS), n), 1 / (len(_LEADS) * n))
        self._power, self._count = 0.0, 0

    def push(self, times: Array, reconstruction: Array, talkers: Array) -> list[Decision]:
        """Take (n_times, n_columns), and (n_times, n_talkers * n_columns) talker by talker."""
        blocks = self._blocks.push(reconstruction, talkers, times[:, None])
        return [self._decide(x, y, float(ends[-1, 0])) for x, y, ends in blocks]

    def _decide(self, reconstruction: Array, talkers: Array, time: float) -> Decision:
        n, hop = len(self._names), len(talkers)
        latest = np.stack([np.tile(reconstruction, n), talkers])
        earlier = self._window if self._count else latest[:, :1].repeat(self._order, axis=1)
        earlier = earlier[:, -(self._n_hops - 1) * hop - self._order :]
        self._window = np.concatenate([earlier, latest], axis=1)
        white = self._whitened(hop)
        r_hop, r = (
            block_products(x, y)[1].reshape(n, -1).mean(axis=1) for x, y in (white[:, -hop:], white)
        )
        apart = r_hop - r_hop.mean()
        self._power, self._count = self._power + apart @ apart / (n - 1), self._count + 1
        deviation = np.sqrt(self._power / self._count) or np.inf
        belief = self._belief
        belief = (1 - self._switch) * belief + self._switch * belief.mean(axis=1, keepdims=True)
        leads = _LEADS[:, None]
        belief *= np.exp(leads * apart / deviation - leads**2 * (n - 1) / (2 * n))
        # The floor lets a lead that was ruled out return, as the decoder improves.
        self._belief = belief / belief.sum() + 1e-6
        odds = np.exp(leads * (r - r.max()) / deviation * (white.shape[1] / hop))
        confidence = np.average(1 / odds.sum(axis=1), weights=self._belief.sum(axis=1))
        return Decision(time, self._names[int(r.argmax())], float(confidence), r)

    def _whitened(self, hop: int) -> Array:
        """Learn from the envelopes' latest hop, and filter the window."""
        size, centred = self._order + 1, self._window - self._window.mean(axis=1, keepdims=True)
        lagged = sliding_window_view(np.nan_to_num(centred), size, axis=1)
        latest = lagged[1, -hop:].reshape(-1, size)
        self._scatter += latest.T @ latest
        floored = self._scatter[:-1, :-1] + self._floor * self._scatter[-1, -1] * np.eye(size - 1)
        weights = np.linalg.lstsq(floored, self._scatter[:-1, -1])[0]
        return np.ascontiguousarray(lagged @ np.append(-weights, 1))


def decode_attention(
    reconstruction: ArrayLike,
    talkers: Mapping[str, ArrayLike],
    sfreq: float,
    *,
    window: float = 10.0,
) -> list[Decision]:
    """Decide over a whole recording, as a live session would.

    Args:
        reconstruction: (n_times,) or (n_times, n_bands), from a decoder fitted on other data.
        talkers: Each talker's envelope by name, of the same shape.
        sfreq: Their rate in Hz.
        window: Seconds of data behind each decision.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import decode_attention
        >>> left, right, noise = np.random.default_rng(0).normal(size=(3, 640))
        >>> decode_attention(left + noise, {"left": left, "right": right}, 64)[-1].talker
        'left'
    """
    arrays = [np.asarray(a, dtype=float) for a in (reconstruction, *talkers.values())]
    x, *others = (a.reshape(len(a), -1) for a in arrays)
    if any(other.shape != x.shape for other in others):
        shapes = listed([a.shape for a in arrays])
        raise ValueError(f"The reconstruction and the talkers need one shape, not {shapes}.")
    listener = Listener(Attention(tuple(talkers), window), sfreq, x.shape[1])
    return listener.push(np.arange(len(x)) / sfreq, x, np.hstack(others))
