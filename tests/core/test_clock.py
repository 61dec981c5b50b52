"""Every form of an instant and of a date."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from m3lake import LakeError
from m3lake.core.clock import Clock, date_of
from tests.reference.wall_clock import DAY, HOUR, instant

NEW_YORK = Clock("America/New_York")
TEN = instant("2011-01-03T10:00-05:00")
MIDNIGHT = TEN - 10 * HOUR


@pytest.mark.parametrize(
    ("value", "after_ten"),
    [
        ("2011-01-03 10:00", 0),
        ("2011-01-03T10:00:00.5", 500_000_000),
        ("2011-01-03 10:00:00.1234567", 123_456_700),
        ("2011-01-03 10:00:00.123456789", 123_456_789),
        ("2011-01-03T15:00:00.000000001Z", 1),
        ("2011-01-03T20:30:00.000000001+05:30", 1),
        (dt.datetime(2011, 1, 3, 10, 0, 0, 7), 7_000),
        (dt.datetime(2011, 1, 3, 15, tzinfo=dt.UTC), 0),
        (dt.datetime(2011, 1, 4, tzinfo=ZoneInfo("Asia/Tokyo")), 0),
        (np.datetime64("2011-01-03T10"), 0),
        (np.datetime64("2011-01-03T10:00:00.000000009"), 9),
        (pd.Timestamp("2011-01-03 10:00:00.000000009"), 9),
        (pd.Timestamp("2011-01-03 09:00:00.000000009", tz="America/Chicago"), 9),
    ],
    ids=repr,
)
def test_an_instant_keeps_its_nanoseconds(value, after_ten):
    assert NEW_YORK.span(value, value) == (TEN + after_ten, TEN + after_ten)


@pytest.mark.parametrize("date", ["2011-01-03", dt.date(2011, 1, 3), np.datetime64("2011-01-03")], ids=repr)
def test_a_bare_date_is_its_whole_day(date):
    assert NEW_YORK.span(date, date) == (MIDNIGHT, MIDNIGHT + DAY)
    assert NEW_YORK.last_instant(date, "at") == MIDNIGHT + DAY - 1


@pytest.mark.parametrize(("date", "hours"), [("2011-03-13", 23), ("2011-11-06", 25)])
def test_a_day_with_a_clock_change_is_shorter_or_longer(date, hours):
    start, end = NEW_YORK.span(date, date)
    assert end - start == hours * HOUR


@pytest.mark.parametrize(
    "value",
    ["2011-03-13 02:30", "2011-11-06 01:30", dt.datetime(2011, 11, 6, 1), np.datetime64("2011-03-13T02:00")],
    ids=repr,
)
def test_a_repeated_or_skipped_time_needs_a_zone(value):
    with pytest.raises(LakeError, match="daylight saving in America/New_York"):
        NEW_YORK.instant(value, "start")


def test_a_zoned_datetime_tells_the_two_passes_apart():
    first = dt.datetime(2011, 11, 6, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    expected = instant("2011-11-06T01:30-04:00")
    assert NEW_YORK.span(first, first.replace(fold=1)) == (expected, expected + HOUR)


@pytest.mark.parametrize(
    "value", ["", "03/01/2011", "2011-1-1x", "10:00", 20110103, 1.5, b"2011-01-03", pd.NaT, np.datetime64("NaT", "ns")]
)
def test_what_is_no_instant_is_refused(value):
    with pytest.raises(LakeError, match=r"start=.*ISO text"):
        NEW_YORK.instant(value, "start")


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2011-01-04", "2011-01-03"),
        ("2011-01-03 10:00:00.000000001", "2011-01-03 10:00"),
        ("2012-01-01", "2011-01-03 10:00"),
    ],
)
def test_a_reversed_range_is_refused(start, end):
    with pytest.raises(LakeError, match="is after"):
        NEW_YORK.span(start, end)


def test_dates_of_any_form_count_once():
    forms = ["2011-01-04", dt.date(2011, 1, 3), pd.Timestamp("2011-01-03"), np.datetime64("2011-01-04T00:00", "ns")]
    assert list(map(date_of, NEW_YORK.days(forms))) == [dt.date(2011, 1, 3), dt.date(2011, 1, 4)]


@pytest.mark.parametrize(("start", "end"), [(dt.date.min, dt.date.max), (dt.datetime.min, dt.datetime.max)])
def test_ends_beyond_what_nanoseconds_hold_are_open(tiny_lake, engine, start, end):
    assert tiny_lake.high_bid("AAA", start, end, engine=engine).equals(tiny_lake.high_bid("AAA"))
    assert tiny_lake.snapshot("AAA", end, engine=engine).equals(tiny_lake.snapshot("AAA", "2012-01-01"))
    assert tiny_lake.snapshot("AAA", start, engine=engine)["bid"].to_list() == [None]


@pytest.mark.parametrize("date", [dt.date.min, dt.date.max, "2300-01-01"])
def test_a_date_beyond_what_nanoseconds_hold_has_no_ticks(tiny_lake, engine, date):
    assert tiny_lake.vwab("AAA", [date, "2011-12-30"], engine=engine)["date"].to_list() == [dt.date(2011, 12, 30)]
