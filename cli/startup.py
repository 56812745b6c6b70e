"""Settings for a process that is the command's own, which shorten its start by about a second."""

import atexit
import gc
import os

# More than all the libraries make as they are imported.
_OBJECTS = 1_000_000


def tune_process() -> None:
    # OpenBLAS's idle threads would spin, on the cores that neurill's own threads need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    _postpone_collection()


def _postpone_collection() -> None:
    """Imports leave many objects and little garbage, so the collector never has to walk them."""
    usual = gc.get_threshold()

    def resume(_: str, collection: dict[str, int]) -> None:
        gc.callbacks.remove(resume)
        if collection["generation"] < 2:  # a full collection was asked for, and is left its work
            gc.freeze()
        gc.set_threshold(*usual)

    gc.set_threshold(_OBJECTS)
    gc.callbacks.append(resume)
    atexit.register(gc.freeze)
