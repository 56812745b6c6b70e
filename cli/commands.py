"""The commands that fit a model. Their imports wait, so that --help is instant."""

# ruff: noqa: B008  (the options are frozen, so they can serve as defaults)

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from ..workflows.settings import Analysis, Inputs, LiveInputs, Online, Rehearsal, Study
from ..workflows.values import Count, Positive

if TYPE_CHECKING:
    from ..gui.viewer import Viewer

# Only Python can give these.
Sinks = Annotated[Sequence[Callable[[Any], object]], Parameter(parse=False)]


def fit(
    *,
    inputs: Inputs = Inputs(),
    study: Study = Study(),
    analysis: Analysis = Analysis(),
    rehearsal: Rehearsal = Rehearsal(),
    scheduler: Annotated[str | None, Parameter(group="Subjects")] = None,
) -> None:
    """Fit a model to each subject's recordings, as fast as possible and in bounded memory.

    Args:
        scheduler: The address of a Dask scheduler, whose workers then share the job.
    """
    from ..workflows.fitting.cluster import connected
    from ..workflows.fitting.request import Request

    request = Request.of(inputs, analysis, study)
    if rehearsal.wanted:
        return request.rehearse(rehearsal.write_pipeline)
    with connected(scheduler) as client:
        (request.fit if request.is_single else request.fit_study)(client)


def replay(
    recording: Path | None = None,
    /,
    *,
    speed: str = "1",
    inputs: Inputs = Inputs(),
    online: Online = Online(),
    analysis: Analysis = Analysis(),
    sinks: Sinks = (),
) -> object:
    """Predict, score and learn from recordings, paced as they were made.

    Args:
        recording: A live run to repeat exactly. With other inputs or another pipeline, or for any
            other recording, this is short for --response.
        speed: Times real time, or `max`.
    """
    with _viewer(online) as viewer:
        if online.decodes_trials():
            from ..workflows.live.classify import run_replay
        else:
            from ..workflows.live.continuous import run_replay
        return run_replay(recording, speed, inputs, online, analysis, viewer, sinks)


def live(
    *,
    inputs: LiveInputs = LiveInputs(),
    online: Online = Online(),
    analysis: Analysis = Analysis(),
    sinks: Sinks = (),
) -> object:
    """Record LSL streams or a scanner's volumes, and predict, score and learn as they arrive.

    Without --out, the recording gets a dated name in the present folder.
    """
    with _viewer(online) as viewer:
        from ..workflows.unused import check_live

        check_live(inputs, analysis)
        if online.decodes_trials():
            from ..workflows.live.classify import run_live
        else:
            from ..workflows.live.continuous import run_live
        return run_live(inputs, online, analysis, viewer, sinks)


def demo(
    kind: Literal["meg", "attention", "fmri"] = "meg",
    *,
    duration: Positive = None,
    seed: Count = 0,
    speed: str | None = None,
    online: Online = Online(),
    analysis: Analysis = Analysis(),
) -> None:
    """Replay a seeded simulation with a planted response.

    Args:
        kind: What to simulate: MEG of a listener, EEG of one who switches between two talkers, or
            fMRI of one who hears a story.
        duration: Its length in seconds, by default 120 (fMRI: 1200).
        seed: The seed of its stimulus and noise.
        speed: Times real time, or `max`. By default 2 in the viewer (fMRI: 20), else `max`.
    """
    if online.classify:
        raise ValueError("The demos have no trials to --classify. Use replay or live.")
    with _viewer(online) as viewer:
        from ..workflows.live.demo import run_demo

        run_demo(kind, duration, seed, speed, online, analysis, viewer)


@contextmanager
def _viewer(online: Online) -> "Iterator[Viewer]":
    """It starts first, so that the window opens while the engine is being imported."""
    from ..gui.viewer import Viewer

    # Whoever listens to the outlets relies on the pace, with or without a window.
    with Viewer(wanted=not online.no_gui, hurry=not online.outlet) as viewer:
        from ..workflows.compiling import announce_compiling

        announce_compiling()
        yield viewer
