"""The command that decodes the category of each trial."""

# ruff: noqa: B008  (the options are frozen, so they can serve as defaults)

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from ..settings import Channels, Files, Output
from ..values import POSITIVE, SEVERAL, Band, NotNegative, Number, Positive, Words

_INPUTS, _TRIALS, _STUDY = (Group.create_ordered(name) for name in ("Inputs", "Trials", "Study"))
Design = Literal["within", "across", "average-items", "average-subjects", "all"]


@Parameter(name="*", show_default=False, group=_INPUTS)
@dataclass(frozen=True, kw_only=True)
class Recordings(Files):
    """What to read.

    Attributes:
        subject: Each response's subject. By default the sub-NAME in its path, if there is one.
        mask: A NIfTI image of the voxels to use, or ATLAS:3,7 for some of its regions.
    """

    subject: Words = field(default_factory=list)
    mask: Path | None = None


@Parameter(name="*", show_default=False, group=_TRIALS)
@dataclass(frozen=True, kw_only=True)
class Estimation(Channels):
    """How a trial's response is made.

    Attributes:
        method: For fMRI: glm (a beta per trial, the default), conditions (per class and run),
            average or volumes. For MEG and EEG: epochs (the default) or average.
        tmin: The window's start after the onset, by default 0 s for epochs and 4 s for volumes.
        tmax: Its end: 0.6 s after the onset for epochs, 4 s after the event's end for volumes.
        hrf: By default spm.
        shift: Seconds by which the HRF is later. By default each training set chooses among
            -6, -4, -2, 0 and 2.
        high_pass: The limit in Hz of the GLM's cosines, by default 1/128.
        acquisition: For sparse scanning, the seconds that a volume takes.
        band: The pass band in Hz of epochs, where 0 leaves a side open. By default 0.5 30.
    """

    method: Literal["glm", "conditions", "average", "volumes", "epochs"] | None = None
    tmin: Number = None
    tmax: Number = None
    hrf: Literal["spm", "glover"] | None = None
    shift: Number = None
    high_pass: NotNegative = None
    acquisition: Positive = None
    band: Band = None


@Parameter(name="*", show_default=False, group=_STUDY)
@dataclass(frozen=True, kw_only=True)
class Testing:
    """What is trained, and how it is tested.

    Attributes:
        labels: The classes. By default every label of the events.
        classifier: rfe (an SVM with recursive feature elimination, the default), svm,
            crammer-singer or plda (penalised LDA).
        design: within holds out runs (the default) and across holds out subjects; average-items
            and average-subjects average first.
        test_runs: How many runs each fold holds out, by default 1.
        repeats: Draw this many folds at random, instead of testing each run once.
        maps: A folder for the discriminative and conjunction maps, and their clusters.
        selective: Also map what is selective for each class, under the first design.
    """

    labels: Words = field(default_factory=list)
    classifier: Literal["rfe", "svm", "crammer-singer", "plda"] = "rfe"
    design: Annotated[list[Design], SEVERAL] = field(default_factory=list)
    test_runs: Annotated[int, POSITIVE] = 1
    repeats: Annotated[int | None, POSITIVE] = None
    maps: Path | None = None
    selective: bool = False


def categories(
    *,
    recordings: Recordings = Recordings(),
    estimation: Estimation = Estimation(),
    testing: Testing = Testing(),
    output: Output = Output(),
) -> None:
    """Decode the category of each trial, with runs or subjects held out."""
    from .categories import run_study

    run_study(recordings, estimation, testing, output)
