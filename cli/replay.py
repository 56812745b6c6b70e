"""Replaying finished recordings as if they were live."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..engine import layout
from ..engine.defaults import default_pipeline
from ..engine.denoising.calibration import Calibrated
from ..engine.description import build_pipeline, describe
from ..engine.fmri import Provisional
from ..engine.online.attention import Attention
from ..engine.online.updates import Change
from ..engine.pipeline import Pipeline
from ..engine.result import Result
from ..sinks.summary import pipeline_lines, show_lines
from ..sources.runs import Run, common_streams, first_seconds
from .options import Analysis, Online
from .pacing import Pacer
from .plans import Plan, add_notes, final_fit, load_start, make_plan
from .refits import LearnerLostError
from .session import Attachment, Session, Sink


def replay(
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
    """Predict, score and learn as the data arrive; return what `fit` gives for them.

    Args:
        pipeline: By default that of `start`, or else the one that suits the data.
        speed: 1 is the pace of the recording. `math.inf` never waits, and is deterministic. A
            `Pacer` can be paused or sped up from another thread.
        sinks, attach: See `Session`.
        start, frozen, attention, history: See `OnlineEngine`.
        status: Show the terminal status.
    """
    runs = [runs] if isinstance(runs, Run) else runs
    pacer, streams = speed if isinstance(speed, Pacer) else Pacer(speed), common_streams(runs)
    pipeline = pipeline or (start.pipeline if start else default_pipeline(streams))
    online = Plan(pipeline, start, frozen, attention, history).engine(streams)
    seconds = pacer.piece
    waits = (isinstance(stage, Calibrated | Provisional) for stage in pipeline.response)
    provisional = attention or any(waits)
    with Session(online, sinks, attach=attach, pacer=pacer, status=status) as session:
        session.run(pacer.pace(run.deliveries(online.inputs, seconds=seconds)) for run in runs)
        try:
            result = None if provisional else online.result()
        except LearnerLostError:
            result = None
    if result is None:
        result = final_fit(pipeline, _played(runs, session, pacer))
    else:
        result.runs = [run.names for run in runs]
        result.notes[:0] = [note for run in runs for note in run.notes]
    return add_notes(result, session.notes())


def replay_runs(
    runs: Sequence[Run],
    analysis: Analysis,
    online: Online,
    pacer: Pacer,
    attach: Sequence[Attachment] = (),
) -> Result:
    """`replay` for the command line: build the pipeline from the options, and show it."""
    plan = make_plan(analysis, online, common_streams(runs), load_start(online), runs)
    show_lines(pipeline_lines(describe(plan.pipeline)))
    return replay(runs, **vars(plan), speed=pacer, attach=attach, status=True)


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
    plan = Plan(
        build_pipeline(settings["pipeline"]),
        load_result(path / layout.START) if (path / layout.START).exists() else None,
        settings["frozen"],
        settings["attention"] and Attention(**settings["attention"]),
        [] if history is None else [Change(*change) for change in history.tolist()],
    )
    prepared = Prepared.kept_in(path, recording.streams)
    heard = Heard(prepared.streams, sounds=sounds, delay=settings["audio_delay"])
    online, pacer = plan.engine(heard.streams), speed if isinstance(speed, Pacer) else Pacer(speed)
    with Session(online, sinks, attach=attach, pacer=pacer, status=status) as session:
        pieces = recording.deliveries(prepared.others(online.inputs))
        session.run([pacer.pace(heard(prepared.join(pieces, online.inputs)))])
    runs = [recorded_run(path, sounds=sounds, delay=settings["audio_delay"])]
    pipeline = load_result(path).pipeline if recording.has_result else plan.pipeline
    return add_notes(final_fit(pipeline, _played(runs, session, pacer)), session.notes())


def _played(runs: Sequence[Run], session: Session, pacer: Pacer) -> Sequence[Run]:
    return first_seconds(runs, pacer.position) if session.stopped or pacer.stopped else runs
