"""Replaying a simulation: in the viewer, or else quickly and with a report."""

import math
from itertools import count
from pathlib import Path
from typing import Any

from ...engine.choices import Choices
from ...engine.fmri import Volume
from ...engine.pipeline.named_features import MEANING
from ...gui.viewer import Viewer
from ...sinks.terminal import say
from ...sources.runs import Run
from ..outputs import check_paths
from ..settings import DemoSettings, Output
from .continuous import ContinuousAnalysis
from .running import replay_opened

# Seconds of simulation, and its speed in the viewer.
_USUAL, _SCAN = (120.0, 2.0), (1200.0, 20.0)


def run_demo(settings: DemoSettings, viewer: Viewer) -> None:
    usual, watched = _SCAN if settings.kind == "fmri" else _USUAL
    check_paths(settings)
    simulate = {"meg": _meg, "attention": _cocktail, "fmri": _scan}[settings.kind]
    run, suited = simulate(settings, settings.duration or usual)
    if settings.pipeline or settings.model:
        suited = {name: value for name, value in suited.items() if name not in Choices.meanings}
    settings = DemoSettings(**suited | settings.given())
    viewer.title = f"Simulation ({settings.kind})"
    report = None if viewer.is_seen() else _report_path(settings)
    pace = settings.speed or (math.inf if report and not settings.outlet else watched)
    result = replay_opened(ContinuousAnalysis(settings), [run], settings, viewer, pace)
    if report:
        from ...sinks.report.result import write_report

        write_report(result, report, title=viewer.title, overwrite=settings.overwrite)
        say(f"Saved the report {report}")
    viewer.finish(result, wait=not settings.json)


# Each simulation comes with the settings that suit it. The user's own go before them.


def _meg(settings: DemoSettings, duration: float) -> tuple[Run, dict[str, Any]]:
    from ...sources.simulations.meg import simulate_meg

    return simulate_meg(duration, seed=settings.seed).run, {"features": "filterbank"}


def _cocktail(settings: DemoSettings, duration: float) -> tuple[Run, dict[str, Any]]:
    from ...sources.simulations.cocktail import CUED, TALKERS, simulate_cocktail

    lags = {"tmin": 0.0, "tmax": 0.25} if settings.tmin is None and settings.tmax is None else {}
    run = simulate_cocktail(duration, noise=3, seed=settings.seed).run
    return run, {"talkers": TALKERS, "attended": CUED, **lags}


def _scan(settings: DemoSettings, duration: float) -> tuple[Run, dict[str, Any]]:
    from ...sources.simulations.bold import simulate_bold

    simulation = simulate_bold(duration=duration, seed=settings.seed)
    suited: dict[str, Any] = {"mask": Volume.of(simulation.run.response.stream, simulation.brain)}
    if not settings.features or MEANING in settings.features:
        suited["embeddings"] = simulation.embeddings
    return simulation.run, suited


def _report_path(output: Output) -> Path:
    """Beside `out` or else in the present folder, under a name that replaces nothing unasked."""
    from ...sinks.report.page import check_report

    stem = str(output.out or "neurill-demo").removesuffix(".zarr")
    paths = (Path(f"{stem}-{i}.html" if i > 1 else f"{stem}.html") for i in count(1))
    path = next(path for path in paths if output.overwrite or not path.exists())
    check_report(path, output.overwrite)
    return path
