"""`replay` and `live` with a model of continuous data."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...engine import layout
from ...engine.online.engine import OnlineEngine
from ...engine.pipeline import STIMULUS
from ...engine.pipeline.description import describe
from ...engine.results.result import Result
from ...gui.viewer import Viewer
from ...sinks.terminal import say
from ...sinks.terminal.summary import pipeline_lines, show_lines
from ...sources.live.pacing import Pacer, parse_speed, rewindable
from ...sources.opening import spec_name, split_spec
from ...sources.runs import Run, common_streams
from ..fitting.batch import annotated, fit_runs
from ..inputs import open_inputs
from ..outputs import check_out, check_outcome, check_paths, deliver
from ..settings import Analysis, Inputs, LiveInputs, Online
from .attachments import attachments
from .plans import load_start, make_plan
from .replaying import replay_runs, rerun
from .saved_scores import SavedScores
from .session import Attachment, Session, Sink


def run_replay(
    recording: Path | None,
    speed: str,
    inputs: Inputs,
    online: Online,
    analysis: Analysis,
    viewer: Viewer,
    sinks: Sequence[Sink],
) -> Result:
    """It repeats a live run exactly, unless an option asks for something else."""
    from ...sources.store.recorded import can_be_rerun, recorded_run

    changed = inputs != Inputs(sounds=inputs.sounds) or analysis.shapes_the_pipeline
    changed |= online != Online(outlet=online.outlet, no_gui=online.no_gui)
    inputs, pace, sounds = inputs.with_recording(recording), parse_speed(speed), inputs.sounds
    check_paths(inputs, analysis.output, [analysis.scan.mask, analysis.scan.template])
    saved, viewer.title = SavedScores(), ", ".join(map(spec_name, inputs.response))
    if recording and not changed and can_be_rerun(recording, with_sounds=bool(sounds)):
        runs, attach = [recorded_run(recording)], attachments(online, viewer)
        viewer.duration = runs[0].duration

        def again(pacer: Pacer) -> Result:
            return rerun(
                recording, speed=pacer, sinks=sinks, attach=attach, sounds=sounds, status=True
            )

        result = rewindable(again, pace)
    else:
        runs, online = _open_with_talkers(inputs, online)
        scoring = [saved.attach] * online.freeze
        result = replay_as_asked(
            runs, pace, online, analysis, viewer, sinks, scoring, inputs.encoding
        )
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
    encoding: str | None = None,
) -> Result:
    """Build the pipeline from the options, show it, and replay the runs in the viewer."""
    streams = common_streams(runs)
    plan = make_plan(analysis, online, streams, load_start(online), runs, encoding)
    check_outcome(plan.engine(streams).engine, runs, analysis.output)
    show_lines(pipeline_lines(describe(plan.pipeline)))
    viewer.duration = sum(run.duration for run in runs)
    attach = [*attach, *attachments(online, viewer)]

    def once(pacer: Pacer) -> Result:
        return replay_runs(runs, **vars(plan), speed=pacer, sinks=sinks, attach=attach, status=True)

    return rewindable(once, speed)


def run_live(
    inputs: LiveInputs, online: Online, analysis: Analysis, viewer: Viewer, sinks: Sequence[Sink]
) -> Result:
    """Whatever ends the run, what was recorded is fitted and saved before any error is raised."""
    from ...sinks.live.journal import Journal
    from ...sinks.maps import check_map
    from ...sinks.store.results import write_result
    from ...sources.store.recorded import recorded_run
    from .capture import capturing

    output = analysis.output
    check_paths(Inputs(), output, [analysis.scan.mask, analysis.scan.template])
    check_out(output.cleaned, output.overwrite)  # no earlier one was cleaned from this run
    if output.maps:
        check_map(output.maps, None, output.overwrite)
    start, saved = load_start(online), SavedScores()
    with capturing(inputs, online, output, viewer) as capture:
        path, encoding = capture.path, inputs.encoding
        plan = make_plan(analysis, online, capture.streams, start, encoding=encoding)
        engine = plan.engine(capture.streams)
        _introduce(engine)
        settings = plan.to_stored() | _playback(inputs, path)
        recorder = capture.recorder({layout.SESSION: settings}, start)
        attach = [*[saved.attach] * online.freeze, *attachments(online, viewer)]
        session = Session(
            engine,
            sinks,
            attach=[lambda _: Journal(recorder, engine.history), *attach],
            status=True,
            alerts=capture.alerts,
            behind=capture.backlog,
            origin=capture.origin,
        )
        notes = capture.run(session)
    say(f"Recorded {path}. Fitting it.")
    try:
        runs = [
            recorded_run(path, sounds=inputs.sounds, delay=inputs.audio_delay, encoding=encoding)
        ]
        pipeline = make_plan(analysis, online, common_streams(runs), start, (), encoding).pipeline
        result = annotated(fit_runs(runs, pipeline), runs, notes)
    except Exception as error:
        raise capture.without_result(error) from error
    facts = saved.report(result)
    capture.add(partial(write_result, result=result))
    deliver(result, runs, replace(output, out=None), facts)
    if capture.failure:
        raise capture.failure
    viewer.finish(result, wait=not output.json)
    return result


def _introduce(engine: OnlineEngine) -> None:
    pipeline = engine.engine.pipeline
    show_lines(pipeline_lines(describe(pipeline)))
    unknown = (f for f in pipeline.features if not engine.inputs[f.stream].ch_names)
    if any(getattr(stage, "labels", ()) is None for f in unknown for stage in f.stages[:1]):
        say("All markers count alike until the run ends. `labels` tells them apart from the start.")


def _playback(inputs: LiveInputs, recording: Path) -> dict[str, object]:
    """What a later fit or replay needs in order to hear the same."""
    sounds = inputs.sounds and os.path.relpath(inputs.sounds.resolve(), recording.resolve())
    return {"sounds": sounds, "audio_delay": inputs.audio_delay}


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
