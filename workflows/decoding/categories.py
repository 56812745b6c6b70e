"""Running a decoding study from the command line, and writing what it found."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from rich.table import Table

from ...engine import layout
from ...engine.decoding.baselines import named_classifier
from ...engine.decoding.classifier import Classifier
from ...engine.decoding.designs import DESIGNS, evaluate, train
from ...engine.decoding.evaluation import Evaluation
from ...engine.decoding.linear import LinearClassifier
from ...engine.decoding.maps import conjunction_map, discriminative_map, selective_maps
from ...engine.decoding.scoreboard import Findings, Scoreboard
from ...engine.decoding.timing import BestShift
from ...engine.decoding.trials import Trials, common_channels
from ...engine.streams import Array, Stream, listed
from ...sinks.maps import check_maps, write_maps
from ...sinks.store.categories import save_classifier
from ...sinks.terminal import console, plain, print_json, progress, say
from ...sinks.terminal.guesses import show_confusion
from ...sources.opening import spec_name
from ..compiling import announce_compiling
from ..outputs import check_apart, check_out
from ..settings import Output
from .settings import CategorySettings, Testing
from .trials import choose_recipe, described, open_subjects, read_trials


def decode_categories(settings: CategorySettings) -> Findings:
    files = testing = output = estimation = settings
    check_apart([*files.data, files.mask], {"out": output.out})
    check_apart([], {"maps": testing.maps, "out": output.out})
    check_out(output.out, output.overwrite)
    announce_compiling()
    runs = open_subjects(files)
    first = next(iter(runs.values()))
    _check_maps(first[0].response.stream, testing, output)
    recipe = choose_recipe(first, files.mask, estimation)
    read = {name: read_trials(own, recipe) for name, own in runs.items()}
    notes = [*dict.fromkeys(note for _, own in read.values() for note in own)]
    subjects = common_channels(
        _chosen({name: own for name, (own, _) in read.items()}, testing.labels)
    )
    stream, n_trials = next(iter(subjects.values())).stream, sum(map(len, subjects.values()))
    say(f"{n_trials:,} trials of {stream.n_channels:,} channels: {described(recipe)}.")
    for note in notes:
        say(note)

    classifier = named_classifier(testing.classifier)
    classifier = BestShift(classifier, recipe.shifts) if len(recipe.shifts) > 1 else classifier
    designs = (
        DESIGNS if "all" in testing.design else [*dict.fromkeys(testing.design or DESIGNS[:1])]
    )
    folds: dict[str, Any] = {"test_runs": testing.test_runs, "repeats": testing.repeats}
    with progress("Decoding", None):
        found = [evaluate(subjects, classifier, design=design, **folds) for design in designs]
        model = train(subjects, classifier)
    summary = _summary(found, model) | {"classifier": testing.classifier, "method": recipe.method}
    summary |= {"n_trials": n_trials, "n_channels": stream.n_channels}
    _show(found, summary)

    if output.out:
        inputs = [spec_name(path) for path in files.data]
        attrs = {"inputs": inputs, "summary": summary, layout.NOTES: notes}
        saved = Classifier.of(model, stream, recipe)
        save_classifier(
            saved, output.out, evaluations=found, attrs=attrs, overwrite=output.overwrite
        )
        say(f"Saved {output.out}")
    if testing.maps:
        maps = _maps(found)
        if testing.selective:
            selective = selective_maps(subjects, found[0], classifier, **folds)
            maps |= {f"selective_{label}": values for label, values in selective.items()}
        write_maps(testing.maps, stream, maps, overwrite=output.overwrite)
        say(f"Saved {len(maps)} map{'s' * (len(maps) > 1)} in {testing.maps}")
    if output.json:
        print_json(summary | {"notes": notes})
    return Findings(Scoreboard.held_out(found[0]), found, notes)


def _check_maps(stream: Stream, testing: Testing, output: Output) -> None:
    if testing.selective and not testing.maps:
        raise ValueError("`selective` needs a folder for its maps. Give `maps`.")
    if testing.maps:
        check_maps(testing.maps, stream, output.overwrite)
        if testing.classifier not in ("rfe", "plda"):
            raise ValueError(
                f"`maps` shows selected voxels, and {testing.classifier} selects none."
            )


def _chosen(subjects: Mapping[str, Trials], labels: Sequence[str]) -> dict[str, Trials]:
    present = sorted({str(label) for trials in subjects.values() for label in trials.labels})
    if unknown := [label for label in labels if label not in present]:
        raise ValueError(f"No trial has the label {listed(unknown)}. They have {listed(present)}.")
    if len(set(labels or present)) < 2:
        raise ValueError(f"Two classes or more are needed, not just {listed(labels or present)}.")
    chosen = {name: trials.only(labels or present) for name, trials in subjects.items()}
    if empty := [name for name, trials in chosen.items() if not len(trials)]:
        raise ValueError(f"{listed(empty)} has no trial of {listed(labels or present)}.")
    return chosen


def _summary(found: Sequence[Evaluation], model: LinearClassifier) -> dict[str, Any]:
    """The first design's figures, and then those of all."""
    between = [(a.design, b.design, a.against(b)) for a, b in combinations(found, 2)]
    return {
        "classes": found[0].classes,
        "chance": found[0].chance,
        **found[0].summary(),
        "shift": getattr(model, "shift_", None),
        "designs": {each.design: each.summary() for each in found},
        "between": [{"designs": [a, b], "p": None if np.isnan(p) else p} for a, b, p in between],
    }


def _maps(found: Sequence[Evaluation]) -> dict[str, Array]:
    own = {each.design: discriminative_map(each) for each in found}
    maps = {f"discriminative_{design}": values for design, values in own.items()}
    first, *others = own
    return maps | {f"conjunction_{first}_{b}": conjunction_map(own[first], own[b]) for b in others}


def _show(found: Sequence[Evaluation], summary: Mapping[str, Any]) -> None:
    if summary["shift"]:
        say(f"The classes differ most with the HRF moved by {summary['shift']:+g} s.")
    table = Table("Design", "Tested", "Accuracy", "SD", "Folds", "p", box=None)
    for each in found:
        rows: list[tuple[str | None, Array]] = [(None, each.accuracies)]
        if each.design == "within" and len(each.by_subject()) > 1:
            rows += each.by_subject().items()
        for name, own in rows:
            accuracy, p = own.mean() if name else each.accuracy, each.against_chance(name)
            cells = [each.design, name or "all", f"{accuracy:.1%}", f"{own.std():.1%}", len(own)]
            table.add_row(*map(plain, [*cells, f"{p:.2g}"]))
    console().print(table)
    say(f"Balanced accuracy on held-out data; chance is {found[0].chance:.1%}.")
    for pair in summary["between"]:
        if pair["p"] is not None:
            say(f"{' against '.join(pair['designs'])}: p = {pair['p']:.2g}")
    show_confusion(found[0].classes, found[0].confusion)
