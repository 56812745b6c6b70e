"""Large arrays among a pipeline's settings are named in its text, and kept as arrays."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import neurill
from neurill.engine import Encoder, Feature, Pipeline, Result, Ridge, WarmStart
from neurill.engine.features import Embed
from neurill.engine.fmri import Mask, Realign, RegionMeans, Volume
from neurill.engine.pipeline.description import build_pipeline, describe
from neurill.sinks import save_result
from neurill.sinks.terminal.summary import pipeline_lines
from neurill.workflows.pipeline_files import check_pipeline_file, read_pipeline, write_pipeline

RNG = np.random.default_rng(0)
WORDS, VECTORS = [f"wörd{i}" for i in range(500)], RNG.normal(size=(500, 50)).astype("f4")
HEAD = Volume(RNG.integers(0, 9, (20, 20, 20)).astype(float), np.diag([2.0, 2, 3, 1]))
EARLIER, PRIOR = RNG.normal(size=(8, 50, 4)), np.eye(50)
PIPELINE = Pipeline(
    Encoder(2, 8, solver=WarmStart(EARLIER, Ridge(prior=PRIOR))),
    response=[Realign.to(HEAD), Mask.of(HEAD), RegionMeans.of(HEAD)],
    features=[Feature("meaning", [Embed(WORDS, VECTORS)])],
)


def assert_whole(pipeline):
    (realign, mask, atlas), [embed] = pipeline.response, pipeline.features[0].stages
    assert embed.words.tolist() == WORDS and pipeline.response == PIPELINE.response
    for found, given in [
        (embed.vectors, VECTORS),
        (realign.template.data, HEAD.data),
        (mask.volume.data, HEAD.data > 0),
        (atlas.volume.data, HEAD.data),
        (atlas.volume.affine, HEAD.affine),
        (pipeline.model.solver.earlier, EARLIER),
        (pipeline.model.solver.solver.prior, PRIOR),
    ]:
        assert_array_equal(found, given)


@pytest.fixture(scope="module")
def result():
    x = np.random.default_rng(0).normal(size=500)
    return replace(Result.of(Encoder(0, 0.02, 100).fit(x, x)), description=describe(PIPELINE))


def test_a_store_keeps_them_as_arrays_that_plain_zarr_finds(result, tmp_path):
    save_result(result, path := tmp_path / "a.zarr")
    group = zarr.open_group(path, mode="r")["result"]
    [embed] = group.attrs["pipeline"]["features"][0]["stages"]
    assert_array_equal(group[embed["vectors"]][...], VECTORS)
    assert len(json.dumps(group.attrs["pipeline"])) < 2000
    save_result(neurill.load(path), path, overwrite=True)
    assert_whole(neurill.load(path).pipeline)


def test_a_result_travels_with_them_and_its_summary_without(result):
    assert_whole(pickle.loads(pickle.dumps(result)).pipeline)
    assert len(pickle.dumps(result.summary())) < 3000
    assert "vectors=<500 × 50>" in dict(pipeline_lines(result.description))["meaning"]
    with pytest.raises(ValueError, match=r"names the array 'arrays/\w+', which was not saved"):
        build_pipeline(result.summary()["pipeline"])


def test_one_changed_value_changes_the_name():
    """A long fit resumes only if the text of its pipeline is the same."""
    changed = VECTORS.copy()
    changed[250, 25] += 1
    own, same, other = (Embed(WORDS, a) for a in (VECTORS, np.asfortranarray(VECTORS), changed))
    assert own == same and repr(describe(own)) == repr(describe(same))
    assert own != other and repr(describe(own)) != repr(describe(other))


def test_a_pipeline_file_names_the_archive_beside_it(tmp_path):
    write_pipeline(PIPELINE, tmp_path / "old" / "a.toml")
    path = (tmp_path / "old").rename(tmp_path / "new") / "a.toml"
    assert path.stat().st_size < 3000
    assert_whole(build_pipeline(read_pipeline(path)))
    path.with_name("a.arrays.npz").unlink()
    with pytest.raises(ValueError, match=r"a\.arrays\.npz as the arrays of a\.toml"):
        read_pipeline(path)
    write_pipeline(Pipeline(Encoder(0, 1)), path)
    assert [*path.parent.iterdir()] == [path]


def test_the_archive_is_protected_like_any_output(tmp_path):
    write_pipeline(PIPELINE, path := tmp_path / "a.toml")
    path.unlink()
    with pytest.raises(FileExistsError, match="add `overwrite`"):
        check_pipeline_file(path, overwrite=False)
    np.savez(tmp_path / "a.arrays.npz", vectors=VECTORS)
    with pytest.raises(FileExistsError, match="never replaced"):
        write_pipeline(PIPELINE, path)
    assert_array_equal(np.load(tmp_path / "a.arrays.npz")["vectors"], VECTORS)


@pytest.mark.parametrize(
    ("stage", "problem"),
    [
        ('type = "Mask"\nvolume = "mask.nii"', "line 3: .* Give a file with `mask`"),
        ('type = "Mask"\nvolume = {data = [1], affine = [1]}', "three axes"),
        ('type = "Mask"\nvolume = {data = "x", affine = [1]}', "array of numbers"),
        ('type = "Embed"\nwords = ["a", "b"]\nvectors = [[1.0]]', "a row for each of 2 words"),
        (
            'type = "Embed"\nwords = ["a"]\nvectors = "arrays/0123456789abcdef"',
            "line 4: .*not saved",
        ),
    ],
)
def test_a_wrong_array_in_a_file_is_refused(stage, problem, tmp_path):
    (path := tmp_path / "a.toml").write_text(f"[[response]]\n{stage}\n")
    with pytest.raises(ValueError, match=problem):
        read_pipeline(path)
