"""Described pipelines, shortened for reading. Opening a result needs this, but no estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_PACKED = ("volume", "template", "words", "vectors")


def abridged(description: Any) -> Any:
    """A description for reading, with only the size of each packed volume and vocabulary."""
    if isinstance(description, list):
        return [abridged(item) for item in description]
    if not isinstance(description, Mapping):
        return description
    if isinstance(weights := description.get("earlier"), list):
        description = {**description, "earlier": f"<{np.size(weights):,} weights>"}
    table = {key: abridged(value) for key, value in description.items() if key not in _PACKED}
    for key in filter(description.__contains__, _PACKED):
        n = len(description[key])
        table[key] = (f"<{n:,} words>" if key == "words" else f"<{n / 1e3:,.0f} kB>") if n else ""
    return table
