"""A result that also holds the head's motion."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..pipeline import Feature, Pipeline
from ..result import Result
from ..streams import Array
from .motion import MOTION
from .recipe import head_motion

STORED_MOTION = "motion"


@dataclass
class ScanResult(Result):
    """The result of volumes that were realigned.

    Attributes:
        motion: (n_volumes, 8): seconds since the first run began, then the columns of `MOTION`.
    """

    motion: Array = field(default_factory=lambda: np.empty((0, 1 + len(MOTION))))

    @classmethod
    def adding(cls, result: Result, motion: Array) -> "ScanResult":
        return cls(result.fit, result.description, result.runs, result.notes, result.trace, motion)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        attrs, arrays = super().to_stored()
        return attrs, arrays | {STORED_MOTION: self.motion}


def motion_extras(pipeline: Pipeline) -> list[Feature]:
    """The measured motion as an engine's `extras`, unless filters would distort it."""
    motion = None if pipeline.filters else head_motion(pipeline.response)
    return [Feature("head motion", motion.stages, stream=motion.stream)] if motion else []
