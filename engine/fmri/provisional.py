"""Causal stand-ins for the stages that would keep a live run waiting."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..pipeline import Feature, Pipeline
from ..stages import Stage


@dataclass(frozen=True)
class Provisional(Stage):
    """A stage that waits for much or all of a run, and can name stages that do not.

    Example:
        >>> from neurill.engine.fmri import Provisional, ZScore
        >>> isinstance(ZScore(), Provisional), ZScore().stand_in()
        (True, [Standardize(half_life=None)])
    """

    @abstractmethod
    def stand_in(self) -> list[Stage]:
        """Stages that do nearly the same with no look-ahead."""


def provisional(pipeline: Pipeline) -> Pipeline:
    """The pipeline to show live. The saved result should come from the original one.

    Args:
        pipeline: Each of its `Provisional` stages gives way to its `stand_in`.

    Example:
        >>> from neurill.engine import Encoder, Pipeline, fmri
        >>> fmri.provisional(Pipeline(Encoder(2, 8), response=[fmri.Trim(20, 20)])).response
        (Trim(start=20, end=0.0),)
    """

    def causal(stages: Sequence[Stage]) -> list[Stage]:
        groups = (s.stand_in() if isinstance(s, Provisional) else [s] for s in stages)
        return [stage for group in groups for stage in group]

    def each(features: Sequence[Feature]) -> list[Feature]:
        return [replace(feature, stages=causal(feature.stages)) for feature in features]

    return replace(
        pipeline,
        response=causal(pipeline.response),
        features=each(pipeline.features),
        nuisance=each(pipeline.nuisance),
        filters=causal(pipeline.filters),
    )
