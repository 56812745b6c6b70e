"""What all settings are: frozen groups of named values, each of a kind that checks it.

A setting is declared once: its name, kind and default as a field, and its meaning among the
attributes in its group's docstring. Keywords, options and their help are made from that.
"""

import inspect
import math
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal, Self, dataclass_transform, get_args


@dataclass(frozen=True, repr=False)
class Kind:
    """The values that a setting takes.

    Attributes:
        rule: Completes "It must be".
        convert: Gives a value's one form, or raises TypeError or ValueError.
        typed: The type of what is typed on a command line; None if only Python can give it.
        paths: Whether text names files.
    """

    rule: str
    convert: Callable[[Any], Any]
    typed: Any
    paths: bool = False

    def __repr__(self) -> str:
        return self.rule


@dataclass_transform(
    kw_only_default=True, frozen_default=True, eq_default=False, field_specifiers=(field,)
)
class Settings:
    """A subclass is a frozen dataclass, and inherits from the groups that it holds.

    Attributes:
        meanings: For each setting, the title of its group and its text.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    meanings: ClassVar[dict[str, tuple[str, str]]] = {}

    def __init_subclass__(cls, title: str = "") -> None:
        text, heading, example = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExample:")
        summary, _, listing = text.partition("\n\nAttributes:\n")
        meanings = {}
        for base in reversed(cls.__mro__[1:]):
            meanings |= getattr(base, "meanings", {})
        for name, text in re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", listing, re.MULTILINE):
            meanings[name] = title, text
        cls.meanings = meanings
        cls.__doc__ = f"{summary}\n\nAttributes:\n{cls.listing()}{heading}{example}"
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is None or value is setting.default:
                value = setting.default
            else:
                value = _checked(setting.name, kind_of(setting), value)
            object.__setattr__(self, setting.name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.given().items())})"

    @classmethod
    def listing(cls) -> str:
        """The settings and their meanings, as the lines of a docstring."""
        return "\n".join(f"    {name}: {text}" for name, (_, text) in cls.meanings.items())

    @classmethod
    def of(cls, other: "Settings") -> Self:
        """With the values of the settings that `other` has too."""
        return cls(**other.given(cls))

    def given(self, *groups: "type[Settings]") -> dict[str, Any]:
        """The settings that are not at their default; of these `groups`, or else of all."""
        wanted = {setting.name for group in groups or [self] for setting in fields(group)}
        return {
            setting.name: value
            for setting in fields(self)
            if setting.name in wanted
            and (value := getattr(self, setting.name)) is not setting.default
            and (setting.default is None or value != setting.default)
        }


def kind_of(setting: Field[Any]) -> Kind:
    return get_args(setting.type)[1]


def _checked(name: str, kind: Kind, value: Any) -> Any:
    try:
        return kind.convert(value)
    except (TypeError, ValueError):
        shown = re.sub(r"[\s`]+", " ", reprlib.repr(value))
        raise ValueError(f"`{name}` must be {kind.rule}, not {shown}.") from None


def require(condition: object, value: Any) -> Any:
    """For a `Kind` to convert with."""
    if not condition:
        raise ValueError
    return value


def number(rule: str, test: Callable[[Any], bool], typed: type = float) -> Kind:
    """False stands for 0, which turns a step off."""

    def convert(value: Any) -> Any:
        require(isinstance(value, Real | str) and value is not True, value)
        exact = float(value)
        return require(math.isfinite(exact) and test(exact) and typed(exact) == exact, typed(exact))

    return Kind(rule, convert, typed)


def several(kind: Kind) -> Kind:
    """A tuple of values, for which one alone may stand."""

    def convert(value: Any) -> tuple[Any, ...]:
        many = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return () if value is False else tuple(map(kind.convert, value if many else [value]))

    return Kind(f"{kind.rule}, or a list of such", convert, list[kind.typed], kind.paths)


def one_of(*words: str) -> Kind:
    typed: Any = Literal
    return Kind(" or ".join(map(repr, words)), lambda v: require(v in words, v), typed[words])


def _text(value: Any) -> str:
    """Labels and subjects are often numbers."""
    return require(isinstance(value, str | Real) and not isinstance(value, bool), str(value))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(name for text in several(TEXT).convert(value) for name in text.split(",") if name)


def _band(value: Any) -> tuple[float, ...]:
    edge = number("", lambda n: n == 0 or n >= 0.001)
    low, high = (0, 0) if value is False else value
    return edge.convert(low or 0), edge.convert(high or 0)


FLAG = Kind("True or False", lambda v: require(v in (0, 1), bool(v)), bool)
TEXT = Kind("text", _text, str)
FINITE = number("a finite number", lambda _: True)
POSITIVE = number("a number above 0", lambda n: n > 0)
NOT_NEGATIVE = number("a number, 0 or more", lambda n: n >= 0)
WHOLE = number("a whole number, 0 or more", lambda n: n >= 0, int)
COUNT = number("a whole number above 0", lambda n: n > 0, int)

Flag = Annotated[bool, FLAG]
Text = Annotated[str | None, TEXT]
Texts = Annotated[Sequence[str], several(TEXT)]
Names = Annotated[Sequence[str], Kind("a name or a list of names", _names, list[str])]
Number = Annotated[float | None, FINITE]
Positive = Annotated[float | None, POSITIVE]
NotNegative = Annotated[float | None, NOT_NEGATIVE]
Whole = Annotated[int, WHOLE]
Count = Annotated[int | None, COUNT]
Frequency = Annotated[float | None, number("1 Hz or more", lambda n: n >= 1)]
Band = Annotated[
    tuple[float, float] | None,
    Kind("two frequencies, each 0 or from 0.001 Hz up", _band, tuple[float, float]),
]
