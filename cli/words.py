"""The command that compares word embeddings on brain patterns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ..engine.words.comparison import Comparison
    from ..engine.words.stability import VoxelCount
    from ..engine.words.trials import WordTrials

_PERMUTATIONS = 999


def words(
    *files: Path,
    embeddings: list[str],
    mix: list[str] | None = None,
    direction: Literal["encode", "decode"] = "encode",
    model: Literal["ridge", "network"] = "ridge",
    voxels: int | Literal["auto", "all"] = "auto",
    permutations: int | None = None,
    seed: int = 0,
    json: bool = False,
    out: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Score word embeddings on the brain patterns of single words, two words held out at a time.

    Args:
        files: One per subject: a .mat file of the 60-noun study, or an .npz of `X` and `words`.
        embeddings: PATH, or PATH:KEY in an .npz. Repeat it to compare several on common words.
        mix: Also score a mixture, such as glove+verbs. Embeddings are named by key or by file.
        direction: encode predicts patterns from words, and decode words from patterns.
        model: Ridge in closed form, or a tanh network with drop-connect.
        voxels: How many stable voxels each fold keeps; auto is 500 where words were repeated.
        permutations: Shuffles of the words for the p-value: 999 for ridge, none for the network.
        seed: Of the shuffles.
        json: Print one JSON object.
        out: Write an HTML report or, to a .zarr, one subject's decoder for the best embedding.
        overwrite: Replace a file at --out.
    """
    from json import dumps

    from ..engine.words.comparison import compare_embeddings
    from ..sinks.store import check_output
    from ..sinks.terminal import progress, say
    from ..sinks.page import check_report
    from ..sinks.words import write_word_report

    if (saves := out is not None and out.suffix == ".zarr") and (
        len(files) > 1 or model != "ridge"
    ):
        raise ValueError(
            f"--out {out} saves a ridge decoder of one subject. Give one file, no --model."
        )
    if out is not None:
        (check_output if saves else check_report)(out, overwrite)
    if permutations is None:
        permutations = _PERMUTATIONS if model == "ridge" else 0
    vectors, subjects = read_study(files, embeddings, mix or ())
    with progress("Holding out pairs", None):
        comparison = compare_embeddings(
            vectors,
            subjects,
            direction=direction,
            model=model,
            n_voxels=None if voxels == "all" else voxels,
            n_permutations=permutations,
            seed=seed,
        )
    for note in comparison.notes:
        say(note)
    if json:
        print(dumps({"model": model} | comparison.summary()))
    else:
        show(comparison, model)
    if out is not None and saves:
        best = max(comparison.outcomes, key=comparison.accuracy)
        (trials,) = comparison.subjects.values()
        _save_decoder(vectors[best], trials, None if voxels == "all" else voxels, out, overwrite)
        say(f"Saved the decoder of {best} to {out}")
    elif out is not None:
        write_word_report(comparison, out, overwrite=overwrite)
        say(f"Saved {out}")


def _save_decoder(
    vectors: dict[str, Any],
    trials: "WordTrials",
    n_voxels: "VoxelCount",
    out: Path,
    overwrite: bool,
) -> None:
    import numpy as np

    from ..engine.words.decoder import WordDecoder
    from ..sinks.categories import save_word_decoder

    rows, repeats = np.nonzero(~np.isnan(trials.patterns[..., 0]))
    decoder = WordDecoder(vectors, n_voxels=n_voxels)
    decoder.fit(trials.patterns[rows, repeats], [trials.words[row] for row in rows])
    save_word_decoder(decoder, out, coordinates=trials.coordinates, overwrite=overwrite)


def read_study(
    files: Sequence[Path], embeddings: Sequence[str], mixtures: Sequence[str] = ()
) -> "tuple[dict[str, dict[str, Any]], dict[str, WordTrials]]":
    """The embeddings, mixtures among them, and the subjects, each by name."""
    import warnings

    from ..engine.streams import listed
    from ..engine.words.vectors import mix_embeddings
    from ..sinks.terminal import say
    from ..sources.embeddings import read_embeddings
    from ..sources.nouns import read_word_trials

    if not files:
        raise ValueError("Name at least one subject's .mat or .npz file.")
    subjects = {name: read_word_trials(file) for name, file in _named(files).items()}
    shown = list(dict.fromkeys(word for own in subjects.values() for word in own.words))
    with warnings.catch_warnings(record=True) as notes:
        vectors = {name: read_embeddings(spec, shown) for name, spec in _named(embeddings).items()}
    for note in notes:
        say(note.message)
    for mixture in mixtures:
        if not set(parts := mixture.split("+")) <= set(vectors):
            raise ValueError(f"--mix {mixture} must join some of {listed(list(vectors))} with +.")
        vectors[mixture] = mix_embeddings([vectors[part] for part in parts], shown)
    return vectors, subjects


def _named(specs: Sequence[Path | str]) -> dict[str, Path | str]:
    """Each by its key or its file's name; those that would share a name keep their whole path."""
    from ..sources.opening import split_spec

    names = [key or path.stem for path, key in map(split_spec, specs)]
    return {n if names.count(n) == 1 else str(s): s for n, s in zip(names, specs, strict=True)}


def show(comparison: "Comparison", model: str) -> None:
    """Print the scores and the overlaps."""
    from rich.table import Table

    from ..sinks.terminal import console, plain
    from ..sinks.words import overlap_rows, score_rows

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
