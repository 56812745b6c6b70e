"""Talkers are named stimuli, or channels of a stimulus. A file or lsl:NAME stands for a name."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ...engine.pipeline import STIMULUS
from ...engine.pipeline.named_features import stimuli_of
from ...engine.streams import Stream, not_among
from ...sources.opening import split_spec
from ..settings import LiveSettings, Online, ReplaySettings

Own = TypeVar("Own", LiveSettings, ReplaySettings)


def with_talkers(settings: Own) -> Own:
    """Make a stimulus of each talker that is a file or, live, a stream. It is named after that.

    Without any other, the attended one is also the unnamed stimulus, which `fit` takes by default.
    """
    specs = [own for own in _named(settings) if own not in settings.stimuli]
    names = {spec: Path(spec).name for spec in specs if split_spec(spec)[0].exists()}
    if isinstance(settings, LiveSettings):
        names |= {spec: spec for spec in specs if spec.startswith("lsl:")}
    if not names:
        return settings
    stimuli = settings.stimuli or {STIMULUS: next(iter(names))}
    if len({*stimuli, *names.values()}) < len(stimuli) + len(names):
        raise ValueError(
            "Talkers go by the names of their files, which must differ. Or name them yourself, "
            "as NAME=PATH in `stimulus`."
        )
    return replace(
        settings,
        stimulus=stimuli | {name: spec for spec, name in names.items()},
        talkers=[names.get(talker, talker) for talker in settings.talkers],
        attended=names.get(settings.attended or "", settings.attended),
    )


def check_talkers(online: Online, streams: Mapping[str, Stream]) -> None:
    stimuli = stimuli_of(streams)
    known = [role for role in stimuli if role != STIMULUS]
    known += [name for own in stimuli.values() if own.kind != "events" for name in own.ch_names]
    if unknown := [name for name in _named(online) if name not in (*known, *stimuli)]:
        raise ValueError(f"`stimulus` has no talker {not_among(unknown, known)}")


def _named(online: Online) -> list[str]:
    return [*dict.fromkeys(filter(None, [online.attended, *online.talkers]))]
