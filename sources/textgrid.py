"""Praat TextGrids, with a stream of events for each tier."""

import codecs
import re
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ..engine.features.words import is_pause
from ..engine.streams import Events
from .base import EventList, ReadOptions, Recording, Source, reading
from .limits import MOST_TEXTGRID_BYTES, check_file

_KEYS = re.compile(
    r"^[ \t]*(?:(?:item|intervals|points) ?\[\d*\]:?[ \t]*\n|tiers\? *"
    r"|(?:xmin|xmax|class|name|text|number|time|mark|(?:intervals: |points: )?size) *= *)",
    re.MULTILINE,
)
_SIZES = re.compile(r'"(?:IntervalTier|TextTier)"\s+"(?:[^"]|"")*"\s+\S+\s+\S+\s+(\d+)')
_WORD_TIER = re.compile(r"(?<![a-z])(words?|wrd|ort|mots?|wort|wörter|palabras?)(?![a-z])")


def read_textgrid(path: Path, options: ReadOptions) -> Recording:
    """Pauses and empty intervals are left out. A lone tier of words is the stimulus."""
    check_file(path, MOST_TEXTGRID_BYTES)
    with reading(path, "a Praat TextGrid in long or short text form"):
        tiers = _tiers(path.read_bytes())
        streams: dict[str, list[Source]] = {}
        for number, tier in enumerate(tiers, 1):
            name = tier["name"] or "tier"
            name = f"{name} ({number})" if name in streams else name
            streams[name] = [EventList.named(name, _events(tier["entries"]))]
    worded = [name for name in streams if _WORD_TIER.search(name.lower())]
    return Recording(streams, roles={"stimulus": worded[0]} if len(worded) == 1 else {})


def _tiers(content: bytes) -> list[dict[str, Any]]:
    from praatio.utilities.textgrid_io import parseTextgridStr

    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = "\n".join(content.decode("utf-16" if wide else "utf-8-sig").splitlines()) + "\n"
    if '"TextGrid"' not in text[:200]:
        raise ValueError("it does not begin like one")
    # praatio loses minus signs and exponents in the long form, so it is given the short one.
    text = _KEYS.sub("", text)
    tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    for tier, size in zip(tiers, _SIZES.findall(text), strict=True):
        if (n := len(tier["entries"])) < int(size):
            raise ValueError(f"tier {tier['name']!r} ends after {n} of its {size} entries")
    if (stated := re.search(r"<exists>\s+(\d+)", text)) and len(tiers) < int(stated[1]):
        raise ValueError(f"it ends after {len(tiers)} of its {stated[1]} tiers")
    return tiers


def _events(entries: list[Any]) -> Events:
    """Intervals are (start, end, label) and points (time, label); a point needs no label."""
    kept = [entry for entry in entries if len(entry) == 2 or not is_pause(entry[-1])]
    onsets, ends = (np.array([float(entry[i]) for entry in kept]) for i in (0, -2))
    labels = [normalize("NFC", entry[-1]) or "event" for entry in kept]
    return Events(onsets, ends - onsets, labels).take(np.argsort(onsets, kind="stable"))
