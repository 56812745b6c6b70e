"""The features that a stimulus offers by name, and the default among them."""

from ..choices import Choices
from ..features import Decibels, Envelope, Filterbank, Gammatone, Onsets, PowerLaw, Smooth, Tones
from ..features.scales import band_frequency
from ..features.tones import TONE_FORMS
from ..features.words import Embed, WordRate
from ..stages import Boxcars, FIRFilter, Impulses, Pick, Stage
from ..stages.events import MOST_LABELS
from ..streams import Stream, listed, not_among
from . import STIMULUS, Feature

RATE, MEANING = "rate", "meaning"
_SLOWEST_SOUND = 500.0
# On real recordings this does about as well as decibels, and it does not depend on the volume.
_SPECTROGRAM_EXPONENT = 0.3


def has_words(features: Stream) -> bool:
    """Whether a model's features are those of words."""
    return any(name.partition("/")[0] in (RATE, MEANING) for name in features.ch_names)


def _sound_features(choices: Choices) -> dict[str, list[Stage]]:
    # Smoothing removes the ripple at a voice's pitch, which would otherwise count as onsets.
    levels: dict[str, list[Stage]] = {
        "envelope": [Envelope(), Smooth(16)],
        "spectrogram": [Gammatone(choices.n_bands), Smooth(16)],
        "filterbank": [Filterbank(), Smooth()],
    }
    offered = {}
    for name, stages in levels.items():
        choice = choices.compress
        if choice is None and name == "spectrogram":
            choice = _SPECTROGRAM_EXPONENT
        offered[name] = [*stages, *_compression(choice, Decibels())]
        # The floor of the onsets is that of the level, reached in 10 ms.
        rises = [*stages, Onsets(), *_compression(choice, Decibels(1e-2))]
        offered[f"{name}-onsets".removeprefix("envelope-")] = rises
    return offered


def _compression(choice: str | float | None, decibels: Decibels) -> list[Stage]:
    if choice is None or str(choice).lower() == "none":
        return []
    named = {"db": decibels, "power": PowerLaw()}
    try:
        return [named.get(str(choice).lower()) or PowerLaw(float(choice))]
    except ValueError:
        raise ValueError(f"`compress={choice}` must be none, db, power or an exponent.") from None


def stimulus_features(stimulus: Stream, choices: Choices, *, fmri: bool) -> list[Feature]:
    """The chosen features, or else those that suit the stimulus."""
    labels, heard = tuple(choices.labels) or None, _sound_features(choices)
    if stimulus.kind == "events":
        offered: dict[str, list[Stage]] = {
            "impulses": [Impulses(labels)],
            "boxcars": [Boxcars(labels)],
        }
        offered |= {form: [Tones(form, labels)] for form in TONE_FORMS}
        if any(map(band_frequency, stimulus.ch_names)):
            offered["impulses"], offered["boxcars"] = offered["trigger"], offered["pulse"]
        offered[RATE] = [WordRate()]
        if choices.embeddings:
            offered[MEANING] = [Embed.of(choices.embeddings)]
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
    named = choices.features or _word_features(stimulus, choices, fmri)
    chosen = named or ["boxcars" if fmri and stimulus.kind == "events" else next(iter(offered))]
    if choices.embeddings and MEANING not in chosen:
        raise ValueError(f"`embeddings` gives the feature {MEANING!r}. Add it to `features`.")
    if choices.compress is not None and not any(
        offered.get(name, [])[-1:] == heard[name][-1:] for name in chosen if name in heard
    ):
        raise ValueError(f"`compress` needs a feature of a sound, not {listed(chosen)}.")
    if not named:
        return [Feature(chosen[0] if stimulus.kind == "audio" else STIMULUS, offered[chosen[0]])]
    if unknown := [name for name in named if name not in offered]:
        raise ValueError(f"{stimulus.name!r} has no feature {not_among(unknown, [*offered], 20)}")
    return [Feature(name, offered[name]) for name in named]


def _word_features(stimulus: Stream, choices: Choices, fmri: bool) -> list[str]:
    """Events are words if they have vectors or, in fMRI, are called so or are too many kinds."""
    if choices.embeddings:
        return [MEANING] if choices.regress_rate else [RATE, MEANING]
    if stimulus.kind != "events" or choices.labels or not fmri:
        return []
    spelt = sum(label.isalpha() for label in stimulus.ch_names)
    return [RATE] if spelt > MOST_LABELS or stimulus.name.lower() in ("word", "words") else []
