"""The pipeline that suits some streams, when the user has not spelt one out."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..artefacts.rejection import SLOWEST, THRESHOLD
from ..choices import Choices
from ..denoising.recipe import denoising_stages
from ..features.words import WordRate
from ..fmri import Detrend, Trim, fmri_lags, fmri_nuisance, fmri_response_stages, is_fmri
from ..fmri.delays import Delays
from ..models.estimators import Decoder, Encoder
from ..models.solvers.adaptive import default_solver
from ..models.solvers.base import Solver
from ..models.solvers.ridge import Ridge
from ..stages import IIRFilter, Notch, Pick, Rereference, Resample, Stage
from ..streams import Stream
from . import RESPONSE, STIMULUS, Feature, Pipeline
from .named_features import RATE, stimulus_features

_RATE = 100.0
# Recordings up to this multiple of the rate are near enough to it, and keep their own.
_NEAR = 1.3
_BAND = (1.0, 15.0)
_LAGS = (-0.1, 0.5)
_SMOOTHNESS = 2.0  # seconds


def default_pipeline(streams: Mapping[str, Stream], choices: Choices | None = None) -> Pipeline:
    """Pick the good data channels, resample to about 100 Hz, mask artefacts and band-pass.

    fMRI is instead detrended and z-scored, with delays of 2 to 8 s and a penalty per voxel.
    """
    choices, response = choices or Choices(), streams[RESPONSE]
    if is_fmri(response):
        return _fmri_pipeline(streams, choices)
    options = vars(choices.scan) | {"regress_rate": choices.regress_rate}
    if given := [key for key, value in options.items() if value]:
        raise ValueError(
            f"`{given[0]}` is for fMRI, which {response.name!r} at "
            f"{response.sfreq:g} Hz is not. Leave it out."
        )
    needed = max(_RATE, 2.5 * (choices.band or _BAND)[1])
    sfreq = choices.resample or (response.sfreq if response.sfreq <= _NEAR * needed else needed)
    # What was recorded more slowly than this, such as NIRS, is no MEG or EEG.
    searched = sfreq >= SLOWEST and response.sfreq >= 2 * SLOWEST
    return Pipeline(
        _model(choices, _LAGS, default_solver(sfreq, bands=choices.banded)),
        response=_response_stages(response, sfreq, choices),
        features=stimulus_features(streams[STIMULUS], choices, fmri=False),
        nuisance=_nuisance_channels(response, choices, []),
        filters=_band_pass(sfreq, choices.band),
        reject=THRESHOLD * searched if choices.reject is None else choices.reject,
    )


def _fmri_pipeline(streams: Mapping[str, Stream], choices: Choices) -> Pipeline:
    response, scan = streams[RESPONSE], choices.scan
    for key in ("reference", "denoise", "notch", "resample", "reject"):
        if getattr(choices, key):
            raise ValueError(f"`{key}` is for MEG and EEG, but {response.name!r} is fMRI.")
    if scan.dummies < 0:
        raise ValueError(f"`dummies={scan.dummies}` must be a number of volumes, 0 or more.")
    stages = fmri_response_stages(
        response,
        pick=_data_channels(response, choices),
        mask=scan.mask,
        atlas=scan.atlas,
        realign=scan.realign,
        template=scan.template,
        slice_timing=scan.slice_timing,
        trim=scan.trim,
        **({} if scan.detrend is None else {"detrend": scan.detrend}),
    )
    if scan.dummies:  # a first Pick stays first, so that unused voxels are never read
        stages.insert(isinstance(stages[0], Pick), Trim(scan.dummies / response.sfreq, 0.0))
    # Embeddings have too many weights to learn each delay alone, and blood flow is slow.
    smoothness = _SMOOTHNESS if choices.embeddings else 0.0
    ridge = Ridge(per_target=True, bands=choices.banded, smoothness=smoothness)
    model = _model(choices, fmri_lags(response.sfreq), ridge)
    alike = [stage for stage in stages if isinstance(stage, Detrend)]
    nuisance = fmri_nuisance(streams, stages, motion=scan.regress_motion)
    nuisance += _nuisance_channels(response, choices, alike)
    if choices.regress_rate:
        if not choices.embeddings:
            raise ValueError("`regress_rate` leaves only the words' meaning. Add `embeddings`.")
        lags: Any = model.tmin, model.tmax
        nuisance.append(Feature(f"delayed {RATE}", [WordRate(), *alike, Delays(*lags)]))
    features = stimulus_features(streams[STIMULUS], choices, fmri=True)
    if streams[STIMULUS].kind == "events" or streams[STIMULUS].sfreq == response.sfreq:
        # A filter that both sides pass through leaves the kernel between them unchanged.
        features = [Feature(f.name, [*f.stages, *alike]) for f in features]
    return Pipeline(
        model,
        response=stages,
        features=features,
        nuisance=nuisance,
        filters=_band_pass(response.sfreq, choices.band or (0, 0)),
    )


def _model(choices: Choices, lags: tuple[float, float], solver: Solver) -> Encoder | Decoder:
    return (Decoder if choices.backward else Encoder)(
        lags[0] if choices.tmin is None else choices.tmin,
        lags[1] if choices.tmax is None else choices.tmax,
        solver=choices.solver or solver,
        cv=choices.cv,
        gap=choices.gap,
        half_life=choices.half_life,
        pad=choices.pad,
    )


def _nuisance_channels(response: Stream, choices: Choices, then: Sequence[Stage]) -> list[Feature]:
    if not choices.nuisance:
        return []
    return [Feature("nuisance", [_pick(response, choices.nuisance), *then], stream=RESPONSE)]


def _data_channels(response: Stream, choices: Choices) -> Pick:
    regressed = [name for name in choices.nuisance if name in response.ch_names]
    return _pick(response, choices.channels, [*choices.exclude, *regressed])


def _pick(stream: Stream, words: Sequence[str], exclude: Sequence[str] = ()) -> Pick:
    """Each word is a channel's name or, failing that, a type."""
    types = [w for w in words if w not in stream.ch_names and w in (*stream.ch_types, "meg")]
    return Pick(tuple(w for w in words if w not in types), tuple(types), tuple(exclude))


def _response_stages(response: Stream, sfreq: float, choices: Choices) -> list[Stage]:
    stages: list[Stage] = [_data_channels(response, choices)]
    if choices.notch:
        stages.append(Notch(choices.notch))
    if sfreq != response.sfreq:
        stages.append(Resample(sfreq))
    if choices.reference:
        stages.append(Rereference(tuple(name for name in choices.reference if name != "average")))
    return denoising_stages(choices.denoise, response, stages)


def _band_pass(sfreq: float, band: tuple[float, float] | None) -> list[Stage]:
    if band is None:
        band = (_BAND[0] if sfreq > 10 else 0, _BAND[1] if sfreq > 2.5 * _BAND[1] else 0)
    return [IIRFilter(band[0] or None, band[1] or None, order=2)] if any(band) else []
