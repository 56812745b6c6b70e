"""The p-values of a model, from its moments."""

import numpy as np

from ...streams import Array
from ...threads import map_threads
from ..lags import Lags
from ..quiet import testable
from ..significance import agreement_test, block_freedom
from ..solvers.basis import Basis
from ..solvers.systems import System
from .sums import Cell, Sums
from .training import Centred, Training

_BLOCK_VALUES = 2**21


def p_values(data: Training, lags: Lags) -> Array:
    """Test each output for any linear dependence on the lagged inputs; see `significance`."""
    cells = [cell for cell in data.moments.cells if len(cell[0]) == 1 and cell[0] in data.parts]
    cells.sort(key=lambda cell: (*cell[0], cell[1]))  # threads made them in any order
    folds = np.array([min(part) for part, _ in cells])
    sizes = np.array([data.moments.cells[cell].tt[0] for cell in cells])
    energies = np.array([data.only(fold).gram.diagonal for fold in data.folds])
    basis = Basis.standardising(data, lags).scaled(testable(energies, lags))
    basis = basis.scaled(data.centred.n**-0.5)
    freedom = _freedom(data, cells, energies, basis) if data.moments.n_nuisance else 1.0
    n_outputs = len(data.centred.yy)
    step = max(_BLOCK_VALUES // (len(cells) * lags.n_weights), lags.n_weights // 50, 1)

    def test(start: int) -> Array:
        outputs = slice(start, start + step)
        whole = Centred(data.centred.sums.outputs(outputs)) if data.moments.n_nuisance else None
        blocks = (data.moments.cells[cell].outputs(outputs) for cell in cells)
        crosses = np.stack([Centred(sums, whole).cross * sums.kept for sums in blocks])
        flat = crosses.transpose(1, 2, 0).reshape(lags.n_weights, -1)
        solved = System(data.gram, flat, basis).weights(1.0)
        left, right = (a.T.reshape(-1, len(cells), lags.n_weights) for a in (flat, solved))
        pairs = np.ascontiguousarray(left) @ np.ascontiguousarray(right).transpose(0, 2, 1)
        return agreement_test(pairs, folds, sizes, freedom)

    return np.concatenate(map_threads(test, range(0, n_outputs, step)))


def _freedom(data: Training, cells: list[Cell], energies: Array, basis: Basis) -> float:
    """`block_freedom`, from the energy of each fold's columns less that of its cells' means."""
    whole, gains = data.centred, basis.gains.ravel()
    k, coef = len(whole.root), whole.root @ whole.removed.T

    def level(sums: Sums) -> Array:
        return (sums.xt[:, 0] - sums.wt[0, :k] @ coef) ** 2 / sums.tt[0]

    blocks = [data.moments.cells[cell].outputs(slice(0)) for cell in cells]
    between = sum(map(level, blocks)) - sum(level(data.parts[part]) for part in dict(cells))
    no_outputs = Centred(whole.sums.outputs(slice(0)))
    leaks = np.array([whole.root.T @ Centred(sums, no_outputs).leak * gains for sums in blocks])
    return block_freedom((energies.sum(axis=0) - between) @ gains**2, leaks)
