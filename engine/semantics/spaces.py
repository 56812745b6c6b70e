"""Spaces between the linguistic and the visual. Each is (n_words, n_dimensions)."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit, logit

from ..features.words import find_word
from ..models.solvers.basis import reciprocal
from ..streams import Array

BIASES = (-10.0, -1.0, 0.0, 1.0, 10.0)
# Scores of exactly 0 or 1 have infinite logits, which no bias could move.
_MARGIN = 1e-3
_ROWS = 1024


def unit_rows(vectors: Array) -> Array:
    return vectors * reciprocal(np.linalg.norm(vectors, axis=1))[:, None]


def z_rows(vectors: Array) -> Array:
    return unit_rows(vectors - vectors.mean(axis=1, keepdims=True)) * np.sqrt(vectors.shape[1])


def check_words(**arrays: Array | Sequence[str]) -> None:
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"Each needs one row for each word, in the same order, but {lengths}.")


def concreteness_scores(
    words: Sequence[str], linguistic: Array, ratings: Mapping[str, float], *, n_neighbours: int = 15
) -> Array:
    """From 0 to 1: the larger of a word's own score and the mean of its nearest rated neighbours.

    Args:
        words, linguistic: The vocabulary, and its vectors, whose cosines say what is near.
        ratings: From 1 to 5. A word's own score is ((rating - 1) / 4)², or 0 without a rating.
        n_neighbours: How many to average.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import concreteness_scores
        >>> words, ratings = ["pug", "dog", "hope", "idea"], {"dog": 5, "hope": 1, "idea": 3}
        >>> concreteness_scores(words, np.eye(2)[[0, 0, 1, 1]], ratings, n_neighbours=1).tolist()
        [1.0, 1.0, 0.25, 0.25]
    """
    check_words(words=words, linguistic=linguistic)
    own = np.array([ratings.get(find_word(word, ratings) or "", np.nan) for word in words])
    rated = np.flatnonzero(~np.isnan(own))
    if not 0 < n_neighbours < len(rated):
        raise ValueError(f"{len(rated)} words have a rating; n_neighbours must be fewer than that.")
    if (low := own[rated].min()) < 1 or own[rated].max() > 5:
        raise ValueError(f"The ratings span {low:g} to {own[rated].max():g}. Rescale them to 1..5.")
    own, units = np.nan_to_num((own - 1) / 4) ** 2, unit_rows(linguistic)
    scores = own.copy()
    for rows in np.split(np.arange(len(words)), range(_ROWS, len(words), _ROWS)):
        distance = np.where(rows[:, None] == rated, np.inf, -units[rows] @ units[rated].T)
        nearest = rated[np.argpartition(distance, n_neighbours - 1)[:, :n_neighbours]]
        scores[rows] = np.maximum(own[rows], own[nearest].mean(axis=1))
    return scores


def modality_weights(concreteness: Array, bias: float, *, cutoff: float = 0.0) -> Array:
    """Each word's visual share, σ(σ⁻¹(c) + bias).

    Args:
        concreteness: c, (n_words,) from 0 to 1.
        bias: Above 0 it makes all words more visual, and below 0 more linguistic.
        cutoff: Words whose c is below it get 0.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import modality_weights
        >>> modality_weights(np.array([0.1, 0.5]), bias=1).round(2).tolist()
        [0.23, 0.73]
    """
    if not np.all((concreteness >= 0) & (concreteness <= 1)):
        raise ValueError("Concreteness must lie from 0 to 1, as `concreteness_scores` gives it.")
    weights = expit(logit(np.clip(concreteness, _MARGIN, 1 - _MARGIN)) + bias)
    return np.where(concreteness < cutoff, 0, weights)


def semantic_space(visual: Array, linguistic: Array, weights: Array) -> Array:
    """The two unit vectors of each word side by side, scaled by √weight and √(1 - weight).

    Args:
        visual, linguistic: Each (n_words, n_dimensions).
        weights: (n_words,) each word's visual share.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import semantic_space
        >>> semantic_space(np.array([[5.0]]), np.array([[0.0, 2.0]]), np.array([0.36])).round(2)
        array([[0.6, 0. , 0.8]])
    """
    check_words(visual=visual, linguistic=linguistic, weights=weights)
    if not np.all((weights >= 0) & (weights <= 1)):
        raise ValueError("The weights must lie from 0 to 1, as `modality_weights` gives them.")
    share = weights[:, None]
    return np.hstack([unit_rows(visual) * share**0.5, unit_rows(linguistic) * (1 - share) ** 0.5])


def spectrum(
    visual: Array, linguistic: Array, concreteness: Array, biases: Sequence[float] = BIASES
) -> dict[float, Array]:
    """A semantic space for each bias, from linguistic to visual.

    Args:
        visual, linguistic: Each (n_words, n_dimensions).
        concreteness, biases: What `modality_weights` turns into each word's visual share.

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import spectrum
        >>> spaces = spectrum(np.ones((1, 1)), np.ones((1, 1)), np.array([0.5]), biases=[-10, 10])
        >>> {bias: space.round(1).tolist() for bias, space in spaces.items()}
        {-10: [[0.0, 1.0]], 10: [[1.0, 0.0]]}
    """
    weights = {bias: modality_weights(concreteness, bias) for bias in biases}
    return {bias: semantic_space(visual, linguistic, w) for bias, w in weights.items()}


def modality_alignment(visual: Array, linguistic: Array) -> Array:
    """For each word, r between its visual and its linguistic similarities to the other words.

    Args:
        visual, linguistic: Each (n_words, n_dimensions).

    Example:
        >>> import numpy as np
        >>> from neurill.engine.semantics import modality_alignment
        >>> visual = np.random.default_rng(0).normal(size=(4, 3))
        >>> modality_alignment(visual, visual[:, ::-1]).round(2).tolist()  # the same similarities
        [1.0, 1.0, 1.0, 1.0]
    """
    check_words(visual=visual, linguistic=linguistic)
    units, n = (unit_rows(visual), unit_rows(linguistic)), len(visual)
    alignment = np.empty(n)
    for rows in np.split(np.arange(n), range(_ROWS, n, _ROWS)):
        others = rows[:, None] != np.arange(n)
        a, b = (z_rows((u[rows] @ u.T)[others].reshape(len(rows), -1)) for u in units)
        alignment[rows] = (a * b).mean(axis=1)
    return alignment


def principal_view(space: Array, n_components: int = 2) -> tuple[Array, Array]:
    """Each word's place on the first principal components, and their shares of the variance.

    Args:
        space: (n_words, n_dimensions).
        n_components: How many to give.

    Example:
        >>> from neurill.engine.semantics import principal_view
        >>> places, shares = principal_view([[3, 0], [-3, 0], [0, 1], [0, -1]])
        >>> places.shape, shares.round(2).tolist()
        ((4, 2), [0.9, 0.1])
    """
    from sklearn.decomposition import PCA

    pca = PCA(n_components, svd_solver="full")
    return pca.fit_transform(space), pca.explained_variance_ratio_
