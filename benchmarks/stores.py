"""What an embedding of 10,000 words by 985 dimensions costs a store and a pipeline file."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurill.engine import Encoder, Feature, Pipeline, Result
from neurill.engine.features import Embed
from neurill.engine.pipeline.description import build_pipeline, describe
from neurill.sinks import save_result
from neurill.sources import load_result
from neurill.workflows.pipeline_files import read_pipeline, write_pipeline

from .harness import heading, row


def cpu_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def main():
    rng = np.random.default_rng(0)
    embed = Embed([f"w{i}" for i in range(10_000)], rng.normal(size=(10_000, 985)))
    pipeline = Pipeline(Encoder(0, 0.02), features=[Feature("meaning", [embed])])
    x = rng.normal(size=500)
    result = replace(Result.of(Encoder(0, 0.02, 100).fit(x, x)), description=describe(pipeline))
    with tempfile.TemporaryDirectory() as folder:
        store, file = Path(folder, "a.zarr"), Path(folder, "a.toml")
        heading("What", "Cost")
        for name, job in {
            "Save": lambda: save_result(result, store, overwrite=True),
            "Load": lambda: load_result(store),
            "Write a pipeline file": lambda: write_pipeline(pipeline, file),
            "Read it": lambda: build_pipeline(read_pipeline(file)),
        }.items():
            row(name, f"{min(cpu_seconds(job) for _ in range(3)):.2f} s")
        for name, pattern in [("JSON in the store", "result/zarr.json"), ("Whole store", "**/*")]:
            files = filter(Path.is_file, store.glob(pattern))
            row(name, f"{sum(own.stat().st_size for own in files):,} bytes")


if __name__ == "__main__":
    main()
