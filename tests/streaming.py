"""Drives stages chunk by chunk, for tests."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from neurill.engine.streams import Chunk, Events, Stream


def signal_stream(sfreq, n_channels=1, **fields):
    return Stream("signal", sfreq, tuple(f"ch{i}" for i in range(n_channels)), **fields)


def make_events(onsets, *, until, durations=0.0, labels=None, **values):
    onsets = np.asarray(onsets, dtype=float)
    values = {name: np.asarray(column, dtype=float) for name, column in values.items()}
    labels = list(labels or ["event"] * len(onsets))
    return Events(onsets, np.zeros(len(onsets)) + durations, labels, values, until)


def borders(n_times, size):
    """(start, stop) pairs of `size` samples each; "random" mixes sizes and None takes all."""
    rng = np.random.default_rng(0)
    edges = [0]
    while edges[-1] < n_times:
        step = int(2 ** rng.uniform(0, 9)) if size == "random" else size or n_times
        edges.append(min(edges[-1] + step, n_times))
    return list(pairwise(edges))


def pieces(stream, data, size=None):
    """Cut an array, a `Chunk` or `Events` (with a finite `until`) into pushes."""
    if isinstance(data, Events):
        spans = borders(int(np.ceil(data.until * stream.sfreq)), size)
        edges = [-np.inf, *(start / stream.sfreq for start, _ in spans[1:]), np.inf]
        return [replace(data.between(a, b), until=min(b, data.until)) for a, b in pairwise(edges)]
    whole = data if isinstance(data, Chunk) else Chunk.regular(data, stream.sfreq)
    return [whole.cut(start, stop) for start, stop in borders(len(whole), size)]


def drive(processor, pushes):
    """Every chunk that comes out of one run."""
    return [out for piece in pushes for out in processor.push(piece)] + processor.flush()


def table(chunks):
    """One row per sample: segment, index, time, then the channels."""
    return np.concatenate(
        [
            np.column_stack([[c.segment] * len(c), np.arange(c.start, c.stop), c.times, c.data])
            for c in chunks
        ]
    )


def run(stage, stream, data, size=None):
    """The stage's whole output, (n_times, n_channels), from pushes of `size` samples."""
    return np.concatenate([c.data for c in drive(stage.bind(stream), pieces(stream, data, size))])
