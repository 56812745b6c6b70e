"""The kinds of value that options take. A number that makes no sense is refused as it is parsed."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from cyclopts import Parameter


def must_be(rule: str, test: Callable[[float], bool]) -> Parameter:
    """Each number of the option has to be finite, and to pass the test."""

    def check(_: type, value: Any) -> None:
        numbers = value if isinstance(value, list | tuple) else [value]
        if not all(math.isfinite(n) and test(n) for n in numbers if isinstance(n, int | float)):
            raise ValueError(f"It must be {rule}.")

    return Parameter(validator=check)


def _check_encoding(_: type, value: str | None) -> None:
    try:
        "".encode(value or "utf-8")
    except LookupError:
        raise ValueError("It must name an encoding, such as cp1252, latin1 or utf-16.") from None


def _check_triggers(_: type, value: str | None) -> None:
    if value:
        from ..engine.timing.triggers import trigger_settings

        trigger_settings(value)


FINITE = must_be("a finite number", lambda _: True)
POSITIVE = must_be("a number above 0", lambda n: n > 0)
NOT_NEGATIVE = must_be("a number, 0 or more", lambda n: n >= 0)
SEVERAL = Parameter(consume_multiple=True)

Number = Annotated[float | None, FINITE]
Positive = Annotated[float | None, POSITIVE]
NotNegative = Annotated[float | None, NOT_NEGATIVE]
Count = Annotated[int, NOT_NEGATIVE]
Rate = Annotated[float | None, must_be("above 0 and at most 1,000,000 Hz", lambda n: 0 < n <= 1e6)]
Frequency = Annotated[float | None, must_be("1 Hz or more", lambda n: n >= 1)]
Band = Annotated[
    tuple[float, float] | None, must_be("0, or from 0.001 Hz up", lambda n: n == 0 or n >= 0.001)
]
Words = Annotated[list[str], SEVERAL]
TimeUnit = Literal["s", "ms", "us", "samples"] | None
DecimalMark = Literal[".", ","] | None
TriggerSettings = Annotated[str | None, Parameter(validator=_check_triggers)]
Encoding = Annotated[str | None, Parameter(validator=_check_encoding)]
