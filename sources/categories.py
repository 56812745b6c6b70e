"""Reading a saved classifier and its evaluations."""

from pathlib import Path
from typing import Any

from ..engine.decoding.classifier import CLASSIFIER, EVALUATIONS, Classifier
from ..engine.decoding.evaluation import Evaluation
from ..engine.streams import Array
from .base import reading
from .results import _whole
from .store import open_store


def load_classifier(path: Path | str) -> Classifier:
    """The classifier in a store that `neurill categories` or `save_classifier` wrote."""
    group: Any = open_store(path).get(CLASSIFIER)
    if group is None or not group.attrs:
        raise ValueError(f"{path} holds no classifier. Make one with `neurill categories --out`.")
    with reading(path, "a classifier"):
        return Classifier.from_stored(group.attrs, _arrays(group))


def load_evaluations(path: Path | str) -> dict[str, Evaluation]:
    """The held-out scores in a store, by design."""
    parent: Any = open_store(path).get(EVALUATIONS)
    with reading(path, "held-out class scores"):
        groups = {} if parent is None else dict(parent.groups())
        return {
            n: Evaluation.from_stored(groups[n].attrs, _arrays(groups[n])) for n in sorted(groups)
        }


def _arrays(group: Any) -> dict[str, Array]:
    return {name: _whole(array) for name, array in group.arrays()}
