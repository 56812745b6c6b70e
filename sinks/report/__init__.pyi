from .result import SECTIONS as SECTIONS
from .result import Section as Section
