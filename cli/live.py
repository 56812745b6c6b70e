"""A run on LSL streams or a scanner: recorded, predicted as it arrives, and fitted at the end."""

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
from ..sources.base import Source
from ..sources.heard import Heard
from ..sources.prepared import Prepared
from ..sources.recorded import recorded_run
from ..sources.runs import common_streams
from ..sources.scanning import ScannerAcquisition
from . import batch, scanner
from .attachments import attachments
from .options import Analysis, LiveInputs, Online, Output
from .plans import Plan, add_notes, final_fit, load_start, make_plan
from .session import Session
from .viewer import Viewer

Device = Acquisition | ScannerAcquisition

_BACKLOG_SECONDS = 1.0
_LSL_TIMEOUT = 10.0


def live(inputs: LiveInputs, analysis: Analysis, online: Online, viewer: Viewer) -> Result:
    """Whatever ends the run, what was recorded is fitted and saved before any error is raised."""
    path = recording_path(analysis.output)
    inputs.check()
    start, scanned = load_start(online), scanner.watches_a_folder(inputs)
    stimulus = scanner.stimulus_file(inputs) if scanned else None
    viewer.title, viewer.duration = "Scanner" if scanned else inputs.response, inputs.duration or 0
    viewer.recording, failure = str(path), None
    with acquire(inputs, online, scanned=scanned, markers=stimulus is None) as acquisition:
        prepared = Prepared(acquisition.streams, stimulus)
        heard = Heard(prepared.streams, sounds=inputs.sounds, delay=inputs.audio_delay)
        plan = make_plan(analysis, online, heard.streams, start)
        engine = plan.engine(heard.streams)
        _introduce(engine, path)
        recorder = _recorder(path, analysis.output.overwrite, acquisition, inputs, plan, stimulus)
        session = Session(
            engine,
            attach=[lambda _: Journal(recorder, engine.history), *attachments(online, viewer)],
            status=True,
            alerts=lambda: device_alerts(acquisition),
            behind=lambda: acquisition.status()[RESPONSE].backlog,
            origin=lambda: acquisition.timeline.origin,
        )
        pieces = acquisition.deliveries(
            engine.inputs, duration=inputs.duration, record=recorder.write
        )
        try:
            with recorder, session, closing(pieces):
                session.run([heard(prepared.join(pieces, engine.inputs))], stop=acquisition.stop)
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


def recording_path(output: Output) -> Path:
    path = output.out or Path(time.strftime("neurill-%Y%m%d-%H%M%S.zarr"))
    batch.check_output(replace(output, out=path))
    return path


def acquire(inputs: LiveInputs, online: Online, *, scanned: bool, markers: bool) -> Device:
    if scanned:
        return scanner.await_scan(inputs, markers=markers)
    timeout = inputs.timeout or _LSL_TIMEOUT
    return Acquisition(inputs.names(online), timeout=timeout, montage=inputs.montage)


def _introduce(engine: OnlineEngine, path: Path) -> None:
    pipeline = engine.engine.pipeline
    show_lines([("recording", str(path)), *pipeline_lines(describe(pipeline))])
    unknown = (f for f in pipeline.features if not engine.inputs[f.stream].ch_names)
    if any(getattr(stage, "labels", ()) is None for f in unknown for stage in f.stages[:1]):
        say("All markers count alike until the run ends. --labels tells them apart from the start.")
    say("Ctrl-C ends the run and saves it.")


def _recorder(
    path: Path,
    overwrite: bool,
    acquisition: Device,
    inputs: LiveInputs,
    plan: Plan,
    stimulus: Source | None,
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
    if stimulus:
        scanner.keep_stimulus(stimulus, path)
    return recorder


def device_alerts(acquisition: Device) -> Iterator[str]:
    for role, status in acquisition.status().items():
        sfreq = acquisition.streams[role].sfreq or 1.0
        if status.state != "ok":
            yield f"{status.name!r} is {status.state}."
        if status.n_lost:
            yield f"{status.name!r} has lost {status.n_lost:,} samples."
        if status.backlog > max(_BACKLOG_SECONDS, 2 / sfreq):
            yield f"{status.name!r} has a backlog of {status.backlog:.0f} s."
