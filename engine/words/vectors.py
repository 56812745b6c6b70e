"""Word vectors as the rows of a matrix, and mixtures of embeddings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..streams import Array, finite_rows, listed

Embedding = Mapping[str, Any]


def stacked_vectors(embeddings: Any, words: Sequence[str]) -> Array:
    """(n_words, n_dimensions) from a mapping, or from a matrix with a row for each word.

    Sparse vectors lose the dimensions that none of these words uses, which changes no result.
    """
    if isinstance(embeddings, Mapping):
        embeddings = _look_up(embeddings, words)
    if sparse.issparse(embeddings):
        rows: Any = sparse.csr_array(embeddings)
        used, columns = np.unique(rows.indices, return_inverse=True)
        shape = (rows.shape[0], len(used))
        embeddings = sparse.csr_array((rows.data, columns, rows.indptr), shape=shape).toarray()
    matrix, n = np.asarray(embeddings, float), len(words)
    if matrix.ndim != 2 or len(matrix) != n:
        raise ValueError(
            f"The embeddings have shape {matrix.shape}, but the responses are to {n} words. Give "
            f"({n}, n_dimensions), or a mapping from words to vectors."
        )
    if bad := [words[i] for i in np.flatnonzero(~finite_rows(matrix)).tolist()]:
        raise ValueError(
            f"The vectors of {listed(bad)} hold NaN or infinity. Fill them in, or leave out those "
            "dimensions or those words."
        )
    return matrix


def _look_up(embedding: Embedding, words: Sequence[str]) -> Any:
    if missing := [word for word in words if word not in embedding]:
        raise ValueError(
            f"There is no vector for {listed(missing)}. Name the responses' rows with `words`, "
            "and keep to words that the embedding has."
        )
    rows = [embedding[word] for word in words]
    if odd := [w for w, row in zip(words, rows, strict=True) if np.shape(row) != np.shape(rows[0])]:
        raise ValueError(f"The vectors of {listed(odd)} must be as long as that of {words[0]!r}.")
    if sparse.issparse(rows[0]):
        return sparse.vstack([row.reshape(1, -1) for row in rows])
    return np.vstack(rows)


def unit(rows: Array) -> Array:
    """Vectors along the last axis at length 1; one of zeros stays as it is."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def mix_embeddings(
    embeddings: Sequence[Embedding], words: Sequence[str], *, weights: Sequence[float] | None = None
) -> dict[str, Array]:
    """Join several embeddings end to end.

    Each word's vectors are first brought to length 1, so that no embedding prevails through its
    units and no word's vector depends on another's.

    Args:
        embeddings: Each maps words to vectors.
        words: Those that an embedding lacks are left out.
        weights: One for each embedding, which multiplies its unit vectors; by default 1.

    Example:
        >>> from neurill.engine import mix_embeddings
        >>> mix_embeddings([{"dog": [3, 4], "car": [1, 0]}, {"dog": [7]}], ["dog", "car"])
        {'dog': array([0.6, 0.8, 1. ])}
    """
    shared = [word for word in words if all(word in own for own in embeddings)]
    weights = [1.0] * len(embeddings) if weights is None else weights
    if not shared or len(weights) != len(embeddings):
        raise ValueError(
            f"{len(embeddings)} embeddings with {len(weights)} weights share {len(shared)} of the "
            "words. A mixture needs common words, and one weight for each embedding."
        )
    parts = [
        w * unit(stacked_vectors(own, shared)) for own, w in zip(embeddings, weights, strict=True)
    ]
    return dict(zip(shared, np.hstack(parts), strict=True))
