"""Running a pipeline over whole runs, and handing over the result."""

import json
from collections.abc import Sequence

from ..engine.description import describe
from ..engine.result import Result
from ..engine.run import Engine
from ..engine.streams import Chunk
from ..sinks.summary import pipeline_lines, show_lines, show_result
from ..sinks.terminal import progress, say
from ..sources.runs import Run, common_streams, open_runs, read_ahead
from .options import Analysis, Inputs, Output
from .pipelines import make_pipeline


def open_inputs(inputs: Inputs) -> list[Run]:
    if not inputs.response:
        raise ValueError("Name the brain recording with --response.")
    reading = {"sfreq": inputs.sfreq, "time_unit": inputs.time_unit, "decimal": inputs.decimal}
    return open_runs(inputs.response, inputs.stimulus, starts=inputs.stimulus_start, **reading)


def check_output(output: Output) -> None:
    """Refuse before the work rather than after it."""
    if output.out is not None:
        from ..sinks.store import check_output

        check_output(output.out, output.overwrite)


def start_engine(runs: Sequence[Run], analysis: Analysis) -> Engine:
    """Build the engine, and print what it will do."""
    streams = common_streams(runs)
    engine = Engine(make_pipeline(analysis, streams), streams)
    design, front = engine.learner.design, engine.frontend
    data = (
        f"{sum(run.duration for run in runs):,.0f} s in {len(runs)} run{'s' * (len(runs) > 1)}; "
        f"{front.response.n_channels:,} channels, {front.features.n_channels:,} features and "
        f"{design.n_lags} lags at {design.sfreq:g} Hz"
    )
    show_lines([("data", data), *pipeline_lines(describe(engine.pipeline))])
    return engine


def fit_runs(engine: Engine, runs: Sequence[Run]) -> Result:
    with progress("Reading", sum(run.duration for run in runs)) as update:
        done = 0.0
        for run in runs:
            for role, piece in read_ahead(run.deliveries(engine.frontend.inputs)):
                engine.push(role, piece)
                if isinstance(piece, Chunk):
                    update(done + min(piece.times[-1], run.duration))
            engine.end_run()
            done += run.duration
    with progress("Solving and scoring", None):
        result = engine.result()
    result.runs = [run.names for run in runs]
    result.notes = list(dict.fromkeys([*(n for run in runs for n in run.notes), *result.notes]))
    return result


def deliver(result: Result, output: Output) -> None:
    show_result(result)
    if output.out is not None:
        from ..sinks.results import save_result

        save_result(result, output.out, overwrite=output.overwrite)
        say(f"Saved {output.out}")
    if output.json:
        print(json.dumps(result.summary(), allow_nan=False))
