"""Refusals come before the samples are read, take no memory, and cost no earlier result."""

import tracemalloc

import numpy as np
import pytest
import zarr

from neurill.sources.runs import Run


def hollow(path, *shape):
    """An array of any size that takes no room."""
    zarr.create_array(path, shape=shape, chunks=(64, 64), dtype="f4", attributes={"sfreq": 100})
    return path


def sparse_file(path, size):
    with path.open("wb") as file:
        file.write(b"onset\n1\n")
        file.truncate(size)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_refusals_come_before_the_work(neurill, tmp_path, monkeypatch):
    data, out = np.random.default_rng(0).standard_normal((2, 1500, 1)), tmp_path / "déjà là.zarr"
    np.savez(tmp_path / "small.npz", eeg=data[0], stimulus=data[1], sfreq=100)
    neurill("fit", "--response", tmp_path / "small.npz", "--out", out)
    before = contents(out)
    one, some, many, most = (
        hollow(tmp_path / f"{n}.zarr", 10**7, n) for n in (1, 900, 20_000, 2_000_001)
    )
    monkeypatch.setattr(Run, "deliveries", lambda *_, **__: pytest.fail("samples were read"))
    for response, stimulus, options, message in [
        (one, one, ["--tmax", 500], "10,000 lags"),
        (some, one, ["--backward", "--tmax", 2], "100,000 weights"),
        (many, some, ["--tmax", 0.9, "--cv", 100], "this machine has"),
        (most, one, [], "2,000,001 channels, and the limit is 2,000,000"),
        (one, sparse_file(tmp_path / "a.csv", 2**30 + 1), [], "limit is 1,073,741,824"),
        (one, sparse_file(tmp_path / "a.TextGrid", 2**28 + 1), [], "limit is 268,435,456"),
        (one, one, ["--cv", 1000], "from 3 to 100"),
        (one, one, ["--cv", 1000, "--denoise", "channels"], "from 3 to 100"),
        (some, one, ["--error", "l1"], "keeps its samples"),
        (one, one, ["--bootstraps", 5], "voxelwise solver's limit"),
    ]:
        files = "--response", response, "--stimulus", stimulus, "--out", out, "--overwrite"
        assert message in neurill("fit", *files, *options, "--dry-run", fails=True)
        tracemalloc.start()
        try:
            assert message in neurill("fit", *files, *options, fails=True)
            assert tracemalloc.get_traced_memory()[1] < 50e6
        finally:
            tracemalloc.stop()
    assert contents(out) == before
