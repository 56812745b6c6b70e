"""Features: stages that turn sounds and tone lists into predictors."""

from .audio import Envelope, Filterbank, Gammatone
from .levels import Decibels, Onsets, PowerLaw, Smooth
from .playback import Playback
from .scales import band_frequency
from .tones import Tones

__all__ = [
    "Decibels",
    "Envelope",
    "Filterbank",
    "Gammatone",
    "Onsets",
    "Playback",
    "PowerLaw",
    "Smooth",
    "Tones",
    "band_frequency",
]
