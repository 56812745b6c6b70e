"""Reading a study of single words, and showing and saving what it found."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from ...engine.streams import listed
from ...engine.words.comparison import Comparison
from ...engine.words.decoder import WordDecoder
from ...engine.words.stability import VoxelCount
from ...engine.words.trials import WordTrials
from ...engine.words.vectors import mix_embeddings
from ...sinks.store.categories import save_word_decoder
from ...sinks.terminal import console, plain, say
from ...sinks.words import overlap_rows, score_rows
from ...sources.datasets.nouns import read_word_trials
from ...sources.opening import split_spec
from ...sources.words.embeddings import read_embeddings


def save_decoder(
    vectors: dict[str, Any],
    trials: WordTrials,
    n_voxels: VoxelCount,
    out: Path,
    overwrite: bool,
) -> None:
    rows, repeats = np.nonzero(~np.isnan(trials.patterns[..., 0]))
    decoder = WordDecoder(vectors, n_voxels=n_voxels)
    decoder.fit(trials.patterns[rows, repeats], [trials.words[row] for row in rows])
    save_word_decoder(decoder, out, coordinates=trials.coordinates, overwrite=overwrite)


def read_word_study(
    files: Sequence[Path],
    embeddings: Sequence[str],
    mixtures: Sequence[str] = (),
    encoding: str | None = None,
) -> tuple[dict[str, dict[str, Any]], dict[str, WordTrials]]:
    """The embeddings, mixtures among them, and the subjects, each by name."""
    if not files:
        raise ValueError("Name at least one subject's .mat or .npz file.")
    subjects = {name: read_word_trials(file) for name, file in _named(files).items()}
    shown = list(dict.fromkeys(word for own in subjects.values() for word in own.words))
    with warnings.catch_warnings(record=True) as notes:
        vectors = {
            name: read_embeddings(spec, shown, encoding=encoding)
            for name, spec in _named(embeddings).items()
        }
    for note in notes:
        say(note.message)
    for mixture in mixtures:
        if not set(parts := mixture.split("+")) <= set(vectors):
            raise ValueError(f"`mix={mixture}` must join some of {listed(list(vectors))} with +.")
        vectors[mixture] = mix_embeddings([vectors[part] for part in parts], shown)
    return vectors, subjects


def _named(specs: Sequence[Path | str]) -> dict[str, Path | str]:
    """Each by its key or its file's name; those that would share a name keep their whole path."""
    names = [key or path.stem for path, key in map(split_spec, specs)]
    return {n if names.count(n) == 1 else str(s): s for n, s in zip(names, specs, strict=True)}


def show_comparison(comparison: Comparison, model: str) -> None:
    """Print the scores and the overlaps."""
    terminal, own = console(stderr=False), next(iter(comparison.outcomes.values()))
    voxels = " or ".join(dict.fromkeys(f"{each.pairs.n_voxels:,}" for each in own.values()))
    terminal.print(
        f"{comparison.direction.title()} by {model}: {len(comparison.words)} words, "
        f"{voxels} voxels per fold. Chance is 0.5."
    )
    for headings, *rows in (score_rows(comparison), overlap_rows(comparison)):
        table = Table(*headings, box=None)
        for row in rows:
            table.add_row(*map(plain, row))
        if rows:
            terminal.print(table, "")
