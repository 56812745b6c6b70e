"""Comparisons across subjects."""

import warnings
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..models.scores import false_discovery
from ..streams import Array, listed


class Paired(NamedTuple):
    """For each comparison: the mean difference, its t, a two-sided p, and p adjusted for FDR."""

    difference: Array
    t: Array
    p: Array
    q: Array


def paired_comparison(a: ArrayLike, b: ArrayLike = 0.0) -> Paired:
    """Paired t-tests across subjects.

    Args:
        a, b: (n_subjects,) or (n_subjects, n_comparisons), or for `b` one number. A NaN drops its
            pair.

    Returns:
        For each comparison the mean `difference`, `t`, a two-sided `p`, and `q` for the FDR.

    Example:
        >>> from neurill.engine.semantics import paired_comparison
        >>> paired_comparison([0.31, 0.26, 0.42, 0.35], [0.28, 0.24, 0.38, 0.33]).p.round(3)
        array([0.01])
    """
    from scipy.stats import ttest_1samp

    first, second = (np.asarray(side, float) for side in (a, b))
    first, second = (side[:, None] if side.ndim == 1 else side for side in (first, second))
    if len(differences := np.atleast_1d(first - second)) < 2:
        raise ValueError(f"A paired test needs two or more subjects, not {len(differences)}.")
    test: Any = ttest_1samp
    t, p = test(differences, 0, nan_policy="omit")
    return Paired(np.nanmean(differences, axis=0), t, p, false_discovery(p))


def mixed_effects(
    table: Any,
    score: str,
    factors: Sequence[str],
    *,
    subject: str = "subject",
    region: str | None = None,
) -> Any:
    """Test categorical factors and their interactions in a linear mixed model, fitted by REML.

    Args:
        table: A DataFrame, or what makes one, with a row for each score.
        score, factors: The columns that hold the scores and the factors.
        subject, region: Columns too. Each subject, and each region within a subject, has a random
            intercept.

    Returns:
        A DataFrame with a row for each term: Wald's `F`, `df`, `df_error` and `p`. A term that is
        constant within regions or subjects counts only those towards its `df_error`.

    Example:
        >>> from neurill.engine.semantics import mixed_effects
        >>> table = {"r": [1, 3, 2, 5, 4, 6, 3, 4], "space": [*"ab"] * 4, "subject": [*"11223344"]}
        >>> print(mixed_effects(table, "r", ["space"]).p["space"].round(2))
        0.02
    """
    import pandas as pd
    from scipy.stats import f

    table, names = pd.DataFrame(table), [score, *factors, subject, *([region] if region else [])]
    if missing := [name for name in names if name not in table]:
        raise ValueError(f"The table has no column {listed(missing)}: {listed([*table])}.")
    table = table.dropna(subset=names)
    terms = _terms({name: pd.factorize(table[name])[0] for name in factors})
    x = np.hstack([np.ones((len(table), 1)), *terms.values()])
    if np.linalg.matrix_rank(x) < x.shape[1] or not all(term.size for term in terms.values()):
        raise ValueError(f"{listed(factors)} need two or more levels, and every combination.")
    nesting = [[subject], [subject, region]][: 1 + bool(region)]
    units = [table.groupby(keys).ngroup().to_numpy() for keys in nesting]
    coef, covariance = _fit(table[score].to_numpy(float), x, units)
    rows, start, errors = {}, 1, _error_degrees(terms, units)
    for name, term in terms.items():
        df = term.shape[1]
        own = slice(start, start := start + df)
        wald = coef[own] @ np.linalg.solve(covariance[own, own], coef[own]) / df
        rows[name] = {"F": wald, "df": df, "df_error": errors[name]}
        rows[name]["p"] = f.sf(wald, df, errors[name])
    return pd.DataFrame.from_dict(rows, orient="index")


def _terms(levels: dict[str, Array]) -> dict[str, Array]:
    """Contrasts that sum to zero, so that a main effect is the mean over the other factors."""
    mains = {
        name: np.eye(codes.max() + 1)[codes, 1:] - (codes == 0)[:, None]
        for name, codes in levels.items()
    }
    return {
        ":".join(names): reduce(
            lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), [mains[n] for n in names]
        )
        for size in range(1, len(mains) + 1)
        for names in combinations(mains, size)
    }


def _fit(y: Array, x: Array, units: list[Array]) -> tuple[Array, Array]:
    """The fixed effects of the standardised scores, and their covariance."""
    from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

    nested = None
    if len(units) > 1:
        inside = [units[1][units[0] == subject] for subject in np.unique(units[0])]
        marks = [(regions[:, None] == np.unique(regions)).astype(float) for regions in inside]
        nested = VCSpec(["region"], [[list(map(str, range(m.shape[1]))) for m in marks]], [marks])
    model = MixedLM(y / y.std(), x, units[0], exog_re=np.ones((len(y), 1)), exog_vc=nested)
    with warnings.catch_warnings():  # a variance of zero is a valid answer
        warnings.simplefilter("ignore")
        fit: Any = model.fit(method="powell")
    if not fit.converged:
        raise ValueError("The mixed model did not converge. Try fewer factors, or no `region`.")
    variances = [fit.cov_re[0, 0], *fit.vcomp]
    shared = sum(v * (unit[:, None] == unit) for v, unit in zip(variances, units, strict=True))
    weighted = np.linalg.solve(shared + fit.scale * np.eye(len(y)), x)
    covariance = np.linalg.inv(x.T @ weighted)
    return covariance @ weighted.T @ model.endog, covariance


def _error_degrees(terms: dict[str, Array], units: list[Array]) -> dict[str, int]:
    degrees: dict[str, int] = {}
    n_coarser = 1
    for unit in [*units, np.arange(len(units[0]))]:
        first = np.unique(unit, return_index=True)[1]
        own = [n for n, x in terms.items() if n not in degrees and (x == x[first][unit]).all()]
        left = len(first) - n_coarser - sum(terms[name].shape[1] for name in own)
        degrees |= dict.fromkeys(own, left)
        n_coarser = len(first)
    return degrees
