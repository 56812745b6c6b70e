"""Leave-two-out on 60 words: ridge against a scikit-learn loop, the network, and real data."""

import sys
from itertools import combinations
from time import perf_counter

import numpy as np
from sklearn.linear_model import Ridge

from neurill.engine.words.pairs import leave_two_out
from neurill.sources.datasets.nouns import read_word_trials
from neurill.sources.simulations.nouns import simulate_nouns

from .harness import DATA, heading, row

LOOPED = 59  # of the 1,770 folds; the loop's time is extrapolated from these


def timed(*arguments, repeats=1, **options):
    times = []
    for _ in range(repeats):
        start = perf_counter()
        scores = leave_two_out(*arguments, **options)
        times.append(perf_counter() - start)
    return scores, min(times)


def looped(inputs, targets, pairs):
    margins = []
    for pair in pairs:
        x, y = np.delete(inputs, pair, 0), np.delete(targets, pair, 0)
        predicted = Ridge(x.var(axis=0).sum()).fit(x, y).predict(inputs[pair])
        both = np.vstack([predicted, targets[pair]]) - y.mean(axis=0)
        both /= np.linalg.norm(both, axis=1, keepdims=True)
        margins.append((both[0] - both[1]) @ (both[2] - both[3]))
    return margins


def simulated(n_voxels):
    study = simulate_nouns(n_voxels=n_voxels)
    return np.array(list(study.embeddings["usage"].values())), study.subjects["P1"]


def ridge():
    vectors, trials = simulated(20_000)
    patterns, pairs = trials.means, np.array(list(combinations(range(60), 2)))
    some = pairs[:: len(pairs) // LOOPED]
    heading(
        "Simulated, 300 features, 20,000 voxels",
        "neurill",
        "scikit-learn",
        "Ratio",
        "Margins differ by",
    )
    for direction, sides in [("encode", (vectors, patterns)), ("decode", (patterns, vectors))]:
        scores, seconds = timed(vectors, patterns, direction=direction, repeats=3)
        start = perf_counter()
        margins = looped(*sides, some)
        peer = (perf_counter() - start) * len(pairs) / len(some)
        error = np.abs(margins - scores.margins[*some.T]).max()
        extrapolated = f"{peer:.1f} s (from {len(some)} folds)"
        row(direction, f"{seconds:.3f} s", extrapolated, f"{peer / seconds:,.0f}×", f"{error:.0e}")
    for label, responses, options in [
        ("encode, 500 stable voxels per fold", trials, {"repeats": 2}),
        ("encode, 999 permutations", patterns, {"n_permutations": 999}),
    ]:
        row(label, f"{timed(vectors, responses, **options)[1]:.2f} s", "", "", "")


def network():
    vectors, trials = simulated(500)
    heading("Simulated, 300 features to 500 voxels", "1,770 folds", "Accuracy")
    for model in ("ridge", "network"):
        scores, seconds = timed(vectors, trials, model=model)
        row(model, f"{seconds:.2f} s", f"{scores.accuracy:.3f}")


def real():
    if not (folder := DATA / "mitchell").is_dir():
        print(f"No real data at {folder}.")
        return
    trials, features = read_word_trials(folder / "trials.npz"), np.load(folder / "features.npz")
    heading("60 nouns, subject 1", "Direction", "Ridge", "Shuffled", "p", "Network")
    for name in ("verbs25", "glove300", "questions218"):
        for direction in ("encode", "decode"):
            own = leave_two_out(features[name], trials, direction=direction, n_permutations=999)
            other = leave_two_out(features[name], trials, direction=direction, model="network")
            scores = own.accuracy, own.null.mean(), own.p_value, other.accuracy
            row(name, direction, *(f"{score:.3f}" for score in scores))


def main(parts=()):
    for part in (ridge, network, real):
        if not parts or part.__name__ in parts:
            part()
            print()


if __name__ == "__main__":
    main(sys.argv[1:])
