"""The pipeline that suits some streams, when the user has not spelt one out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .models.estimators import Decoder, Encoder
from .models.ridge import Ridge
from .models.solver import Solver
from .pipeline import RESPONSE, STIMULUS, Feature, Pipeline
from .stages import Boxcars, IIRFilter, Impulses, Notch, Pick, Rereference, Resample, Stage
from .streams import Stream, listed

_RATE = 100.0
# Recordings up to this rate are near enough to it, and keep their own.
_KEPT_RATE = 130.0
_BAND = (1.0, 15.0)
_LAGS = (-0.1, 0.5)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Departures from the default pipeline; None leaves a choice to the data.

    Attributes:
        features: Names of features that the stimulus offers.
        labels: The events to model, each as a predictor of its own.
        channels, exclude, nuisance: Channel names or types of the response.
        reference: Channels to re-reference to, or ("average",).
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
    labels: Sequence[str] = ()
    channels: Sequence[str] = ()
    exclude: Sequence[str] = ()
    nuisance: Sequence[str] = ()
    reference: Sequence[str] = ()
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
    return stages


def _band_pass(sfreq: float, band: tuple[float, float] | None) -> list[Stage]:
    if band is None:
        band = (_BAND[0] if sfreq > 10 else 0, _BAND[1] if sfreq > 2.5 * _BAND[1] else 0)
    return [IIRFilter(band[0] or None, band[1] or None, order=2)] if any(band) else []


def _features(stimulus: Stream, choices: Choices) -> list[Feature]:
    labels = tuple(choices.labels) or None
    if stimulus.kind == "events":
        offered: dict[str, list[Stage]] = {
            "impulses": [Impulses(labels)],
            "boxcars": [Boxcars(labels)],
        }
        for name in stimulus.columns:
            offered.setdefault(name, [Impulses((), (name,)), Pick((name,))])
    else:
        offered = {STIMULUS: []} | {name: [Pick((name,))] for name in stimulus.ch_names}
    if not choices.features:
        return [Feature(STIMULUS, next(iter(offered.values())))]
    if unknown := [name for name in choices.features if name not in offered]:
        raise ValueError(
            f"{stimulus.name!r} has no feature {listed(unknown)}. It offers {listed([*offered])}."
        )
    return [Feature(name, offered[name]) for name in choices.features]
