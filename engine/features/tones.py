"""Ideal forms of a list of tones."""

from dataclasses import dataclass
from functools import partial

from ..stages.base import Processor, Stage
from ..stages.events import MOST_LABELS, _Labelled
from ..stages.scatter import BOXCAR, Kernel, impulse_kernel
from ..streams import Array, Stream, listed
from .scales import band_frequency

_IMPULSE = impulse_kernel("linear")


def _both_ends(sign: int, offsets: Array, durations: Array) -> Array:
    pulse = _IMPULSE.weights
    return pulse(offsets, durations) + sign * pulse(offsets - durations, durations)


TONE_FORMS = {
    "trigger": _IMPULSE,
    "edge": Kernel(1, partial(_both_ends, +1), lasting=True),
    "derivative": Kernel(1, partial(_both_ends, -1), lasting=True),
    "pulse": BOXCAR,
}


@dataclass(frozen=True)
class Tones(Stage):
    """One column for each label of the events; labels such as "180 Hz" go from low to high.

    Attributes:
        form: "trigger" is an impulse at each onset; "edge" adds one at each offset; "derivative"
            subtracts that one instead; "pulse" is one while the tone lasts.
        labels: The tones to keep, in this order; () and None mean what they do to `Impulses`.

    Example:
        >>> import numpy as np
        >>> from neurill.engine import Events, Stream, features
        >>> running = features.Tones("derivative").bind(Stream("tones", 1, (), kind="events"))
        >>> running.push(Events(np.ones(1), np.array([2.0]), ["beep"], until=5))[0].data.T.tolist()
        [[0.0, 1.0, 0.0, -1.0, 0.0]]
    """

    form: str = "trigger"
    labels: tuple[str, ...] | None = None
    independent_runs = True

    def bind(self, stream: Stream) -> Processor:
        if self.form not in TONE_FORMS:
            raise ValueError(f"form={self.form!r} must be one of {listed([*TONE_FORMS])}.")
        if stream.n_channels <= MOST_LABELS:
            pitches = [band_frequency(name) or 0 for name in stream.ch_names]
            stream = stream.pick(sorted(range(len(pitches)), key=pitches.__getitem__))
        return _Labelled(stream, self.labels, (), TONE_FORMS[self.form])
