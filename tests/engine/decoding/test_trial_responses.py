import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.decoding.responses import TrialRecipe
from neurill.engine.fmri import Detrend, ZScore
from neurill.engine.pipeline import Feature
from neurill.engine.stages import Pick
from neurill.engine.streams import Chunk, Events, Stream
from neurill.sources.opening import select
from neurill.sources.tables.events import read_events

STREAM = Stream("bold", 0.5, ("a", "b", "c"))
DATA = np.random.default_rng(0).normal(size=(150, 3))
EVENTS = Events(np.arange(8) * 31.3 + 10, np.tile([6.0, 0], 4), list("xyxyyxxy"))


def collect(recipe, data=DATA, events=EVENTS):
    return recipe.bind(STREAM).collect([[events, Chunk.regular(data, STREAM.sfreq)]])


def nilearn_betas(times, events, names, data, hrf="spm", confounds=None):
    glm = pytest.importorskip("nilearn.glm.first_level")
    from pandas import DataFrame

    table = DataFrame({"onset": events.onsets, "duration": events.durations, "trial_type": names})
    design = glm.make_first_level_design_matrix(
        times, table, hrf, high_pass=1 / 128, oversampling=500, add_regs=confounds
    )
    _, results = glm.run_glm(data, design.to_numpy(), noise_model="ols")
    return results[0].theta[[design.columns.get_loc(name) for name in names]]


@pytest.mark.parametrize("hrf", ["spm", "glover"])
def test_real_betas_match_nilearn(data, hrf):
    (bold,), _ = select(data / "haxby" / "run-01_bold.nii.gz", role="response")
    events, volumes = read_events(data / "haxby" / "run-01_events.tsv"), next(bold.chunks())
    ours = TrialRecipe(hrf=hrf, drift=0).bind(bold.stream).collect([[events, volumes]])
    theirs = nilearn_betas(volumes.times, events, events.labels, volumes.data, hrf)
    assert np.linalg.norm(ours.data - theirs) < 0.01 * np.linalg.norm(theirs)


def test_sparse_betas_per_condition_match_nilearn():
    events = replace(EVENTS, durations=np.ones(8))
    ours = collect(TrialRecipe("conditions", drift=0, acquisition=1.2), events=events)
    theirs = nilearn_betas(np.arange(150) * 2 + 0.6, events, events.labels, DATA)[:2]
    assert ours.labels.tolist() == ["x", "y"]
    assert np.linalg.norm(ours.data - theirs) < 0.01 * np.linalg.norm(theirs)


def test_betas_with_confounds_match_nilearn():
    events = replace(EVENTS, durations=np.full(8, 6.0))
    confounds = np.random.default_rng(1).normal(size=(150, 2)).cumsum(axis=0) * [1, 1e-3] + [900, 0]
    data = DATA + confounds @ [[1, 2, 0], [900, 0, 0]]
    recipe = TrialRecipe(drift=0, nuisance=[Feature("confounds", stream="confounds")])
    stream = recipe.bind(STREAM, Stream("confounds", 0.5, ("csf", "rot_x")))
    stream.push(events), stream.push(Chunk.regular(data, 0.5))
    stream.push(Chunk.regular(confounds, 0.5), "confounds")
    ours = np.array([trial.data for trial in stream.flush()])
    theirs = nilearn_betas(np.arange(150) * 2.0, events, [*"abcdefgh"], data, confounds=confounds)
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def test_other_methods_regress_the_nuisance_out_of_the_run():
    data, nuisance = DATA + DATA[:, 2:] * [3, -2, 0], Feature("c", [Pick("c")], stream="response")
    slopes = np.polyfit(data[:, 2], data[:, :2], 1)[0]
    clean = data - np.outer(data[:, 2] - data[:, 2].mean(), [*slopes, 0])
    ours = collect(TrialRecipe("average", [Pick(("a", "b"))], nuisance=[nuisance]), data)
    assert_allclose(ours.data, collect(TrialRecipe("average"), clean).data[:, :2], atol=1e-10)
    ours = collect(TrialRecipe("average", [Pick(("a", "b")), ZScore()], nuisance=[nuisance]), data)
    assert_allclose(ours.data, collect(TrialRecipe("average", [ZScore()]), clean).data[:, :2])


def test_a_level_and_a_trend_leave_the_betas_alone():
    drifting = DATA + 1e4 + np.linspace(0, 50, 150)[:, None]
    assert_allclose(collect(TrialRecipe(), drifting).data, collect(TrialRecipe()).data, atol=1e-7)


def test_windows_hold_the_right_samples():
    average, volumes = collect(TrialRecipe("average")), collect(TrialRecipe("volumes"))
    assert_allclose(average.data[0], DATA[7:10].mean(axis=0))  # 14, 16 and 18 s
    assert_array_equal(average.data[1], DATA[23])  # 46 s is nearest to 45.3 s
    assert_array_equal(volumes.data[:4], DATA[[7, 8, 9, 23]])
    epochs = collect(TrialRecipe("epochs", tmin=-2, tmax=4))
    assert_array_equal(epochs.data[1].reshape(3, 4), DATA[20:24].T)


@pytest.mark.parametrize("method", ["glm", "average", "volumes", "epochs"])
@pytest.mark.parametrize("stages", [(), (Detrend(), ZScore())], ids=["plain", "scaled"])
@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("regressed", [False, True])
def test_trials_come_on_time_however_the_data_are_cut(method, stages, size, regressed):
    nuisance = [Feature("c", [Pick("c"), *stages[:1]], stream="response")] if regressed else []
    recipe = TrialRecipe(method, stages, tmax=8, nuisance=nuisance).provisional()
    stream, whole, trials = recipe.bind(STREAM), Chunk.regular(DATA, 0.5), []
    for start in range(0, 150, size):
        chunk, stop = whole.cut(start, start + size), 2 * (start + size)
        new = stream.push(chunk) + stream.push(EVENTS.between(2 * start, stop))
        assert all(chunk.times[-1] <= t.onset + 6 + 8 + 2 * size for t in new)
        trials += new
    assert not stream.flush()
    assert_allclose([trial.data for trial in trials], collect(recipe).data, atol=1e-10)


def test_a_late_marker_still_finds_its_samples():
    stream = TrialRecipe("epochs", tmax=4).bind(STREAM)
    assert not stream.push(Chunk.regular(DATA, 0.5))
    assert len(stream.push(EVENTS)) == 8


@pytest.mark.parametrize("method", ["average", "epochs"])
def test_a_gap_costs_its_own_trial_alone(method):
    holed, recipe = DATA.copy(), TrialRecipe(method, tmin=2, tmax=6)
    holed[7] = np.nan
    stream = recipe.bind(STREAM)
    trials = stream.collect([[EVENTS, Chunk.regular(holed, 0.5)]])
    assert_array_equal(trials.data, collect(recipe).data[1:])
    assert stream.n_dropped == 1


def test_simultaneous_events_are_refused_by_name():
    with pytest.raises(ValueError, match="cannot tell 'x at 20 s', 'y at 20 s'"):
        collect(TrialRecipe(), events=Events(np.full(2, 20.0), np.ones(2), ["x", "y"]))


def test_a_recipe_survives_json():
    recipe = TrialRecipe("glm", [Detrend(90), ZScore()], shifts=[-2, 0], hrf="glover")
    recipe = replace(recipe, nuisance=[Feature("confounds", [Detrend(90)], stream="confounds")])
    assert TrialRecipe.from_dict(json.loads(json.dumps(recipe.to_dict()))) == recipe
