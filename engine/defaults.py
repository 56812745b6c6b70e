"""The pipeline that suits some streams, when the user has not spelt one out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .denoising.recipe import denoising_stages
from .features import (
    Decibels,
    Envelope,
    Filterbank,
    Gammatone,
    Onsets,
    PowerLaw,
    Smooth,
    Tones,
    band_frequency,
)
from .features.tones import TONE_FORMS
from .models.estimators import Decoder, Encoder
from .models.ridge import Ridge
from .models.solver import Solver
from .pipeline import RESPONSE, STIMULUS, Feature, Pipeline
from .stages import (
    Boxcars,
    FIRFilter,
    IIRFilter,
    Impulses,
    Notch,
    Pick,
    Rereference,
    Resample,
    Stage,
)
from .streams import Stream, listed

_RATE = 100.0
# Recordings up to this rate are near enough to it, and keep their own.
_KEPT_RATE = 130.0
_BAND = (1.0, 15.0)
_SLOWEST_SOUND = 500.0
_LAGS = (-0.1, 0.5)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Departures from the default pipeline; None leaves a choice to the data.

    Attributes:
        features: Names of features that the stimulus offers.
        n_bands: Of a sound's spectrogram.
        compress: For a sound's features: "db", or the exponent of a power law.
        labels: The events to model, each as a predictor of its own.
        channels, exclude, nuisance: Channel names or types of the response.
        reference: Channels to re-reference to, or ("average",).
        denoise: Names of denoising steps.
        band: The pass band in Hz, where 0 leaves that side open.
    """

    tmin: float | None = None
    tmax: float | None = None
    backward: bool = False
    solver: Solver | None = None
    cv: int = 5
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


def default_pipeline(streams: Mapping[str, Stream], choices: Choices | None = None) -> Pipeline:
    """Pick the good data channels, resample to about 100 Hz and band-pass both sides alike."""
    choices, response = choices or Choices(), streams[RESPONSE]
    sfreq = choices.resample or (response.sfreq if response.sfreq <= _KEPT_RATE else _RATE)
    model = (Decoder if choices.backward else Encoder)(
        _LAGS[0] if choices.tmin is None else choices.tmin,
        _LAGS[1] if choices.tmax is None else choices.tmax,
        solver=choices.solver or Ridge(),
        cv=choices.cv,
        half_life=choices.half_life,
        pad=choices.pad,
    )
    nuisance = [_pick(response, choices.nuisance)] if choices.nuisance else []
    return Pipeline(
        model,
        response=_response_stages(response, sfreq, choices),
        features=_features(streams[STIMULUS], choices),
        nuisance=[Feature("nuisance", [pick], stream=RESPONSE) for pick in nuisance],
        filters=_band_pass(sfreq, choices.band),
    )


def _pick(stream: Stream, words: Sequence[str], exclude: Sequence[str] = ()) -> Pick:
    """Each word is a channel's name or, failing that, a type."""
    types = [w for w in words if w not in stream.ch_names and w in (*stream.ch_types, "meg")]
    return Pick(tuple(w for w in words if w not in types), tuple(types), tuple(exclude))


def _response_stages(response: Stream, sfreq: float, choices: Choices) -> list[Stage]:
    regressed = [name for name in choices.nuisance if name in response.ch_names]
    stages: list[Stage] = [_pick(response, choices.channels, [*choices.exclude, *regressed])]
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


def _sound_features(choices: Choices) -> dict[str, list[Stage]]:
    # Smoothing removes the ripple at a voice's pitch, which would otherwise count as onsets.
    levels: dict[str, list[Stage]] = {
        "envelope": [Envelope(), Smooth(16)],
        "spectrogram": [Gammatone(choices.n_bands), Smooth(16)],
        "filterbank": [Filterbank(), Smooth()],
    }
    offered = {}
    for name, stages in levels.items():
        offered[name] = [*stages, *_compression(choices.compress, Decibels())]
        # The floor of the onsets is that of the level, reached in 10 ms.
        rises = [*stages, Onsets(), *_compression(choices.compress, Decibels(1e-2))]
        offered[f"{name}-onsets".removeprefix("envelope-")] = rises
    return offered


def _compression(choice: str | float | None, decibels: Decibels) -> list[Stage]:
    if choice is None:
        return []
    named = {"db": decibels, "power": PowerLaw()}
    try:
        return [named.get(str(choice).lower()) or PowerLaw(float(choice))]
    except ValueError:
        raise ValueError(f"--compress {choice} must be db, power or an exponent.") from None


def _features(stimulus: Stream, choices: Choices) -> list[Feature]:
    labels, heard = tuple(choices.labels) or None, _sound_features(choices)
    if stimulus.kind == "events":
        offered: dict[str, list[Stage]] = {
            "impulses": [Impulses(labels)],
            "boxcars": [Boxcars(labels)],
        }
        offered |= {form: [Tones(form, labels)] for form in TONE_FORMS}
        if any(map(band_frequency, stimulus.ch_names)):
            offered["impulses"], offered["boxcars"] = offered["trigger"], offered["pulse"]
        for name in stimulus.columns:
            offered.setdefault(name, [Impulses((), (name,)), Pick((name,))])
    elif stimulus.kind == "audio":
        offered = heard
    else:
        offered = {STIMULUS: []}
        for name in stimulus.ch_names:
            offered[name] = [Pick((name,))]
        if stimulus.sfreq >= _SLOWEST_SOUND:  # perhaps a sound, recorded with an offset
            offered = offered | {
                name: [FIRFilter(20, transition=20), *stages]
                for name, stages in heard.items()
                if name not in offered
            }
    chosen = choices.features or [next(iter(offered))]
    if choices.compress is not None and not any(
        offered.get(name, [])[-1:] == heard[name][-1:] for name in chosen if name in heard
    ):
        raise ValueError(f"--compress needs a feature of a sound, not {listed(chosen)}.")
    if not choices.features:
        return [Feature(chosen[0] if stimulus.kind == "audio" else STIMULUS, offered[chosen[0]])]
    if unknown := [name for name in choices.features if name not in offered]:
        raise ValueError(
            f"{stimulus.name!r} has no feature {listed(unknown)}. It offers {listed([*offered])}."
        )
    return [Feature(name, offered[name]) for name in choices.features]
