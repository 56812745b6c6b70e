"""Replaying finished recordings as if they were live."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sklearn.base import clone

from ..engine.defaults import default_pipeline
from ..engine.description import describe
from ..engine.online.attention import Attention, attending
from ..engine.online.engine import OnlineEngine
from ..engine.online.updates import Change
from ..engine.pipeline import Pipeline
from ..engine.result import Result
from ..engine.run import Engine
from ..engine.streams import Stream
from ..sinks.summary import pipeline_lines, show_lines
from ..sources.runs import Run, common_streams
from .options import Analysis
from .pacing import Pacer
from .pipelines import make_pipeline
from .refits import LearnerLostError
from .session import Session, Sink

_PIECE_SECONDS = 0.02
_LONGEST_PIECE = 2.0


def replay(
    runs: Run | Sequence[Run],
    pipeline: Pipeline | None = None,
    *,
    speed: float | Pacer = 1.0,
    sinks: Sequence[Sink] = (),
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
        sinks: Functions that get each `Update`.
        start, frozen, attention, history: See `OnlineEngine`.
        status: Show the terminal status.
    """
    runs = [runs] if isinstance(runs, Run) else runs
    pacer, streams = speed if isinstance(speed, Pacer) else Pacer(speed), common_streams(runs)
    pipeline = pipeline or (start.pipeline if start else default_pipeline(streams))
    saved = start.fit if start else None
    online = OnlineEngine(
        pipeline, streams, start=saved, frozen=frozen, history=history, attention=attention
    )
    seconds = min(_PIECE_SECONDS * pacer.speed, _LONGEST_PIECE)
    paced = (pacer.pace(run.deliveries(online.inputs, seconds=seconds)) for run in runs)
    background = pacer.speed < math.inf
    with Session(
        online, sinks, background=background, status=status, behind=lambda: pacer.behind
    ) as session:
        session.run(paced)
        try:
            result = session.result()
        except LearnerLostError:
            result = _fit_again(Engine(pipeline, streams), runs, pacer.position)
            result.notes += session.notes()
    result.runs = [run.names for run in runs]
    result.notes = list(dict.fromkeys([*(n for run in runs for n in run.notes), *result.notes]))
    return result


def _fit_again(engine: Engine, runs: Sequence[Run], seconds: float) -> Result:
    """Fit the first `seconds` of the runs."""
    pacer = Pacer(math.inf)
    for run in runs:
        pieces = pacer.pace(run.deliveries(engine.frontend.inputs, seconds=_LONGEST_PIECE))
        engine.run(takewhile(lambda _: pacer.position <= seconds + _LONGEST_PIECE, pieces))
    return engine.result()


def replay_runs(
    runs: Sequence[Run],
    analysis: Analysis,
    *,
    start: Result | None = None,
    attended: str | None = None,
    **options: Any,
) -> Result:
    """`replay` for the command line: build the pipeline from the options, and show it and a status.

    Args:
        attended: The talker that a decoder learns from and is scored on.
    """
    pipeline = online_pipeline(analysis, common_streams(runs), start, attended)
    show_lines(pipeline_lines(describe(pipeline)))
    return replay(runs, pipeline, start=start, status=True, **options)


def online_pipeline(
    analysis: Analysis, streams: Mapping[str, Stream], start: Result | None, attended: str | None
) -> Pipeline:
    """A saved model brings its own pipeline, of which only the half-life may change."""
    if start is None:
        pipeline = make_pipeline(analysis, streams)
    else:
        shaping = (analysis.preparation, replace(analysis.model, half_life=None))
        if shaping != (Analysis().preparation, Analysis().model):
            raise ValueError(
                "A saved model brings its own pipeline. Leave out the options of preparation and "
                "model, except --half-life."
            )
        model: Any = clone(start.pipeline.model)
        model.half_life = analysis.model.half_life or model.half_life
        pipeline = replace(start.pipeline, model=model)
    return attending(pipeline, attended, streams) if attended else pipeline
