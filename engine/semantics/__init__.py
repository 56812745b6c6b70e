"""Semantic spaces of words, and the statistics that compare them as models of the brain."""

from .comparisons import mixed_effects, paired_comparison
from .cooccurrence import common_words, cooccurrence_counts, cooccurrence_embedding
from .modality import modality_test
from .propagation import propagate
from .resampling import block_test
from .spaces import (
    BIASES,
    concreteness_scores,
    modality_alignment,
    modality_weights,
    principal_view,
    semantic_space,
    spectrum,
)
from .stories import (
    Story,
    concrete_selectivity,
    fit_space,
    grounding_scores,
    leave_one_day_out,
    repeat_correlation,
    story_correlations,
)
from .surface import geodesic_distances, voxels_near

__all__ = [
    "BIASES",
    "Story",
    "block_test",
    "common_words",
    "concrete_selectivity",
    "concreteness_scores",
    "cooccurrence_counts",
    "cooccurrence_embedding",
    "fit_space",
    "geodesic_distances",
    "grounding_scores",
    "leave_one_day_out",
    "mixed_effects",
    "modality_alignment",
    "modality_test",
    "modality_weights",
    "paired_comparison",
    "principal_view",
    "propagate",
    "repeat_correlation",
    "semantic_space",
    "spectrum",
    "story_correlations",
    "voxels_near",
]
