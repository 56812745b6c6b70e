"""Replaying a simulation: in the viewer, or else quickly and with a report."""

import math
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...engine.pipeline.named_features import MEANING
from ...gui.viewer import Viewer
from ...sinks.terminal import say
from ...sources.live.pacing import parse_speed
from ...sources.runs import Run
from ..outputs import check_paths, deliver
from ..settings import Analysis, Inputs, Online, Output
from .continuous import replay_as_asked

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
) -> None:
    output, (usual, watched) = analysis.output, _SCAN if kind == "fmri" else _USUAL
    check_paths(Inputs(), output)
    pace, duration = None if speed is None else parse_speed(speed), duration or usual
    with TemporaryDirectory() as folder:
        if kind == "fmri":
            run, suited = _scan(duration, seed, analysis, Path(folder))
        elif kind == "attention":
            run, suited, online = _cocktail(duration, seed, analysis, online)
        else:
            run, suited = _meg(duration, seed, analysis)
        if not (analysis.preparation.pipeline or online.saved):
            analysis = suited
        viewer.title = f"Simulation ({kind})"
        report = None if viewer.is_seen() else _report_path(output)
        pace = pace or (math.inf if report and not online.outlet else watched)
        result = replay_as_asked([run], pace, online, analysis, viewer)
    deliver(result, [run], output)
    if report:
        from ...sinks.report.result import write_report

        write_report(result, report, title=viewer.title, overwrite=output.overwrite)
        say(f"Saved the report {report}")
    viewer.finish(result, wait=not output.json)


# Each simulation comes with the options that suit it, where the user gave none.


def _meg(duration: float, seed: int, analysis: Analysis) -> tuple[Run, Analysis]:
    from ...sources.simulations.meg import simulate_meg

    given = analysis.preparation
    preparation = replace(given, features=given.features or ["filterbank"])
    return simulate_meg(duration, seed=seed).run, replace(analysis, preparation=preparation)


def _cocktail(
    duration: float, seed: int, analysis: Analysis, online: Online
) -> tuple[Run, Analysis, Online]:
    from ...sources.simulations.cocktail import CUED, TALKERS, simulate_cocktail

    online = replace(online, talkers=online.talkers or [*TALKERS], attended=online.attended or CUED)
    if analysis.model.tmin is None and analysis.model.tmax is None:
        analysis = replace(analysis, model=replace(analysis.model, tmin=0.0, tmax=0.25))
    return simulate_cocktail(duration, noise=3, seed=seed).run, analysis, online


def _scan(duration: float, seed: int, analysis: Analysis, folder: Path) -> tuple[Run, Analysis]:
    """Its embeddings and its mask are written into the folder."""
    from ...sinks.maps import write_map
    from ...sources.simulations.bold import simulate_bold

    simulation, preparation = simulate_bold(duration=duration, seed=seed), analysis.preparation
    vectors: dict[str, Any] = simulation.embeddings
    np.savez(words := folder / "words.npz", **vectors)
    write_map(mask := folder / "brain.nii", simulation.run.response.stream, simulation.brain)
    if not preparation.features or MEANING in preparation.features:
        preparation = replace(preparation, embeddings=preparation.embeddings or str(words))
    scan = replace(analysis.scan, mask=analysis.scan.mask or mask)
    return simulation.run, replace(analysis, preparation=preparation, scan=scan)


def _report_path(output: Output) -> Path:
    """Beside `out` or else in the present folder, under a name that replaces nothing unasked."""
    from ...sinks.report.page import check_report

    stem = str(output.out or "neurill-demo").removesuffix(".zarr")
    paths = (Path(f"{stem}-{i}.html" if i > 1 else f"{stem}.html") for i in count(1))
    path = next(path for path in paths if output.overwrite or not path.exists())
    check_report(path, output.overwrite)
    return path
