"""Where an axis has its marks, and what they say. All arithmetic is exact."""

import datetime as dt
import math
from collections.abc import Iterator
from decimal import Context, Decimal
from fractions import Fraction
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from m3lake.core.durations import DAY, HOUR, MINUTE, SECOND
from m3lake.views.desk.cells import duration_text, instant_text, wall_clock

_LONGEST_NUMBER = 11
_CLOCK_STEPS = (
    *(digit * 10**power for power in range(9) for digit in (1, 2, 5)),
    *(length * unit for unit in (SECOND, MINUTE) for length in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 7, 14)),
)
_MONTH = 2_629_746 * SECOND
# Python's dates reach from the year 1 to 9999. A day is left at each end for the zone.
_FIRST_INSTANT, _LAST_INSTANT = -719_161 * DAY, 2_932_895 * DAY


class Ticks(NamedTuple):
    marks: list[tuple[Fraction | int, str]]
    # What all the labels share, and so leave out.
    note: str = ""


def number_ticks(low: Fraction, high: Fraction, most: int, *, whole: bool) -> Ticks:
    step = _round_step(max((high - low) / most, Fraction(whole)))
    values = list(_multiples(low, high, step))
    labels = _number_labels(values, step)
    if max(map(len, labels), default=0) <= _LONGEST_NUMBER:
        return Ticks(list(zip(values, labels, strict=True)))
    distances = _number_labels([value - values[0] for value in values], step)
    return Ticks([(value, f"+{text}") for value, text in zip(values, distances, strict=True)], f"from {labels[0]}")


def category_ticks(low: Fraction, high: Fraction, most: int, *, names: pl.Series) -> Ticks:
    step = Fraction(math.ceil((high - low) / most))
    codes = map(int, _multiples(max(low, Fraction(0)), min(high, Fraction(len(names) - 1)), step))
    return Ticks([(code, names[code] or '""') for code in codes])


def duration_ticks(low: Fraction, high: Fraction, most: int) -> Ticks:
    least = (high - low) / most
    step = next((step for step in _CLOCK_STEPS if step >= least), None) or _round_step(least / DAY) * DAY
    values = list(map(int, _multiples(low, high, Fraction(step))))
    if max((len(duration_text(value)) for value in values), default=0) <= _LONGEST_NUMBER:
        return Ticks([(value, duration_text(value)) for value in values])
    return Ticks(
        [(value, f"+{duration_text(value - values[0])}") for value in values], f"from {duration_text(values[0])}"
    )


def time_ticks(
    low: Fraction, high: Fraction, most: int, *, timezone: str | None, finest: int = 1, dated: bool = True
) -> Ticks:
    """At round times on the zone's wall clock. `low` and `high` are nanoseconds."""
    start, end = max(math.ceil(low), _FIRST_INSTANT), min(math.floor(high), _LAST_INSTANT)
    if start > end:
        return Ticks([])
    least = max((high - low) / most, Fraction(finest))
    step = next((step for step in _CLOCK_STEPS if step >= least), None)
    if step is None or step >= DAY:
        return Ticks(_calendar_marks(start, end, step, least, timezone), timezone or "")
    instants = _clock_instants(start, end, step, timezone)
    texts = [instant_text(instant, timezone) for instant in instants]
    # Of "2011-12-30 10:00:00.123456789", a label keeps the part that changes from mark to mark.
    decimals = 0 if step >= SECOND else 10 - len(str(step))
    stop = 16 if step >= MINUTE else 19 + bool(decimals) + decimals
    begin = 19 if decimals > 3 and len({text[:19] for text in texts}) == 1 else 11
    labels = [text[begin:stop] for text in texts]
    if dated:
        for mark in range(1, len(texts)):
            if texts[mark][:10] != texts[mark - 1][:10]:
                labels[mark] = f"{texts[mark][5:10]} {labels[mark].removeprefix('00:00') and labels[mark]}".strip()
    shared = texts[0][0 if dated else 11 : begin].strip() if texts else ""
    return Ticks(list(zip(instants, labels, strict=True)), f"{shared} {timezone or ''}".strip())


def _clock_instants(start: int, end: int, step: int, timezone: str | None) -> list[int]:
    """When the wall clock shows a multiple of `step`, on either side of a change of the clocks."""

    def offset_at(instant: int) -> int:
        return (
            (wall_clock(instant // SECOND, timezone).utcoffset() or dt.timedelta()) // dt.timedelta(seconds=1) * SECOND
        )

    return sorted(
        instant
        for offset in {offset_at(start), offset_at(end)}
        for instant in range(start + -(start + offset) % step, end + 1, step)
        if offset_at(instant) == offset
    )


def _calendar_marks(
    start: int, end: int, step: int | None, least: Fraction, timezone: str | None
) -> list[tuple[Fraction | int, str]]:
    """Midnights every `step`, or without one, the firsts of months at least `least` apart."""
    first, last = (wall_clock(instant // SECOND, timezone).date() for instant in (start, end))
    if step:
        days = step // DAY
        # Day 1 was a Monday, so weeks start on one.
        ordinals = range(first.toordinal() + (1 - first.toordinal()) % days, last.toordinal() + 1, days)
        dates, length = list(map(dt.date.fromordinal, ordinals)), len("2011-12-30")
    else:
        months = next(
            (n for n in (1, 2, 3, 6) if n * _MONTH >= least), 12 * math.ceil(_round_step(least / _MONTH / 12))
        )
        numbers = range(first.year * 12, last.year * 12 + last.month)
        dates = [dt.date(number // 12, number % 12 + 1, 1) for number in numbers if number % months == 0]
        length = len("2011-12" if months < 12 else "2011")
    zone = ZoneInfo(timezone) if timezone else dt.UTC
    midnights = [int(dt.datetime.combine(date, dt.time(), zone).timestamp()) * SECOND for date in dates]
    return [(at, date.isoformat()[:length]) for at, date in zip(midnights, dates, strict=True) if start <= at <= end]


def _round_step(least: Fraction) -> Fraction:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    powers = count(len(str(least.numerator)) - len(str(least.denominator)) - 1)
    steps = (digit * Fraction(10) ** power for power in powers for digit in (1, 2, 5))
    return next(step for step in steps if step >= least)


def _multiples(low: Fraction, high: Fraction, step: Fraction) -> Iterator[Fraction]:
    return (number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1))


def _number_labels(values: list[Fraction], step: Fraction) -> list[str]:
    exact = Context(prec=60)

    def decimal(value: Fraction) -> Decimal:
        return exact.divide(value.numerator, value.denominator).normalize(exact)

    power = decimal(step).adjusted()
    written = [f"{decimal(value):,.{max(-power, 0)}f}" for value in values]
    if max(map(len, written), default=0) <= _LONGEST_NUMBER or -9 < power < 7:
        return written
    return [f"{decimal(value):e}".replace("e+", "e") if value else "0" for value in values]
