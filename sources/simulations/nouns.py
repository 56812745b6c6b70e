"""A simulated study of single words, with a planted answer."""

from dataclasses import dataclass

import numpy as np

from ...engine.streams import Array
from ...engine.words.trials import WordTrials

_ASPECTS = ("usage", "senses")
_N_FACTORS, _PER_CATEGORY, _REGION_SHARE = 8, 5, 0.05


@dataclass(frozen=True, eq=False)
class NounStudy:
    """Two aspects of meaning, each with an embedding and a region of voxels of its own.

    Attributes:
        embeddings: "usage" and "senses", and "unrelated", which knows nothing of the brain.
        regions: For "usage" and "senses", the voxels that respond to it in every subject.
    """

    subjects: dict[str, WordTrials]
    embeddings: dict[str, dict[str, Array]]
    regions: dict[str, Array]


def simulate_nouns(
    *,
    n_words: int = 60,
    n_voxels: int = 2000,
    n_repeats: int = 6,
    n_dimensions: int = 300,
    n_subjects: int = 1,
    noise: float = 3.0,
    seed: int = 0,
) -> NounStudy:
    """Brain patterns of words in categories of five, with embeddings that explain them.

    Args:
        n_words, n_repeats, n_voxels: The shape of each subject's patterns.
        n_dimensions: Of each embedding.
        n_subjects: They share the regions, but not the patterns.
        noise: A trial's SD, where a responsive voxel's signal has 1.
        seed: The same one gives the same data.

    Example:
        >>> from neurill.sources import simulate_nouns
        >>> simulate_nouns(n_words=10, n_voxels=50).subjects["P1"].patterns.shape
        (10, 6, 50)
    """
    random = np.random.default_rng(seed)
    category = np.arange(n_words) // _PER_CATEGORY
    words = tuple(f"word{i + 1}" for i in range(n_words))
    categories = tuple(f"group{i + 1}" for i in category)
    side = int(np.ceil(n_voxels ** (1 / 3)))
    places = np.column_stack(np.unravel_index(np.arange(n_voxels), (side,) * 3))

    def spread(factors: Array, n_columns: int) -> Array:
        return factors @ random.standard_normal((_N_FACTORS, n_columns)) / np.sqrt(_N_FACTORS)

    meanings, embeddings, regions = {}, {}, {}
    for name in (*_ASPECTS, "unrelated"):
        own, shared = random.standard_normal((2, n_words, _N_FACTORS))
        meanings[name] = own if name == "unrelated" else 0.8 * own + 0.6 * shared[category]
        vectors = spread(meanings[name], n_dimensions)
        vectors += 2 * random.standard_normal(vectors.shape)
        embeddings[name] = dict(zip(words, vectors, strict=True))
    for name, centre in zip(_ASPECTS, (0.25, 0.65), strict=True):
        distance = np.linalg.norm(places - centre * side, axis=1)
        regions[name] = np.argsort(distance)[: max(int(_REGION_SHARE * n_voxels), 1)]
    subjects = {}
    for subject in range(n_subjects):
        patterns = noise * random.standard_normal((n_words, n_repeats, n_voxels))
        for name, voxels in regions.items():
            patterns[..., voxels] += spread(meanings[name], len(voxels))[:, None]
        subjects[f"P{subject + 1}"] = WordTrials(words, patterns, categories, places)
    return NounStudy(subjects, embeddings, regions)
