"""Analysis: how much of a response can be predicted, and what its kernels look like."""

from .kernels import COMPONENTS, collapse, delay, evoked_average, find_peaks
from .power import extrapolate, response_power
from .prediction import predictive_power, static_nonlinearity

__all__ = [
    "COMPONENTS",
    "collapse",
    "delay",
    "evoked_average",
    "extrapolate",
    "find_peaks",
    "predictive_power",
    "response_power",
    "static_nonlinearity",
]
