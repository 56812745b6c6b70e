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
from ...sources.live.pacing import Pacer, rewindable
from ...sources.opening import spec_name, split_spec
from ...sources.runs import Run, common_streams
from ..fitting.batch import annotated, fit_runs
from ..inputs import open_inputs
from ..outputs import check_out, check_outcome, check_paths, deliver
from ..settings import LiveInputs, LiveSettings, ModelOutput, ReplaySettings, SessionSettings
from .attachments import attachments
from .plans import load_start, make_plan
from .replaying import replay_runs, rerun
from .saved_scores import SavedScores
from .session import Attachment, Session


def run_replay(settings: ReplaySettings, viewer: Viewer) -> Result:
    """It repeats a live run exactly, unless a setting asks for something else."""
    from ...sources.store.recorded import can_be_rerun, recorded_run

    kept = {"recording", "speed", "sounds", "outlet", "no_gui", "sinks", *ModelOutput.meanings}
    changed, settings = settings.given().keys() - kept, settings.with_recording()
    [first, *others], pace, sinks = (
        settings.responses or [None],
        settings.speed or 1.0,
        settings.sinks,
    )
    recording = Path(first) if isinstance(first, str) and not others else None
    sounds = Path(settings.sounds) if isinstance(settings.sounds, str) else None
    check_paths(settings, settings.data)
    saved, viewer.title = SavedScores(), ", ".join(map(spec_name, settings.responses))
    if recording and not changed and can_be_rerun(recording, with_sounds=bool(sounds)):
        runs, attach = [recorded_run(recording)], attachments(settings, viewer)
        viewer.duration = runs[0].duration

        def again(pacer: Pacer) -> Result:
            return rerun(
                recording, speed=pacer, sinks=sinks, attach=attach, sounds=sounds, status=True
            )

        result = rewindable(again, pace)
    else:
        runs, settings = _open_with_talkers(settings)
        result = replay_as_asked(runs, pace, settings, viewer, [saved.attach] * settings.freeze)
    deliver(result, runs, settings, saved.report(result))
    viewer.finish(result, wait=not settings.json)
    return result


def replay_as_asked(
    runs: Sequence[Run],
    speed: float,
    settings: SessionSettings,
    viewer: Viewer,
    attach: Sequence[Attachment] = (),
) -> Result:
    """Build the pipeline from the options, show it, and replay the runs in the viewer."""
    streams, sinks = common_streams(runs), settings.sinks
    plan = make_plan(settings, streams, load_start(settings), runs)
    check_outcome(plan.engine(streams).engine, runs, settings)
    show_lines(pipeline_lines(describe(plan.pipeline)))
    viewer.duration = sum(run.duration for run in runs)
    attach = [*attach, *attachments(settings, viewer)]

    def once(pacer: Pacer) -> Result:
        return replay_runs(runs, **vars(plan), speed=pacer, sinks=sinks, attach=attach, status=True)

    return rewindable(once, speed)


def run_live(settings: LiveSettings, viewer: Viewer) -> Result:
    """Whatever ends the run, what was recorded is fitted and saved before any error is raised."""
    from ...sinks.live.journal import Journal
    from ...sinks.maps import check_map
    from ...sinks.store.results import write_result
    from ...sources.store.recorded import recorded_run
    from .capture import capturing

    inputs = online = output = settings
    sinks = settings.sinks
    check_paths(settings)
    check_out(output.cleaned, output.overwrite)  # no earlier one was cleaned from this run
    if output.maps:
        check_map(output.maps, None, output.overwrite)
    start, saved = load_start(online), SavedScores()
    with capturing(settings, viewer) as capture:
        path, encoding = capture.path, inputs.encoding
        plan = make_plan(settings, capture.streams, start)
        engine = plan.engine(capture.streams)
        _introduce(engine)
        stored = plan.to_stored() | _playback(inputs, path)
        recorder = capture.recorder({layout.SESSION: stored}, start)
        attach = [*[saved.attach] * online.freeze, *attachments(settings, viewer)]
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
            recorded_run(
                path, sounds=inputs.table, delay=inputs.audio_delay or 0.0, encoding=encoding
            )
        ]
        pipeline = make_plan(settings, common_streams(runs), start).pipeline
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
    sounds = inputs.table and os.path.relpath(inputs.table.resolve(), recording.resolve())
    return {"sounds": sounds, "audio_delay": inputs.audio_delay or 0.0}


def _open_with_talkers(settings: ReplaySettings) -> tuple[list[Run], ReplaySettings]:
    """A talker that is a file is placed like the stimulus, and goes by the file's name."""
    inputs = online = settings
    named = [*online.talkers, *filter(None, [online.attended])]
    files = {spec: Path(spec).name for spec in named if split_spec(spec)[0].exists()}
    if len(set(files.values())) < len(files):
        raise ValueError("Talkers go by the names of their files, which must differ.")
    runs = open_inputs(replace(inputs, stimulus=inputs.stimuli or [*files][:1]))
    for spec, role in files.items():
        for run, other in zip(runs, open_inputs(replace(inputs, stimulus=[spec])), strict=True):
            run.sources[role], run.names = other.sources[STIMULUS], run.names | {role: role}
    talkers = [files.get(spec, spec) for spec in online.talkers]
    attended = files.get(online.attended or "", online.attended)
    return runs, replace(online, talkers=talkers, attended=attended)
