"""Forms that arguments share throughout the API."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from m3lake.core.errors import LakeError


def one_or_several(given: object) -> list[Any]:
    """Text counts as one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def whole_number(argument: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"of {least} or more" if most is None else f"from {least} to {most}"
    raise LakeError(f"{argument}={value!r} must be a whole number {allowed}.")
