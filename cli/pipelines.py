"""From options and pipeline files to a pipeline."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ..engine.defaults import Choices, default_pipeline
from ..engine.description import build_pipeline, describe
from ..engine.models.boosting import Boosting
from ..engine.models.ridge import Ridge
from ..engine.models.solver import Solver
from ..engine.pipeline import Pipeline
from ..engine.streams import Stream
from .options import Analysis, Model

# The options that say the same as each part of a pipeline file.
_PARTS = {
    "response": ("channels", "exclude", "reference", "denoise", "notch", "resample"),
    "features": ("features", "labels", "n_bands", "compress"),
    "nuisance": ("nuisance",),
    "filters": ("band",),
    "model": tuple(field.name for field in fields(Model)),
}


def make_pipeline(analysis: Analysis, streams: Mapping[str, Stream]) -> Pipeline:
    """A file's parts replace the defaults, and the options shape the parts that it leaves out."""
    given = _given(analysis.preparation) | _given(analysis.model)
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
    choices["solver"] = _solver(analysis.model, banded=len(choices.get("features", ())) > 1)
    default = default_pipeline(streams, Choices(**choices))
    if path is None:
        return default
    table = _read(path)
    for part in table.keys() & _PARTS.keys():
        if clashing := [key for key in _PARTS[part] if key in given]:
            option = clashing[0].replace("_", "-")
            raise ValueError(f"--{option} and [{part}] in {path} both set the {part}. Keep one.")
    try:
        return build_pipeline(describe(default) | table)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _given(options: Any) -> dict[str, Any]:
    return {k: v for k, v in asdict(options).items() if v not in (None, []) and v is not False}


def _solver(model: Model, *, banded: bool) -> Solver:
    given = _given(model)
    ridge = {key: given[key] for key in ("alpha", "per_target") if key in given}
    boosting = {key: given[key] for key in ("error", "basis") if key in given}
    name = model.solver or ("boosting" if boosting else "ridge")
    if foreign := list(ridge if name == "boosting" else boosting):
        raise ValueError(f"--{foreign[0].replace('_', '-')} is no option of the {name} solver.")
    return Boosting(**boosting) if name == "boosting" else Ridge(**ridge, bands=banded)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
