"""Confounds cost only their degrees of freedom."""

import numpy as np
import pandas as pd
import pytest
from raw import slow_noise
from scipy.signal import lfilter

from neurill.engine import Encoder, Ridge

MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def motion24(rng, n):
    table = pd.DataFrame(slow_noise(rng, n, 6, 0.95), columns=MOTION)
    table = table.join(table.diff().add_suffix("_derivative1"))
    return table.join((table**2).add_suffix("_power2"))


def write_run(folder, name, rng, table, confounded, size=1.0):
    """Eight regions at a TR of 2 s, as the options that name their files."""
    x = (rng.random((len(table), 1)) < 0.3).astype(float)
    y = size * lfilter([0, 0.4, 1, 0.7, 0.2], [1], x, axis=0) + rng.normal(0, 0.25, (len(x), 8))
    np.save(folder / f"{name}.npy", y + confounded)
    np.save(folder / f"{name}_x.npy", x)
    table.to_csv(folder / f"{name}.tsv", sep="\t", index=False, na_rep="n/a")
    paths = [folder / f"{name}{end}" for end in (".npy", "_x.npy", ".tsv")]
    return [
        w
        for pair in zip(("--response", "--stimulus", "--confounds"), paths, strict=True)
        for w in pair
    ]


@pytest.mark.parametrize("n_volumes", [120, 200, 300])
def test_a_strong_response_survives_24_regressors(neurill, tmp_path, n_volumes):
    rng = np.random.default_rng(0)
    table = motion24(rng, n_volumes)
    files = write_run(tmp_path, "a", rng, table, table[MOTION].to_numpy() @ rng.normal(size=(6, 8)))
    found = neurill("fit", *files, "--tr", 2, "--confound-columns", "motion24")
    assert min(found["r"]) > 0.8 and max(found["q"]) < 0.05


@pytest.mark.parametrize("columns", [["motion24"], ["motion", "cosine"], ["cosine"]])
def test_a_short_run_of_noise_scores_at_chance(neurill, tmp_path, columns):
    rng = np.random.default_rng(0)
    files = write_run(tmp_path, "a", rng, motion24(rng, 100), 0, size=0)
    found = neurill("fit", *files, "--tr", 2, "--confound-columns", *columns)
    assert abs(np.mean(found["r"])) < 0.15 and min(found["q"]) > 0.05


def test_components_of_each_run_get_weights_of_their_own(neurill, tmp_path):
    rng, files = np.random.default_rng(0), []
    mixing = rng.normal(size=(6, 8))
    for run in "abcd":
        sources = slow_noise(rng, 150, 6, 0.6)
        own = sources[:, rng.permutation(6)] * rng.choice([-1, 1], 6)
        table = pd.DataFrame(own, columns=[f"a_comp_cor_0{i}" for i in range(6)])
        files += write_run(tmp_path, run, rng, table, sources @ mixing / 2)
    assert min(neurill("fit", *files, "--tr", 2, "--confound-columns", "compcor")["r"]) > 0.85


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize(("n_volumes", "memory"), [(150, 0.0), (250, 0.6)])
def test_p_values_stay_calibrated(form, n_volumes, memory):
    p, r = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = np.repeat(rng.random((n_volumes, 2)) < 0.3, 4, axis=0)[:n_volumes].astype(float)
        confounds = motion24(rng, n_volumes).fillna(0).to_numpy()
        y = slow_noise(rng, n_volumes, 400, memory) + confounds @ rng.normal(size=(24, 400))
        model = Encoder(2, 8, 0.5, solver=Ridge(1.0, form=form)).fit(x, y, nuisance=confounds)
        p.append(model.scores_.p), r.append(model.scores_.r)
    assert 0.02 < np.mean(np.less(p, 0.05)) < 0.075 and abs(np.mean(r)) < 0.015
