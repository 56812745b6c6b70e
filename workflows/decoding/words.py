"""`neurill words`: reading patterns of single words, and showing and saving what was found."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from ...engine.streams import listed
from ...engine.words.comparison import Comparison, compare_embeddings
from ...engine.words.decoder import WordDecoder
from ...engine.words.stability import VoxelCount
from ...engine.words.trials import WordTrials
from ...engine.words.vectors import mix_embeddings
from ...sinks.protection import check_store
from ...sinks.report.page import check_report
from ...sinks.store.categories import save_word_decoder
from ...sinks.terminal import console, plain, print_json, progress, say
from ...sinks.words import overlap_rows, score_rows, write_word_report
from ...sources.datasets.nouns import read_word_trials
from ...sources.opening import split_spec
from ...sources.words.embeddings import read_embeddings
from ..compiling import announce_compiling
from .settings import WordSettings

_PERMUTATIONS = 999


def compare_words(settings: WordSettings) -> Comparison:
    out, model, overwrite = settings.out, settings.model, settings.overwrite
    files: Any = settings.subjects
    saves = out is not None and out.suffix == ".zarr"
    if saves and (len(files) > 1 or model != "ridge"):
        raise ValueError(
            f"`out={out}` saves a ridge decoder of one subject. Give one file, no `model`."
        )
    if out is not None:
        (check_store if saves else check_report)(out, overwrite)
    announce_compiling()
    vectors, subjects = read_word_study(files, settings.embeddings, settings.mix, settings.encoding)
    n_voxels = None if settings.voxels == "all" else settings.voxels
    usual = _PERMUTATIONS if model == "ridge" else 0
    with progress("Holding out pairs", None):
        comparison = compare_embeddings(
            vectors,
            subjects,
            direction=settings.direction,
            model=model,
            n_voxels=n_voxels,
            n_permutations=usual if settings.permutations is None else settings.permutations,
            seed=settings.seed,
        )
    for note in comparison.notes:
        say(note)
    if settings.json:
        print_json({"model": model} | comparison.summary())
    else:
        show_comparison(comparison, model)
    if out is not None and saves:
        best = max(comparison.outcomes, key=comparison.accuracy)
        (trials,) = comparison.subjects.values()
        _save_decoder(vectors[best], trials, n_voxels, out, overwrite)
        say(f"Saved the decoder of {best} to {out}")
    elif out is not None:
        write_word_report(comparison, out, overwrite=overwrite)
        say(f"Saved {out}")
    return comparison


def _save_decoder(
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
    embeddings: Any,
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
