"""A chart's From and To, as people type them: a date, a time, both, or so long before the table's last tick."""

import datetime as dt
import re
import time
from contextlib import suppress
from functools import cached_property

from m3lake.core.clock import EARLIEST, LATEST, as_instant, day_number
from m3lake.core.durations import DAY, parse_duration, parse_time_of_day
from m3lake.core.errors import LakeError
from m3lake.scan.query import Query
from m3lake.views.desk.cells import instant_text
from m3lake.views.desk.tables import last_time
from m3lake.views.desk.wording import Wording

_TYPED = re.compile(
    r"(?:(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)[ Tt]*)?"
    r"(?:(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?) *(?P<offset>Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?"
)
_OTHER = {"start": "end", "end": "start"}


class Bounds:
    """`texts` holds `start` and `end`. Where a time had to be given a date, they show it, so that it stays put."""

    def __init__(self, query: Query, table: str, start: str | None, end: str | None, wording: Wording) -> None:
        self._query, self._table, self._clock, self._wording = query, table, query.clock, wording
        self.texts = {name: (text or "").strip() or None for name, text in (("start", start), ("end", end))}

    def span(self, shown_day: int | None = None) -> tuple[int, int]:
        """A time alone is on the other bound's date, or else on the day that was shown, or else the table's last."""
        for name, text in self.texts.items():
            if text and self._is_time_alone(name) and not self._has_date(_OTHER[name]):
                day = self._last_day() if shown_day is None else shown_day
                self.texts[name] = self._dated(name, day)
        start, end = self._iso("start"), self._iso("end")
        try:
            return self._clock.span(start, end)
        except LakeError:
            counted_back = any(text.startswith("-") for text in self.texts.values() if text)
            remedy = "Swap them."
            if counted_back and self._last_tick is not None:
                last_tick = instant_text(self._last_tick, self._clock.timezone)[:19]
                remedy = f"A duration counts back from the last tick, at {last_tick}."
            raise LakeError(f"{self._named('start')} is after {self._named('end')}. {remedy}") from None

    @cached_property
    def _last_tick(self) -> int | None:
        return last_time(self._query, self._table)

    def _last_day(self) -> int:
        """A table without rows is waiting for today's."""
        return self._clock.day_of(time.time_ns() if self._last_tick is None else self._last_tick)

    def _named(self, name: str) -> str:
        return self._wording.named(name, self.texts[name])

    def _is_time_alone(self, name: str) -> bool:
        typed = _TYPED.fullmatch(self.texts[name] or "")
        return bool(typed and typed["time"] and not typed["year"])

    def _has_date(self, name: str) -> bool:
        text = self.texts[name]
        return text is not None and not text.startswith("-") and not self._is_time_alone(name)

    def _time_of_day(self, name: str, text: str) -> int:
        try:
            return parse_time_of_day(text, name)
        except LakeError:
            raise LakeError(f"{self._named(name)} has a time that does not exist. Give 0:00 to 24:00.") from None

    def _dated(self, name: str, day: int) -> str:
        """Where dates start in the evening, a time from then on lies on the calendar day before."""
        typed = _TYPED.fullmatch(self.texts[name] or "")
        assert typed
        since_midnight = self._time_of_day(name, typed["time"])
        reading = self._clock.readings(since_midnight, since_midnight)[name == "end"]
        days_on = (reading - since_midnight) // DAY - bool(self._clock.lead)
        return f"{instant_text((day + days_on) * DAY, None)[:10]} {typed[0]}"

    def _iso(self, name: str) -> str | None:
        """The bound as the lake's calls take it."""
        if (text := self.texts[name]) is None:
            return None
        if self._is_time_alone(name):
            first, stop = self._clock.span(
                *((None, self._iso("end")) if name == "start" else (self._iso("start"), None))
            )
            text = self._dated(name, self._clock.day_of(stop - 1 if name == "start" else first))
        if typed := _TYPED.fullmatch(text):
            return self._spelled_out(name, typed)
        with suppress(LakeError):
            if not text.startswith("-"):
                self._clock.instant(text, name)
                return text
            length, last = parse_duration(text, name), self._last_tick
            return None if last is None else as_instant(max(last + length, EARLIEST))
        raise LakeError(
            f"{self._named(name)} is not a date or a time. Try 2011-12-15, 9:30, 2011-12-15 9:30:15.5, "
            "or -5m for five minutes before the last tick."
        )

    def _spelled_out(self, name: str, typed: re.Match[str]) -> str:
        try:
            date = dt.date(*map(int, typed.group("year", "month", "day")))
        except ValueError:
            raise LakeError(f"{self._named(name)} has a day that does not exist. Give year-month-day.") from None
        if not typed["time"]:
            return date.isoformat()
        wall = min(max(day_number(date) * DAY + self._time_of_day(name, typed["time"]), EARLIEST - DAY), LATEST + DAY)
        text = instant_text(wall, None) + (typed["offset"] or "")
        try:
            self._clock.instant(text, name)
        except LakeError:
            raise LakeError(
                f"{self._named(name)} is repeated or skipped by daylight saving in {self._clock.timezone}. "
                "Add its UTC offset, as in 2011-11-06 1:30-04:00."
            ) from None
        return text
