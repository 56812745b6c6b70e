"""Any report as one HTML file, which needs neither a network nor scripts."""

import warnings
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..claims import replacing
from ..protection import check_file


@dataclass(frozen=True)
class Section:
    """A part of the report. All its text is shown as typed.

    Attributes:
        title, paragraphs: Its heading and its text.
        figures: Each with its caption.
        facts: Pairs of a name and its value.
        table: A row of headings, then rows of cells.

    Example:
        >>> from neurill.sinks.report import SECTIONS, Section
        >>> sections = [lambda result: Section("Participant", ["Normal hearing."]), *SECTIONS]
    """

    title: str
    paragraphs: Sequence[str] = ()
    figures: Sequence[tuple[Figure, str]] = ()
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[str]] = ()


def check_report(path: Path | str, overwrite: bool) -> None:
    check_file(path, (".html", ".htm"), overwrite)


def write_page(
    path: Path | str,
    verdict: str,
    sections: Sequence[Section],
    *,
    found: bool,
    headline: str,
    figures: Sequence[tuple[str, str]] = (),
    title: str | None = None,
) -> None:
    """Write whether an analysis `found` an effect, its key figures and its sections."""
    path, environment = Path(path), Environment(autoescape=True, undefined=StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    page = template.render(
        title=title or path.stem,
        verdict=verdict,
        sections=sections,
        found=found,
        figures=figures,
        headline=headline,
        image=_image,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _image(figure: Figure) -> str:
    """Text stays text, so the browser draws the scripts that matplotlib's font lacks."""
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer := BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"
