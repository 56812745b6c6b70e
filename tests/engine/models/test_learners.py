"""What every learner promises, and that the two know nothing of each other."""

import ast
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from neurill.engine import Chunk, Encoder, Engine, Pipeline, Ridge, Stream, models
from neurill.engine.models.learner import TrainingRows
from neurill.sources.runs import read_ahead

STREAMS = {"stimulus": Stream("x", 100, ("a", "b")), "response": Stream("y", 100, ("c", "d", "e"))}
each_form = pytest.mark.parametrize("form", ["primal", "dual"])


def model(form):
    return Encoder(0, 0.02, solver=Ridge(1e-9, form=form))


def signals(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 2)), rng.normal(size=(n, 3)), rng.normal(size=(n, 1))


@each_form
def test_rows_keep_their_targets_across_gaps_trials_and_processes(form):
    x, y, nuisance = signals(900)
    y[100] = np.nan
    learner = model(form).start(*STREAMS.values(), "ab", 1)
    # Two trials, each of two pieces with a gap between them.
    for first, start, new_trial in [
        (0, 5, True),
        (225, 400, False),
        (450, 9, True),
        (675, 235, False),
    ]:
        own, twin = slice(first, first + 225), pickle.loads(pickle.dumps(learner))
        twin.push(TrainingRows(x[own], y[own], nuisance[own], start=start, new_trial=new_trial))
        learner.catch_up(twin)
    t = np.array([t for t in range(900) if t % 225 >= 2 and t != 100])
    columns = np.column_stack([x[t], x[t - 1], x[t - 2], nuisance[t], np.ones(len(t))])
    expected = np.linalg.lstsq(columns, y[t])[0]
    fit = learner.solve(learner.snapshot())
    assert fit.n_rows == len(t)
    assert_allclose(fit.kernel.coef, expected[:6].reshape(3, 2, 3).T, atol=1e-7)
    assert_allclose(fit.nuisance_coef[:, 0], expected[6], atol=1e-7)


@each_form
@pytest.mark.parametrize("ahead", [None, read_ahead])
def test_a_run_shows_and_learns_every_row(form, ahead):
    (x, y, _), seen = signals(900), []
    engine = Engine(Pipeline(model(form)), STREAMS)
    deliveries = [
        (role, Chunk.regular(data[start : start + 100], 100, start=start))
        for start in range(0, 900, 100)
        for role, data in zip(STREAMS, (x, y), strict=True)
    ]
    engine.run(deliveries, ahead=ahead, on_rows=seen.extend)
    assert_allclose(np.vstack([rows.data for rows in seen]), np.hstack([y, x]), atol=1e-12)
    assert_allclose(
        engine.model.coef_, model(form).set_params(sfreq=100).fit(x, y).coef_, atol=1e-9
    )


def test_only_the_estimators_import_both_learners():
    root = Path(models.__file__).resolve().parent
    for path in root.parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        parts = {path.parent.name, *(part for name in modules for part in name.split("."))}
        assert not {"moments", "dual"} <= parts or path == root / "estimators.py", path
