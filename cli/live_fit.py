"""`neurill live` for continuous data: predicted as they arrive, and fitted at the end."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..engine import layout
from ..engine.description import describe
from ..engine.online.engine import OnlineEngine
from ..engine.result import Result
from ..sinks.journal import Journal
from ..sinks.results import save_result, write_result
from ..sinks.summary import pipeline_lines, show_lines
from ..sinks.terminal import say
from ..sources.recorded import recorded_run
from ..sources.runs import common_streams
from .attachments import attachments
from .batch import annotated, fit_runs
from .capture import capturing
from .options import Analysis, Inputs, LiveInputs, Online
from .outputs import check_paths, deliver
from .plans import load_start, make_plan
from .saved_scores import SavedScores
from .session import Session, Sink
from .viewer import Viewer


def run_live(
    inputs: LiveInputs, online: Online, analysis: Analysis, viewer: Viewer, sinks: Sequence[Sink]
) -> Result:
    """Whatever ends the run, what was recorded is fitted and saved before any error is raised."""
    output = analysis.output
    check_paths(Inputs(), output)
    start, saved = load_start(online), SavedScores()
    with capturing(inputs, online, output, viewer) as capture:
        path, plan = capture.path, make_plan(analysis, online, capture.streams, start)
        engine = plan.engine(capture.streams)
        _introduce(engine)
        recorder = capture.recorder({layout.SESSION: plan.to_stored() | _playback(inputs, path)})
        if start:
            save_result(start, path / layout.START)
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
        notes = capture.run(session, recorder)
    say(f"Recorded {path}. Fitting it.")
    try:
        runs = [recorded_run(path, sounds=inputs.sounds, delay=inputs.audio_delay)]
        pipeline = make_plan(analysis, online, common_streams(runs), start).pipeline
        result = annotated(fit_runs(runs, pipeline), runs, notes)
    except ValueError as error:
        kept = f"{path} keeps the recording, but no model. {error}"
        raise ValueError(f"{capture.failure} {kept}" if capture.failure else kept) from None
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
        say("All markers count alike until the run ends. --labels tells them apart from the start.")


def _playback(inputs: LiveInputs, recording: Path) -> dict[str, object]:
    """What a later fit or replay needs in order to hear the same."""
    sounds = inputs.sounds and os.path.relpath(inputs.sounds.resolve(), recording.resolve())
    return {"sounds": sounds, "audio_delay": inputs.audio_delay}
