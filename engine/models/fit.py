"""A fitted model as plain data."""

from dataclasses import dataclass, field

from ..streams import Array, Stream
from .kernel import LaggedWeights
from .response import Response
from .scores import Scores


@dataclass
class Fit:
    """All that is known about a fitted model, and all that is stored of it.

    Attributes:
        inputs, outputs: The channels, at the model's rate.
        tuned: What the solver chose, by name.
        nuisance_coef: (n_outputs, n_nuisance).
        patterns: A decoder's activation patterns, shaped like its `coef`.
        n_rows: How many rows it learned from.
        notes: Sentences that the user should read.
        scores, response: Filled in when first asked for.
        repeated: Whether trials repeated a stimulus.
        unresolved: (n_features, n_lags) True where the design cannot tell one lag from another.
        rare: (n_features,) True for a label that is too rare to estimate.
    """

    kernel: LaggedWeights
    inputs: Stream
    outputs: Stream
    tuned: dict[str, Array]
    nuisance_coef: Array
    patterns: Array | None
    n_rows: int
    notes: list[str] = field(default_factory=list)
    scores: Scores | None = None
    response: Response | None = None
    repeated: bool = False
    unresolved: Array | None = None
    rare: Array | None = None

    @property
    def kernels(self) -> Array:
        """(n_channels, n_features, n_lags): the response, or else the patterns or the weights."""
        if self.response is not None:
            return self.response.values
        return self.kernel.coef if self.patterns is None else self.patterns.transpose(1, 0, 2)
