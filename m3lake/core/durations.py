"""Durations and times of day, as nanoseconds."""

import datetime as dt
import re
from fractions import Fraction
from functools import lru_cache

import numpy as np

from m3lake.core.errors import LakeError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NANOSECONDS_PER = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}

Duration = str | dt.timedelta | np.timedelta64
TimeOfDay = str | dt.time

_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "min": MINUTE, "m": MINUTE, "h": HOUR, "d": DAY}
_UNITS["w"] = 7 * DAY
_TERM = rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})"
_TIME_OF_DAY = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?")


def nanoseconds_of(span: dt.timedelta) -> int:
    # A pandas Timedelta is a timedelta with nanoseconds as well.
    whole = (span.days * 86_400 + span.seconds) * SECOND + span.microseconds * 1000
    return whole + int(getattr(span, "nanoseconds", 0))


def parse_duration(value: Duration, argument: str) -> int:
    length: Fraction | int | None = None
    if isinstance(value, dt.timedelta):
        length = nanoseconds_of(value)
    elif isinstance(value, np.timedelta64):
        unit, step = np.datetime_data(value.dtype)
        if not np.isnat(value) and unit.lower() in _UNITS and unit != "M":
            length = int(value.astype(np.int64)) * step * _UNITS[unit.lower()]
    elif isinstance(value, str):
        length = _length_of(value.strip())
    if length is None or length != int(length) or abs(int(length)) >= 2**63:
        raise LakeError(
            f"{argument}={value!r} is not a duration of whole nanoseconds below 292 years. "
            f"Give a timedelta, or text such as '1m', '250ms' or '-5s' (units: {', '.join(_UNITS)})."
        )
    return int(length)


@lru_cache(maxsize=256)
def _length_of(text: str) -> Fraction | int | None:
    if not re.fullmatch(rf"[+-]?(?:{_TERM})+", text):
        return None
    length = sum(Fraction(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text))
    length = -length if text.startswith("-") else length
    return int(length) if length == int(length) else length


def parse_time_of_day(value: TimeOfDay, argument: str) -> int:
    text = value.isoformat() if isinstance(value, dt.time) and value.tzinfo is None else value
    if isinstance(text, str) and (match := _TIME_OF_DAY.fullmatch(text.strip())):
        hours, minutes, seconds, fraction = match.groups("0")
        since_midnight = int(hours) * HOUR + int(minutes) * MINUTE + int(seconds) * SECOND + int(fraction.ljust(9, "0"))
        if since_midnight <= DAY:
            return since_midnight
    raise LakeError(
        f"{argument}={value!r} is not a time of day. Give text from '00:00' to '24:00', "
        "or a datetime.time without a zone."
    )
