"""Visually grounded semantic spaces as models of story fMRI, from the corpus to the figures.

    python examples/grounded_semantics.py FOLDER [--quick]

Everything is simulated. Each subject's cortex is a flat sheet with two vision regions, around which
voxels follow a grounded space (b = 0), and two language regions, around which they follow the
linguistic one (b = -10). The other voxels carry only word rate and noise.
"""

import argparse
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import lfilter
from scipy.spatial import ConvexHull, Delaunay
from scipy.stats import sem

from neurill.engine import Encoder, Ridge, semantics
from neurill.engine.features import word_matrix
from neurill.engine.streams import Events
from neurill.engine.voxelwise.words import regress_out, word_weights

SFREQ, N_TOPICS = 0.5, 12
# Each region's centre on the sheet in mm, and the bias planted around it.
REGIONS = {
    "faces": ((18, 18), 0.0),
    "places": ((18, 62), 0.0),
    "auditory": ((82, 18), -10.0),
    "frontal": ((82, 62), -10.0),
}
KINDS = {name: "vision" if bias > -10 else "language" for name, (_, bias) in REGIONS.items()}


@dataclass
class Size:
    n_words: int = 480
    n_subjects: int = 7
    n_days: int = 5
    n_times: int = 300
    spacing: float = 5.0
    bootstraps: int = 50
    n_resamplings: int = 10_000
    n_shuffles: int = 1000
    cutoffs: tuple = tuple(np.arange(1, 11) / 10)


QUICK = Size(180, 3, 3, 200, 8.0, 0, 1000, 49, (0.3, 1.0))


class Language:
    """Made-up words in topics, a corpus of them, and ratings and pictures for some."""

    def __init__(self, n_words, rng):
        self.rng, self.words = rng, [f"w{i}" for i in range(n_words)]
        self.topics = np.arange(n_words) % N_TOPICS
        self.meanings = rng.normal(size=(N_TOPICS, 16))[self.topics] + rng.normal(
            size=(n_words, 16)
        )
        corpus = [self.passage(40) for _ in range(8 * n_words)]
        self.linguistic = semantics.cooccurrence_embedding(corpus, self.words, self.words[:36])
        ratings = np.clip(np.linspace(1.6, 4.6, N_TOPICS)[self.topics] + self.noise(0.5), 1, 5)
        rated = {word: r for word, r in zip(self.words, ratings, strict=True) if rng.random() < 0.9}
        self.concreteness = semantics.concreteness_scores(self.words, self.linguistic, rated)
        # Looks depend on other aspects of meaning than those that dominate the corpus.
        looks = np.maximum(np.sin(self.meanings @ rng.normal(0, 0.3, (16, 40))), 0)
        self.pictured = np.flatnonzero(ratings > 3.5)
        images = {self.words[i]: looks[i] for i in self.pictured}
        self.visual = semantics.propagate(self.words, self.linguistic, images).visual
        self.spaces = semantics.spectrum(self.visual, self.linguistic, self.concreteness)

    def noise(self, sd):
        return self.rng.normal(0, sd, len(self.words))

    def passage(self, length):
        odds = np.exp(0.15 * self.meanings @ self.meanings[self.rng.integers(len(self.words))])
        return [self.words[i] for i in self.rng.choice(len(odds), length, p=odds / odds.sum())]

    def story(self, n_times):
        onsets = np.cumsum(self.rng.exponential(0.4, 6 * n_times))
        labels = [word for _ in range(2 * n_times) for word in self.passage(3)]
        return word_matrix(Events(onsets, 0 * onsets, labels), self.words, n_times, SFREQ)


class Brains:
    """Every subject's voxels side by side, since all hear the same stories."""

    def __init__(self, language, size, rng):
        self.rng, self.n_subjects = rng, size.n_subjects
        mesh, centres = sheet(2.0), sheet(size.spacing)
        faces, depth = Delaunay(mesh[:, :2]).simplices, np.array([0, 0, 1.5])
        self.shape, self.near = [len(set(axis)) for axis in centres.T[1::-1]], {}
        for name, (centre, _) in REGIONS.items():
            region = np.linalg.norm(mesh[:, :2] - centre, axis=1) < 4
            close = semantics.geodesic_distances(mesh, faces, region) <= 15
            voxels = semantics.voxels_near(centres, mesh - depth, mesh + depth, close)
            self.near[name] = np.tile(voxels, size.n_subjects)
        self.subjects = np.repeat(np.arange(size.n_subjects), len(centres))
        self.vision = self.near["faces"] | self.near["places"]
        self.tuning = np.zeros((len(language.words), len(self.subjects)))
        for name, (_, bias) in REGIONS.items():
            space = language.spaces[bias]
            tuning = space @ rng.normal(size=(space.shape[1], self.near[name].sum()))
            self.tuning[:, self.near[name]] = tuning / tuning.std(axis=0)

    def respond(self, words):
        evoked = lfilter([0, 0.3, 0.7, 0.5, 0.2], 1, words @ (self.tuning + 0.2), axis=0)
        response = evoked + lfilter([2.5], [1, -0.3], self.rng.normal(size=evoked.shape), axis=0)
        return (response - response.mean(axis=0)) / response.std(axis=0)

    def means(self, values, voxels):
        """The mean over some voxels, for each subject."""
        own = [voxels & (self.subjects == subject) for subject in range(self.n_subjects)]
        return np.array([values[mask].mean() if mask.any() else np.nan for mask in own])


def sheet(spacing):
    x, y = np.meshgrid(np.arange(0, 101, spacing), np.arange(0, 81, spacing))
    return np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])


def encoder(size, criterion):
    alphas = np.logspace(-2, 2, 15)
    solver = Ridge(alphas, per_target=True, criterion=criterion, bootstraps=size.bootstraps)
    return Encoder(2, 8, SFREQ, solver=solver)


def record(language, brains, size):
    """Two stories a day, and the daily repeats of one more, all without word rate."""
    told = [language.story(size.n_times) for _ in range(2 * size.n_days + 1)]
    heard = told + told[-1:] * (size.n_days - 1)
    rates = [words.sum(axis=1, keepdims=True) for words in heard]
    responses = regress_out(encoder(size, "r2"), rates, [*map(brains.respond, heard)])
    stories = [semantics.Story(told[i], responses[i], i // 2) for i in range(2 * size.n_days)]
    return stories, told[-1], responses[len(stories) :]


def plot_means(axes, x, values, **style):
    """Mean and standard error over the subjects in the columns."""
    axes.errorbar(x, np.mean(values, axis=1), sem(values, axis=1), marker="o", **style)


def spaces_figure(language):
    figure = Figure((12, 4), layout="constrained")
    *views, last = figure.subplots(1, 3)
    for axes, name in zip(views, ("linguistic", "visual"), strict=True):
        places, shares = semantics.principal_view(getattr(language, name)[language.pictured])
        axes.scatter(*places.T, s=8, color="0.7")
        for topic in range(N_TOPICS - 3, N_TOPICS):
            own = places[language.topics[language.pictured] == topic]
            axes.fill(*own[ConvexHull(own).vertices].T, alpha=0.3, label=f"topic {topic}")
        axes.set(title=f"Pictured words, {name} space")
        axes.set(xlabel=f"PC 1 ({shares[0]:.0%})", ylabel=f"PC 2 ({shares[1]:.0%})")
    views[0].legend()
    alignment = semantics.modality_alignment(language.visual, language.linguistic)
    last.scatter(language.concreteness, alignment, s=8)
    last.set(title="All words", xlabel="Concreteness", ylabel="Modality alignment")
    return figure


def spectrum_figure(brains, r, system):
    """Which space suits the voxels around each region."""
    figure = Figure((11, 4), layout="constrained")
    curves, flat = figure.subplots(1, 2)
    rows, best = [], {}
    for name, near in brains.near.items():
        scores = {b: semantics.grounding_scores(r[b], r[-10]) for b in r}
        gains = {b: brains.means(score, near & system) for b, score in scores.items()}
        best[name] = max(gains, key=lambda b: gains[b].mean())
        plot_means(
            curves, [f"{b:g}" for b in r], [*gains.values()], label=f"{name} ({KINDS[name]})"
        )
        rows += [
            {"gain": gain, "b": b, "kind": KINDS[name], "subject": subject, "region": name}
            for b in semantics.BIASES[1:]
            for subject, gain in enumerate(gains[b])
        ]
    curves.set(xlabel="Bias b", ylabel="Gain in r over the linguistic space")
    curves.legend()
    grounding = np.where(system, semantics.grounding_scores(r[0], r[-10]), np.nan)
    first, limit = grounding[brains.subjects == 0], np.nanmax(np.abs(grounding))
    style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "origin": "lower"}
    image = flat.imshow(first.reshape(brains.shape), extent=(0, 100, 0, 80), **style)
    flat.set(title="Semantic voxels of subject 1", xlabel="mm", ylabel="mm", facecolor="0.8")
    figure.colorbar(image, label="Grounding score (b = 0)")
    terms = semantics.mixed_effects(rows, "gain", ["b", "kind"], region="region")
    signs = {name: np.nanmean(grounding[near]) for name, near in brains.near.items()}
    return figure, {"best_b": best, "grounding": signs, "mixed_p": terms["p"].to_dict()}


def modality_figure(language, brains, stories, voxels, bias, size):
    """Whether concreteness sets the visual weight, and whether abstract words have any."""
    picked = [story._replace(response=story.response[:, voxels]) for story in stories]
    train = [story for story in picked if story.day < 0.6 * size.n_days]
    test, subjects, model = picked[len(train) :], brains.subjects[voxels], encoder(size, "r")
    both = language.visual, language.linguistic
    weights = semantics.modality_weights(language.concreteness, bias)
    shuffles = semantics.modality_test(
        model, *both, weights, train, test, groups=subjects, n_permutations=size.n_shuffles
    ).pooled()

    def performance(cutoff):
        weights = semantics.modality_weights(language.concreteness, bias, cutoff=cutoff)
        space = semantics.semantic_space(*both, weights)
        r = semantics.story_correlations(semantics.fit_space(model, space, train), space, test)
        return np.bincount(subjects, r.mean(axis=0)) / np.bincount(subjects)

    losses = np.array([performance(cutoff) for cutoff in size.cutoffs]) - performance(0)
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.hist(shuffles.null[:, 0], 20, color="0.6", label="shuffled weights")
    left.axvline(shuffles.observed[0], label="weights from concreteness")
    left.set(xlabel="Mean r around the vision regions", ylabel="Shuffles")
    left.legend(loc="upper center")
    plot_means(right, size.cutoffs, losses)
    right.set(xlabel="Concreteness below which words are purely linguistic", ylabel="Change in r")
    rows = [(loss, cutoff, subject) for (cutoff, subject), loss in np.ndenumerate(losses)]
    table = dict(zip(("loss", "cutoff", "subject"), zip(*rows, strict=True), strict=True))
    return figure, {
        "shuffle_p": shuffles.p[0],
        "cutoff_p": semantics.mixed_effects(table, "loss", ["cutoff"])["p"]["cutoff"],
        "cutoff_q": semantics.paired_comparison(losses.T).q.tolist(),
    }


def selectivity_figure(language, brains, stories, grounding, system, size):
    """Whether voxels that prefer concrete words are grounded more often near vision."""
    space = language.spaces[-10]
    weights = word_weights(semantics.fit_space(encoder(size, "r"), space, stories).coef_, space)
    selectivity = semantics.concrete_selectivity(weights, language.concreteness)
    figure = Figure((6, 4), layout="constrained")
    axes, shares = figure.subplots(), []
    for name, voxels in [("near vision", brains.vision), ("elsewhere", ~brains.vision)]:
        axes.scatter(selectivity[voxels & system], grounding[voxels & system], s=6, label=name)
        shares.append(brains.means(grounding > 0, voxels & system & (selectivity > 0)))
    axes.set(xlabel="Concrete selectivity", ylabel="Grounding score")
    axes.legend()
    p = semantics.paired_comparison(*shares).p[0]
    return figure, {"grounded_shares": np.nanmean(shares, axis=1).tolist(), "shares_p": p}


def analyse(size, rng):
    language = Language(size.n_words, rng)
    brains = Brains(language, size, rng)
    stories, repeated, repeats = record(language, brains, size)
    held = {
        b: semantics.leave_one_day_out(encoder(size, "r"), space, stories, predict=repeated)
        for b, space in language.spaces.items()
    }
    r, predictions = {b: h.r for b, h in held.items()}, {b: h.prediction for b, h in held.items()}
    mean = np.mean(repeats, axis=0)
    test = semantics.block_test(mean, [*predictions.values()], n_permutations=size.n_resamplings)
    system, planted = test.q < 0.05, brains.tuning.any(axis=0)
    voxels = brains.vision & system
    bias = max(
        semantics.BIASES[1:],
        key=lambda b: semantics.repeat_correlation(repeats, predictions[b])[voxels].mean(),
    )
    grounding = semantics.grounding_scores(r[bias], r[-10])
    found = {"found": system[planted].mean(), "false_share": 1 - planted[system].mean()}
    return {
        "spaces": (spaces_figure(language), found | {"vision_b": bias}),
        "spectrum": spectrum_figure(brains, r, system),
        "modality": modality_figure(language, brains, stories, voxels, bias, size),
        "selectivity": selectivity_figure(language, brains, stories, grounding, system, size),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the figures go")
    parser.add_argument("--quick", action="store_true", help="a small study, in a few seconds")
    options = parser.parse_args(arguments)
    options.folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():  # voxels of pure noise rightly take the largest penalty
        warnings.filterwarnings("ignore", "The penalty chosen")
        outcomes = analyse(QUICK if options.quick else Size(), np.random.default_rng(0))
    summary = {}
    for name, (figure, numbers) in outcomes.items():
        figure.savefig(options.folder / f"{name}.png", dpi=100)
        summary |= numbers
    print(json.dumps(summary, indent=2))
    return summary


if __name__ == "__main__":
    main()
