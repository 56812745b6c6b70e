"""Running jobs on the workers of a Dask scheduler."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from ...sinks.terminal import say

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
# A `distributed.Client`. Dask is an extra, so nothing imports it until it is asked for.
Client = Any

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[Client | None]:
    """A client of the scheduler at this address, if there is an address."""
    if address is None:
        yield None
        return
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ValueError("`scheduler` needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with client:
        if not client.nthreads():
            say(f"{address} has no workers yet. The job waits for one.")
        yield client


def spread(
    client: Client, job: Callable[[Item], Outcome], items: Iterable[Item]
) -> Iterator[Outcome]:
    """As `map`, on the workers. `partial(spread, client)` serves wherever `map_jobs` is asked for.

    The job travels once, and few outcomes wait at a time. The scheduler keeps the job and the
    items, so it repeats whatever a lost worker held.

    Args:
        client: A `distributed.Client`.
        job: A function that the workers can import.
        items: Its arguments, one for each call.

    Example:
        >>> import neurill
        >>> list(neurill.spread(client, abs, [-1, 2]))  # doctest: +SKIP
        [1, 2]
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Inside a partial, Dask neither takes a value apart nor hashes it.
        held = client.submit(partial(_itself, job), pure=False)
    waiting = deque[Any]()
    try:
        for i, item in enumerate(items):
            # Left to itself, Dask would queue everything on the worker that holds the job.
            seats = [worker for worker, n in sorted(client.nthreads().items()) for _ in range(n)]
            seat = (
                {"workers": [seats[i % len(seats)]], "allow_other_workers": True} if seats else {}
            )
            waiting.append(client.submit(partial(_call, item), held, pure=False, **seat))
            while len(waiting) > 2 * max(len(seats), 1):
                yield _outcome(waiting.popleft())
        while waiting:
            yield _outcome(waiting.popleft())
    finally:
        for future in [held, *waiting]:
            future.release()


def _itself(job: Item) -> Item:
    return job


def _call(item: Item, job: Callable[[Item], Outcome]) -> Outcome:
    return job(item)


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except (CancelledError, import_module("distributed").KilledWorker) as error:
        raise OSError(
            f"The cluster gave up a piece of the job ({error}). Check the scheduler and the "
            "workers' memory, then run the same command again."
        ) from None
