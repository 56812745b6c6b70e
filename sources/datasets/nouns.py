"""Brain patterns of single words: the .mat files of the 60-noun study, and NumPy archives."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...engine.streams import Array, listed
from ...engine.words.trials import WordTrials
from ..base import existing, reading
from ..formats.arrays import RESPONSE_NAMES, open_npz
from ..formats.matlab import check_mat
from ..opening import is_path

_PATTERN_NAMES = ("x", "patterns", "responses", *RESPONSE_NAMES)


def read_word_trials(path: Path | str | WordTrials) -> WordTrials:
    """Read one subject.

    A .mat file has the layout of Mitchell et al. (2008): `data`, a cell with each trial's voxels,
    `info` with each trial's `word` and `cond`, and `meta.colToCoord`.

    An .npz file has the patterns `X` and their `words`: a word for each row, or each word once
    with a `word_index` for each row, counted from 0. `X` may be (n_words, n_repeats, n_voxels).
    `category`, beside `words`, and `coordinates`, (n_voxels, 3), are optional.

    Args:
        path: Either file, or `WordTrials`, which are returned as they are.

    Example:
        >>> import numpy as np
        >>> from neurill.sources import read_word_trials
        >>> np.savez("P1.npz", X=np.ones((4, 10)), words=["cat", "dog", "cat", "dog"])
        >>> read_word_trials("P1.npz").patterns.shape
        (2, 2, 10)
    """
    if isinstance(path, WordTrials):
        return path
    if not is_path(path):
        raise ValueError(f"Patterns of words are a path or WordTrials, not {type(path).__name__}.")
    path = existing(path)
    if (read := {".mat": _read_mat, ".npz": _read_npz}.get(path.suffix.lower())) is None:
        raise ValueError(f"{path} must be a .mat or an .npz file of patterns and their words.")
    with reading(path, "patterns of words"):
        return read(path)


def _read_mat(path: Path) -> WordTrials:
    from scipy.io import loadmat

    check_mat(path)
    content = loadmat(path, simplify_cells=True)
    if missing := [name for name in ("data", "info") if name not in content]:
        raise ValueError(f"it has no variable {listed(missing)}")
    info, patterns = content["info"], np.vstack(list(content["data"]))
    labels = [str(trial["word"]) for trial in info]
    # Words are listed by category, as in the study's figures, and repeats by epoch.
    ranked = sorted(info, key=lambda own: (own.get("cond_number", 0), own.get("word_number", 0)))
    trials = WordTrials.from_trials(patterns, labels, words=[own["word"] for own in ranked])
    categories = {str(trial["word"]): str(trial["cond"]) for trial in info if "cond" in trial}
    places = content.get("meta", {}).get("colToCoord")
    return _described(trials, categories, None if places is None else places.astype(int) - 1)


def _read_npz(path: Path) -> WordTrials:
    with open_npz(path) as archive:
        keys = {name.lower(): name for name in archive}
        name = next((name for name in _PATTERN_NAMES if name in keys), None)
        if name is None or "words" not in keys:
            raise ValueError(f"it has {listed(list(archive))}, and needs 'X' and 'words'")
        patterns, words = archive[keys[name]], archive[keys["words"]].astype(str).ravel().tolist()
        index, category, places = (
            archive[keys[key]] if key in keys else None
            for key in ("word_index", "category", "coordinates")
        )
    if patterns.ndim == 3:
        trials = WordTrials.of(patterns, words)
    else:
        trials = WordTrials.from_trials(patterns, _labels(words, index), words=words)
    categories = {} if category is None else dict(zip(words, map(str, category), strict=True))
    return _described(trials, categories, places)


def _labels(words: list[str], index: Array | None) -> list[str]:
    if index is None:
        return words
    if not np.isin(index, np.arange(len(words))).all():
        raise ValueError(
            f"word_index runs from {index.min()} to {index.max()}, and must hold whole numbers "
            f"from 0 to {len(words) - 1}"
        )
    return [words[int(i)] for i in index.ravel()]


def _described(trials: WordTrials, categories: dict[str, str], places: Array | None) -> WordTrials:
    if places is not None and places.shape != (wanted := (trials.patterns.shape[2], 3)):
        raise ValueError(f"the voxels' coordinates have shape {places.shape}, not {wanted}")
    named = tuple(categories[word] for word in trials.words) if categories else ()
    return replace(trials, categories=named, coordinates=places)
