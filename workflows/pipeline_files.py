"""Writing and reading pipeline files, and finding the line of a mistake in one."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..engine.choices import Choices
from ..engine.pipeline import Pipeline
from ..engine.pipeline.description import NONE, TYPE, Mistake, build_pipeline, describe
from .settings import Inputs, Own, located

Keys = Sequence[str | int]


def check_pipeline_file(path: Path, overwrite: bool) -> None:
    from ..sinks.protection import check_file

    check_file(path, (".toml",), overwrite)


def write_pipeline(pipeline: Pipeline, path: Path) -> None:
    import tomli_w

    from ..sinks.claims import replacing

    text = tomli_w.dumps(_without_nulls(describe(pipeline)))
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return NONE if value is None else value


def with_pipeline_file(settings: Own) -> Own:
    """The settings, joined by those in the pipeline file that they name."""
    if not isinstance(path := getattr(settings, "pipeline", None), Path):
        return settings
    read_pipeline(path)
    values = {key: value for key, value in _read(path)[1].items() if _is_setting(key, value)}
    for name in values.keys() - type(settings).meanings.keys():
        raise ValueError(f"{path} sets {name}, for which this command has no use.")
    for name in values.keys() & settings.given().keys():
        raise ValueError(f"`{name}` is also set in {path}. Keep one.")
    try:
        own = located(type(settings)(**values), path.parent)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return replace(settings, **own.given())


def _is_setting(key: str, value: Any) -> bool:
    """A file says what is read and fitted, and never where anything is written or sent."""
    of_tables = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    is_part = key == "reject" or (key in ("response", "features", "nuisance") and of_tables)
    return key in {**Inputs.meanings, **Choices.meanings} and not is_part


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        return (text := path.read_text(encoding="utf-8-sig")), tomllib.loads(text)
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None


def read_pipeline(path: Path) -> dict[str, Any]:
    """The file's parts. Each is built once, so that a mistake shows before any data are opened."""
    text, table = _read(path)
    table = {key: value for key, value in table.items() if not _is_setting(key, value)}
    try:
        build_pipeline({"model": {TYPE: "Encoder"}} | table)
    except Mistake as mistake:
        line = _line(text, _nearest(table, mistake.place))
        raise ValueError(f"{path}{f', line {line}' if line else ''}: {mistake}") from None
    return table


def _nearest(table: dict[str, Any], place: str) -> Keys:
    """The keys of a place. For a whole table, or a key that it lacks, those of its first entry."""
    steps = re.findall(r"\[(\d+)\]|([^.\[]+)", place)
    keys = [key or int(number) - 1 for number, key in steps]
    if keys and _at(table, keys) is None:
        keys.pop()
    elif keys and isinstance(keys[-1], str):
        return keys
    inner = _at(table, keys)
    return [*keys, *[*inner][:1]] if keys and isinstance(inner, dict) else keys


def _at(value: Any, keys: Keys) -> Any:
    with suppress(LookupError, TypeError):
        for key in keys:
            value = value[key]
        return value


def _line(text: str, keys: Keys) -> int | None:
    """`tomllib` keeps no lines. The key's line is the one where renaming it moves its value."""
    if not keys or not isinstance(key := keys[-1], str):
        return None
    for match in re.finditer(rf"""(?<![\w-]){re.escape(key)}(?=["']?\s*[=.\]])""", text):
        with suppress(tomllib.TOMLDecodeError):
            renamed = tomllib.loads(f"{text[: match.end()]}__{text[match.end() :]}")
            if _at(renamed, [*keys[:-1], f"{key}__"]) is not None:
                return text.count("\n", 0, match.start()) + 1
    return None
