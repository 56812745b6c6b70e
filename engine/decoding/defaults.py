"""The recipe for trials that suits a recording."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..fmri import Detrend, Volume, fmri_response_stages, is_fmri
from ..pipeline import RESPONSE
from ..pipeline.defaults import Choices, default_pipeline
from ..stages import Pick
from ..streams import Stream
from .responses import TrialRecipe
from .timing import SHIFTS

_BAND = (0.5, 30.0)
_TREND = 600.0  # seconds; a shorter window would follow the blocks of a design


def default_recipe(
    streams: Mapping[str, Stream],
    method: str | None = None,
    *,
    choices: Choices | None = None,
    mask: Volume | None = None,
    **settings: Any,
) -> TrialRecipe:
    """For fMRI a beta per trial of z-scored runs; otherwise band-passed epochs at about 100 Hz.

    Args:
        streams: The "response" and the "stimulus".
        method: That of `TrialRecipe`; by default "glm" for fMRI, and otherwise "epochs".
        choices: Its channels and exclude count, and except for fMRI its reference, resample and
            band.
        mask: For fMRI, the voxels to keep.
        settings: The other settings of `TrialRecipe`, such as `tmin` and `tmax`.

    Example:
        >>> from neurill.engine import Stream, decoding
        >>> recipe = decoding.default_recipe({"response": Stream("rois", 0.5, ("A1", "V1"))})
        >>> recipe.method, recipe.shifts
        ('glm', (-6.0, -4.0, -2.0, 0.0, 2.0))
    """
    choices, response = choices or Choices(), streams[RESPONSE]
    if not is_fmri(response):
        if mask or method in ("glm", "conditions", "volumes"):
            raise ValueError(
                f"{response.name!r} is not fMRI, so it takes no mask, and only the methods "
                "'epochs' and 'average'."
            )
        band = choices.band or (_BAND[0], _BAND[1] if response.sfreq > 2.5 * _BAND[1] else 0.0)
        pipeline = default_pipeline(streams, replace(choices, band=band))
        settings = {"tmin": 0.0, "tmax": 0.6} | settings
        return TrialRecipe(method or "epochs", [*pipeline.response, *pipeline.filters], **settings)
    recipe = TrialRecipe(method or "glm", **settings)
    pick = Pick(tuple(choices.channels), exclude=tuple(choices.exclude))
    *stages, scaling = fmri_response_stages(response, pick=pick, mask=mask, detrend=0)
    if not recipe.is_glm:  # a GLM has drift terms of its own
        stages.append(Detrend(min(_TREND, 4000 / response.sfreq), order=1))
    shifts = SHIFTS if recipe.is_glm and "shifts" not in settings else recipe.shifts
    return replace(recipe, stages=[*stages, scaling], shifts=shifts)
