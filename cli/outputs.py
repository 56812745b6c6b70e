"""Where a fit goes: refusing before the work what would fail after it, and handing it over."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.abridging import abridged
from ..engine.result import Result
from ..engine.streams import Stream
from ..sinks.summary import show_result
from ..sinks.terminal import say
from .options import Inputs, ModelOutput, Output

if TYPE_CHECKING:
    from ..sources.runs import Run

_OTHER_FORMATS = (".html", ".csv", ".tsv", ".json", ".fif", ".nii", ".gz", ".npy", ".npz", ".mat")


def check_paths(inputs: Inputs, output: ModelOutput, others: Sequence[Path] = ()) -> None:
    """Refuse outputs that would replace an input, each other, or anything unasked."""
    from ..sources.opening import split_spec

    specs = [*inputs.response, *inputs.stimulus, *others]
    taken = {split_spec(spec)[0].resolve(): "an input" for spec in specs}
    for option, path in output.paths.items():
        place = path.resolve()
        if what := taken.get(place):
            raise ValueError(f"{path} is {what}, which {option} would replace. Change {option}.")
        if inner := next((other for other in taken if place in other.parents), None):
            raise ValueError(f"{option} {path} would replace {inner}, inside it. Change {option}.")
        taken[place] = f"also {option}"
    check_stores(output.out, output.cleaned, overwrite=output.overwrite)


def check_stores(*paths: Path | None, overwrite: bool) -> None:
    for path in filter(None, paths):
        from ..sinks.store import check_output

        if path.suffix.lower() in _OTHER_FORMATS:
            raise ValueError(
                f"{path} would be a zarr store, not a {path.suffix} file. Name it "
                f"{path.with_suffix('.zarr').name}; `neurill report` writes pages, tables and maps."
            )
        check_output(path, overwrite)


def check_maps(path: Path | None, brain: Stream, *, backward: bool, overwrite: bool) -> None:
    if path is None:
        return
    from ..sinks.exports import check_file
    from ..sinks.maps import map_suffix

    if backward or not brain.grid:
        raise ValueError("--maps needs an encoder of voxels or vertices. Leave it out.")
    endings = (".gii",) if map_suffix(brain).endswith(".gii") else (".nii", ".nii.gz")
    if not path.name.endswith(endings):
        raise ValueError(f"--maps {path} must end in {' or '.join(endings)}.")
    check_file(path, (path.suffix,), overwrite)


def deliver(
    result: Result,
    runs: "Sequence[Run]",
    output: ModelOutput,
    facts: Mapping[str, Any] | None = None,
) -> None:
    """Show and save the result. --json prints any further facts with it."""
    show_result(result)
    save(result, runs, output)
    if output.json:
        print_json({**summary_of(result), **(facts or {})}, output)


def save(result: Result, runs: "Sequence[Run]", output: ModelOutput) -> None:
    if output.out:
        from ..sinks.results import save_result

        save_result(result, output.out, overwrite=output.overwrite)
        say(f"Saved {output.out}")
    save_maps(output.maps, result, overwrite=output.overwrite)
    if output.cleaned:
        from .cleaning import save_cleaned

        save_cleaned(result.pipeline.response, runs, output.cleaned, overwrite=output.overwrite)
        say(f"Saved {output.cleaned}")


def save_maps(path: Path | None, result: Result, *, overwrite: bool) -> None:
    if path:
        from ..sinks.maps import write_map

        write_map(path, result.brain, np.nan_to_num(result.scores.r), overwrite=overwrite)
        say(f"Saved {path}")


def summary_of(result: Result) -> dict[str, Any]:
    return result.summary() | {"pipeline": abridged(result.description)}


def print_json(facts: dict[str, Any], output: Output) -> None:
    if output.json:
        print(json.dumps(facts, allow_nan=False))
