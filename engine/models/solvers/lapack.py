"""SciPy's LAPACK without the GIL, which its Python wrappers would hold."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from ...streams import Array


def lapack(name: str, *arguments: bytes | int | Array, fails: bool = True) -> None:
    """Call a routine in the precision of its contiguous arrays, which it sees transposed.

    A routine that `fails` has a last argument for its status, which is added and checked here.
    """
    single = any(isinstance(a, np.ndarray) and a.dtype == np.float32 for a in arguments)
    info = np.zeros(1, dtype=np.intc)
    arrays = [np.array([a], dtype=np.intc) if isinstance(a, int) else a for a in arguments]
    arrays += [info] * fails
    routine = _routine(("s" if single else "d") + name, len(arrays))
    routine(*(a if isinstance(a, bytes) else a.ctypes.data for a in arrays))
    if info[0]:
        raise np.linalg.LinAlgError(f"{name} failed with code {info[0]}")


@cache
def _routine(name: str, n_arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
