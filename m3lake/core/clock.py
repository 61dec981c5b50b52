"""The lake's wall clock. Inside the package an instant is UTC nanoseconds, and a day counts from 1970."""

import calendar
import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.core.arguments import one_or_several
from m3lake.core.arrays import Flags, Ints
from m3lake.core.durations import DAY, HOUR, MINUTE, TimeOfDay, nanoseconds_of, parse_time_of_day
from m3lake.core.errors import LakeError
from m3lake.core.zones import EPOCH, YEARS, change_between, new_year, offset_at, offsets_between, zone_named

Instant = str | dt.datetime | dt.date | np.datetime64
Dates = Instant | Iterable[Instant] | None

_EPOCH_ORDINAL = EPOCH.toordinal()
EARLIEST, LATEST = new_year(YEARS.start), new_year(YEARS.stop)


def day_number(date: dt.date) -> int:
    return date.toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> dt.date:
    return dt.date.fromordinal(int(day) + _EPOCH_ORDINAL)


def shifted(instants: Ints, length: int) -> Ints:
    """A new array of instants so much later. One that leaves the years of ticks stops just outside them."""
    length = min(max(length, EARLIEST - 1 - LATEST), LATEST + 1 - EARLIEST)
    if abs(length) <= DAY:
        return instants + length
    kept: Ints = instants.clip(max(EARLIEST - 1 - length, EARLIEST - DAY), min(LATEST - length, LATEST + DAY))
    # A sum of two durations may not fit int64, but its halves do.
    kept += length // 2
    kept += length - length // 2
    return kept


class Windows(NamedTuple):
    """Stretches `[start, end)` of instants, in order, each within one day and one UTC offset."""

    day: Ints
    start: Ints
    end: Ints
    # Subtracting this from an instant of the window gives its time of day, as `Clock.readings` counts it.
    origin: Ints

    def on(self, first_day: int, last_day: int) -> "Windows":
        low, high = self.day.searchsorted((first_day, last_day + 1))
        return Windows(*(column[low:high] for column in self))


class Clock:
    """Decides which instant a local time is, and which date an instant has.

    Making one must not run Polars or DuckDB, whose threads would spoil a fork after a lake was only opened.
    """

    def __init__(self, timezone: str, day_starts: TimeOfDay = "00:00") -> None:
        """A date runs from `day_starts` on the calendar day before, unless that is midnight."""
        starts = parse_time_of_day(day_starts, "day_starts") % DAY
        if starts % MINUTE:
            raise LakeError(f"day_starts={day_starts!r} is not a whole minute. Give a time such as '17:00'.")
        self.day_starts = f"{starts // HOUR:02}:{starts % HOUR // MINUTE:02}"
        # On the wall clock, how long before its calendar day a date starts.
        self.lead = -starts % DAY
        self.zone = zone_named(timezone)
        self.timezone = timezone
        self.arrow_type = pa.timestamp("ns", timezone)
        self.time_type = pl.Datetime("ns", timezone)

    def start_of(self, day: int) -> int:
        return _start_of(self.zone, int(day), self.lead)

    def day_of(self, instant: int) -> int:
        day = (instant + offset_at(self.zone, instant) + self.lead) // DAY
        # Where the clock is put back across a date's start, the new date has begun all the same.
        return day + (instant >= self.start_of(day + 1))

    def first_showing(self, day: int, time_of_day: int) -> int:
        """When the wall clock first shows this time as the end of a window of that day, or jumps past it."""
        reading = self.readings(-self.lead % DAY, time_of_day)[1]
        for start, end, origin in _steady_stretches(self.zone, day, self.lead):
            if origin + reading < end:
                return max(start, origin + reading)
        return self.start_of(day + 1)

    def days_of(self, instants: Ints) -> Ints:
        if not len(instants):
            return instants
        first, last = self.day_of(int(instants.min())), self.day_of(int(instants.max()))
        starts = np.array([self.start_of(day) for day in range(first + 1, last + 1)], dtype=np.int64)
        return first + starts.searchsorted(instants, side="right")

    def instants_showing(self, wall: Ints) -> tuple[Ints, Flags | None]:
        """When the wall clock shows these times, given as nanoseconds from 1970-01-01 00:00.

        Also which of them it repeats or skips, or None if no change of the clock is near.
        """
        changes, offsets = offsets_between(self.zone, int(wall.min()) - DAY, int(wall.max()) + DAY)
        if not len(changes):
            return wall - offsets[0], None
        unclear_from = np.append(changes + np.minimum(offsets[:-1], offsets[1:]), np.iinfo(np.int64).max)
        passed = (changes + np.maximum(offsets[:-1], offsets[1:])).searchsorted(wall, side="right")
        return wall - offsets[passed], wall >= unclear_from[passed]

    def instant(self, value: Instant, argument: str) -> int:
        """The instant that `value` names; a bare date is its first."""
        return self._bounds(value, argument)[0]

    def last_instant(self, value: Instant | None, argument: str) -> int:
        """The last instant that `value` includes; a bare date includes its whole day."""
        if value is None:
            return LATEST
        start, end = self._bounds(value, argument)
        return max(start, end - 1)

    def span(self, start: Instant | None, end: Instant | None) -> tuple[int, int]:
        first = EARLIEST if start is None else self.instant(start, "start")
        end_begins, stop = (LATEST, LATEST) if end is None else self._bounds(end, "end")
        # A date that ends exactly where the range starts lies before it.
        if first > stop or end_begins < stop == first:
            raise LakeError(f"start={start!r} is after end={end!r}. Swap them.")
        return first, stop

    def days(self, dates: Instant | Iterable[Instant], argument: str = "dates") -> Ints:
        """One date or several as sorted day numbers, each once."""
        values = one_or_several(dates)
        return np.array(sorted({_within_reach(self._day(value, argument)) for value in values}), dtype=np.int64)

    def readings(self, start: int, end: int) -> tuple[int, int]:
        """A window's times of day, counted from the midnight before a date's start, so that they only rise."""
        opens = -self.lead % DAY
        if (start, end) == (0, DAY):
            return opens, opens + DAY
        return start + DAY * (start < opens), end + DAY * (0 < opens >= end)

    def windows(self, days: Ints, start: int, end: int) -> Windows:
        """When the wall clock shows the `readings` `[start, end)` on each day. A repeated hour gives two windows."""
        rows = [
            (day, max(first, origin + start), min(stop, origin + end), origin)
            for day in days.tolist()
            for first, stop, origin in _steady_stretches(self.zone, day, self.lead)
        ]
        table = np.array([row for row in rows if row[1] < row[2]], dtype=np.int64).reshape(-1, 4)
        return Windows(*np.ascontiguousarray(table.T))

    def _day(self, value: object, argument: str) -> int:
        moment, nanosecond = _parse(value, argument)
        if isinstance(moment, dt.datetime):
            local = moment.astimezone(self.zone) if moment.tzinfo else moment
            if local.time() != dt.time() or nanosecond:
                raise LakeError(f"{argument} holds {value!r}, which has a time. Give dates such as '2011-01-03'.")
            return day_number(local)
        return day_number(moment)

    def _bounds(self, value: object, argument: str) -> tuple[int, int]:
        moment, nanosecond = _parse(value, argument)
        if not isinstance(moment, dt.datetime):
            day = _within_reach(day_number(moment))
            return self.start_of(day), self.start_of(day + 1)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self.zone, fold=0)
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise LakeError(
                    f"{argument}={value!r} is repeated or skipped by daylight saving in {self.timezone}. "
                    "Add its UTC offset, as in '2011-11-06T01:30-04:00'."
                )
        instant = min(max(nanoseconds_of(moment - EPOCH) + nanosecond, EARLIEST), LATEST)
        return instant, instant


def _within_reach(day: int) -> int:
    """A day whose instants would overflow int64 becomes one just outside the years that hold ticks."""
    return min(max(day, EARLIEST // DAY - 2), LATEST // DAY + 2)


def _parse(value: object, argument: str) -> tuple[dt.date, int]:
    """A date or a datetime, and the nanoseconds that a datetime cannot hold."""
    if type(value) is dt.date:
        return value, 0
    # Text is the one form that keeps the nanoseconds of NumPy's and pandas' types.
    if isinstance(value, str | dt.date | np.datetime64):
        text = value.isoformat() if isinstance(value, dt.date) else str(value).strip()
        with suppress(ValueError):
            return dt.date.fromisoformat(text), 0
        with suppress(ValueError):
            decimals = re.search(r"[.,]\d{6}(\d{1,3})", text)
            return dt.datetime.fromisoformat(text), int(decimals[1].ljust(3, "0")) if decimals else 0
        if problem := what_does_not_exist(text):
            raise LakeError(f"{argument}={value!r} {problem}.")
    raise LakeError(
        f"{argument}={value!r} is not a date or an instant. Give ISO text such as '2011-01-03' or "
        "'2011-01-03 10:00:00.5', a date, a datetime, a numpy.datetime64 or a pandas.Timestamp."
    )


def what_does_not_exist(text: str) -> str | None:
    """For text that has the form of a date or an instant, but is none."""
    if not (found := re.match(r"\s*(\d{4})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d))?)?", text)):
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups())
    if not 1 <= month <= 12:
        return "has a month that does not exist. Write the year, the month and then the day"
    if not 1 <= day <= (days := calendar.monthrange(year, month)[1]):
        return f"is a day that does not exist: {year}-{month:02} has {days} days"
    if hour > 23 or minute > 59 or second > 59:
        return "has a time of day that does not exist. They run from 00:00:00 to 23:59:59"
    return None


@cache
def _start_of(zone: ZoneInfo, day: int, lead: int) -> int:
    if not lead:
        return nanoseconds_of(dt.datetime.combine(date_of(day), dt.time(), zone) - EPOCH)
    evening = _steady_stretches(zone, day - 1, 0)
    showings = (max(start, origin + DAY - lead) for start, end, origin in evening if origin + DAY - lead < end)
    return next(showings, evening[-1][1])


@cache
def _steady_stretches(zone: ZoneInfo, day: int, lead: int) -> list[tuple[int, int, int]]:
    """The day's parts before and after a clock change, as start, end and origin."""
    start, end, midnight = _start_of(zone, day, lead), _start_of(zone, day + 1, lead), (day - bool(lead)) * DAY
    before, after = offset_at(zone, start), offset_at(zone, end - 1)
    if before == after:
        return [(start, end, midnight - before)]
    change = change_between(zone, start, end)
    return [(start, change, midnight - before), (change, end, midnight - after)]


def as_instant(nanoseconds: int) -> str:
    """As calls take it, with nothing lost."""
    return f"{np.datetime64(nanoseconds, 'ns')}Z"
