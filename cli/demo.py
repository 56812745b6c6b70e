"""Replaying a simulation: in the viewer, or else quickly and with a report."""

import math
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..engine.offers import MEANING
from ..engine.result import Result
from ..sinks.terminal import say
from ..sources.runs import Run
from . import batch
from .attachments import attachments
from .options import Analysis, Online, Output
from .pacing import parse_speed
from .replay import replay_runs
from .viewer import Viewer

# Seconds of simulation, and its speed in the viewer.
_USUAL, _SCAN = (120.0, 2.0), (1200.0, 20.0)


def run_demo(
    kind: str,
    duration: float | None,
    seed: int,
    speed: str | None,
    online: Online,
    analysis: Analysis,
    viewer: Viewer,
) -> Result:
    batch.check_output(analysis.output)
    pace = None if speed is None else parse_speed(speed)
    usual, watched = _SCAN if kind == "fmri" else _USUAL
    duration = usual if duration is None else duration
    with TemporaryDirectory() as folder:
        if kind == "fmri":
            run = _simulate_scan(duration, seed, online, analysis, Path(folder))
        else:
            run = _simulate(kind, duration, seed, online, analysis)
        viewer.title, viewer.duration = f"Simulation ({kind})", run.duration
        seen = viewer.is_seen()
        pace = pace or (watched if seen or online.outlet else math.inf)
        attach = attachments(online, viewer)
        result = viewer.replay(partial(replay_runs, [run], analysis, online, attach=attach), pace)
    batch.deliver(result, analysis.output)
    if not seen:
        _report(result, viewer.title, analysis.output)
    return result


def _simulate(kind: str, duration: float, seed: int, online: Online, analysis: Analysis) -> Run:
    """Also fills in the options that suit the simulation, where the user gave none."""
    preparation, model = analysis.preparation, analysis.model
    shaped = preparation.pipeline is not None or online.saved is not None
    if kind == "attention":
        from ..sources.simulations.cocktail import CUED, TALKERS, simulate_cocktail

        online.talkers, online.attended = online.talkers or [*TALKERS], online.attended or CUED
        if not shaped and model.tmin is None and model.tmax is None:
            model.tmin, model.tmax = 0.0, 0.25
        return simulate_cocktail(duration, seed=seed).run
    from ..sources.simulations.meg import simulate_meg

    if not shaped and not preparation.features:
        preparation.features = ["filterbank"]
    return simulate_meg(duration, seed=seed).run


def _simulate_scan(
    duration: float, seed: int, online: Online, analysis: Analysis, folder: Path
) -> Run:
    """Also writes its embeddings and its mask, and names them where the user gave none."""
    from ..sinks.maps import write_map
    from ..sources.simulations.bold import simulate_bold

    simulation, preparation = simulate_bold(duration=duration, seed=seed), analysis.preparation
    if preparation.pipeline is None and online.saved is None:
        vectors: dict[str, Any] = simulation.embeddings
        np.savez(folder / "words.npz", **vectors)
        write_map(folder / "brain.nii", simulation.run.response.stream, simulation.brain)
        analysis.scan.mask = analysis.scan.mask or folder / "brain.nii"
        if not preparation.features or MEANING in preparation.features:
            preparation.embeddings = preparation.embeddings or str(folder / "words.npz")
    return simulation.run


def _report(result: Result, title: str, output: Output) -> None:
    """Beside --out or else in the present folder, under a name that replaces nothing unasked."""
    from ..sinks.report import write_report

    stem = str(output.out or "neurill-demo").removesuffix(".zarr")
    paths = (Path(f"{stem}-{i}.html" if i > 1 else f"{stem}.html") for i in count(1))
    path = next(path for path in paths if output.overwrite or not path.exists())
    write_report(result, path, title=title, overwrite=output.overwrite)
    say(f"Saved the report {path}")
