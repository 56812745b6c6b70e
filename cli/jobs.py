"""One subject's part of `neurill fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine.description import describe
from ..engine.result import Result
from ..engine.run import Engine
from ..sinks.summary import pipeline_lines, show_lines
from ..sinks.terminal import say
from ..sources.runs import Run, common_streams
from .batch import engine_for, execute, prepared
from .execution import Execution
from .options import Analysis, Inputs
from .outputs import check_paths
from .pipeline_files import write_pipeline
from .pipelines import make_pipeline
from .subjects import Subject

if TYPE_CHECKING:
    from .earlier import Earlier


@dataclass(frozen=True)
class Job:
    """It holds plain options, so that another process can take it."""

    subject: Subject
    analysis: Analysis
    earlier: Sequence[Path]
    execution: Execution

    def fit(self) -> tuple[Result, Sequence[Run]]:
        """The result, and the runs that it was fitted to."""
        inputs = self.subject.inputs()
        engine, runs, earlier = self._open(inputs)
        engine, runs = prepared(engine, runs)
        _introduce(engine, runs)
        if earlier:
            engine = engine_for(earlier.warmed(engine), runs)
        result = execute(engine, runs, replace(self.execution, inputs=inputs))
        if earlier:
            earlier.check_strangers(result)
            result.notes.append(earlier.note)
        return result, runs

    def rehearse(self, pipeline_file: Path | None) -> dict[str, Any]:
        """Print what a fit would do, and return it as JSON values."""
        from .dryrun import understand

        engine, runs, earlier = self._open(self.subject.inputs())
        if earlier:
            engine = engine_for(earlier.warmed(engine), runs)
        facts = understand(engine, runs)
        if pipeline_file:
            write_pipeline(engine.pipeline, pipeline_file)
            say(f"Saved {pipeline_file}")
        return facts

    def _open(self, inputs: Inputs) -> "tuple[Engine, list[Run], Earlier | None]":
        check_paths(inputs, self.analysis.output, self.earlier)
        earlier = None
        if self.earlier:
            from .earlier import Earlier

            earlier = Earlier(self.earlier)
        runs = inputs.open()
        pipeline = make_pipeline(self.analysis, common_streams(runs), runs)
        return engine_for(pipeline, runs), runs, earlier


def _introduce(engine: Engine, runs: Sequence[Run]) -> None:
    design, front = engine.learner.design, engine.frontend
    data = (
        f"{sum(run.duration for run in runs):,.0f} s in {len(runs)} run{'s' * (len(runs) > 1)}; "
        f"{front.response.n_channels:,} channels, {front.features.n_channels:,} features and "
        f"{design.n_lags} lags at {design.sfreq:g} Hz"
    )
    show_lines([("data", data), *pipeline_lines(describe(engine.pipeline))])
