"""Spreading and resuming change no result."""

import os
import sys
from functools import partial
from pathlib import Path

import clusters
import numpy as np
import pytest
from numpy.testing import assert_allclose

from neurill.cli import fit, fit_runs
from neurill.cli.main import main
from neurill.engine import Choices, Encoder, Feature, Pipeline, Ridge, Stream, default_pipeline
from neurill.engine.models.dual import backend
from neurill.engine.results import tracer
from neurill.engine.run import Engine
from neurill.engine.semantics import block_test
from neurill.engine.stages import Pick
from neurill.sinks import checkpoint
from neurill.sources import common_streams, open_runs
from neurill.workflows.fitting import shards, voxel_blocks
from neurill.workflows.fitting.cluster import connected, spread
from neurill.workflows.fitting.divisibility import Indivisible, check_divisible

ANALYSIS = {"tmin": 0, "tmax": 0.1, "solver": "ridge", "gap": 0.5}
VOXELS = {"band": (0, 0), "tmin": 0, "tmax": 2, "solver": "ridge"}
# A trial stays whole below 25 gaps. Some shards hold only such trials, and some both kinds.
LENGTHS = [9000, 700, 800, 900, 600, 7000, 500, 8000, 12000, 600, 700]


def recordings(lengths=LENGTHS, n_channels=3, sfreq=100):
    rng = np.random.default_rng(0)
    for i, n in enumerate(lengths):
        x = rng.standard_normal((n, 2))
        y = 0.05 * np.roll(x[:, :1], 2, axis=0) + rng.standard_normal((n, n_channels)) + i
        np.save(f"x{i}.npy", x)
        np.save(f"y{i}.npy", y)
    names = [[f"{side}{i}.npy" for i in range(len(lengths))] for side in "yx"]
    return {"response": names[0], "stimulus": names[1], "sfreq": sfreq}


def trials():
    """One file for all runs."""
    x = np.random.default_rng(0).standard_normal((6, 3000, 2))
    np.save("x.npy", x)
    np.save("y.npy", np.roll(x, 2, axis=1) + x[::-1])
    return {"response": ["y.npy"], "stimulus": ["x.npy"], "sfreq": 100}


def volumes():
    return recordings([150, 130], n_channels=700, sfreq=1)


def in_one_pass(inputs, analysis):
    runs = open_runs(inputs["response"], inputs["stimulus"], sfreq=inputs["sfreq"])
    choices = Choices(**analysis | {"solver": Ridge()})
    return fit_runs(runs, default_pipeline(common_streams(runs), choices))


def assert_same(result, expected, *, trace=True):
    arrays, wanted = result.to_stored()[1], expected.to_stored()[1]
    assert arrays.keys() == wanted.keys()
    for name in (name for name in wanted if trace or not name.startswith("trace/")):
        rtol = 1e-4 if name.startswith("trace/") else 1e-7
        assert_allclose(arrays[name], wanted[name], rtol=rtol, atol=rtol / 100, err_msg=name)


def leftovers():
    return list(Path().glob(".neurill-resume-*"))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shards, "LEAST_VALUES", 10_000)
    monkeypatch.setattr(shards, "VALUES_PER_MOMENT", 0)
    monkeypatch.setattr(backend, "_BLOCK_VALUES", 1)


@pytest.fixture
def eager(monkeypatch):
    """Every job counts as long."""
    monkeypatch.setattr(checkpoint, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "SHARE_OF_TIME", 1)
    monkeypatch.setattr(voxel_blocks, "LEAST_VOXEL_WORK", 0)


@pytest.fixture
def calls(monkeypatch):
    """Counts the shards and blocks done in this process, and interrupts the one at `limit`."""

    def counted(function):
        def call(*arguments, **options):
            if len(counted.made) == counted.limit:
                raise KeyboardInterrupt
            counted.made.append(arguments)
            return function(*arguments, **options)

        return call

    counted.made, counted.limit = [], None
    monkeypatch.setattr(shards._Reader, "read", counted(shards._Reader.read))
    monkeypatch.setattr(backend.BlockJob, "__call__", counted(backend.BlockJob.__call__))
    monkeypatch.setattr(backend, "n_threads", lambda: 1)
    return counted


def interrupt(calls, limit, inputs, analysis):
    calls.made, calls.limit = [], limit
    with pytest.raises(KeyboardInterrupt):
        fit(**inputs, **analysis)
    calls.made, calls.limit = [], None


@pytest.mark.parametrize("lengths", [LENGTHS, [800] * 13, [1100] * 4])
def test_shards_add_up_to_one_pass(lengths, calls):
    inputs = recordings(lengths)
    result = fit(**inputs, **ANALYSIS)
    assert len(calls.made) > 1
    assert_same(result, in_one_pass(inputs, ANALYSIS), trace=False)


@pytest.mark.parametrize("room", [tracer.MOST_VALUES, 30_000])
def test_shards_keep_the_trace_of_one_pass(room, monkeypatch):
    monkeypatch.setattr(tracer, "MOST_VALUES", room)
    inputs = recordings([3000, 2500, 4000, 700, 800, 900, 2600])
    assert_same(fit(**inputs, **ANALYSIS), in_one_pass(inputs, ANALYSIS))


def denoised():
    """Repeats of one stimulus. The last channel is NaN."""
    inputs, rng = recordings([4000] * 4, n_channels=6), np.random.default_rng(1)
    for i, name in enumerate(inputs["response"]):
        y = np.load(name) + np.roll(np.load("x0.npy")[:, :1], 3) + rng.standard_normal((4000, 1))
        y[:, -1], y[:, 0] = np.nan, (1 + i) * y[:, 0]
        np.save(name, y)
    return inputs | {"stimulus": ["x0.npy"]}


@pytest.mark.parametrize("steps", [["channels", "ica", "sns"], ["sns", "dss"]])
def test_denoised_shards_add_up_to_one_pass(steps, calls):
    inputs, analysis = denoised(), ANALYSIS | {"denoise": steps}
    result = fit(**inputs, **analysis)
    assert len(calls.made) == 4
    assert_same(result, in_one_pass(inputs, analysis), trace=False)


def test_a_stage_that_learns_from_several_runs_is_never_split(calls):
    inputs, analysis = recordings([2000] * 6), ANALYSIS | {"denoise": ["sns"]}
    assert_same(fit(**inputs, **analysis), in_one_pass(inputs, analysis))
    assert not calls.made


def test_a_subclass_of_a_stage_has_to_declare_its_runs_independent():
    class Remembering(Pick):
        pass

    class Declaring(Pick):
        independent_runs = True

    def check(stage):
        streams = {role: Stream(role, 100, ("a",)) for role in ("response", "stimulus")}
        pipeline = Pipeline(Encoder(), response=[stage], features=[Feature("a")])
        check_divisible(Engine(pipeline, streams), 2)

    check(Declaring())
    with pytest.raises(Indivisible, match="Remembering may carry over"):
        check(Remembering())


def test_a_half_life_is_never_split(calls):
    inputs, analysis = recordings(), ANALYSIS | {"half_life": 100}
    assert_same(fit(**inputs, **analysis), in_one_pass(inputs, analysis))
    assert not calls.made


@pytest.mark.parametrize(
    ("make", "analysis", "limit"), [(recordings, ANALYSIS, 3), (volumes, VOXELS, 12)]
)
def test_an_interrupted_job_resumes(make, analysis, limit, calls, eager):
    inputs = make()
    expected, n_pieces = fit(**inputs, **analysis), len(calls.made)
    interrupt(calls, limit, inputs, analysis)
    assert leftovers()
    assert_same(fit(**inputs, **analysis), expected)
    assert len(calls.made) == n_pieces - limit
    assert not leftovers()


@pytest.mark.parametrize("change", ["recording", "pipeline", "damage"])
def test_a_stale_checkpoint_is_ignored(change, calls, eager):
    inputs, analysis = recordings(), ANALYSIS
    interrupt(calls, 3, inputs | {"out": "out.zarr"}, analysis)
    [saved] = leftovers()[0].iterdir()
    if change == "recording":
        np.save("y0.npy", -np.load("y0.npy"))
    elif change == "pipeline":
        analysis = analysis | {"band": (2, 8)}
    else:
        saved.write_bytes(saved.read_bytes()[:-100])
    result = fit(**inputs, **analysis, out="out.zarr")
    assert_same(result, in_one_pass(inputs, analysis), trace=False)
    assert not leftovers()


def study():
    recordings([3000, 3100, 3200])
    inputs = "--response y{subject}.npy --stimulus x{subject}.npy --sfreq 100"
    return f"fit {inputs} --tmin 0 --tmax 0.1 --solver ridge --permutations 0".split()


def assert_same_subjects(found, expected):
    assert list(found["subjects"]) == ["0", "1", "2"]
    for label, summary in expected["subjects"].items():
        for key in ("r", "p", "peak_latency"):
            assert_allclose(found["subjects"][label][key], summary[key], rtol=1e-7)


def test_an_interrupted_study_resumes(neurill, eager, monkeypatch):
    command, solved = study(), []
    expected = neurill(*command)

    def result(engine, solve=Engine.result, **options):
        solved.append(engine)
        if len(solved) == 3:
            raise KeyboardInterrupt
        return solve(engine, **options)

    monkeypatch.setattr(Engine, "result", result)
    assert main([*command, "--out", "results"]) == 130
    assert_same_subjects(neurill(*command, "--out", "results"), expected)
    assert len(solved) == 4 and not leftovers()
    assert "--overwrite" in neurill(*command, "--out", "results", fails=True)


def test_a_short_job_keeps_nothing(calls, monkeypatch):
    monkeypatch.setattr(checkpoint, "PATIENCE_SECONDS", 1e6)
    interrupt(calls, 3, recordings(), ANALYSIS)
    assert not leftovers()


def test_a_missing_dask_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"pip install .dask"), connected("tcp://127.0.0.1:1"):
        pass


@pytest.fixture(scope="module")
def client():
    pytest.importorskip("distributed")
    with pytest.MonkeyPatch.context() as patch:
        clusters.confine(patch.setattr)
        with clusters.cluster(2) as client:
            yield client


def executed(client):
    return np.array([*client.run(lambda dask_worker: dask_worker.state.executed_count).values()])


@pytest.mark.parametrize(
    ("make", "analysis"),
    [
        (recordings, ANALYSIS),
        (trials, ANALYSIS),
        (denoised, ANALYSIS | {"denoise": ["sns", "dss"]}),
        (volumes, VOXELS),
    ],
)
def test_workers_give_the_same_result(make, analysis, client):
    inputs, before = make(), executed(client)
    result = fit(**inputs, **analysis, client=client)
    assert (executed(client) - before).sum() > 4 and (executed(client) > before).all()
    assert_same(result, fit(**inputs, **analysis))
    assert not leftovers()


def test_workers_fit_the_subjects_of_a_command(neurill, client):
    command, before = study(), executed(client)
    found = neurill(*command, "--out", "results", "--scheduler", client.scheduler.address)
    assert (executed(client) - before).sum() > 3
    assert len(list(Path("results").glob("*.zarr"))) == 3 and not leftovers()
    assert_same_subjects(found, neurill(*command))


def test_workers_give_the_same_permutations(client):
    y, predictions = np.random.default_rng(0).standard_normal((2, 200, 30))
    test = partial(block_test, y, [predictions], n_permutations=100)
    assert_allclose(test(map_jobs=partial(spread, client)).p, test().p)


def test_a_workers_error_is_raised_as_it_is(client):
    with pytest.raises(ValueError, match="'one'"):
        list(spread(client, int, ["1", "one"]))


def test_a_worker_may_be_killed_midway(client, monkeypatch):
    """This leaves one worker, so it comes last."""

    def fatal(client, job, items):
        def run(item):
            if item == items[2]:
                try:
                    marker.touch(exist_ok=False)
                    os.kill(os.getpid(), 9)
                except FileExistsError:
                    pass
            return job(item)

        return spread(client, run, items)

    inputs, marker = recordings(), Path("killed").absolute()
    monkeypatch.setattr(shards, "spread", fatal)
    result = fit(**inputs, **ANALYSIS, client=client)
    assert marker.exists() and len(client.nthreads()) == 1
    assert_same(result, fit(**inputs, **ANALYSIS))
