"""Reading saved decoders of trials, and what they found."""

from pathlib import Path
from typing import Any

import numpy as np

from ...engine import layout
from ...engine.decoding.classifier import Classifier
from ...engine.decoding.evaluation import Evaluation
from ...engine.decoding.scoreboard import Findings, Scoreboard
from ...engine.streams import Array
from ...engine.words.decoder import WordDecoder
from ..base import reading
from .reading import open_store
from .results import read_arrays


def load_classifier(path: Path | str) -> Classifier:
    """The classifier in a store that `neurill categories` or `save_classifier` wrote."""
    group: Any = open_store(path).get(layout.CLASSIFIER)
    if group is None or not group.attrs:
        raise ValueError(f"{path} holds no classifier. Make one with `neurill categories --out`.")
    with reading(path, "a classifier"):
        return Classifier.from_stored(group.attrs, read_arrays(group))


def load_evaluations(path: Path | str) -> dict[str, Evaluation]:
    """The held-out scores in a store, by design."""
    parent: Any = open_store(path).get(layout.EVALUATIONS)
    with reading(path, "held-out class scores"):
        groups = {} if parent is None else dict(parent.groups())
        return {
            n: Evaluation.from_stored(groups[n].attrs, read_arrays(groups[n]))
            for n in sorted(groups)
        }


def load_findings(path: Path | str) -> Findings:
    """A session's decoded trials, or the held-out ones of a study's first design."""
    root: Any = open_store(path)
    notes, evaluations = root.attrs.get(layout.NOTES, []), load_evaluations(path)
    order = root.attrs.get("summary", {}).get("designs", evaluations)
    if designs := [evaluations[name] for name in order]:
        return Findings(Scoreboard.held_out(designs[0]), designs, notes)
    if (
        (group := root.get(layout.SCOREBOARD)) is None
        or not group.attrs.get("classes")
        or not group["times"].size
    ):
        raise ValueError(f"{path} holds no decoded trials. `neurill replay --out` saves some.")
    with reading(path, "decoded trials"):
        return Findings(Scoreboard.from_stored(group.attrs, read_arrays(group)), notes=notes)


def load_word_decoder(path: Path | str) -> tuple[WordDecoder, Array | None]:
    """The decoder that `neurill words` saved, and its voxels' places if they are known."""
    group: Any = open_store(path).get(layout.WORD_DECODER)
    if group is None or not group.attrs:
        raise ValueError(f"{path} holds no word decoder. Make one with `neurill words --out`.")
    with reading(path, "a word decoder"):
        arrays = read_arrays(group) | {key: np.array(texts) for key, texts in group.attrs.items()}
        return WordDecoder.from_arrays(arrays), arrays.get("coordinates")
