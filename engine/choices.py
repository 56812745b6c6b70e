"""The ways in which a user may depart from the default pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .fmri import Volume
from .models.solvers.base import Solver
from .streams import Array


@dataclass(frozen=True, kw_only=True)
class ScanChoices:
    """Those that only fMRI has; see `fmri_response_stages`.

    Attributes:
        dummies: Volumes to drop at the start of each run, before anything else.
        regress_motion: Fit the six measured parameters of motion as nuisance regressors.
    """

    mask: Volume | None = None
    atlas: Volume | None = None
    template: Volume | None = None
    realign: bool | None = None
    slice_timing: bool = False
    detrend: float | None = None
    trim: float = 0.0
    dummies: int = 0
    regress_motion: bool = False


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Departures from the default pipeline; None leaves a choice to the data.

    Attributes:
        features: Names of features that the stimulus offers.
        n_bands: Of a sound's spectrogram.
        compress: For a sound's features: "none", "db", or the exponent of a power law.
        labels: The events to model, each as a predictor of its own.
        channels, exclude, nuisance: Channel names or types of the response.
        reference: Channels to re-reference to, or ("average",).
        denoise: Names of denoising steps.
        band: The pass band in Hz, where 0 leaves that side open.
        reject: The threshold for artefacts, in robust standard deviations; 0 keeps them.
        embeddings: A vector for each word of the stimulus.
        regress_rate: Fit the delayed word rate as a nuisance, so that it earns no score.
    """

    tmin: float | None = None
    tmax: float | None = None
    backward: bool = False
    solver: Solver | None = None
    cv: int = 5
    gap: float | None = None
    half_life: float | None = None
    pad: bool = False
    features: Sequence[str] = ()
    n_bands: int = 16
    compress: str | float | None = None
    labels: Sequence[str] = ()
    channels: Sequence[str] = ()
    exclude: Sequence[str] = ()
    nuisance: Sequence[str] = ()
    reference: Sequence[str] = ()
    denoise: Sequence[str] = ()
    notch: float | None = None
    resample: float | None = None
    band: tuple[float, float] | None = None
    reject: float | None = None
    embeddings: Mapping[str, Array] | None = None
    regress_rate: bool = False
    scan: ScanChoices = field(default_factory=ScanChoices)

    @property
    def banded(self) -> bool:
        """Whether several predictors were named, so that each gets a penalty of its own."""
        return len(self.features) > 1 and not self.backward
