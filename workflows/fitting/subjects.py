"""Which files are whose: a BIDS folder, a CND folder, or names with {subject} and {run}."""

import glob
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...engine.streams import listed
from ...sources.datasets.bids import BidsRun, find_runs, is_bids
from ..settings import Analysis, Inputs, Study

SUBJECT, RUN = "{subject}", "{run}"
_BLANKS = re.compile(r"(\{subject\}|\{run\})")


@dataclass(frozen=True)
class Subject:
    """One model's recordings. Nothing is opened until `inputs` is called.

    Attributes:
        label: What stands for {subject}; empty if the files name no subject.
        given: The options as they were typed, except for the responses.
        runs: What stands for {run} in each response.
        bids: The responses' companions, if they are from a BIDS folder.
    """

    label: str
    given: Inputs
    runs: Sequence[str] = ()
    bids: Sequence[BidsRun] = ()

    @property
    def name(self) -> str:
        return self.label if self.label.lower().startswith("sub") else f"sub-{self.label}"

    def inputs(self) -> Inputs:
        given = self.given
        stimulus, confounds = self._each(given.stimulus), self._each(given.confounds)
        if self.bids and not stimulus:
            own = (r.events or r.response if given.sounds else r.stimulus for r in self.bids)
            stimulus = [*map(str, own)]
        if self.bids and given.confound_columns and not confounds:
            if lacking := [run.response.name for run in self.bids if not run.confounds]:
                raise ValueError(f"{listed(lacking)} has no confounds table. Give `confounds`.")
            confounds = [str(run.confounds) for run in self.bids]
        sounds = self._path(given.sounds)
        return replace(given, stimulus=stimulus, confounds=confounds, sounds=sounds)

    def analysis(self, given: Analysis) -> Analysis:
        scan, output = given.scan, given.output
        images = {key: self._path(getattr(scan, key)) for key in ("mask", "atlas", "template")}
        scan = replace(scan, **images)
        paths = {key: self._path(getattr(output, key)) for key in ("out", "maps", "cleaned")}
        output = replace(output, **paths)
        return replace(given, scan=scan, output=output)

    def _each(self, specs: Sequence[str]) -> list[str]:
        if len(specs) == 1 and RUN in specs[0] and self.runs:
            specs = [specs[0].replace(RUN, run) for run in self.runs]
        return [spec.replace(SUBJECT, self.label) if self.label else spec for spec in specs]

    def _path(self, path: Path | None) -> Path | None:
        return Path(str(path).replace(SUBJECT, self.label)) if path and self.label else path


def find_subjects(inputs: Inputs, study: Study) -> list[Subject]:
    """The chosen subjects. Plain files are one subject without a label."""
    folder = Path(inputs.response[0]).expanduser() if len(inputs.response) == 1 else None
    if folder and is_bids(folder):
        return _bids_subjects(folder, inputs, study)
    for option in ("task", "session", "entity"):
        if getattr(study, option):
            raise ValueError(f"`{option}` is for a BIDS folder. Name one with `response`.")
    homes = [folder, folder / "dataCND"] if folder else []
    if home := next((home for home in homes if any(home.glob("dataSub*.mat"))), None):
        return _chosen(_cnd_subjects(home, inputs), study.subject)
    if any(map(_BLANKS.search, inputs.response)):
        return _chosen(_pattern_subjects(inputs), study.subject)
    if study.subject:
        raise ValueError(f"`subject` needs a BIDS or CND folder, or {SUBJECT} in `response`.")
    return [Subject("", inputs)]


def _bids_subjects(root: Path, inputs: Inputs, study: Study) -> list[Subject]:
    found = find_runs(
        root,
        subjects=study.subject,
        tasks=study.task,
        sessions=study.session,
        entities=study.entity,
    )
    return [
        Subject(
            label,
            replace(inputs, response=[str(run.response) for run in runs]),
            [run.entities.get("run", "") for run in runs],
            runs,
        )
        for label, runs in found.items()
    ]


def _cnd_subjects(folder: Path, inputs: Inputs) -> list[Subject]:
    """A subject's own dataStim file goes before the common one."""
    subjects = []
    for path in _in_order(map(str, folder.glob("dataSub*.mat"))):
        label = Path(path).stem.removeprefix("dataSub")
        own = folder / f"dataStim{label}.mat"
        stimulus = inputs.stimulus or [str(own if own.exists() else folder / "dataStim.mat")]
        subjects.append(Subject(label, replace(inputs, response=[path], stimulus=stimulus)))
    return subjects


def _pattern_subjects(inputs: Inputs) -> list[Subject]:
    patterns = [str(Path(spec).expanduser()) for spec in inputs.response]
    if len({SUBJECT in pattern for pattern in patterns}) > 1:
        raise ValueError(f"Every `response` needs {SUBJECT}, or subjects would share a recording.")
    if len(patterns) > 1 and any(RUN in pattern for pattern in patterns):
        raise ValueError(f"With {RUN}, give `response` once.")
    found: dict[str, list[str]] = {}
    for blanks in (blanks for pattern in patterns for blanks in _matches(pattern)):
        runs = found.setdefault(blanks.get("subject", ""), [])
        runs += [blanks["run"]] if "run" in blanks else []
    if not found:
        raise ValueError(f"No file is named like {listed(inputs.response)}.")
    subjects = []
    for label, runs in found.items():
        response = Subject(label, inputs, runs)._each(patterns)
        subjects.append(Subject(label, replace(inputs, response=response), runs))
    # A name such as {subject}.npy also fits the stimuli beside the recordings.
    heard = {
        s.label: {*map(Path, s.inputs().stimulus)} - {*map(Path, s.given.response)}
        for s in subjects
    }
    stimuli = {path.absolute() for paths in heard.values() for path in paths}
    return [s for s in subjects if Path(s.given.response[0]).absolute() not in stimuli]


def _matches(pattern: str) -> list[dict[str, str]]:
    """What fills the blanks of PATH or PATH:STREAM, for each file that fits."""
    parts = _BLANKS.split(pattern)
    wild, exact = "", ""
    for i, part in enumerate(parts):
        if i % 2:
            name = part.strip("{}")
            wild += "*"
            exact += f"(?P={name})" if part in parts[:i] else f"(?P<{name}>.+?)"
        else:
            wild, exact = wild + glob.escape(part), exact + re.escape(part)
    root = Path(Path(wild).anchor)
    files = root.glob(str(Path(re.sub(r"\*+", "*", wild)).relative_to(root)))
    paths = _in_order(str(file) for file in files if not file.name.startswith("."))
    if not paths and ":" in parts[-1]:
        return _matches(pattern.rpartition(":")[0])
    return [match.groupdict() for path in paths if (match := re.fullmatch(exact, path))]


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(12), name))


def _chosen(subjects: list[Subject], labels: Sequence[str]) -> list[Subject]:
    known = {key for subject in subjects for key in (subject.label, subject.name)}
    if unknown := [label for label in labels if label not in known]:
        raise ValueError(
            f"There is no subject {listed(unknown)}. Give `subject` any of "
            f"{listed([subject.label for subject in subjects], 30)}."
        )
    return [s for s in subjects if not labels or {s.label, s.name} & {*labels}]
