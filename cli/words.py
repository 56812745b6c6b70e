"""The command that compares word embeddings on brain patterns."""

from pathlib import Path
from typing import Annotated, Literal

from ..workflows.values import NOT_NEGATIVE, POSITIVE, Count, Encoding

_PERMUTATIONS = 999


def words(
    *files: Path,
    embeddings: list[str],
    mix: list[str] | None = None,
    direction: Literal["encode", "decode"] = "encode",
    model: Literal["ridge", "network"] = "ridge",
    voxels: Annotated[int | Literal["auto", "all"], POSITIVE] = "auto",
    permutations: Annotated[int | None, NOT_NEGATIVE] = None,
    seed: Count = 0,
    encoding: Encoding = None,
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
        encoding: The encoding of text that is not UTF-8, such as cp1252 or utf-16.
        json: Print one JSON object.
        out: Write an HTML report or, to a .zarr, one subject's decoder for the best embedding.
        overwrite: Replace a file at --out.
    """
    from json import dumps

    from ..engine.words.comparison import compare_embeddings
    from ..sinks.protection import check_store
    from ..sinks.report.page import check_report
    from ..sinks.terminal import progress, say
    from ..sinks.words import write_word_report
    from ..workflows.compiling import announce_compiling
    from ..workflows.decoding.words import read_word_study, save_decoder, show_comparison

    saves = out is not None and out.suffix == ".zarr"
    if saves and (len(files) > 1 or model != "ridge"):
        raise ValueError(
            f"--out {out} saves a ridge decoder of one subject. Give one file, no --model."
        )
    if out is not None:
        (check_store if saves else check_report)(out, overwrite)
    if permutations is None:
        permutations = _PERMUTATIONS if model == "ridge" else 0
    announce_compiling()
    vectors, subjects = read_word_study(files, embeddings, mix or (), encoding)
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
        show_comparison(comparison, model)
    if out is not None and saves:
        best = max(comparison.outcomes, key=comparison.accuracy)
        (trials,) = comparison.subjects.values()
        save_decoder(vectors[best], trials, None if voxels == "all" else voxels, out, overwrite)
        say(f"Saved the decoder of {best} to {out}")
    elif out is not None:
        write_word_report(comparison, out, overwrite=overwrite)
        say(f"Saved {out}")
