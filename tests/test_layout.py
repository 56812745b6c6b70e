"""The repository's structure: what imports what, and what is installed."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ALLOWED = {
    "engine": set(),
    "sources": {"engine"},
    "sinks": {"engine"},
    "gui": {"engine", "sources", "sinks"},
    "workflows": {"engine", "sources", "sinks", "gui"},
    "cli": {"engine", "sources", "sinks", "gui", "workflows"},
}
NOT_IN_THE_ENGINE = {"pathlib", "socket", "zarr", "pylsl", "PySide6", "pyqtgraph", "time"}


def sources():
    return [path for layer in ALLOWED for path in (ROOT / layer).rglob("*.py")]


def imports(path):
    """The absolute name of everything that a file imports."""
    package = ["neurill", *path.relative_to(ROOT).parent.parts]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", ALLOWED)
def test_imports_point_one_way(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for name in imports(path):
            assert name[0] != "neurill" or name[1] in {layer, *ALLOWED[layer]}, (path, name)
            assert layer != "engine" or name[0] not in NOT_IN_THE_ENGINE, (path, name)


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for types alone, count too."""
    files = {
        ".".join(["neurill", *path.relative_to(ROOT).with_suffix("").parts]): path
        for path in sources()
    }
    files = {name.removesuffix(".__init__"): path for name, path in files.items()}
    graph = {}
    for module, path in files.items():
        named = (".".join(name) for name in imports(path))
        graph[module] = {n if n in files else n.rpartition(".")[0] for n in named} - {module}
    TopologicalSorter(graph).prepare()
    assert "neurill.engine.streams" in graph["neurill.engine.run"]


def test_folders_are_small_and_the_command_line_is_thin():
    assert max(Counter(path.parent for path in sources()).values()) <= 22
    lines = [path.read_text(encoding="utf-8").count("\n") for path in (ROOT / "cli").glob("*.py")]
    assert sum(lines) < 2000


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in sources())
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert not [name for name, n in names.items() if n > 1]


def test_only_the_command_line_spells_options():
    for path in (path for path in sources() if path.parent.name != "cli" and path.stem != "start"):
        text = re.sub(r"`neurill [^`]*`", "", path.read_text(encoding="utf-8"))
        assert not re.findall(r"(?<![\w-])--(?!help)[a-z]+", text), path


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for path in sources()}
    inner = {".".join(["neurill", *f.relative_to(ROOT).parts]) for f in folders}
    assert set(listed) == {"neurill", *inner}


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from neurill.cli.main import main; main(['fit', '--help']);"
        "sys.exit(' '.join({'numpy', 'numba', 'mne', 'zarr'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "") and "--response" in done.stdout
