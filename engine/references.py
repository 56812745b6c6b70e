"""Arrays among settings. A description names each large one, and a store keeps it beside that."""

import base64
import hashlib
import io
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from .layout import ARRAYS
from .streams import Array

TEXT = np.dtypes.StringDType()
# A smaller array, such as an affine, is spelt out.
_MOST_INLINE = 64
_NAME = re.compile(rf"{ARRAYS}/[0-9a-f]{{16}}")


class Reference(str):
    """The name of an array, made from its contents, which also carries that `array`.

    JSON, TOML and `repr` see only the name, so they stay short and still tell arrays apart.
    """

    array: Array

    def __new__(cls, name: str, array: Array) -> Self:
        reference = super().__new__(cls, name)
        reference.array = array
        return reference

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, (str(self), self.array)

    def __deepcopy__(self, _: object) -> Self:
        return self


def described(value: Any) -> Any:
    """An array as nested lists if it is small or a row of numbers, and otherwise by reference."""
    if hasattr(value, "_asdict"):  # a named tuple, such as a volume
        return {key: described(item) for key, item in value._asdict().items()}
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.size <= _MOST_INLINE or (value.ndim < 2 and value.dtype != TEXT):
        return value.tolist()
    content: Any = json.dumps(value.tolist()).encode() if value.dtype == TEXT else value.ravel()
    digest = hashlib.sha256(f"{value.dtype} {value.shape}".encode())
    digest.update(content)
    return Reference(f"{ARRAYS}/{digest.hexdigest()[:16]}", np.asarray(value))


class ArraySettings:
    """Lets a dataclass with `eq=False` compare the arrays among its fields by their contents."""

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return [*map(described, vars(self).values())] == [*map(described, vars(other).values())]

    def __hash__(self) -> int:
        return hash(type(self))


def is_array_name(value: object) -> bool:
    return isinstance(value, str) and bool(_NAME.fullmatch(value))


def arrays_in(description: Any) -> dict[str, Array]:
    """Those that it refers to, by name."""
    return {str(reference): reference.array for reference in _references(description)}


def _references(value: Any) -> Iterator[Reference]:
    if isinstance(value, Reference):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _references(item)


def with_arrays(value: Any, arrays: Mapping[str, Array]) -> Any:
    """A description that was read as text, with its `arrays` behind their names again."""
    if isinstance(value, Mapping):
        return unpacked({key: with_arrays(item, arrays) for key, item in value.items()})
    if isinstance(value, list):
        return [with_arrays(item, arrays) for item in value]
    return Reference(value, arrays[value]) if is_array_name(value) and value in arrays else value


def unpacked(table: Mapping[str, Any]) -> dict[str, Any]:
    """One table of format 1, which held arrays in base 64 or as lists, in the present form.

    What cannot be unpacked stays as it is, for the checks of a pipeline to refuse.
    """
    table, kind = dict(table), table.get("type")
    with suppress(ValueError, TypeError, KeyError, EOFError, zlib.error):
        if kind == "WarmStart" and isinstance(table["earlier"], list):
            table["earlier"] = described(np.array(table["earlier"], float))
        elif kind == "Embed" and type(packed := table["vectors"]) is str:
            vectors = np.frombuffer(base64.b64decode(packed, validate=True), "<f4")
            table["vectors"] = described(vectors.reshape(len(table["words"]), -1))
            table["words"] = described(np.array(table["words"], TEXT))
        elif kind == "Realign" and table["template"] == "":
            table["template"] = None
        elif kind in ("Mask", "RegionMeans", "Realign"):
            key = "template" if kind == "Realign" else "volume"
            file = io.BytesIO(zlib.decompress(base64.b64decode(table[key])))
            table[key] = {"data": described(np.load(file)), "affine": np.load(file).tolist()}
    return table
