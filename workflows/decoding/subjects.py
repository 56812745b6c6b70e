"""Which recordings are whose, in a study whose subjects may also be listed file by file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...engine.streams import listed
from ...sources.opening import is_path, spec_name, split_spec
from ..fitting.subjects import SUBJECT, Subject, by_subject, find_subjects
from .settings import CategorySettings

_LONE = "subject"


def subjects_of(settings: CategorySettings) -> dict[str, CategorySettings]:
    """By name, each subject's own settings. No recording is opened."""
    if not settings.responses:
        raise ValueError("Name the brain recordings with `response`.")
    paths = [spec for spec in settings.responses if isinstance(spec, str)]
    folder = Path(paths[0]).expanduser() if len(paths) == len(settings.responses) == 1 else None
    is_study = folder and folder.is_dir() and not (folder / "zarr.json").exists()
    chooses = is_study or by_subject(settings) or any(SUBJECT in path for path in paths)
    found = find_subjects(settings if chooses else replace(settings, subject=()))
    if found[0].label:
        subjects = {subject.name: _with_events(subject).settings() for subject in found}
    else:
        subjects = _listed(found[0].named(), settings.subject)
    responses = [spec for own in subjects.values() for spec in own.responses]
    counts = Counter(map(_identity, responses))
    if twice := {spec_name(spec) for spec in responses if counts[_identity(spec)] > 1}:
        raise ValueError(f"{listed(sorted(twice))} is given twice, so would both train and test.")
    return subjects


def _identity(spec: Any) -> object:
    if not is_path(spec):
        return id(spec)
    path, stream = split_spec(spec)
    return path.resolve(), stream


def _with_events(subject: Subject[CategorySettings]) -> Subject[CategorySettings]:
    """Where a BIDS folder also holds the sounds that were played, a fit would take those."""
    if not (runs := subject.bids) or subject.given.stimuli:
        return subject
    events = [r.events if r.events and r.stimulus != str(r.response) else r.response for r in runs]
    return replace(subject, given=replace(subject.given, stimulus=events))


def _listed(settings: CategorySettings, names: Sequence[str]) -> dict[str, CategorySettings]:
    """Each response goes to the subject that is named for it, or in its path."""
    responses, n = settings.responses, len(settings.responses)

    def chosen(name: str, values: Any, rows: Sequence[int]) -> Any:
        if len(values) not in (0, 1, n):
            raise ValueError(f"There are {len(values)} of `{name}` for {n} of `response`.")
        return [values[i] for i in rows] if len(values) > 1 else values

    for specs in (*settings.stimuli.values(), settings.confounds):
        if len(specs) == n > 1:  # pyright: ignore[reportArgumentType]
            _check_order(responses, specs)
    names = chosen("subject", names, range(n)) or [_entity("sub", r) or _LONE for r in responses]
    subjects = {}
    for name in dict.fromkeys(names):
        own, rows = settings, [i for i, other in enumerate(names) if other == name]
        if len(rows) < len(names):
            keys = ("response", "stimulus_start", "stimulus_end", "confounds")
            each = {key: chosen(key, getattr(settings, key), rows) for key in keys}
            stimuli = {role: chosen("stimulus", s, rows) for role, s in settings.stimuli.items()}
            own = replace(settings, stimulus=stimuli, **each)
        subjects[name] = Subject("" if name == _LONE else name.removeprefix("sub-"), own).named()
    return subjects


def _entity(key: str, spec: Any) -> str | None:
    """The last part of a path such as sub-01 or run-2."""
    path = spec if isinstance(spec, str) else ""
    return next(reversed(re.findall(rf"(?<![^\W_]){key}-[^\W_]+", path)), None)


def _check_order(responses: Sequence[Any], companions: Any) -> None:
    for pair in zip(responses, companions, strict=True):
        for key in ("sub", "ses", "run"):
            own = [_entity(key, spec_name(spec)) for spec in pair]
            if all(own) and len({re.sub("-0+", "-", str(name)) for name in own}) > 1:
                raise ValueError("{} is paired with {}. Give both in the same order.".format(*pair))
