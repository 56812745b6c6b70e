from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from neurill.engine.words.comparison import compare_embeddings
from neurill.engine.words.decoder import WordDecoder
from neurill.engine.words.pairs import leave_two_out
from neurill.engine.words.singles import rank_accuracy, voxel_scores
from neurill.engine.words.stability import Stability
from neurill.engine.words.trials import WordTrials
from neurill.engine.words.vectors import mix_embeddings
from neurill.sources.datasets.nouns import read_word_trials
from neurill.sources.simulations.nouns import simulate_nouns

DIRECTIONS = ["encode", "decode"]


def planted(n_words=12, n_dimensions=5, n_voxels=30, seed=0):
    random = np.random.default_rng(seed)
    vectors = random.normal(3, 1, (n_words, n_dimensions))
    clean = vectors @ random.normal(size=(n_dimensions, n_voxels))
    return vectors, clean[:, None] + random.normal(100, 4, (n_words, 3, n_voxels))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def stability(repeats):
    upper = np.triu_indices(repeats.shape[1], 1)
    return np.array([np.corrcoef(voxel)[upper].mean() for voxel in repeats.T])


def refit(vectors, repeats, held, direction, n_voxels=None):
    """Centred predictions and targets of all words, from a model trained without `held`."""
    patterns = repeats.mean(axis=1)
    if n_voxels:
        patterns = patterns[:, np.argsort(-stability(np.delete(repeats, held, 0)))[:n_voxels]]
    inputs, targets = (vectors, patterns) if direction == "encode" else (patterns, vectors)
    x, y = np.delete(inputs, held, 0), np.delete(targets, held, 0)
    inputs, targets = inputs - x.mean(axis=0), targets - y.mean(axis=0)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    weights = np.linalg.solve(x.T @ x + x.var(axis=0).sum() * np.eye(x.shape[1]), x.T @ y)
    return inputs @ weights, targets


def refitted_margins(vectors, repeats, *options):
    margins = np.zeros((len(vectors),) * 2)
    for i, j in combinations(range(len(vectors)), 2):
        predicted, observed = map(unit, refit(vectors, repeats, [i, j], *options))
        margins[i, j] = (predicted[i] - predicted[j]) @ (observed[i] - observed[j])
    return margins + margins.T


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_closed_form_equals_refitting_all_1770_folds(direction):
    vectors, repeats = planted(60, 10, 70)
    scores = leave_two_out(vectors, repeats.mean(axis=1), direction=direction)
    expected = refitted_margins(vectors, repeats, direction)
    assert_allclose(scores.margins, expected, atol=1e-9)
    assert scores.accuracy == (expected > 0).sum() / 2 / 1770
    assert_array_equal(scores.mismatches, expected < 0)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_each_fold_chooses_its_own_voxels(direction):
    vectors, repeats = planted(9)
    scores = leave_two_out(vectors, repeats, direction=direction, n_voxels=7)
    assert_allclose(scores.margins, refitted_margins(vectors, repeats, direction, 7), atol=1e-9)


@pytest.mark.parametrize("held", [[], [4], [0, 7]])
def test_stability_is_the_mean_correlation_between_repeats(held):
    repeats = planted(n_voxels=300)[1]
    expected = stability(np.delete(repeats, held, 0))
    repeats[:, :, 3], expected[3] = 0.1, 0
    assert_allclose(Stability(repeats, 5).scores(np.array([held], np.intp))[0], expected, atol=1e-9)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_most_stable_voxels_of_pure_noise_stay_at_chance(direction):
    scores = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        inputs = random.normal(size=(16, 6)), random.normal(size=(16, 3, 500))
        options = {"direction": direction, "n_voxels": 20}
        pairs = leave_two_out(*inputs, **options, n_permutations=19)
        scores.append([pairs.accuracy, rank_accuracy(*inputs, **options).mean(), pairs.p_value])
    accuracy, rank, p = np.mean(scores, axis=0)
    assert abs(accuracy - 0.5) < 0.08 and abs(rank - 0.5) < 0.06 and abs(p - 0.525) < 0.18


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("options", [{}, {"n_voxels": 7}, {"n_voxels": 7, "model": "network"}])
def test_a_permutation_is_the_whole_analysis_on_shuffled_words(direction, options):
    vectors, repeats = planted(9)
    options, random = {"direction": direction, **options}, np.random.default_rng(5)
    scores = leave_two_out(vectors, repeats, **options, n_permutations=3, seed=5)
    null = [leave_two_out(vectors[random.permutation(9)], repeats, **options) for _ in range(3)]
    assert_allclose(scores.null, [own.accuracy for own in null])
    assert scores.p_value == (1 + sum(own.accuracy >= scores.accuracy for own in null)) / 4


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_ranks_equal_refitting_without_each_word(direction):
    vectors, repeats = planted()
    expected = []
    for i in range(12):
        predicted, observed = map(unit, refit(vectors, repeats, [i], direction, 7))
        cosines = predicted @ observed[i] if direction == "encode" else observed @ predicted[i]
        expected.append((cosines < cosines[i]).sum() / 11)
    assert_allclose(rank_accuracy(vectors, repeats, direction=direction, n_voxels=7), expected)


def test_words_that_were_never_shown_compete_too():
    vectors, repeats = planted()
    words = list("abcdefghijkl")
    embedding = dict(zip(words, vectors, strict=True)) | {"twin": vectors[0]}
    alone = rank_accuracy(embedding, repeats, words=words)
    crowded = rank_accuracy(embedding, repeats, words=words, candidates=["twin", "b"])
    assert crowded[0] == pytest.approx((11 * alone[0] + 0.5) / 12)


def test_voxel_scores_equal_refitting_and_skip_a_constant_voxel():
    vectors, repeats = planted()
    folds = [[side[i] for side in refit(vectors, repeats, [i], "encode")] for i in range(12)]
    predicted, observed = unit(np.transpose(folds, (1, 2, 0)))
    expected = (predicted * observed).sum(axis=1)
    repeats[..., 2], expected[2] = 0.1, np.nan
    assert_allclose(voxel_scores(vectors, repeats), expected)


def test_every_form_of_the_inputs_gives_one_result():
    vectors, repeats = planted()
    vectors[vectors < 3] = 0
    words, expected = list("abcdefghijkl"), leave_two_out(vectors, repeats.mean(axis=1)).margins
    wide = sparse.hstack([sparse.csr_matrix((12, 10**9)), vectors], format="csr")
    by_word = dict(zip(words, repeats, strict=True))
    for inputs in [
        (wide, repeats),
        (1e-13 * vectors, 1e9 * repeats),
        (dict(zip(words[::-1], vectors[::-1], strict=True)), by_word),
        (dict(zip(words, wide, strict=True)), WordTrials(tuple(words), repeats)),
    ]:
        assert_allclose(leave_two_out(*inputs).margins, expected, atol=1e-9)


def test_a_lost_trial_is_left_out_of_the_average():
    vectors, repeats = planted()
    means = repeats.mean(axis=1)
    means[4], repeats[4, 0] = repeats[4, 1:].mean(axis=0), np.nan
    assert_allclose(leave_two_out(vectors, repeats).margins, leave_two_out(vectors, means).margins)
    assert_array_equal(WordTrials.of(repeats).repeats[4], repeats[4, 1:])


def test_words_with_one_vector_tie():
    vectors, repeats = planted()
    vectors[1] = vectors[0]
    assert leave_two_out(vectors, repeats).mismatches[0, 1] == 0.5
    for direction in DIRECTIONS:
        assert leave_two_out(np.eye(12), repeats, direction=direction).accuracy == 0.5


def test_bad_inputs_are_named():
    vectors, repeats = planted()
    words, broken = list("abcdefghijkl"), repeats.copy()
    broken[2, 1, 5] = np.nan
    for inputs, options, message in [
        ((dict(zip(words[1:], vectors, strict=False)), repeats), {}, "no vector for 'a'"),
        ((vectors, broken), {}, "responses to 'c' hold NaN"),
        ((vectors.T, repeats), {}, r"shape \(5, 12\)"),
        ((np.ones((12, 2)), repeats), {}, "same vector"),
        ((vectors, repeats[:, 0]), {"n_voxels": 5}, "two or more trials"),
        ((vectors, repeats), {"words": ["b", *words[1:]]}, "'b' would be both"),
        ((vectors, repeats), {"direction": "up"}, "'up'"),
        ((vectors, repeats), {"model": "forest"}, "'forest'"),
    ]:
        with pytest.raises(ValueError, match=message):
            leave_two_out(*inputs, **{"words": words} | options)


def test_a_comparison_finds_each_embeddings_region_and_a_mixture_beats_both():
    study = simulate_nouns(n_words=40, n_voxels=400, n_subjects=2, noise=2)
    embeddings = study.embeddings
    del embeddings["unrelated"]["word3"]
    words = study.subjects["P1"].words
    mixed = mix_embeddings([embeddings["usage"], embeddings["senses"]], words)
    found = compare_embeddings(embeddings | {"mixed": mixed}, study.subjects, n_permutations=19)
    assert len(found.words) == 39 and "unrelated has no vector for 'word3'" in found.notes[0]
    assert found.accuracy("mixed") > max(map(found.accuracy, ["usage", "senses"])) > 0.75
    assert found.p_value("usage") == 0.05 < found.p_value("unrelated")
    for name, region in study.regions.items():
        assert np.isin(found.best_voxels(name, "P2", 10), region).mean() >= 0.8
    assert found.voxel_overlap("usage", "senses", n=10) < 0.2
    assert found.voxel_overlap("usage", "usage") == 1
    own, other = (found.mismatches(name, "P1") == 1 for name in ("usage", "senses"))
    assert (
        found.mismatch_overlap("usage", "senses", "P1") == (own & other).sum() / (own | other).sum()
    )
    assert found.mismatches("usage").sum() / (39 * 38) == pytest.approx(1 - found.accuracy("usage"))


def test_the_decoder_learns_in_pieces_survives_saving_and_names_unseen_words():
    vectors, repeats = planted(40, 8, 200)
    words = [f"w{i}" for i in range(40)]
    embedding = dict(zip(words, vectors, strict=True))
    decoder = WordDecoder(embedding, n_voxels=100).fit(repeats[5:, 0], words[5:])
    decoder.partial_fit(repeats[5:, 1], words[5:]).predict(repeats[0])
    for pattern, word in zip(repeats[5:, 2], words[5:], strict=True):
        decoder.partial_fit(pattern, [word])
    unseen = repeats[:5].mean(axis=1)
    predicted, centred = refit(vectors, repeats, list(range(5)), "decode", 100)
    for own in (decoder, WordDecoder.from_arrays(decoder.to_arrays())):
        assert_allclose(own.predict(unseen), predicted[:5] + vectors[5:].mean(axis=0))
        assert_allclose(own.decision_function(unseen), unit(predicted[:5]) @ unit(centred).T)
        assert all(word in row for word, row in zip(words, own.nearest(unseen, 3), strict=False))
    with pytest.raises(ValueError, match="no vector for 'zebra'"):
        decoder.partial_fit(unseen[0], ["zebra"])
    assert np.isfinite(
        WordDecoder(embedding).fit(unseen[0], ["w0"]).decision_function(unseen)
    ).all()


@pytest.mark.parametrize(
    ("name", "reference"), [("verbs25", 0.720), ("glove300", 0.748), ("questions218", 0.853)]
)
def test_the_sixty_nouns_reach_their_references(data, name, reference):
    trials = read_word_trials(data / "mitchell" / "trials.npz")
    vectors = np.load(data / "mitchell" / "features.npz")[name]
    assert leave_two_out(vectors, trials.means).accuracy == pytest.approx(reference, abs=5e-4)
    for direction in DIRECTIONS:
        scores = leave_two_out(vectors, trials, direction=direction, n_permutations=49)
        assert scores.p_value == 0.02 and abs(scores.null.mean() - 0.5) < 0.03
