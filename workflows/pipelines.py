"""From options and pipeline files to a pipeline."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from statistics import median
from typing import Any

from ..engine.choices import Choices, ScanChoices
from ..engine.fmri import RegionMeans, is_fmri
from ..engine.models.solvers.adaptive import AdaptiveRidge
from ..engine.models.solvers.base import Solver
from ..engine.models.solvers.boosting import Boosting
from ..engine.models.solvers.ridge import Ridge
from ..engine.pipeline import RESPONSE, STIMULUS, Pipeline
from ..engine.pipeline.defaults import default_pipeline
from ..engine.pipeline.description import build_pipeline, describe
from ..engine.streams import Array, Stream
from ..sinks.terminal import say
from ..sources.base import EventList
from ..sources.runs import Run
from .outputs import check_maps
from .pipeline_files import read_pipeline
from .settings import Analysis, Model, ModelOutput, Scan
from .unused import check_analysis, check_streams

_LIVE_WORDS = 20_000
_EPOCH_WINDOWS = 5
_FEWEST_EVENTS = 3
_SOLVER_OPTIONS = {"boosting": ("error", "basis"), "ridge": ("alpha", "per_target", "bootstraps")}
# The options that say the same as each part of a pipeline file.
_PARTS = {
    "response": (
        "channels",
        "exclude",
        "reference",
        "denoise",
        "notch",
        "resample",
        "mask",
        "atlas",
        "realign",
        "no_realign",
        "template",
        "slice_timing",
        "dummies",
        "detrend",
        "trim",
    ),
    "features": ("features", "labels", "n_bands", "compress", "embeddings"),
    "nuisance": ("nuisance", "regress_motion", "regress_rate"),
    "filters": ("band",),
    "reject": ("reject",),
    "model": tuple(field.name for field in fields(Model)),
}


def make_pipeline(
    analysis: Analysis,
    streams: Mapping[str, Stream],
    runs: Sequence[Run] = (),
    encoding: str | None = None,
) -> Pipeline:
    """A file's parts replace the defaults, and the options shape the parts that it leaves out."""
    given = _given(analysis.preparation) | _given(analysis.scan) | _given(analysis.model)
    path = given.pop("pipeline", None)
    choices = {field.name: given[field.name] for field in fields(Choices) if field.name in given}
    for key in choices.keys() & {
        "features",
        "channels",
        "exclude",
        "nuisance",
        "reference",
        "denoise",
    }:
        choices[key] = [word for text in choices[key] for word in text.split(",") if word]
    banded = Choices(features=choices.get("features", ()), backward=analysis.model.backward).banded
    choices["solver"] = _solver(analysis.model, streams[RESPONSE], banded=banded)
    choices["scan"] = _scan_choices(analysis.scan, runs[0].notes.append if runs else say)
    if embeddings := analysis.preparation.embeddings:
        choices["embeddings"] = _vectors(embeddings, streams[STIMULUS], encoding)
    default = default_pipeline(streams, Choices(**choices))
    _require_events(runs)
    _check_against_length(analysis.model, runs)
    if _are_epochs(runs, default):
        default.model.pad = True
    given |= {"no_realign": True} if analysis.scan.realign is False else {}
    pipeline = default if path is None else _from_file(path, default, given)
    check_analysis(analysis, pipeline)
    check_streams(pipeline, streams)
    check_maps_of(pipeline, streams, analysis.output)
    return pipeline


def check_maps_of(pipeline: Pipeline, streams: Mapping[str, Stream], output: ModelOutput) -> None:
    if output.maps and any(isinstance(stage, RegionMeans) for stage in pipeline.response):
        raise ValueError("`maps` needs voxels, and `atlas` averages them. Leave out one.")
    backward = pipeline.model.backward
    check_maps(output.maps, streams[RESPONSE], backward=backward, overwrite=output.overwrite)


def _require_events(runs: Sequence[Run]) -> None:
    lists = [s for run in runs if isinstance(s := run.sources.get(STIMULUS), EventList)]
    if lists and (n := sum(len(source.events) for source in lists)) < _FEWEST_EVENTS:
        raise ValueError(
            f"{lists[0].stream.name!r} has {n} events, too few to train, tune and score a model. "
            "If one marks the start of a sound, give `stimulus=FILE` and `stimulus_start`."
        )


def _check_against_length(model: Model, runs: Sequence[Run]) -> None:
    durations = [run.duration for run in runs] or [math.inf]
    for option, seconds, most in [
        ("`tmin`", model.tmin or 0, max(durations)),
        ("`tmax`", -(model.tmax or 0), max(durations)),
        ("`gap`", model.gap or 0, sum(durations)),
    ]:
        if seconds >= most:
            raise ValueError(
                f"{option} reaches {seconds:g} s, beyond the {most:g} s of the recording. "
                "Give it in seconds."
            )


def _are_epochs(runs: Sequence[Run], pipeline: Pipeline) -> bool:
    """Without padding, the rows that hold the early response would be the ones left out."""
    lags: Any = pipeline.model.tmin, pipeline.model.tmax
    window = max(lags[1], 0) - min(lags[0], 0)
    return bool(runs) and median(run.duration for run in runs) < _EPOCH_WINDOWS * window


def _from_file(path: Path, default: Pipeline, given: Mapping[str, Any]) -> Pipeline:
    table = read_pipeline(path)
    for part in table.keys() & _PARTS.keys():
        if clashing := [key for key in _PARTS[part] if key in given]:
            option = clashing[0].replace("_", "-")
            raise ValueError(f"`{option}` and [{part}] in {path} both set the {part}. Keep one.")
    try:
        return build_pipeline(describe(default) | table)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _given(options: Any) -> dict[str, Any]:
    return {k: v for k, v in asdict(options).items() if v not in (None, []) and v is not False}


def _scan_choices(scan: Scan, note: Callable[[str], object]) -> ScanChoices:
    given: dict[str, Any] = _given(scan) | {"realign": scan.realign}
    given.pop("regress_rate", None)
    if scan.template and scan.realign is False:
        raise ValueError("`template` is for motion correction, which `realign=False` turns off.")
    for key in given.keys() & {"mask", "atlas", "template"}:
        from ..sources.nifti import read_mask, read_volume

        advice = "To fit the mean of each region, give it as `atlas`."
        path = given[key]
        given[key] = read_mask(path, note, advice=advice) if key == "mask" else read_volume(path)
    return ScanChoices(**given)


def _vectors(spec: str, stimulus: Stream, encoding: str | None) -> dict[str, Array]:
    """Live markers do not announce their words, so the most common ones are read."""
    from ..sources.words.embeddings import read_embeddings

    if stimulus.kind != "events":
        raise ValueError(f"`embeddings` needs words, but {stimulus.name!r} is {stimulus.kind}.")
    if stimulus.ch_names:
        return read_embeddings(spec, stimulus.ch_names, encoding=encoding)
    return read_embeddings(spec, limit=_LIVE_WORDS, encoding=encoding)


def _solver(model: Model, response: Stream, *, banded: bool) -> Solver | None:
    given, fmri = _given(model), is_fmri(response)
    options: dict[Any, dict[str, Any]] = {
        name: {key: given[key] for key in keys if key in given}
        for name, keys in _SOLVER_OPTIONS.items()
    }
    name = model.solver or next((name for name in options if options[name]), None)
    if foreign := [key for other in options.keys() - {name} for key in options[other]]:
        raise ValueError(f"`{foreign[0]}` is no option of the {name} solver.")
    if name == "boosting":
        return Boosting(**options[name])
    if name == "adaptive":
        return AdaptiveRidge(bands=banded)
    if name == "ridge":
        return Ridge(**{"per_target": fmri, **options["ridge"]}, bands=banded)
    return None  # the default pipeline chooses
