"""Whether there is a response, in a few words, a sentence or a table."""

from statistics import NormalDist

import numpy as np

from .scored import FDR, ScoredFit

FOUND = "Response found"
LOCKED = "Response found, locked to the stimulus"
TOO_EARLY = "Too early to tell"
NONE = "No response found"

# Brain noise has about this many independent samples in a second, or one in each volume.
_INDEPENDENT_HZ = 20.0
# A strong response in MEG or EEG, and in fMRI. Data that could miss one rule nothing out.
_STRONG_R, _STRONG_SLOW_R, _SLOW_HZ = 0.2, 0.5, 4.0
_LEVEL = 0.05
_REMARKS = {
    TOO_EARLY: (
        " So short a run can neither show a response nor rule one out. Record more, or check the "
        "stimulus's timing (`stimulus_start`)."
    ),
    LOCKED: (
        " Trials repeat a stimulus, so this shows a response that is locked to it, and not that "
        "these features cause it."
    ),
}


def headline(result: ScoredFit) -> str:
    fit, r = result.fit, result.scores.r
    if result.responsive.any():
        return LOCKED if fit.repeated else FOUND
    if not len(r := r[np.isfinite(r)]):
        return NONE
    sfreq = fit.kernel.lags.sfreq
    error = (fit.n_rows * min(_INDEPENDENT_HZ / sfreq, 1)) ** -0.5
    best_of_many = NormalDist().inv_cdf(1 - _LEVEL / len(r))
    strong = _STRONG_R if sfreq > _SLOW_HZ else _STRONG_SLOW_R
    # Only chance gives a negative r, so those show how far it reaches in these data.
    spread = max(np.sqrt(np.sum(np.minimum(r, 0) ** 2) / max(np.sum(r < 0), 1)), 1.5 * error)
    beyond_chance = r.max() > max(best_of_many * spread, _STRONG_R)
    return TOO_EARLY if best_of_many * error > strong or beyond_chance else NONE


def verdict(result: ScoredFit) -> str:
    r, q = result.scores.r, result.scores.q
    scored = np.isfinite(r)
    if not scored.any():
        return "Every channel is flat, so none has a score."
    remark = _REMARKS.get(headline(result), "")
    if len(r) == 1:
        return f"Held-out r: {r[0]:.3f} (p = {q[0]:.2g}).{remark}"
    return (
        f"Held-out r: mean {r[scored].mean():.3f}, best {r[scored].max():.3f}. "
        f"{result.responsive.sum():,} of {scored.sum():,} respond "
        f"(false discovery rate {FDR:.0%}).{remark}"
    )


def best_rows(result: ScoredFit, n: int) -> list[list[str]]:
    """Headings, then the figures of the n best outputs."""
    scores = result.scores
    columns = {"r": (scores.r, ".3f"), "R²": (scores.r2, ".4f"), "p": (scores.p, ".1e")}
    if not result.backward:  # a decoder's weights need not peak where the response does
        columns["peak (s)"] = (result.peak_latency, ".3f")
    rows = [["feature" if result.backward else "channel", *columns]]
    for i in np.argsort(-scores.r)[:n]:
        cells = [format(v[i], style) if np.isfinite(v[i]) else "-" for v, style in columns.values()]
        rows.append([result.fit.outputs.ch_names[i], *cells])
    return rows
