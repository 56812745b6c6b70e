import numpy as np
from numpy.testing import assert_array_equal

from neurill.engine.streams import Events, Stream
from neurill.sinks.live.player import publish
from neurill.sources.bad_spans import WithBadSpans
from neurill.sources.base import Signal


class Samples(Signal):
    def __init__(self, data):
        super().__init__(Stream("x", 100, ("a", "b", "c")), len(data))
        self._data = data

    def read(self, start, stop):
        return self._data[start:stop]


class Collector:
    def __init__(self):
        self.sent, self.has_consumers = [], False

    def push(self, rows, stamps):
        self.sent.append(rows)


def played(signal):
    publish({(outlet := Collector()): signal.chunks(7)}, lambda: 0.0, speed=np.inf)
    return np.vstack(outlet.sent)


def test_a_channel_of_nans_is_played_as_it_is_and_a_bad_span_as_nans():
    data = np.random.default_rng(0).standard_normal((100, 3))
    data[50:, 1] = np.nan
    assert_array_equal(played(Samples(data)), data)
    expected = data.copy()
    expected[40:60] = np.nan
    span = Events(np.array([0.4]), np.array([0.2]), ["BAD"])
    assert_array_equal(played(WithBadSpans(Samples(data), span)), expected)
