"""A trained classifier as plain arrays, with everything that it needs to meet a new recording."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ..fmri import Realign, RegionMeans
from ..references import arrays_in, with_arrays
from ..stages import Pick
from ..streams import Array, Stream
from .linear import LinearClassifier
from .responses import TrialRecipe, TrialStream
from .trials import check_grids

_ARRAYS = ("weights", "biases", "mean", "scale")


@dataclass(frozen=True)
class Classifier:
    """A trained classifier as plain arrays, to save and to apply to a new recording.

    Class scores are `(response - mean) / scale @ weights.T + biases`.

    Attributes:
        classes: The labels, in the order of the scores.
        weights: (n_classes, n_features), with the columns of `Trial.data`.
        biases: (n_classes,).
        mean, scale: (n_features,), of the training trials.
        stream: The channels that it reads, as the recipe's stages leave them.
        recipe: How its responses are made.

    Example:
        >>> from neurill.engine import Stream
        >>> from neurill.engine.decoding import Classifier, LinearSVM, TrialRecipe
        >>> model = LinearSVM().fit([[0.0], [1.0]], ["house", "face"])
        >>> plain = Classifier.of(model, Stream("rois", 0.5, ("FFA",)), TrialRecipe())
        >>> plain.classes[plain.scores([0.9]).argmax()]
        'face'
    """

    classes: tuple[str, ...]
    weights: Array
    biases: Array
    mean: Array
    scale: Array
    stream: Stream
    recipe: TrialRecipe

    @classmethod
    def of(cls, model: LinearClassifier, stream: Stream, recipe: TrialRecipe) -> Self:
        """The plain form of a `model` that was fitted to `recipe`'s trials of `stream`."""
        arrays = (model.weights_, model.biases_, model.mean_, model.scale_)
        return cls(tuple(map(str, model.classes_)), *arrays, stream, recipe)

    def bind(
        self, stream: Stream, *, live: bool = False, confounds: Stream | None = None
    ) -> TrialStream:
        """Make its responses from a recording, whose channels are matched by name.

        Args:
            stream: The recording, before the recipe's stages.
            live: Use the recipe's provisional form, which emits each trial as its window ends.
            confounds: The recording's, if the classifier was trained with some.
        """
        regridded = [s for s in self.recipe.stages if isinstance(s, RegionMeans | Realign)]
        if all(stage == Realign() for stage in regridded):  # an atlas or a template sets the grid
            check_grids({"the classifier": self.stream, stream.name: stream})
        recipe, own = self.recipe.provisional() if live else self.recipe, Pick(self.stream.ch_names)
        # Its channels were good in training; what this recording marks must not remove them.
        recipe = replace(recipe, stages=[*recipe.stages, own])
        trials = recipe.bind(replace(stream, bads=()), confounds)
        if recipe.method == "epochs" and abs(trials.stream.sfreq / self.stream.sfreq - 1) > 1e-4:
            raise ValueError(
                f"The classifier reads epochs at {self.stream.sfreq:g} Hz, but {stream.name!r} "
                f"gives {trials.stream.sfreq:g} Hz. Train it with `resample`."
            )
        return trials

    def scores(self, responses: Array) -> Array:
        """(..., n_classes) for `responses` of shape (..., n_features)."""
        return (responses - self.mean) / self.scale @ self.weights.T + self.biases

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """JSON values and arrays."""
        attrs = {"stream": self.stream.to_dict(), "recipe": self.recipe.to_dict()}
        arrays = {key: getattr(self, key) for key in _ARRAYS} | arrays_in(attrs["recipe"])
        return {"classes": self.classes, **attrs}, arrays

    @classmethod
    def from_stored(cls, attrs: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The classifier whose `to_stored` gave `attrs` and `arrays`."""
        return cls(
            tuple(attrs["classes"]),
            stream=Stream(**attrs["stream"]),
            recipe=TrialRecipe.from_dict(with_arrays(attrs["recipe"], arrays)),
            **{key: arrays[key] for key in _ARRAYS},
        )
