"""Replaying finished recordings as if they were live."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..engine import layout
from ..engine.defaults import default_pipeline
from ..engine.denoising.calibration import Calibrated
from ..engine.description import describe
from ..engine.fmri import Provisional
from ..engine.online.attention import Attention
from ..engine.online.updates import Change
from ..engine.pipeline import RESPONSE, STIMULUS, Pipeline
from ..engine.result import Result
from ..sinks.summary import pipeline_lines, show_lines
from ..sources.opening import spec_name, split_spec
from ..sources.runs import Run, common_streams, first_seconds
from .attachments import attachments
from .batch import annotated, check_length, fit_runs
from .empty_channels import zero_empty_channels
from .loop import Attachment
from .opening import open_inputs
from .options import Analysis, Inputs, Online
from .outputs import check_paths, deliver
from .pacing import Pacer, parse_speed
from .plans import Plan, load_start, make_plan
from .refits import LearnerLostError
from .saved_scores import SavedScores
from .session import Session, Sink
from .viewer import Viewer


def replay_runs(
    runs: Run | Sequence[Run],
    pipeline: Pipeline | None = None,
    *,
    speed: float | Pacer = 1.0,
    sinks: Sequence[Sink] = (),
    attach: Sequence[Attachment] = (),
    start: Result | None = None,
    frozen: bool = False,
    attention: Attention | None = None,
    history: Iterable[Change] | None = None,
    status: bool = False,
) -> Result:
    """Predict, score and learn as the data arrive; return what `fit_runs` gives for them.

    Args:
        pipeline: By default that of `start`, or else the one that suits the data.
        speed: 1 is the pace of the recording. `math.inf` never waits, and is deterministic. A
            `Pacer` can be paused or sped up from another thread.
        sinks: Each gets every `Update`, in the real-time loop, so it must be quick.
        attach: See `Loop`.
        start, frozen, attention, history: See `OnlineEngine`.
        status: Show the terminal status.
    """
    runs = [runs] if isinstance(runs, Run) else runs
    pacer, streams = speed if isinstance(speed, Pacer) else Pacer(speed), common_streams(runs)
    pipeline = pipeline or (start.pipeline if start else default_pipeline(streams))
    online = Plan(pipeline, start, frozen, attention, history).engine(streams)
    check_length(online.engine, runs)
    runs = zero_empty_channels(runs, online.inputs[RESPONSE])
    waits = (isinstance(stage, Calibrated | Provisional) for stage in pipeline.response)
    provisional = attention or any(waits)
    with Session(online, sinks, attach=attach, pacer=pacer, status=status) as session:
        session.replay(runs)
        try:
            result = None if provisional else online.result()
        except LearnerLostError:
            result = None
    runs = _played(runs, session, pacer)
    return annotated(result or fit_runs(runs, pipeline), runs, session.notes())


def rerun(
    path: Path | str,
    *,
    speed: float | Pacer = 1.0,
    sinks: Sequence[Sink] = (),
    attach: Sequence[Attachment] = (),
    sounds: Path | None = None,
    status: bool = False,
) -> Result:
    """Repeat a live run: the same pieces meet the same models, and give the same predictions.

    Args:
        sounds: The run's table of sounds, if it has moved since.
    """
    from ..sources.heard import Heard
    from ..sources.prepared import Prepared
    from ..sources.recorded import LiveRecording, recorded_run
    from ..sources.results import load_result

    path, recording = Path(path).resolve(), LiveRecording(path)
    settings, history = recording.attrs[layout.SESSION], recording.array(layout.HISTORY)
    if settings["sounds"] and not sounds:
        sounds = (path / settings["sounds"]).resolve()
    plan = replace(
        Plan.from_stored(settings),
        start=load_result(path / layout.START) if (path / layout.START).exists() else None,
        history=[] if history is None else [Change(*change) for change in history.tolist()],
    )
    prepared = Prepared.kept_in(path, recording.streams)
    heard = Heard(prepared.streams, sounds=sounds, delay=settings["audio_delay"])
    online, pacer = plan.engine(heard.streams), speed if isinstance(speed, Pacer) else Pacer(speed)
    with Session(online, sinks, attach=attach, pacer=pacer, status=status) as session:
        pieces = recording.deliveries(prepared.others(online.inputs))
        session.run([pacer.pace(heard(prepared.join(pieces, online.inputs)))])
    whole = recorded_run(path, sounds=sounds, delay=settings["audio_delay"])
    runs = _played([whole], session, pacer)
    pipeline = load_result(path).pipeline if recording.has_result else plan.pipeline
    return annotated(fit_runs(runs, pipeline), runs, session.notes())


def run_replay(
    recording: Path | None,
    speed: str,
    inputs: Inputs,
    online: Online,
    analysis: Analysis,
    viewer: Viewer,
    sinks: Sequence[Sink],
) -> Result:
    """The command. It repeats a live run exactly, unless an option asks for something else."""
    from ..sources.recorded import can_be_rerun, recorded_run

    changed = inputs != Inputs(sounds=inputs.sounds) or analysis.shapes_the_pipeline
    changed |= online != Online(outlet=online.outlet, no_gui=online.no_gui)
    inputs, pace, sounds = inputs.with_recording(recording), parse_speed(speed), inputs.sounds
    check_paths(inputs, analysis.output)
    saved, viewer.title = SavedScores(), ", ".join(map(spec_name, inputs.response))
    if recording and not changed and can_be_rerun(recording, with_sounds=bool(sounds)):
        runs, attach = [recorded_run(recording)], attachments(online, viewer)
        viewer.duration = runs[0].duration

        def again(pacer: Pacer) -> Result:
            return rerun(
                recording, speed=pacer, sinks=sinks, attach=attach, sounds=sounds, status=True
            )

        result = viewer.replay(again, pace)
    else:
        runs, online = _open_with_talkers(inputs, online)
        scoring = [saved.attach] * online.freeze
        result = replay_as_asked(runs, pace, online, analysis, viewer, sinks, scoring)
    deliver(result, runs, analysis.output, saved.report(result))
    viewer.finish(result, wait=not analysis.output.json)
    return result


def replay_as_asked(
    runs: Sequence[Run],
    speed: float,
    online: Online,
    analysis: Analysis,
    viewer: Viewer,
    sinks: Sequence[Sink] = (),
    attach: Sequence[Attachment] = (),
) -> Result:
    """Build the pipeline from the options, show it, and replay the runs in the viewer."""
    plan = make_plan(analysis, online, common_streams(runs), load_start(online), runs)
    show_lines(pipeline_lines(describe(plan.pipeline)))
    viewer.duration = sum(run.duration for run in runs)
    attach = [*attach, *attachments(online, viewer)]

    def once(pacer: Pacer) -> Result:
        return replay_runs(runs, **vars(plan), speed=pacer, sinks=sinks, attach=attach, status=True)

    return viewer.replay(once, speed)


def _played(runs: Sequence[Run], session: Session, pacer: Pacer) -> Sequence[Run]:
    return first_seconds(runs, pacer.position) if session.stopped or pacer.stopped else runs


def _open_with_talkers(inputs: Inputs, online: Online) -> tuple[list[Run], Online]:
    """A talker that is a file is placed like the stimulus, and goes by the file's name."""
    named = [*online.talkers, *filter(None, [online.attended])]
    files = {spec: Path(spec).name for spec in named if split_spec(spec)[0].exists()}
    if len(set(files.values())) < len(files):
        raise ValueError("Talkers go by the names of their files, which must differ.")
    runs = open_inputs(replace(inputs, stimulus=inputs.stimulus or [*files][:1]))
    for spec, role in files.items():
        for run, other in zip(runs, open_inputs(replace(inputs, stimulus=[spec])), strict=True):
            run.sources[role], run.names = other.sources[STIMULUS], run.names | {role: role}
    talkers = [files.get(spec, spec) for spec in online.talkers]
    attended = files.get(online.attended or "", online.attended)
    return runs, replace(online, talkers=talkers, attended=attended)
