"""Every public name explains each of its parameters, and has an example that runs as it stands."""

import doctest
import importlib
import inspect
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# These mean what they mean in scikit-learn.
CONVENTIONAL = {"self", "cls", "X", "y", "sample_weight"}
# The indented lines below a heading, and among them those that start with `name:` or `a, b:`.
SECTION = r"^(?:{}):\n((?:    .*\n?|\n)*)"
ENTRY = r"^    (\*{0,2}\w+(?:,\s+\*{0,2}\w+)*):\s+\S"


def public_objects():
    """Each function and class in a package's `__all__`, under the first name that it has."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    found = {}
    for package in project["tool"]["setuptools"]["packages"]:
        if ".gui" not in package:  # it has no public names, and needs Qt
            module = importlib.import_module(package)
            for name in getattr(module, "__all__", ()):
                if callable(value := getattr(module, name)):
                    found.setdefault(value, f"{package}.{name}")
    return found


def methods(cls):
    """The public methods that neurill defines, inherited ones included."""
    return {
        name: method
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and str(getattr(method, "__module__", "")).startswith("neurill")
    }


def own_docstring(value):
    return inspect.cleandoc(value.__doc__ or "")


def entries(docstring, *headings):
    sections = re.findall(SECTION.format("|".join(headings)), docstring, re.MULTILINE)
    names = re.findall(ENTRY, "".join(sections), re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(names)))


def parameters(value):
    if inspect.isclass(value) and issubclass(value, Exception) and "__init__" not in vars(value):
        return {}
    return inspect.signature(value).parameters


def run_examples(docstring, name):
    """Run with no names defined. Gives the number of examples that ran, and doctest's report."""
    test = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    flags, report = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, []
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=report.append)
    return sum(not line.options.get(doctest.SKIP) for line in test.examples), "".join(report)


PUBLIC = public_objects()
CLASSES = [value for value in PUBLIC if inspect.isclass(value) and methods(value)]


@pytest.mark.parametrize("value", PUBLIC, ids=PUBLIC.get)
def test_every_parameter_is_documented(value):
    docstring, wanted = own_docstring(value), parameters(value)
    missing = [name for name in wanted if name not in entries(docstring, "Args", "Attributes")]
    assert not missing, f"not under Args or Attributes: {missing}"
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values()):
        assert not (stale := entries(docstring, "Args") - set(wanted)), f"no parameters: {stale}"


@pytest.mark.parametrize("cls", CLASSES, ids=PUBLIC.get)
def test_methods_name_their_parameters(cls):
    """Under Args or in backticks. A method without a docstring has that of the one it overrides."""
    missing = []
    for name, method in methods(cls).items():
        docstring = inspect.getdoc(method) or ""
        quoted = re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", docstring)))
        known = {*CONVENTIONAL, *entries(docstring, "Args"), *quoted}
        missing += [f"{name}({key})" for key in parameters(method) if key not in known]
    assert not missing, f"not under Args or in backticks: {', '.join(missing)}"


@pytest.mark.parametrize("value", PUBLIC, ids=PUBLIC.get)
def test_the_example_runs(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = own_docstring(value)
    if "\nExample:\n    " not in docstring:
        pytest.fail("no Example section", pytrace=False)
    try:
        n_run, report = run_examples(docstring, PUBLIC[value])
        for name, method in methods(value).items() if inspect.isclass(value) else ():
            report += run_examples(own_docstring(method), name)[1]
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
    if report:
        pytest.fail(report, pytrace=False)
    assert n_run, "no line of the example runs"


def test_a_mention_is_not_an_entry():
    docstring = (
        "Uses `a`.\n\nArgs:\n    b, *c: Like d.\n        e: more.\n    f:\n\nNote:\n    g: x"
    )
    assert entries(docstring, "Args") == {"b", "c"}


@pytest.mark.parametrize("example", [">>> 1 + 1\n3", ">>> inspect.getdoc"])
def test_a_wrong_or_incomplete_example_is_reported(example):
    assert "Failed example" in run_examples(example, "example")[1]
