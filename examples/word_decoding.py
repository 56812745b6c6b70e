"""Compare word embeddings on the brain patterns of nouns, as Abnar et al. did.

Without files it runs on a simulation, in which two aspects of meaning have regions of their own.
"""

import argparse
from pathlib import Path

from neurill import read_word_study, show_comparison
from neurill.engine.words.comparison import compare_embeddings
from neurill.engine.words.vectors import mix_embeddings
from neurill.sinks import words as plots
from neurill.sources.simulations.nouns import simulate_nouns


def load(options):
    if options.files:
        return read_word_study(options.files, options.embeddings)
    size = {"n_words": 20, "n_voxels": 500, "n_subjects": 2} if options.quick else {"n_subjects": 3}
    study = simulate_nouns(**size)
    return study.embeddings, study.subjects


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the figures go")
    parser.add_argument("files", type=Path, nargs="*", help="a .mat or .npz for each subject")
    parser.add_argument("--embeddings", action="append", default=[], help="PATH or PATH:KEY")
    parser.add_argument("--network", action="store_true", help="the paper's model, not ridge")
    parser.add_argument("--quick", action="store_true", help="a smaller simulation")
    options = parser.parse_args(arguments)
    if bool(options.files) != (len(options.embeddings) > 1):
        parser.error("give files and two or more --embeddings, or neither")
    embeddings, subjects = load(options)
    first, second, *_ = embeddings
    words = next(iter(subjects.values())).words
    embeddings["mixed"] = mix_embeddings([embeddings[first], embeddings[second]], words)

    model, found = "network" if options.network else "ridge", {}
    settings = {"model": model, "n_permutations": 0 if options.network else 19}
    for direction in ("encode", "decode"):
        found[direction] = compare_embeddings(embeddings, subjects, direction=direction, **settings)
        show_comparison(found[direction], model)
    for note in found["encode"].notes:
        print(note)
    figures = {
        "encoding": plots.plot_accuracy(found["encode"]),
        "decoding": plots.plot_accuracy(found["decode"]),
        "pairs": plots.plot_mismatch_overlap(found["encode"], first, second),
        "mismatches": plots.plot_mismatches(found["encode"], first, second),
        "voxels": plots.plot_best_voxels(found["encode"], first, second),
    }
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(options.folder / f"{name}.png", dpi=100)
    return found


if __name__ == "__main__":
    main()
