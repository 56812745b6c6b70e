"""Analysis: how much of a response can be predicted, and what its kernels look like."""

from .kernels import COMPONENTS, Peak, collapse, delay, evoked_average, find_peaks
from .power import Extrapolation, Power, extrapolate, response_power
from .prediction import Nonlinearity, PredictivePower, predictive_power, static_nonlinearity

__all__ = [
    "COMPONENTS",
    "Extrapolation",
    "Nonlinearity",
    "Peak",
    "Power",
    "PredictivePower",
    "collapse",
    "delay",
    "evoked_average",
    "extrapolate",
    "find_peaks",
    "predictive_power",
    "response_power",
    "static_nonlinearity",
]
