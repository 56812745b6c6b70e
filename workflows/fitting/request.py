"""`neurill fit`: from its options to one model, one for each subject, or a dry run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from ...engine.results.result import Result
from ...sinks.terminal import say
from ..compiling import announce_compiling
from ..outputs import deliver, print_json
from ..pipeline_files import check_pipeline_file, read_pipeline
from ..settings import Analysis, Inputs, Study
from .cluster import Client, absolute, spread
from .execution import Execution
from .jobs import Job
from .subjects import Subject, find_subjects


@dataclass(frozen=True)
class Request:
    """The options, and the subjects that they name."""

    inputs: Inputs
    analysis: Analysis
    study: Study
    subjects: Sequence[Subject]

    @classmethod
    def of(cls, inputs: Inputs, analysis: Analysis, study: Study) -> Self:
        announce_compiling()
        if analysis.preparation.pipeline:
            read_pipeline(analysis.preparation.pipeline)
        return cls(inputs, analysis, study, find_subjects(inputs, study))

    @property
    def is_single(self) -> bool:
        """Whether `out` is the result itself, rather than a folder of results."""
        out = self.analysis.output.out
        named = out.suffix == ".zarr" if out else bool(self.study.subject)
        return len(self.subjects) == 1 and (named or not self.subjects[0].label)

    def fit(self, client: Client | None) -> Result:
        if len(self.subjects) > 1:
            raise ValueError(
                f"There are {len(self.subjects)} subjects. Choose one subject, or call fit_study."
            )
        if self.study.permutations not in (0, Study().permutations):
            say("Note: `permutations` has no effect, since one subject makes no group.", "yellow")
        with self._execution(client) as execution:
            job = self._job(execution)
            result, runs = job.fit()
            deliver(result, runs, job.analysis.output)
        return result

    def fit_study(self, client: Client | None) -> dict[str, Any]:
        from .study import fit_subjects, study_jobs

        if not self.subjects[0].label:
            raise ValueError("The response names no subjects. Call fit, or write {subject} in it.")
        # Workers have another working directory.
        own = self.of(*map(absolute, (self.inputs, self.analysis, self.study))) if client else self
        with own._execution(None) as execution:
            jobs = study_jobs(own.subjects, own.analysis, own.study, execution)
            each = partial(spread, client) if client else map
            return fit_subjects(jobs, own.analysis.output, own.study.permutations, map_jobs=each)

    def rehearse(self, pipeline_file: Path | None) -> None:
        """The pipeline file is the first subject's."""
        execution, output = self._execution(None), self.analysis.output
        if pipeline_file:
            check_pipeline_file(pipeline_file, output.overwrite)
        if self.is_single:
            return print_json(self._job(execution).rehearse(pipeline_file), output)
        from .study import rehearse_subjects, study_jobs

        jobs = study_jobs(self.subjects, self.analysis, self.study, execution)
        rehearse_subjects(jobs, output, pipeline_file)

    def _execution(self, client: Client | None) -> Execution:
        return replace(Execution.of(self.inputs, self.analysis, self.study), client=client)

    def _job(self, execution: Execution) -> Job:
        [subject] = self.subjects
        return Job(subject, subject.analysis(self.analysis), self.study.earlier, execution)
