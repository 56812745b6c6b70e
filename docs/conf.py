"""Sphinx settings for `make docs`.

The pages are plain Markdown. What only a site needs is added here while it is built: the sidebar
from the links in index.md, the changelog, and a page of docstrings for each package.
"""

import importlib
import inspect
import re
import shutil
from pathlib import Path

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

DOCS = Path(__file__).parent
GENERATED = DOCS / "generated"
PACKAGE = r"^## `([\w.]+)`$"

project = html_title = "neurill"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
html_static_path, html_css_files = ["site.css"], ["site.css"]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only, since quotes mark values that readers copy
highlight_language = "text"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def homes() -> dict[tuple[str, str], str]:
    """The package on whose page each public name is documented: the first that offers it."""
    index = (DOCS / "reference/python.md").read_text(encoding="utf-8")
    first: dict[tuple[int, str], str] = {}
    found = {}
    _, *parts = re.split(PACKAGE, index, flags=re.M)
    for package, table in zip(parts[::2], parts[1::2], strict=True):
        module = importlib.import_module(package)
        for name in re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M))):
            found[package, name] = first.setdefault((id(getattr(module, name)), name), package)
    return found


def entry(package: str, name: str) -> str:
    value = getattr(importlib.import_module(package), name)
    if inspect.isclass(value):
        return f".. autoclass:: {name}\n   :members:\n   :inherited-members:\n"
    if callable(value):
        return f".. autofunction:: {name}\n"
    listed = ", ".join(str(getattr(item, "__name__", item)) for item in value)
    return f".. py:data:: {name}\n\n   Holds ``{listed}``.\n"


def generate(app: Sphinx) -> None:
    shutil.rmtree(GENERATED, ignore_errors=True)
    GENERATED.mkdir()
    changes = (DOCS.parent / "CHANGELOG.md").read_text(encoding="utf-8")
    (GENERATED / "changelog.md").write_text(changes.replace("](docs/", "](../"), encoding="utf-8")
    pages: dict[str, list[str]] = {}
    for (package, name), home in homes().items():
        if package == home:
            head = [f"{package}\n{'=' * len(package)}\n", f".. currentmodule:: {package}\n"]
            pages.setdefault(package, head).append(entry(package, name))
    for package, parts in pages.items():
        (GENERATED / f"{package}.rst").write_text("\n".join(parts), encoding="utf-8")


def sidebar(pages: list[str], caption: str = "") -> str:
    return "\n```{toctree}\n:hidden:\n:caption: " + "\n".join([caption, "", *pages, "```\n"])


def link_pages(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "index":
        source[0] = source[0].replace("../CHANGELOG.md", "generated/changelog.md")
        for section in source[0].split("\n## ")[1:]:
            source[0] += sidebar(re.findall(r"\]\((\S+)\.md\)", section), section.split("\n")[0])
    elif page == "reference/python":
        lines, package, found = [], "", homes()
        for line in source[0].splitlines():
            if heading := re.match(PACKAGE, line):
                package = heading[1]
            elif line.startswith("| `"):
                _, names, rest = line.split("|", 2)
                targets = [f"{found[package, name]}.{name}" for name in re.findall(r"\w+", names)]
                line = "| " + ", ".join(f"{{py:obj}}`~{name}`" for name in targets) + f" |{rest}"
            lines.append(line)
        pages = [f"/generated/{package}" for package in dict.fromkeys(found.values())]
        source[0] = "\n".join(lines) + "\n" + sidebar(pages, "Packages")


def as_rst(app: Sphinx, kind: str, name: str, value: object, options: object, lines: list) -> None:
    """Docstrings mark code with single backticks, as Markdown does, and have no other markup."""
    example = False
    for i, line in enumerate(lines):
        example = line.strip().startswith(">>>") or (example and bool(line.strip()))
        if not example and not line.lstrip().startswith((":type", ":vartype", "..")):
            parts = line.split("`")
            parts[::2] = [re.sub(r"(?<!\\)([*|]|_\b)", r"\\\1", text) for text in parts[::2]]
            parts[1::2] = [f"\\ ``{code}``\\ " for code in parts[1::2]]
            lines[i] = "".join(parts)


def is_foreign(app: Sphinx, kind: str, name: str, member: object, *_: object) -> bool | None:
    """Members that come from scikit-learn or the standard library are documented there."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if module.startswith("neurill") else True


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("builder-inited", generate)
    app.connect("source-read", link_pages)
    app.connect("autodoc-process-docstring", as_rst, priority=600)  # after Napoleon
