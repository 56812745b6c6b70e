"""The greedy loops of boosting. Inputs and targets are standardised before they get here."""

import numpy as np

from ...compiling import njit
from ...streams import Array

_GO_ON, _STOP, _UNDO = 0, 1, 2


@njit(cache=True, nogil=True)
def _start_watch(error: float) -> Array:
    """Steps taken, and the validation error: now, one step ago, and at its lowest."""
    return np.array([0.0, error, np.inf, error])


@njit(cache=True, nogil=True)
def _review(watch: Array, error: float, selective: bool) -> int:
    """Decide on a step that would leave this validation error."""
    n_steps, now, before = watch[0], watch[1], watch[2]
    if selective and error > now:
        return _UNDO
    if n_steps >= 10 and error > now and error > before:
        return _STOP
    watch[0], watch[1], watch[2] = n_steps + 1, error, now
    return _GO_ON


@njit(cache=True, nogil=True)
def _take(j: int, step: float, watch: Array, kernel: Array, best: Array) -> None:
    """Move one weight. The best kernel is copied only as the search leaves it."""
    if watch[1] < watch[3]:
        watch[3] = watch[1]
    elif watch[2] == watch[3] and watch[1] != watch[2]:
        best[:] = kernel
    kernel[j] += step


@njit(cache=True, nogil=True)
def _finish(watch: Array, kernel: Array, best: Array) -> None:
    if watch[1] == watch[3]:
        best[:] = kernel


@njit(cache=True, nogil=True)
def _freeze(j: int, n_inputs: int, cost: Array) -> None:
    cost[j % n_inputs :: n_inputs] = np.inf


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _largest(gains: Array) -> int:
    """The first index of the largest positive entry, or -1.

    Positive floats are ordered like their bits, and a maximum of integers vectorises.
    """
    bits = gains.view(np.int64)
    top = 0
    for j in range(len(bits)):
        top = max(top, bits[j])
    if top > 0:
        for j in range(len(bits)):
            if bits[j] == top:
                return j
    return -1


@njit(cache=True, nogil=True)
def descend_l2(
    train: Array,
    train_cross: Array,
    test: Array,
    test_cross: Array,
    barred: Array,
    n_inputs: int,
    deltas: Array,
    selective: bool,
    out: Array,
) -> None:
    """Boost each target on moments: a step costs the number of weights, not of samples.

    With g = Xᵀ(y - Xh), a step of ±δ on weight j lowers the error by 2δ|gⱼ| - δ²Gⱼⱼ and subtracts
    a row of G from g. `train` and `test` are Gram matrices; the crosses and the zeroed `out` are
    (n_targets, n_weights); `barred` is infinite for weights that may not move and else 0.
    """
    size = len(train)
    gains, diagonal = np.empty(size), np.diag(train) + barred
    for target in range(len(out)):
        g, g_test, cost = train_cross[target].copy(), test_cross[target].copy(), diagonal.copy()
        kernel, watch = np.zeros(size), _start_watch(0.0)
        level, last, last_step = 0, -1, 0.0
        while level < len(deltas):
            delta = deltas[level]
            for k in range(size):
                gains[k] = 2 * abs(g[k]) - delta * cost[k]
            j = _largest(gains)
            if j < 0:
                level += 1
                continue
            step = delta if g[j] > 0 else -delta
            if j == last and step == -last_step:
                break
            verdict = _review(
                watch, watch[1] + step * (step * test[j, j] - 2 * g_test[j]), selective
            )
            if verdict == _STOP:
                break
            if verdict == _UNDO:
                _freeze(j, n_inputs, cost)
                continue
            _take(j, step, watch, kernel, out[target])
            last, last_step = j, step
            row, test_row = train[j], test[j]
            for k in range(size):
                g[k] -= step * row[k]
                g_test[k] -= step * test_row[k]
        _finish(watch, kernel, out[target])


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _absolute_error(residual: Array, column: Array, spans: Array, step: float) -> float:
    total = 0.0
    for start, stop in spans:
        r, c = residual[start:stop], column[start:stop]
        for t in range(len(r)):
            total += abs(r[t] - step * c[t])
    return total


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _add_row(row: Array, factor: float, slope: Array) -> None:
    for k in range(len(slope)):
        slope[k] += factor * row[k]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _subtract_overshoot(row: Array, push: float, room: float, way: Array, gains: Array) -> None:
    for k in range(len(gains)):
        gains[k] -= 2 * max(push * way[k] * row[k] - room, 0.0)


@njit(cache=True, nogil=True)
def descend_l1(
    x: Array,
    columns: Array,
    reach: Array,
    residual: Array,
    train: Array,
    test: Array,
    barred: Array,
    deltas: Array,
    selective: bool,
    out: Array,
) -> None:
    """Boost one target under the absolute error, exactly, without trying every step on every row.

    A step s on a column x lowers |r| by s·x·sign(r) - 2·max(s·x·sign(r) - |r|, 0). The first term
    sums to a slope that changes only where a residual changes sign. The second is zero unless
    |r| < δ·max|x|, which holds for few rows.

    Args:
        x: The inputs, flattened, so that row t starts at `t * n_inputs`.
        columns: The same, as (n_inputs, n_times).
        reach: The largest absolute entry of each row.
        residual: The target, which is overwritten.
        train, test: (n_spans, 2), the rows to use.
    """
    size, n_inputs = len(out), len(columns)
    slope, way, gains, kernel = np.zeros(size), np.empty(size), np.empty(size), np.zeros(size)
    signs, cost = np.zeros(len(residual)), barred.copy()
    watch = _start_watch(_absolute_error(residual, columns[0], test, 0.0))
    level, last, last_step = 0, -1, 0.0
    near = np.empty(len(residual), dtype=np.int64)
    while level < len(deltas):
        delta, n_near = deltas[level], 0
        for start, stop in train:
            for t in range(start, stop):
                near[n_near] = t
                # A residual that has just changed sign is within the last step's reach.
                n_near += abs(residual[t]) <= deltas[0] * reach[t] or last < 0
        for i in range(n_near):
            t = int(near[i])
            sign = 1.0 if residual[t] >= 0 else -1.0
            if sign != signs[t]:
                _add_row(x[t * n_inputs :], sign - signs[t], slope)
                signs[t] = sign
        for k in range(size):
            way[k] = 1.0 if slope[k] >= 0 else -1.0
            gains[k] = delta * abs(slope[k]) - cost[k]
        for i in range(n_near):
            t = int(near[i])
            if abs(residual[t]) < delta * reach[t]:
                row = x[t * n_inputs :]
                _subtract_overshoot(row, delta * signs[t], abs(residual[t]), way, gains)
        j = _largest(gains)
        if j < 0:
            level += 1
            continue
        step, column = delta * way[j], columns[j % n_inputs, j // n_inputs :]
        if j == last and step == -last_step:
            break
        verdict = _review(watch, _absolute_error(residual, column, test, step), selective)
        if verdict == _STOP:
            break
        if verdict == _UNDO:
            _freeze(j, n_inputs, cost)
            continue
        _take(j, step, watch, kernel, out)
        last, last_step = j, step
        _add_row(column, -step, residual)
    _finish(watch, kernel, out)
