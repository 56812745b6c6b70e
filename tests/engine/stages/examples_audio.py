"""The features' cases for the contract suite."""

import numpy as np
from streaming import make_events, signal_stream

from neurill.engine import features
from neurill.engine.streams import Stream

rng = np.random.default_rng(0)
AUDIO, SOUND = signal_stream(5120, kind="audio"), rng.standard_normal((700, 1))
LEVELS, BANDS = signal_stream(200, 3), rng.standard_normal((300, 3))
LIST = Stream("tones", 100, ("1000 Hz", "200 Hz"), kind="events")
TONES = make_events(
    np.sort(rng.uniform(0, 3, 30)), until=3.0, durations=0.18, labels=["200 Hz", "1000 Hz"] * 15
)

EXAMPLES = [
    (features.Envelope(), AUDIO, SOUND),
    (features.Envelope(), LEVELS, BANDS),
    (features.Gammatone(5), AUDIO, SOUND),
    (features.Filterbank(), AUDIO, SOUND),
    (features.Smooth(), LEVELS, BANDS),
    (features.Onsets(), LEVELS, BANDS),
    (features.PowerLaw(), LEVELS, BANDS),
    (features.Decibels(), LEVELS, BANDS),
    (features.Tones("derivative"), LIST, TONES),
]
