"""The commands that fit a model. Their imports wait, so that --help is instant."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from .options import Analysis, Inputs, LiveInputs, Online, Rehearsal, Study

if TYPE_CHECKING:
    from ..engine.result import Result
    from ..sources.runs import Run
    from .viewer import Viewer


def fit(
    *,
    inputs: Inputs | None = None,
    study: Study | None = None,
    analysis: Analysis | None = None,
    rehearsal: Rehearsal | None = None,
    scheduler: Annotated[str | None, Parameter(group="Subjects")] = None,
) -> None:
    """Fit a model to each subject's recordings, as fast as possible and in bounded memory.

    Args:
        scheduler: The address of a Dask scheduler, whose workers then share the job.
    """
    from .study import run_fit

    inputs, analysis = inputs or Inputs(), analysis or Analysis()
    run_fit(inputs, analysis, study or Study(), rehearsal or Rehearsal(), scheduler=scheduler)


def replay(
    recording: Path | None = None,
    /,
    *,
    speed: str = "1",
    inputs: Inputs | None = None,
    online: Online | None = None,
    analysis: Analysis | None = None,
) -> None:
    """Predict, score and learn from recordings, paced as they were made.

    Args:
        recording: A live run to repeat exactly. With other inputs or another pipeline, or for any
            other recording, this is short for --response.
        speed: Times real time, or `max`.
    """
    inputs, online, analysis = inputs or Inputs(), online or Online(), analysis or Analysis()
    with _viewer(online) as viewer:
        if _decodes_trials(online):
            from . import classify

            responses = [str(recording)] * bool(recording) + inputs.response
            return classify.replay(
                replace(inputs, response=responses), speed, online, analysis, viewer
            )
        result = _replay(recording, speed, inputs, online, analysis, viewer)
        viewer.finish(result, wait=not analysis.output.json)


def _replay(
    recording: Path | None,
    speed: str,
    inputs: Inputs,
    online: Online,
    analysis: Analysis,
    viewer: "Viewer",
) -> "Result":
    from ..sources.opening import spec_name
    from ..sources.recorded import can_be_rerun, recorded_run
    from . import batch
    from .attachments import attachments
    from .pacing import parse_speed
    from .replay import replay_runs, rerun
    from .study import check_paths

    changed = inputs != Inputs(sounds=inputs.sounds) or analysis.shapes_the_pipeline
    changed |= online != Online(outlet=online.outlet, no_gui=online.no_gui)
    if recording:
        inputs = replace(inputs, response=[str(recording), *inputs.response])
    check_paths(inputs, analysis.output)
    pace, attach, sounds = parse_speed(speed), attachments(online, viewer), inputs.sounds
    viewer.title = ", ".join(map(spec_name, inputs.response))
    if recording and not changed and can_be_rerun(recording, with_sounds=bool(sounds)):
        viewer.duration = recorded_run(recording).duration
        again = partial(rerun, recording, attach=attach, sounds=sounds, status=True)
        result = viewer.replay(lambda pacer: again(speed=pacer), pace)
    else:
        runs, online = _open_with_talkers(inputs, online)
        viewer.duration = sum(run.duration for run in runs)
        result = viewer.replay(partial(replay_runs, runs, analysis, online, attach=attach), pace)
    batch.deliver(result, analysis.output)
    return result


def live(
    *,
    inputs: LiveInputs | None = None,
    online: Online | None = None,
    analysis: Analysis | None = None,
) -> None:
    """Record LSL streams or a scanner's volumes, and predict, score and learn as they arrive.

    Without --out, the recording gets a dated name in the present folder.
    """
    online, analysis = online or Online(), analysis or Analysis()
    with _viewer(online) as viewer:
        if _decodes_trials(online):
            from . import classify

            return classify.live(inputs or LiveInputs(), online, analysis, viewer)
        from .live import live

        result = live(inputs or LiveInputs(), analysis, online, viewer)
        viewer.finish(result, wait=not analysis.output.json)


def demo(
    kind: Literal["meg", "attention", "fmri"] = "meg",
    *,
    duration: float | None = None,
    seed: int = 0,
    speed: str | None = None,
    online: Online | None = None,
    analysis: Analysis | None = None,
) -> None:
    """Replay a seeded simulation with a planted response.

    Args:
        kind: What to simulate: MEG of a listener, EEG of one who switches between two talkers, or
            fMRI of one who hears a story.
        duration: Its length in seconds, by default 120 (fMRI: 1200).
        seed: The seed of its stimulus and noise.
        speed: Times real time, or `max`. By default 2 in the viewer (fMRI: 20), else `max`.
    """
    online, analysis = online or Online(), analysis or Analysis()
    with _viewer(online) as viewer:
        from .demo import run_demo

        if online.classify:
            raise ValueError("The demos have no trials to --classify. Use replay or live.")
        result = run_demo(kind, duration, seed, speed, online, analysis, viewer)
        viewer.finish(result, wait=not analysis.output.json)


def _decodes_trials(online: Online) -> bool:
    if online.classify or not online.saved:
        return online.classify
    from ..sources.results import trial_groups

    return bool(trial_groups(online.saved))


def _viewer(online: Online) -> "Viewer":
    """Whoever listens to the outlets relies on the pace, with or without a window."""
    from .viewer import Viewer

    return Viewer(wanted=not online.no_gui, hurry=not online.outlet)


def _open_with_talkers(inputs: Inputs, online: Online) -> "tuple[list[Run], Online]":
    """A talker that is a file is placed like the stimulus, and goes by the file's name."""
    from ..engine.pipeline import STIMULUS
    from ..sources.opening import split_spec

    named = [*online.talkers, *filter(None, [online.attended])]
    files = {spec: Path(spec).name for spec in named if split_spec(spec)[0].exists()}
    if len(set(files.values())) < len(files):
        raise ValueError("Talkers go by the names of their files, which must differ.")
    runs = replace(inputs, stimulus=inputs.stimulus or [*files][:1]).open()
    for spec, role in files.items():
        for run, other in zip(runs, replace(inputs, stimulus=[spec]).open(), strict=True):
            run.sources[role], run.names = other.sources[STIMULUS], run.names | {role: role}
    talkers = [files.get(spec, spec) for spec in online.talkers]
    attended = files.get(online.attended or "", online.attended)
    return runs, replace(online, talkers=talkers, attended=attended)
