"""Running a pipeline over whole runs, and handing over the result."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..engine.abridging import abridged
from ..engine.denoising.calibration import Calibrated, calibrate, processed
from ..engine.description import describe
from ..engine.fmri.recipe import motion_extras
from ..engine.models.training import TooLittleData
from ..engine.pipeline import RESPONSE, Pipeline
from ..engine.result import Result
from ..engine.run import Engine
from ..engine.stages import Stage
from ..engine.streams import Array, Chunk, Stream
from ..engine.voxelwise.learner import VoxelwiseLearner
from ..sinks.spill import Spill
from ..sinks.summary import pipeline_lines, show_lines, show_result
from ..sinks.terminal import progress, say
from ..sources.repeats import passes
from ..sources.runs import Run, common_streams
from .cluster import Client
from .execution import Execution, executing, voxel_blocks
from .maps import check_maps, save_maps
from .options import Analysis, Inputs, ModelOutput, Output
from .pipelines import make_pipeline
from .portions import learn_portions, learn_runs


def check_output(output: Output) -> None:
    """Refuse before the work rather than after it."""
    if output.out is not None:
        from ..sinks.store import check_output

        check_output(output.out, output.overwrite)


def check_maps_of(pipeline: Pipeline, streams: Mapping[str, Stream], output: ModelOutput) -> None:
    backward = pipeline.model.backward
    check_maps(output.maps, streams[RESPONSE], backward=backward, overwrite=output.overwrite)


def start_engine(runs: Sequence[Run], analysis: Analysis) -> Engine:
    """Build the engine, and print what it will do."""
    streams = common_streams(runs)
    pipeline = make_pipeline(analysis, streams, runs)
    check_maps_of(pipeline, streams, analysis.output)
    engine = calibrated_engine(pipeline, runs)
    design, front = engine.learner.design, engine.frontend
    data = (
        f"{sum(run.duration for run in runs):,.0f} s in {len(runs)} run{'s' * (len(runs) > 1)}; "
        f"{front.response.n_channels:,} channels, {front.features.n_channels:,} features and "
        f"{design.n_lags} lags at {design.sfreq:g} Hz"
    )
    show_lines([("data", data), *pipeline_lines(describe(engine.pipeline))])
    return engine


def calibrated_engine(pipeline: Pipeline, runs: Sequence[Run]) -> Engine:
    pipeline = replace(pipeline, response=calibrated(pipeline.response, runs))
    return Engine(pipeline, common_streams(runs), extras=motion_extras(pipeline))


def calibrated(stages: Sequence[Stage], runs: Sequence[Run]) -> list[Stage]:
    """The response's stages, after a pass over the runs for each one that needs it."""
    if not any(isinstance(stage, Calibrated) for stage in stages):
        return list(stages)
    with progress("Calibrating", None):
        return calibrate(stages, common_streams(runs)[RESPONSE], partial(passes, runs))


def save_cleaned(
    stages: Sequence[Stage], runs: Sequence[Run], path: Path, *, overwrite: bool = False
) -> None:
    """Write what calibrated stages make of the response as a recording, a trial for each run."""
    from ..sinks.store import StreamWriter, create_store

    stream, cleaned = processed(stages, common_streams(runs)[RESPONSE], partial(passes, runs))
    attrs = {"inputs": [run.names[RESPONSE] for run in runs], "stages": describe(list(stages))}
    with (
        create_store(path, overwrite=overwrite, kind="recording", attrs=attrs) as root,
        StreamWriter(root, replace(stream, name="signal")) as writer,
    ):
        for segment, run in enumerate(cleaned):
            for i, chunk in enumerate(run.chunks):
                if not i and chunk.start:  # a gap at the beginning must not move the clock
                    blank = np.full((1, stream.n_channels), np.nan, chunk.data.dtype)
                    offset = chunk.times[0] - chunk.start / stream.sfreq
                    writer.append(
                        Chunk.regular(blank, stream.sfreq, offset=offset), segment=segment
                    )
                writer.append(chunk, segment=segment)


def fit_inputs(inputs: Inputs, analysis: Analysis, *, client: Client | None = None) -> Result:
    """The result of `neurill fit` for one subject, on the workers of a Dask client if given."""
    with executing(inputs, analysis, client=client) as execution:
        runs = inputs.open()
        return fit_runs(start_engine(runs, analysis), runs, execution)


def fit_runs(engine: Engine, runs: Sequence[Run], execution: Execution | None = None) -> Result:
    """With an execution, the fit resumes and spreads, and `engine` may serve only as a pattern."""
    if execution is None:
        return _solved(engine, runs, _read(engine, runs))
    checkpoint = execution.checkpoint(engine, runs)
    if saved := checkpoint.load("result"):
        say("Resuming with the finished fit.")
        return Result.from_stored(*saved)
    if learned := learn_portions(engine, runs, execution, checkpoint):
        result = _solved(learned, runs, [])
    else:
        motion = _read(engine, runs)
        with voxel_blocks(engine, execution, checkpoint):
            result = _solved(engine, runs, motion)
    if execution.among_others and checkpoint.long:
        checkpoint.clear()
        checkpoint.save("result", result.to_stored())
    return result


def _read(engine: Engine, runs: Sequence[Run]) -> list[Array]:
    """Learn the runs in turn, and return the head's motion."""
    if isinstance(engine.learner, VoxelwiseLearner):
        engine.learner.samples.shelf.keeper = Spill()
    motion = list[Array]()
    with progress("Reading", sum(run.duration for run in runs)) as update:
        for origin, rows in learn_runs(engine, runs):
            motion += _motion(engine, rows, origin)
            update(origin + rows[-1].times[-1])
    return motion


def _solved(engine: Engine, runs: Sequence[Run], motion: Sequence[Array]) -> Result:
    with progress("Solving and scoring", None):
        try:
            result = engine.result()
        except TooLittleData as error:
            raise TooLittleData(" ".join([str(error), *engine.notes()])) from None
    result.runs = [run.names for run in runs]
    result.notes = list(dict.fromkeys([*(n for run in runs for n in run.notes), *result.notes]))
    result.motion = np.concatenate(motion) if motion else None
    return result


def _motion(engine: Engine, chunks: Sequence[Chunk], origin: float) -> list[Array]:
    extras = ((rows.times, engine.extras(rows)) for rows in chunks)
    return [np.column_stack([origin + times, own]) for times, own in extras if own.size]


def deliver(result: Result, output: ModelOutput) -> None:
    show_result(result)
    if output.out is not None:
        from ..sinks.results import save_result

        save_result(result, output.out, overwrite=output.overwrite)
        say(f"Saved {output.out}")
    save_maps(output.maps, result, overwrite=output.overwrite)
    if output.json:
        summary = result.summary() | {"pipeline": abridged(result.description)}
        print(json.dumps(summary, allow_nan=False))
