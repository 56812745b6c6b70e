"""The response's stages on whole runs: calibrating them, and saving what they put out."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..engine import layout
from ..engine.artefacts.dropouts import Dropouts
from ..engine.denoising.calibration import Calibrated, Pass, calibrate, processed
from ..engine.pipeline import RESPONSE
from ..engine.pipeline.description import describe
from ..engine.stages import Stage
from ..engine.streams import Chunk, Stream, true_spans
from ..sinks.terminal import progress
from ..sources.runs import Run, common_streams
from .empty_channels import zero_empty_channels

_OPENING_VALUES = 2**20


def calibrated(stages: Sequence[Stage], runs: Sequence[Run]) -> list[Stage]:
    """The response's stages, after a pass over the runs for each one that needs it.

    Args:
        stages: Those that learn from whole runs, such as `DSS`, are replaced by what they learn.
        runs: As `open_runs` gives them.

    Example:
        >>> import neurill, numpy as np
        >>> from neurill.engine.denoising import BadChannels
        >>> eeg = np.random.default_rng(0).normal(size=(3000, 4)) * [1, 1, 0, 1]
        >>> runs = neurill.sources.open_runs(eeg, eeg[:, 0], sfreq=100)
        >>> neurill.calibrated([BadChannels()], runs)
        [Silence(flat=('ch2',), saturated=())]
    """
    if not any(isinstance(stage, Calibrated) for stage in stages):
        return list(stages)
    with progress("Calibrating", None):
        return calibrate(stages, common_streams(runs)[RESPONSE], partial(_passes, runs))


def save_cleaned(
    stages: Sequence[Stage], runs: Sequence[Run], path: Path | str, *, overwrite: bool = False
) -> None:
    """Write what calibrated stages make of the response as a recording, a trial for each run.

    A channel is NaN wherever it was not finite, and the other channels keep those samples.

    Args:
        stages: The response's, as `calibrated` gives them.
        runs: As `open_runs` gives them.
        path: The zarr store to write.
        overwrite: Replace a result there, or an earlier cleaning of the same runs.

    Example:
        >>> import neurill, numpy as np
        >>> from neurill.engine.stages import Resample
        >>> runs = neurill.sources.open_runs(np.ones((3000, 4)), np.ones(3000), sfreq=100)
        >>> neurill.save_cleaned([Resample(50)], runs, "clean.zarr")
    """
    from ..sinks.store.writing import StreamWriter, create_store

    holes = _Holes(runs)
    stream, cleaned = processed(stages, common_streams(runs)[RESPONSE], holes.filled)
    attrs = {
        "inputs": [run.names.get(RESPONSE) for run in runs],
        layout.STAGES: describe(list(stages)),
        layout.ORIGINALS: originals(runs),
    }
    with (
        progress("Saving the cleaned response", None),
        create_store(path, overwrite=overwrite, kind="recording", attrs=attrs) as root,
        StreamWriter(root, replace(stream, name="signal", start_time=runs[0].start_time)) as writer,
    ):
        for segment, run in enumerate(cleaned):
            for i, chunk in enumerate(run.chunks):
                if not i and chunk.start:  # a gap at the beginning must not move the clock
                    blank = np.full((1, stream.n_channels), np.nan, chunk.data.dtype)
                    offset = chunk.times[0] - chunk.start / stream.sfreq
                    writer.append(
                        Chunk.regular(blank, stream.sfreq, offset=offset), segment=segment
                    )
                writer.append(holes.reopened(chunk, stream), segment=segment)


class _Holes:
    """Takes channels that drop out through the stages as a fit does: held at their last value."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        # Each one's channel, and the times of its first and last sample.
        self._spans: list[tuple[str, float, float]] = []

    def filled(self, wanted: Stream) -> Iterator[Pass]:
        for run in _passes(self._runs, wanted):
            self._spans, self._sfreq = [], wanted.sfreq
            yield run if wanted.grid else replace(run, chunks=self._held(run.chunks, wanted))

    def _held(self, chunks: Iterable[Chunk], stream: Stream) -> Iterator[Chunk]:
        dropouts = Dropouts(stream, range(stream.n_channels))
        for chunk in chunks:
            held = dropouts.push(chunk)
            dropouts.end_run()  # or its record of faults would grow with the run
            if held is not chunk:
                missing, times = ~np.isfinite(chunk.data) & held.valid[:, None], chunk.times
                for i in np.flatnonzero(missing.any(axis=0)).tolist():
                    name, spans = stream.ch_names[i], true_spans(missing[:, i])
                    self._spans += [(name, times[start], times[stop - 1]) for start, stop in spans]
            yield held

    def reopened(self, chunk: Chunk, stream: Stream) -> Chunk:
        """The stages' next output, with NaN in the samples nearest to those that were held."""
        if not self._spans or not len(chunk):
            return chunk
        data, reach = chunk.data.copy(), 0.5 / min(stream.sfreq, self._sfreq)
        columns = {name: i for i, name in enumerate(stream.ch_names)}
        for name, first, last in self._spans:
            if name in columns:
                start, stop = chunk.times.searchsorted([first - reach, last + reach])
                data[start:stop, columns[name]] = np.nan
        self._spans = [span for span in self._spans if span[2] + reach > chunk.times[-1]]
        return replace(chunk, data=data)


def originals(runs: Sequence[Run]) -> list[str]:
    """A digest of each response's length and opening, by which it is known again under any name."""
    digests = []
    for response in (run.response for run in runs):
        n_times = min(max(_OPENING_VALUES // response.stream.n_channels, 2), response.n_times)
        opening = np.nan_to_num(response.read(0, n_times).astype(float), posinf=0, neginf=0)
        digests.append(hashlib.sha256(b"%d" % response.n_times + opening.tobytes()).hexdigest())
    return digests


def _passes(runs: Sequence[Run], wanted: Stream) -> Iterator[Pass]:
    from ..sources.repeats import passes

    return passes(zero_empty_channels(runs, wanted), wanted)
