"""Denoising: stages that learn from the recording what to remove from it."""

from .calibration import Calibrated, Pass, Presentation, calibrate
from .channels import BadChannels, Silence
from .dss import DSS, Components, VirtualSensors, repeatable_components
from .health import ChannelHealth
from .recipe import DENOISERS, denoising_stages
from .sns import SNS
from .tspca import TSPCA
from .withhold import Withhold

__all__ = [
    "DENOISERS",
    "DSS",
    "SNS",
    "TSPCA",
    "BadChannels",
    "Calibrated",
    "ChannelHealth",
    "Components",
    "Pass",
    "Presentation",
    "Silence",
    "VirtualSensors",
    "Withhold",
    "calibrate",
    "denoising_stages",
    "repeatable_components",
]
