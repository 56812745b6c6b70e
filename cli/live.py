"""A run on LSL streams: recorded, predicted as it arrives, and fitted when it ends."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import zarr

from ..engine import layout
from ..engine.description import describe
from ..engine.online.engine import OnlineEngine
from ..engine.pipeline import RESPONSE
from ..engine.result import Result
from ..sinks.journal import Journal
from ..sinks.recorder import Recorder
from ..sinks.results import save_result, write_result
from ..sinks.summary import pipeline_lines, show_lines
from ..sinks.terminal import say
from ..sources.acquisition import Acquisition
from ..sources.heard import Heard
from ..sources.recorded import recorded_run
from ..sources.runs import common_streams
from . import batch
from .attachments import attachments
from .options import Analysis, LiveInputs, Online
from .plans import Plan, add_notes, final_fit, load_start, make_plan
from .session import Session
from .viewer import Viewer

_BACKLOG_SECONDS = 1.0


def live(inputs: LiveInputs, analysis: Analysis, online: Online, viewer: Viewer) -> Result:
    """Whatever ends the run, what was recorded is fitted and saved before any error is raised."""
    path = analysis.output.out or Path(time.strftime("neurill-%Y%m%d-%H%M%S.zarr"))
    batch.check_output(replace(analysis.output, out=path))
    start, names = load_start(online), inputs.names(online)
    viewer.title, viewer.duration = inputs.response, inputs.duration or 0
    viewer.recording, failure = str(path), None
    with Acquisition(names, timeout=inputs.timeout, montage=inputs.montage) as acquisition:
        heard = Heard(acquisition.streams, sounds=inputs.sounds, delay=inputs.audio_delay)
        plan = make_plan(analysis, online, heard.streams, start)
        engine = plan.engine(heard.streams)
        _introduce(engine, path)
        recorder = _recorder(path, analysis.output.overwrite, acquisition, inputs, plan)
        session = Session(
            engine,
            attach=[lambda _: Journal(recorder, engine.history), *attachments(online, viewer)],
            status=True,
            alerts=lambda: _alerts(acquisition),
            behind=lambda: acquisition.status()[RESPONSE].backlog,
            origin=lambda: acquisition.timeline.origin,
        )
        pieces = acquisition.deliveries(
            engine.inputs, duration=inputs.duration, record=recorder.write
        )
        try:
            with recorder, session, closing(pieces):
                session.run([heard(pieces)], stop=acquisition.stop)
        except (OSError, ValueError) as error:
            failure = error
        notes = [*session.notes(), *acquisition.notes(), *[str(failure)] * bool(failure)]
    say(f"Recorded {path}. Fitting it.")
    try:
        runs = [recorded_run(path, sounds=inputs.sounds, delay=inputs.audio_delay)]
        pipeline = make_plan(analysis, online, common_streams(runs), start).pipeline
        result = add_notes(final_fit(pipeline, runs), notes)
    except ValueError as error:
        kept = f"{path} keeps the recording, but no model. {error}"
        raise ValueError(f"{failure} {kept}" if failure else kept) from None
    try:
        write_result(zarr.open_group(path, mode="r+"), result)
        say(f"Saved {path}")
    except OSError as error:
        failure = failure or error
    batch.deliver(result, replace(analysis.output, out=None))
    if failure:
        raise failure
    return result


def _introduce(engine: OnlineEngine, path: Path) -> None:
    pipeline = engine.engine.pipeline
    show_lines([("recording", str(path)), *pipeline_lines(describe(pipeline))])
    stages = (stage for feature in pipeline.features for stage in feature.stages[:1])
    if any(getattr(stage, "labels", ()) is None for stage in stages):
        say("All markers count alike until the run ends. --labels tells them apart from the start.")
    say("Ctrl-C ends the run and saves it.")


def _recorder(
    path: Path, overwrite: bool, acquisition: Acquisition, inputs: LiveInputs, plan: Plan
) -> Recorder:
    """A new recording that holds all that a replay needs."""
    settings = {
        "pipeline": describe(plan.pipeline),
        "frozen": plan.frozen,
        "attention": asdict(plan.attention) if plan.attention else None,
        "sounds": inputs.sounds and os.path.relpath(inputs.sounds.resolve(), path.resolve()),
        "audio_delay": inputs.audio_delay,
    }
    attrs = {layout.SESSION: settings}
    recorder = Recorder(path, acquisition.streams, overwrite=overwrite, attrs=attrs)
    if plan.start:
        save_result(plan.start, path / layout.START)
    return recorder


def _alerts(acquisition: Acquisition) -> Iterator[str]:
    for status in acquisition.status().values():
        if status.state != "ok":
            yield f"{status.name!r} is {status.state}."
        if status.n_lost:
            yield f"{status.name!r} has lost {status.n_lost:,} samples."
        if status.backlog > _BACKLOG_SECONDS:
            yield f"{status.name!r} has a backlog of {status.backlog:.0f} s."
