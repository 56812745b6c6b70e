"""Numba's compiler, also for installations in which nothing can be written."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def njit(*signatures: Any, **options: Any) -> Callable[[Function], Function]:
    """As Numba's. Where it finds no folder for its cache, each process compiles anew."""

    def compiled(function: Function) -> Any:
        try:
            return numba.njit(*signatures, **options)(function)
        except RuntimeError:
            return numba.njit(*signatures, **options | {"cache": False})(function)

    return compiled
