"""Whether there is a response, in a few words."""

from statistics import NormalDist

import numpy as np

from ..models.fit import Fit
from ..streams import Array

FOUND = "Response found"
LOCKED = "Response found, locked to the stimulus"
TOO_EARLY = "Too early to tell"
NONE = "No response found"

# Brain noise has about this many independent samples in a second, or one in each volume.
_INDEPENDENT_HZ = 20.0
# A strong response in MEG or EEG, and in fMRI. Data that could miss one rule nothing out.
_STRONG_R, _STRONG_SLOW_R, _SLOW_HZ = 0.2, 0.5, 4.0
_LEVEL = 0.05


def headline(fit: Fit, r: Array, responsive: Array) -> str:
    if responsive.any():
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
