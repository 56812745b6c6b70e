"""Timing a job in a process of its own, and printing tables."""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

DATA = Path(os.environ.get("NEURILL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def isolated(job, *arguments):
    """The job's result, and the peak memory of its process in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, *arguments).result()


def _with_peak(job, *arguments):
    return job(*arguments), megabytes(resource.getrusage(resource.RUSAGE_SELF))


def megabytes(usage):
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def heading(*columns):
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
