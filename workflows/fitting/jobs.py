"""One subject's part of `neurill fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...engine.results.result import Result
from ...engine.run import Engine
from ...sinks.terminal import say
from ...sources.runs import Run, common_streams
from ..inputs import open_inputs
from ..outputs import check_outcome, check_paths
from ..overview import introduce, understand
from ..pipeline_files import write_pipeline
from ..pipelines import make_pipeline
from ..settings import Analysis, Inputs
from ..unused import gap_notes
from .batch import engine_for, execute, prepared
from .execution import Execution
from .subjects import Subject
from .warm_start import EarlierResults

if TYPE_CHECKING:
    pass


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
        introduce(engine, runs)
        if earlier:
            engine = engine_for(earlier.warmed(engine), runs)
        result = execute(engine, runs, replace(self.execution, inputs=inputs))
        if earlier:
            earlier.check_strangers(result)
            result.notes.append(earlier.note)
        return result, runs

    def rehearse(self, pipeline_file: Path | None) -> dict[str, Any]:
        """Print what a fit would do, and return it as JSON values."""
        engine, runs, earlier = self._open(self.subject.inputs())
        if earlier:
            engine = engine_for(earlier.warmed(engine), runs)
        facts = understand(engine, runs)
        if pipeline_file:
            write_pipeline(engine.pipeline, pipeline_file)
            say(f"Saved {pipeline_file}")
        return facts

    def _open(self, inputs: Inputs) -> "tuple[Engine, list[Run], EarlierResults | None]":
        output, scan = self.analysis.output, self.analysis.scan
        check_paths(inputs, output, [*self.earlier, scan.mask, scan.template])
        earlier = None
        if self.earlier:
            earlier = EarlierResults(self.earlier)
        runs = open_inputs(inputs)
        pipeline = make_pipeline(self.analysis, common_streams(runs), runs, inputs.encoding)
        engine = engine_for(pipeline, runs)
        check_outcome(engine, runs, output)
        runs[0].notes += gap_notes(self.analysis, engine.learner)
        return engine, runs, earlier
