"""From the files of a decoding study to each subject's trials."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...engine.choices import Choices, ResponseChoices
from ...engine.decoding.defaults import default_recipe
from ...engine.decoding.responses import TrialRecipe
from ...engine.decoding.trials import Trials, check_grids
from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.streams import Chunk, Events, Stream, listed
from ...sinks.terminal import say
from ...sources.base import EventList
from ...sources.nifti import read_mask
from ...sources.opening import split_spec
from ...sources.runs import Run, common_streams
from ..inputs import open_inputs
from ..settings import Inputs
from .settings import CategorySettings, Estimation


def open_subjects(files: CategorySettings) -> dict[str, list[Run]]:
    """Each subject's runs, all on one grid."""
    if not files.responses:
        raise ValueError("Name the brain recordings with `response`.")
    specs = Counter((path.resolve(), name) for path, name in map(split_spec, files.responses))
    if twice := [path.name for (path, _), n in specs.items() if n > 1]:
        raise ValueError(f"{listed(twice)} is given twice, so it would both train and test.")
    n, inputs = len(files.responses), Inputs.of(files)
    names = files.subject or [_entity("sub", response) or "subject" for response in files.responses]
    stimuli = files.stimuli.get(STIMULUS, ())
    each: Any = {
        "`subject`": names,
        "`stimulus`": stimuli,
        "`stimulus_start`": files.stimulus_start,
    }
    for option, given in each.items():
        if len(given) not in (0, 1, n):
            raise ValueError(
                f"There are {len(given)} of {option} for {n} of `response`. "
                "Give one for all, or one for each."
            )
    subjects: dict[str, list[Run]] = {}
    for i in range(n):
        if len(stimuli) > 1:
            _check_pair(files.responses[i], stimuli[i])
        runs = open_inputs(inputs.of_runs(slice(i, i + 1)))
        subjects.setdefault(names[i % len(names)], []).extend(runs)
    for runs in subjects.values():
        check_grids({run.names[RESPONSE]: run.response.stream for run in runs})
    check_grids({name: runs[0].response.stream for name, runs in subjects.items()})
    return subjects


def _entity(key: str, path: str) -> str | None:
    """The last part of a path such as sub-01 or run-2."""
    return next(reversed(re.findall(rf"(?<![^\W_]){key}-[^\W_]+", path)), None)


def _check_pair(response: str, stimulus: str) -> None:
    for key in ("sub", "ses", "run"):
        own = [_entity(key, Path(path).name) for path in (response, stimulus)]
        if all(own) and len({re.sub("-0+", "-", str(name)) for name in own}) > 1:
            raise ValueError(f"{response} is paired with {stimulus}. Give both in the same order.")


def choose_recipe(runs: Sequence[Run], mask: Any, options: Estimation) -> TrialRecipe:
    streams = common_streams(runs)
    if streams[STIMULUS].kind != "events":
        raise ValueError(f"{runs[0].names[STIMULUS]} holds no events. Give a table of them.")
    return recipe_for(streams, mask, options, runs[0].notes.append)


def recipe_for(
    streams: Mapping[str, Stream],
    mask: Any,
    options: Estimation,
    note: Callable[[str], object] = say,
) -> TrialRecipe:
    keys = ("tmin", "tmax", "hrf", "high_pass", "acquisition")
    settings = {key: value for key in keys if (value := getattr(options, key)) is not None}
    settings |= {} if options.shift is None else {"shifts": (options.shift,)}
    choices = Choices(**options.given(ResponseChoices), band=options.band)
    volume = read_mask(mask, note) if mask else None
    recipe = default_recipe(streams, options.method, choices=choices, mask=volume, **settings)
    glm_only = ("hrf", "high_pass", "acquisition")
    for key in settings.keys() & (("tmin", "tmax") if recipe.is_glm else glm_only):
        raise ValueError(f"`{key}` is no option of `method={recipe.method}`.")
    return recipe


def described(recipe: TrialRecipe) -> str:
    stages = "".join(f"{type(stage).__name__}, " for stage in recipe.stages) + "then " * bool(
        recipe.stages
    )
    if recipe.is_glm:
        unit = "trial" if recipe.method == "glm" else "class and run"
        return f"{stages}a beta per {unit} ({recipe.hrf} HRF, {recipe.high_pass:.2g} Hz)"
    return "{}{} at {:g}..{:g} s".format(stages, recipe.method, *recipe.window)


def read_trials(runs: Sequence[Run], recipe: TrialRecipe) -> tuple[Trials, list[str]]:
    """One subject's labelled trials, and the notes on them."""
    responses = recipe.bind(common_streams(runs)[RESPONSE]).narrowed()
    trials = responses.collect(_pieces(run, responses.source) for run in runs)
    notes = [note for run in runs for note in run.notes] + responses.notes()
    return trials.take(trials.labels != ""), notes


def _pieces(run: Run, stream: Stream) -> Iterator[Chunk | Events]:
    source, response = run.sources[STIMULUS], run.response
    assert isinstance(source, EventList)
    yield source.events
    yield from response.pick(response.stream.indices(stream.ch_names)).chunks()
