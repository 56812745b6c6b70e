"""Features: stages that turn sounds, tone lists and words into predictors."""

from .envelope import Envelope
from .filterbank import Filterbank
from .gammatone import Gammatone
from .levels import Decibels, Onsets, PowerLaw, Smooth
from .tones import Tones
from .words import Embed, WordRate, word_matrix

__all__ = [
    "Decibels",
    "Embed",
    "Envelope",
    "Filterbank",
    "Gammatone",
    "Onsets",
    "PowerLaw",
    "Smooth",
    "Tones",
    "WordRate",
    "word_matrix",
]
