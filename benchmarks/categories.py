"""W5: SVM-RFE on 294 simulated trials of 20,000 voxels, against scikit-learn's SVC in a loop."""

import time

import numpy as np
from sklearn.svm import SVC

from neurill.engine.decoding.svm import SVMRFE

from .harness import heading, row

N_VOXELS, N_CLASSES, N_FOLDS = 20_000, 7, 5


def simulate(n_runs, rng, patterns):
    labels = np.tile(np.arange(N_CLASSES), 6 * n_runs)
    data = rng.normal(size=(len(labels), N_VOXELS))
    data[:, : patterns.shape[1]] += patterns[labels]
    return data, labels, np.arange(len(labels)) // (6 * N_CLASSES)


def halvings(data, labels):
    """At each step, the number of voxels and a function that classifies."""
    mean, sd = data.mean(axis=0), data.std(axis=0)
    z, kept = (data - mean) / sd, np.arange(data.shape[1])
    while True:
        svm = SVC(kernel="linear").fit(z, labels)
        yield len(kept), lambda x, svm=svm, k=kept: svm.predict((x[:, k] - mean[k]) / sd[k])
        if len(kept) == 1:
            return
        better = np.sort(np.argsort((svm.coef_**2).sum(axis=0))[len(kept) // 2 :])
        kept, z = kept[better], z.take(better, axis=1)


def peer(data, labels, runs):
    hits = 0
    for held in (runs % N_FOLDS == fold for fold in range(N_FOLDS)):
        steps, test = halvings(data[~held], labels[~held]), data[held]
        hits += np.array([(predict(test) == labels[held]).sum() for _, predict in steps])
    return next(s for i, s in enumerate(halvings(data, labels)) if i == hits.argmax())


def ours(data, labels, runs):
    model = SVMRFE(cv=N_FOLDS).fit(data, labels, groups=runs)
    return model.support_.sum(), model.predict


def main():
    rng = np.random.default_rng(0)
    patterns = 0.35 * rng.normal(size=(N_CLASSES, 200))
    (data, labels, runs), (test, truth, _) = (simulate(n, rng, patterns) for n in (7, 24))
    ours(data[:, :50], labels, runs)  # compiles
    heading("W5", "Seconds", "Voxels kept", f"Accuracy on {len(truth):,} new trials", "Speed-up")
    slowest = None
    for name, fit in [("scikit-learn SVC, halving", peer), ("neurill SVMRFE", ours)]:
        start = time.perf_counter()
        n_kept, predict = fit(data, labels, runs)
        seconds = time.perf_counter() - start
        slowest, accuracy = slowest or seconds, np.mean(predict(test) == truth)
        row(name, f"{seconds:.2f}", n_kept, f"{accuracy:.3f}", f"{slowest / seconds:.1f}×")


if __name__ == "__main__":
    main()
