"""The settings of `categories` and `words`."""

from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Literal

from ...engine.choices import Picture, ResponseChoices
from ...engine.settings import (
    COUNT,
    WHOLE,
    Band,
    Count,
    Flag,
    Kind,
    NotNegative,
    Number,
    Positive,
    Settings,
    Texts,
    Whole,
    one_of,
    several,
)
from ..settings import Inputs, Output
from ..values import Encoding, Place, Recordings

_METHODS = one_of("glm", "conditions", "average", "volumes", "epochs")
_DESIGNS = several(one_of("within", "across", "average-items", "average-subjects", "all"))
_VOXELS = Kind(
    "auto, all or a whole number above 0",
    lambda value: value if value in ("auto", "all") else COUNT.convert(value),
    int | Literal["auto", "all"],
)


class Estimation(ResponseChoices, title="Trials"):
    """How a trial's response is made.

    Attributes:
        mask: An image of the voxels to use, or ATLAS:3,7 for some of its regions.
        method: For fMRI: glm (a beta per trial, the default), conditions (per class and run),
            average or volumes. For MEG and EEG: epochs (the default) or average.
        tmin: The window's start after the onset, by default 0 s for epochs and 4 s for volumes.
        tmax: Its end: 0.6 s after the onset for epochs, 4 s after the event's end for volumes.
        hrf: By default spm.
        shift: Seconds by which the HRF is later. By default each training set chooses among
            -6, -4, -2, 0 and 2.
        high_pass: The limit in Hz of the GLM's cosines, by default 1/128.
        acquisition: For sparse scanning, the seconds that a volume takes.
        band: The pass band in Hz of epochs, where 0 leaves a side open. By default 0.5 to 30.
    """

    mask: Picture = None
    method: Annotated[str | None, _METHODS] = None
    tmin: Number = None
    tmax: Number = None
    hrf: Annotated[str | None, one_of("spm", "glover")] = None
    shift: Number = None
    high_pass: NotNegative = None
    acquisition: Positive = None
    band: Band = None


class Testing(Settings, title="Test"):
    """What is trained, and how it is tested.

    Attributes:
        subject: Each response's subject. By default the sub-NAME in its path, if there is one.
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

    subject: Texts = ()
    labels: Texts = ()
    classifier: Annotated[str, one_of("rfe", "svm", "crammer-singer", "plda")] = "rfe"
    design: Annotated[Sequence[str], _DESIGNS] = ()
    test_runs: Annotated[int, COUNT] = 1
    repeats: Count = None
    maps: Place = None
    selective: Flag = False


class CategorySettings(Output, Testing, Estimation, Inputs):
    """Those of `categories`."""


class WordSettings(Output, title="Words"):
    """Those of `words`.

    Attributes:
        subjects: For each, a .mat file of the 60-noun study or an .npz of `X` and `words`. In
            Python, also `WordTrials`.
        embeddings: PATH, or PATH:KEY in an .npz. Several are compared on their common words.
        mix: Also score a mixture, such as glove+verbs. Embeddings are named by key or by file.
        direction: encode predicts patterns from words, and decode words from patterns.
        model: Ridge in closed form, or a tanh network with drop-connect.
        voxels: How many stable voxels each fold keeps; auto is 500 where words were repeated.
        permutations: Shuffles of the words for the p-value: 999 for ridge, none for the network.
        seed: Of the shuffles.
        encoding: The encoding of text that is not UTF-8, such as cp1252 or utf-16.
        out: Write an HTML report or, to a .zarr, one subject's decoder for the best embedding.
        overwrite: Replace a file at `out`.
    """

    subjects: Recordings = field(default=(), kw_only=False)
    embeddings: Recordings = field(default=(), kw_only=False)
    mix: Texts = ()
    direction: Annotated[Literal["encode", "decode"], one_of("encode", "decode")] = "encode"
    model: Annotated[Literal["ridge", "network"], one_of("ridge", "network")] = "ridge"
    voxels: Annotated[int | Literal["auto", "all"], _VOXELS] = "auto"
    permutations: Annotated[int | None, WHOLE] = None
    seed: Whole = 0
    encoding: Encoding = None
