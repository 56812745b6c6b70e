"""`neurill fit` for one subject or many."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..engine.abridging import abridged
from ..engine.group import MOST_TESTED, GroupTest, Kernels, cluster_test
from ..engine.result import Result
from ..engine.streams import listed
from ..sinks.exports import check_file
from ..sinks.group import FILES, show_group, write_group
from ..sinks.results import save_result
from ..sinks.summary import verdict
from ..sinks.terminal import progress, say
from ..sources.opening import split_spec
from ..sources.results import load_result
from ..sources.runs import Run
from . import batch
from .cluster import absolute, connected, spread
from .dryrun import understand
from .earlier import check_strangers, warmed
from .execution import Execution, executing
from .maps import save_maps
from .options import Analysis, Inputs, ModelOutput, Rehearsal, Study
from .pipeline_files import read_pipeline, write_pipeline
from .subjects import SUBJECT, Subject, find_subjects


@dataclass(frozen=True)
class Job:
    """One subject's fit, as plain options that another process can take."""

    subject: Subject
    analysis: Analysis
    earlier: Sequence[Path] = ()
    execution: Execution | None = None

    def open(self) -> tuple[list[Run], dict[str, Result]]:
        inputs = self.subject.inputs()
        check_paths(inputs, self.analysis.output, self.earlier)
        earlier = {str(path): load_result(path) for path in self.earlier}
        return inputs.open(), earlier


@dataclass(frozen=True)
class Outcome:
    """What the group needs of one subject. Kernels that are too large to test are left out."""

    label: str
    summary: dict[str, Any] | None = None
    kernels: Kernels | None = None
    error: str | None = None


def run_fit(
    inputs: Inputs,
    analysis: Analysis,
    study: Study,
    rehearsal: Rehearsal,
    *,
    scheduler: str | None = None,
) -> None:
    """Fit what the options name: one model, or one for each subject."""
    if rehearsal.write_pipeline:
        check_file(rehearsal.write_pipeline, (".toml",), analysis.output.overwrite)
    if analysis.preparation.pipeline:
        read_pipeline(analysis.preparation.pipeline)
    if scheduler:  # workers have another working directory
        inputs, analysis, study = absolute(inputs), absolute(analysis), absolute(study)
    subjects = find_subjects(inputs, study)
    if rehearsal.wanted:
        return _dry_run(subjects, analysis, study, rehearsal.write_pipeline)
    with (
        connected(scheduler) as client,
        executing(inputs, analysis, study, client=client) as execution,
    ):
        if _is_single(subjects, study, analysis.output.out):
            job = Job(subjects[0], subjects[0].analysis(analysis), study.earlier, execution)
            batch.deliver(_fit(job), job.analysis.output)
        else:
            each = partial(spread, client) if client else map
            fit_study(subjects, analysis, study, execution.among_subjects(), map_jobs=each)


def fit_study(
    subjects: Sequence[Subject],
    analysis: Analysis,
    study: Study,
    execution: Execution | None = None,
    *,
    map_jobs: Callable[[Callable[[Job], Outcome], list[Job]], Iterable[Outcome]] = map,
) -> None:
    """Fit each subject through `map_jobs`, then test, show and save the group."""
    output = analysis.output
    outcomes = [*map_jobs(fit_subject, _jobs(subjects, analysis, study, execution))]
    fitted = [(s.name, o) for s, o in zip(subjects, outcomes, strict=True) if o.summary]
    test, notes = _test([o.kernels for _, o in fitted], study.permutations if fitted else 0)
    if summaries := {name: o.summary or {} for name, o in fitted}:
        say("")
        show_group(summaries, test)
        for note in notes:
            say(f"Note: {note}", "yellow")
        if output.out:
            write_group(output.out, summaries, test)
            say(f"Saved {output.out}")
            for path in (output.out / name for name in FILES):
                _note_written(execution, ModelOutput(out=path))
    clusters = [*map(asdict, test.clusters)] if test else None
    _finish(outcomes, {"clusters": clusters, "notes": notes}, output)


def check_paths(inputs: Inputs, output: ModelOutput, others: Sequence[Path] = ()) -> None:
    """Refuse, before the work, outputs that would replace something."""
    paths = [
        split_spec(spec)[0].resolve() for spec in [*inputs.response, *inputs.stimulus, *others]
    ]
    if output.out and output.out.resolve() in paths:
        raise ValueError(f"{output.out} is an input, which the result would replace. Change --out.")
    if output.maps and output.maps.resolve() in paths:
        raise ValueError(f"{output.maps} is an input, which the map would replace. Change --maps.")
    batch.check_output(output)


def fit_subject(job: Job) -> Outcome:
    """Fit and save one subject. A failure is an outcome too."""
    return _attempt(job, _fit_and_save)


def _attempt(job: Job, work: Callable[[Job], Outcome]) -> Outcome:
    say(job.subject.name, "bold")
    try:
        return work(job)
    except Exception as error:
        if os.environ.get("NEURILL_DEBUG"):
            raise
        kind = "" if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: "
        say(f"Failed: {kind}{error}", "red")
        return Outcome(job.subject.label, error=f"{kind}{error}")


def _fit(job: Job) -> Result:
    runs, earlier = job.open()
    engine = batch.start_engine(runs, job.analysis)
    if earlier:
        engine = batch.calibrated_engine(warmed(engine, earlier), runs)
    execution = job.execution and replace(job.execution, inputs=absolute(job.subject.inputs()))
    result = batch.fit_runs(engine, runs, execution)
    check_strangers(result, earlier)
    if earlier:
        names = listed([path.name for path in job.earlier])
        result.notes.append(f"The fit started from the mean kernel of {names}.")
    return result


def _fit_and_save(job: Job) -> Outcome:
    result, output = _fit(job), job.analysis.output
    for note in result.notes:
        say(f"Note: {note}", "yellow")
    say(verdict(result))
    if output.out:
        save_result(result, output.out, overwrite=output.overwrite)
    save_maps(output.maps, result, overwrite=output.overwrite)
    _note_written(job.execution, output)
    summary = result.summary() | {"pipeline": abridged(result.description)}
    small = result.kernels.size <= MOST_TESTED
    return Outcome(job.subject.label, summary, Kernels.of(result) if small else None)


def _note_written(execution: Execution | None, output: ModelOutput) -> None:
    if execution:
        execution.note_written(output)


def _resuming(execution: Execution | None, output: ModelOutput) -> ModelOutput:
    return execution.resuming(output) if execution else output


def _rehearse(job: Job, pipeline_file: Path | None) -> dict[str, Any]:
    runs, earlier = job.open()
    pipeline, facts = understand(runs, job.analysis, earlier)
    if pipeline_file:
        write_pipeline(pipeline, pipeline_file)
        say(f"Saved {pipeline_file}")
    return facts


def _dry_run(
    subjects: Sequence[Subject], analysis: Analysis, study: Study, pipeline_file: Path | None
) -> None:
    """The pipeline file is the first subject's."""

    def rehearse(job: Job) -> Outcome:
        path = pipeline_file if job.subject is subjects[0] else None
        return Outcome(job.subject.label, _rehearse(job, path))

    if _is_single(subjects, study, analysis.output.out):
        job = Job(subjects[0], subjects[0].analysis(analysis), study.earlier)
        _print(_rehearse(job, pipeline_file), analysis.output)
    else:
        jobs = _jobs(subjects, analysis, study, None)
        _finish([_attempt(job, rehearse) for job in jobs], {}, analysis.output)


def _is_single(subjects: Sequence[Subject], study: Study, out: Path | None) -> bool:
    """Whether --out is the result itself, rather than a folder of results."""
    named = out.suffix == ".zarr" if out else bool(study.subject)
    return len(subjects) == 1 and (named or not subjects[0].label)


def _jobs(
    subjects: Sequence[Subject], analysis: Analysis, study: Study, execution: Execution | None
) -> list[Job]:
    output, jobs = analysis.output, []
    if not 0 <= study.permutations <= 1_000_000 or 0 < study.permutations < 100:
        raise ValueError(
            f"--permutations {study.permutations} must be 0, or from 100 to 1,000,000."
        )
    if output.maps and SUBJECT not in str(output.maps):
        raise ValueError(f"--maps {output.maps} needs {SUBJECT}, as each subject has a map.")
    if folder := output.out:
        _check_folder(folder)
        for path in (folder / name for name in FILES):
            own = _resuming(execution, ModelOutput(out=path, overwrite=output.overwrite))
            check_file(path, (path.suffix,), own.overwrite)
    for subject in subjects:
        own = replace(output, out=folder / f"{subject.name}.zarr" if folder else None)
        options = subject.analysis(replace(analysis, output=own))
        options = replace(options, output=_resuming(execution, options.output))
        batch.check_output(options.output)
        jobs.append(Job(subject, options, study.earlier, execution))
    return jobs


def _check_folder(folder: Path) -> None:
    taken = folder.is_file() or (folder / "zarr.json").exists()
    if taken or folder.suffix == ".zarr" or SUBJECT in str(folder):
        raise ValueError(
            f"--out {folder} must be a plain folder, which gets a result for each subject. "
            "Rename it, or choose one --subject."
        )


def _test(kernels: Sequence[Kernels | None], n: int) -> tuple[GroupTest | None, list[str]]:
    if not n:
        return None, []
    if not all(kernels):
        return None, [f"A cluster test takes kernels of at most {MOST_TESTED:,} weights."]
    try:
        with progress("Testing clusters", None):
            return cluster_test([*filter(None, kernels)], n_permutations=n), []
    except ValueError as error:
        return None, [str(error)]


def _finish(outcomes: Sequence[Outcome], group: dict[str, Any], output: ModelOutput) -> None:
    failed = {o.label: o.error for o in outcomes if o.error is not None}
    subjects = {o.label: o.summary for o in outcomes if o.summary}
    _print({"subjects": subjects, "failed": failed, **group}, output)
    if failed:
        label, error = next(iter(failed.items()))
        raise ValueError(
            f"{len(failed)} of {len(outcomes)} subjects failed: {listed([*failed])}. "
            f"For {label!r}: {error}"
        )


def _print(facts: dict[str, Any], output: ModelOutput) -> None:
    if output.json:
        print(json.dumps(facts, allow_nan=False))
