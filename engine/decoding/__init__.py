"""Decoding categories: responses to trials, linear classifiers, their evaluation and maps."""

import sys

from . import baselines
from .baselines import LinearSVM, PenalizedLDA, named_classifier
from .classifier import Classifier
from .defaults import default_recipe
from .designs import evaluate, train
from .evaluation import Evaluation
from .maps import clusters, conjunction_map, discriminative_map, selective_maps
from .responses import TrialRecipe
from .svm import SVMRFE, OnlineSVM
from .timing import BestShift
from .trials import Trials

sys.modules[f"{__name__}.rivals"] = baselines  # its name in the examples of release 0.1.0

__all__ = [
    "SVMRFE",
    "BestShift",
    "Classifier",
    "Evaluation",
    "LinearSVM",
    "OnlineSVM",
    "PenalizedLDA",
    "TrialRecipe",
    "Trials",
    "clusters",
    "conjunction_map",
    "default_recipe",
    "discriminative_map",
    "evaluate",
    "named_classifier",
    "selective_maps",
    "train",
]
