"""Samples and markers as a device sent them, before any clock model."""

from typing import NamedTuple

import numpy as np

from ..streams import Array, Events

# Seconds by which a marker may trail the response and still count live.
ALLOWANCE = 0.05


class Batch(NamedTuple):
    """What one pull from a device gave.

    Attributes:
        name: The stream's.
        data: (n_times, n_channels) in SI units, or (n_times,) texts of markers.
        stamps: (n_times,) seconds on the sender's clock.
        correction: What turns those into seconds on the recording machine's clock.
        connection: How often the sender has been replaced.
    """

    name: str
    data: Array
    stamps: Array
    correction: float = 0.0
    connection: int = 0


def marker_events(batches: list[Batch], origin: float, until: float = np.inf) -> Events:
    """The markers of some batches, in order of onset."""
    if not batches:
        return Events(np.empty(0), np.empty(0), [], until=until)
    onsets = np.concatenate([batch.stamps + batch.correction for batch in batches]) - origin
    labels = [label for batch in batches for label in batch.data.tolist()]
    events = Events(onsets, np.zeros(len(onsets)), labels, until=until)
    return events.take(np.argsort(onsets, kind="stable"))
