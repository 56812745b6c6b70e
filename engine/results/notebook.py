"""What a notebook shows of any result: a few lines and tables. All text is shown as typed."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..streams import Array

if TYPE_CHECKING:
    import pandas as pd

# A row of headings, then rows of cells.
Rows = Sequence[Sequence[str]]


def card(
    title: str, texts: Iterable[str] = (), tables: Iterable[Rows] = (), notes: Iterable[str] = ()
) -> str:
    """HTML without scripts or colours of its own. A table without rows is left out."""
    parts = [f"<p>{_tagged('strong', [title])}</p>", _tagged("p", texts)]
    for headings, *rows in (table for table in tables if len(table) > 1):
        body = "".join(f"<tr>{_tagged('td', row)}</tr>" for row in rows)
        parts.append(f"<table><thead><tr>{_tagged('th', headings)}</tr></thead>{body}</table>")
    parts.append(_tagged("p", (f"Note: {note}" for note in notes)))
    # Jupyter would take what stands between dollar signs for mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tagged(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def kernel_frame(
    channels: Sequence[str], features: Sequence[str], times: Array, **columns: ArrayLike
) -> "pd.DataFrame":
    """A row for each entry of arrays that are (n_channels, n_features, n_lags)."""
    import pandas as pd

    index = pd.MultiIndex.from_product(
        [[*channels], [*features], times], names=["channel", "feature", "lag"]
    )
    shape = len(channels), len(features), len(times)
    flat = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    return pd.DataFrame(flat, index).reset_index()
