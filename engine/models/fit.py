"""A fitted model as plain data."""

from dataclasses import dataclass, field

from ..streams import Array, Stream
from .kernel import Kernel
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
        scores: Filled in when first asked for.
    """

    kernel: Kernel
    inputs: Stream
    outputs: Stream
    tuned: dict[str, Array]
    nuisance_coef: Array
    patterns: Array | None
    n_rows: int
    notes: list[str] = field(default_factory=list)
    scores: Scores | None = None
