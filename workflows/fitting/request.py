"""From the settings of a fit to one model, one for each subject, or a dry run."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ...engine.results.result import Result
from ...engine.results.study import StudySummary
from ...sinks.terminal import say
from ..compiling import announce_compiling
from ..outputs import check_apart, deliver, print_json
from ..pipeline_files import check_pipeline_file
from ..settings import FitSettings, Fitting, located
from .cluster import spread
from .execution import Execution
from .jobs import Job
from .subjects import find_subjects


def is_single(settings: FitSettings) -> bool:
    """Whether `out` is the result itself, rather than a folder of results."""
    first, *others = find_subjects(settings)
    named = settings.out.suffix == ".zarr" if settings.out else bool(settings.subject)
    return not others and (named or not first.label)


def fit_subject(settings: FitSettings) -> Result:
    announce_compiling()
    subject, *others = find_subjects(replace(settings, client=None))
    if others:
        raise ValueError(
            f"There are {len(others) + 1} subjects. Choose one subject, or call fit_study."
        )
    if settings.permutations not in (0, Fitting().permutations):
        say("Note: `permutations` has no effect, since one subject makes no group.", "yellow")
    with replace(Execution.of(settings), client=settings.client) as execution:
        result, runs = Job(subject, execution).fit()
        deliver(result, runs, subject.named())
    return result


def fit_subjects(settings: FitSettings) -> StudySummary:
    from .study import run_study, study_jobs

    announce_compiling()
    client, settings = settings.client, replace(settings, client=None)
    settings = located(settings) if client else settings  # workers have another working directory
    if not (subjects := find_subjects(settings))[0].label:
        raise ValueError(
            "The response names no subjects. Call fit, write {subject} in it, or give a "
            "dictionary of each subject's recordings."
        )
    if client:  # a dictionary may hold files too
        subjects = [replace(own, given=located(own.given)) for own in subjects]
    with Execution.of(settings) as execution:
        jobs = study_jobs(subjects, settings, execution)
        each = partial(spread, client) if client else map
        return StudySummary(run_study(jobs, settings, map_jobs=each))


def rehearse(settings: FitSettings, pipeline_file: Path | None) -> None:
    """The pipeline file is the first subject's."""
    execution, subjects = Execution.of(settings), find_subjects(settings)
    if pipeline_file:
        check_apart([settings.pipeline], {"write_pipeline": pipeline_file})
        check_pipeline_file(pipeline_file, settings.overwrite)
    if is_single(settings):
        return print_json(Job(subjects[0], execution).rehearse(pipeline_file), settings)
    from .study import rehearse_subjects, study_jobs

    rehearse_subjects(study_jobs(subjects, settings, execution), settings, pipeline_file)
