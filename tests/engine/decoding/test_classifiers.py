import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from neurill.engine.decoding.baselines import LinearSVM, PenalizedLDA
from neurill.engine.decoding.designs import DESIGNS, evaluate
from neurill.engine.decoding.maps import clusters, discriminative_map, selective_maps
from neurill.engine.decoding.svm import SVMRFE, OnlineSVM
from neurill.engine.decoding.timing import BestShift
from neurill.sources.simulations.categories import CATEGORIES, CategoryStudy

STUDY = CategoryStudy(n_subjects=3, n_runs=4, n_items=3, shape=(12, 10, 6), effect=2.0)


@pytest.fixture(scope="module")
def subjects():
    return STUDY.trials()


@pytest.fixture(scope="module")
def within(subjects):
    return evaluate(subjects)


def planted(n_classes=3, n=60, width=100, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(n) % n_classes
    data = rng.normal(size=(n, width))
    data[:, :8] += 1.5 * rng.normal(size=(n_classes, 8))[labels]
    return data, labels


@pytest.mark.parametrize("model", [SVMRFE(), PenalizedLDA(), OnlineSVM()], ids=repr)
def test_scikit_learn_conventions(model):
    check_estimator(model, on_skip=None)


def liblinear(z, labels, C):
    """Each class's weights and bias against the rest."""
    svm = LinearSVC(loss="hinge", C=C, class_weight="balanced", tol=1e-6, max_iter=10**6)
    root = np.sqrt(z.shape[1])
    fits = (svm.fit(z / root, labels == k) for k in np.unique(labels))
    return map(np.array, zip(*((f.coef_[0] / root, f.intercept_[0]) for f in fits), strict=True))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_step_halves_as_an_explicit_loop_does(n_classes):
    data, labels = planted(n_classes)
    model = SVMRFE().fit(data, labels)
    assert model.sizes_.tolist() == [100, 50, 25, 13, 7, 4, 2, 1]
    z, kept = stats.zscore(data), np.arange(100)
    while True:
        weights, _ = liblinear(z[:, kept], labels, 0.1)
        if len(kept) == model.support_.sum():
            break
        kept = np.sort(kept[np.argsort((weights**2).sum(axis=0))[len(kept) // 2 :]])
    assert_array_equal(np.flatnonzero(model.support_), kept)
    weights, biases = liblinear(z[:, kept], labels, model.C_)
    assert_allclose(model.class_scores(data), z[:, kept] @ weights.T + biases, atol=0.03)


@pytest.mark.parametrize("model", [SVMRFE(), PenalizedLDA(), LinearSVM()], ids=repr)
def test_units_levels_and_flat_channels_change_nothing(model):
    data, labels = planted()
    data[:, 20] = 0
    expected = model.fit(data, labels).class_scores(data)
    scaled = (data + 1e4) * np.logspace(-13, 3, 100)
    assert_allclose(model.fit(scaled, labels).class_scores(scaled), expected, atol=0.02)


def test_tuning_scores_on_noise_are_at_chance():
    data = np.random.default_rng(0).normal(size=(120, 4000))
    model = SVMRFE().fit(data, np.arange(120) % 2, groups=np.arange(120) // 20)
    assert abs(model.cv_scores_.mean() - 0.5) < 0.1


def test_learning_trial_by_trial_equals_the_batch_svm():
    (data, labels), online = planted(), OnlineSVM(memory=45)
    for row, label in zip(data, labels, strict=True):
        online.partial_fit([row], [label])
        assert label in online.classes_
    weights, biases = liblinear(z := stats.zscore(data[-45:]), labels[-45:], 3)
    assert_allclose(online.class_scores(data[-45:]), z @ weights.T + biases, atol=0.03)


def test_unpenalised_lda_is_diagonal_lda_and_the_penalty_selects():
    data, labels = planted()
    means = np.array([data[labels == k].mean(axis=0) for k in range(3)])
    distances = ((data[:, None] - means) ** 2 / (data - means[labels]).var(axis=0)).sum(axis=2)
    scores = PenalizedLDA(0).fit(data, labels).class_scores(data)
    assert_allclose(np.diff(scores), -np.diff(distances) / 2, atol=1e-6)
    support = PenalizedLDA(0.3).fit(data, labels).support_
    assert support[:8].mean() > 0.5 and support[8:].mean() < 0.2


def test_the_informative_shift_is_chosen_and_noise_keeps_the_usual_one():
    data, labels = planted(width=8)
    betas = np.random.default_rng(1).normal(size=(60, 40, 3))
    model = BestShift(SVMRFE(), (-2, 0, 2))
    assert model.fit(betas.reshape(60, -1), labels).shift_ == 0
    betas[:, :, 0] += np.tile(data, 5)
    assert model.fit(betas.reshape(60, -1), labels).shift_ == -2
    assert_array_equal(
        model.predict(betas.reshape(60, -1)), model.classifier_.predict(betas[..., 0])
    )


def test_elimination_finds_the_planted_voxels_and_beats_all_voxels(subjects, within):
    assert within.accuracy > evaluate(subjects, OnlineSVM()).accuracy + 0.1
    found, truth = discriminative_map(within) > 0, STUDY.planted.any(axis=0)
    assert found[truth].mean() > 0.5 and found[~truth].mean() < 0.03


def test_a_selective_map_holds_its_own_cube(subjects, within):
    values = selective_maps(subjects, within, labels=["music"])["music"]
    cube, stream = STUDY.planted[CATEGORIES.index("music")], STUDY.stream
    assert (STUDY.planted @ values).argmax() == CATEGORIES.index("music")
    (cluster,) = clusters(stream, cube * 0.5)
    assert_allclose(cluster, [8, -66 + 1.7 * 3.5, -40 + 1.7 * 6.5, -10 + 2 * 2.5, 0.5])


def test_consistency_needs_two_folds_of_two_subjects(within):
    supports = np.zeros((12, 3), bool)
    supports[[0, 1, 4, 5], 0] = supports[:4, 1] = supports[[0, 4, 8], 2] = True
    assert_allclose(discriminative_map(replace(within, supports=supports)), [1 / 3, 0, 0])


@pytest.mark.parametrize("design", DESIGNS)
def test_pure_noise_stays_at_chance(design):
    found = evaluate(replace(STUDY, effect=0, shape=(12, 8, 3)).trials(), design=design)
    assert abs(found.accuracy - 1 / 7) < 3 * np.sqrt(6 / 49 / len(found.truth))
    assert found.against_chance() > 0.01


def test_a_common_class_does_not_lift_chance(subjects):
    noise = replace(subjects["sub-1"], data=np.random.default_rng(0).normal(size=(84, 50)))
    noise = replace(noise, stream=noise.stream.pick(range(50)))
    found = evaluate(replace(noise, labels=np.where(noise.labels == "music", "rare", "common")))
    assert abs(found.accuracy - 0.5) < 0.2


def test_plain_tests_equal_scipy(subjects, within):
    across = evaluate(subjects, design="across")
    expected = stats.ttest_1samp(within.by_subject()["sub-2"], 1 / 7).pvalue
    assert_allclose(within.against_chance("sub-2", corrected=False), expected)
    assert within.against_chance("sub-2") > expected
    expected = stats.ttest_ind(within.accuracies, across.accuracies, equal_var=False).pvalue
    assert_allclose(within.against(across, corrected=False), expected)


def test_a_missing_class_and_a_foreign_grid_are_named(subjects):
    one = subjects["sub-1"]
    with pytest.raises(ValueError, match=r"run 1 of 'subject' held out, no trial of 'music'"):
        evaluate(one.take((one.labels != "music") | (one.runs == 1)))
    moved = replace(one.stream, grid=replace(one.stream.grid, affine=np.eye(4)))
    with pytest.raises(ValueError, match="'odd' and 'sub-1' are on different grids"):
        evaluate(subjects | {"odd": replace(one, stream=moved)}, design="across")


def test_the_example_draws_its_figures(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "category_decoding.py"
    accuracies = runpy.run_path(str(example))["main"]([str(tmp_path), "--quick"])
    assert accuracies["within"] > max(accuracies["svm"], 0.5)
    assert {p.name for p in tmp_path.iterdir()} == {
        "accuracies.png",
        "maps.png",
        "maps",
        "tables.md",
    }
