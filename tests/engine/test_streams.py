import json

import numpy as np
import pytest
from streaming import make_events

from neurill.engine.streams import Chunk, Stream

EEG = Stream("EEG", 100, ("Fz", "Cz"), positions=((0, 0, 1), None), bads=("Cz",))


def test_a_stream_survives_json():
    assert Stream(**json.loads(json.dumps(EEG.to_dict()))) == EEG


def test_picked_channels_keep_their_own_metadata():
    assert EEG.pick([0]) == Stream("EEG", 100, ("Fz",), positions=((0, 0, 1),))


def test_a_missing_channel_is_named():
    with pytest.raises(ValueError, match="no channel 'Pz'"):
        EEG.indices(["Cz", "Pz"])


@pytest.mark.parametrize("sfreq", [0, -1, np.nan, np.inf])
def test_a_signal_needs_a_rate(sfreq):
    with pytest.raises(ValueError, match="positive rate"):
        Stream("EEG", sfreq, ("Fz",))


def test_rows_that_are_not_finite_split_a_chunk():
    chunk = Chunk.regular([[0], [np.nan], [2], [3], [np.inf]], 10, start=20)
    assert [(part.start, list(part.times)) for part in chunk.stretches()] == [
        (20, [2.0]),
        (22, [2.2, 2.3]),
    ]


def test_a_chunk_is_read_only_but_its_owner_can_still_write():
    data = np.zeros((3, 1))
    assert not Chunk.regular(data, 10).data.flags.writeable
    assert data.flags.writeable


def test_a_window_of_events_includes_only_its_start():
    window = make_events([0, 1, 2], labels="abc", size=[4, 5, 6], until=3).between(1, 2)
    assert (window.labels, list(window.values["size"]), window.until) == (["b"], [5], 2)
