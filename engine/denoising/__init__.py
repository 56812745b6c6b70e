"""Denoising: stages that learn from the recording what to remove from it."""

from .channels import BadChannels, Silence
from .dss import DSS, VirtualSensors, repeatable_components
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
    "ChannelHealth",
    "Silence",
    "VirtualSensors",
    "Withhold",
    "denoising_stages",
    "repeatable_components",
]
