import time

import pytest

import m3lake
from m3lake import LakeError
from m3lake.lake import internals_of
from m3lake.views.desk.bounds import Bounds
from m3lake.views.desk.wording import OF_THE_FORM


def resolved(lake, start, end):
    def resolve(query):
        bounds = Bounds(query, "trades", start, end, OF_THE_FORM)
        return bounds.span(), tuple(bounds.texts.values())

    return internals_of(lake).run("numba", resolve)


def lake_with_a_trade(folder, when, **settings):
    lake = m3lake.create(folder / "lake", **settings)
    lake.append("trades", {"symbol": "A", "time": when, "price": 1.0, "size": 1})
    return lake


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return lake_with_a_trade(tmp_path_factory.mktemp("bounds"), "2011-12-30 16:00")


@pytest.mark.parametrize(
    ("typed", "meant", "shown"),
    [
        (("2011-12-15 9:30", "10:00"), ("2011-12-15 09:30", "2011-12-15 10:00"), None),
        (("9:30:15.000000001", "2011/12/5"), ("2011-12-05 09:30:15.000000001", "2011-12-05"), None),
        (("15:00", "2011-12-16 0:00"), ("2011-12-15 15:00", "2011-12-16 00:00"), None),
        (("2011-12-15", "24:00"), ("2011-12-15", "2011-12-15"), None),
        (("2011-11-06 1:30-04:00", "7:00Z"), ("2011-11-06T05:30Z", "2011-11-06T07:00Z"), None),
        (("20111215", "2011-12-15T10"), ("2011-12-15", "2011-12-15 10:00"), None),
        (("0001-01-01 0:00", "9999-12-31 24:00"), (None, None), None),
        (("-1h", "-5m"), ("2011-12-30 15:00", "2011-12-30 15:55"), None),
        (("9:30", "10:00"), ("2011-12-30 09:30", "2011-12-30 10:00"), ("2011-12-30 9:30", "10:00")),
        ((" ", "10:00"), (None, "2011-12-30 10:00"), (None, "2011-12-30 10:00")),
        (("-1h", "15:30"), ("2011-12-30 15:00", "2011-12-30 15:30"), ("-1h", "2011-12-30 15:30")),
    ],
)
def test_what_people_type(lake, typed, meant, shown):
    assert resolved(lake, *typed) == (internals_of(lake).catalog.clock.span(*meant), shown or typed)


def test_a_time_is_on_the_trading_date_where_that_starts_in_the_evening(tmp_path):
    lake = lake_with_a_trade(tmp_path, "2011-12-29 20:00", day_starts="17:00")
    span = internals_of(lake).catalog.clock.span
    assert resolved(lake, "18:00", "9:30")[0] == span("2011-12-29 18:00", "2011-12-30 09:30")
    assert resolved(lake, "17:00", "17:00")[0] == span("2011-12-30", "2011-12-30")


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("5m", None, "From “5m” is not a date or a time"),
        (None, "-soon", "To “-soon” is not a date or a time"),
        ("10:00", "later", "To “later” is not a date or a time"),
        ("25:00", None, "From “25:00” has a time that does not exist"),
        ("2011-12-15", "9:75", "To “9:75” has a time that does not exist"),
        ("2011-13-01 9:30", None, "From “2011-13-01 9:30” has a day that does not exist"),
        ("2011-11-06", "1:30", "To “1:30” is repeated or skipped by daylight saving in America/New_York"),
        ("-1m", "10:00", "is after To “2011-12-30 10:00”. A duration counts back from the last tick, at .* 16:00:00"),
    ],
)
def test_a_mistake_names_its_field(lake, start, end, message):
    with pytest.raises(LakeError, match=message):
        resolved(lake, start, end)


def test_a_table_without_rows_takes_a_time_as_todays_and_a_duration_as_no_bound(empty_lake):
    clock = internals_of(empty_lake).catalog.clock
    before = clock.day_of(time.time_ns())
    (start, _), _ = resolved(empty_lake, "12:00", None)
    assert before <= clock.day_of(start) <= clock.day_of(time.time_ns())
    assert resolved(empty_lake, "2011-12-15", "-5m")[0] == clock.span("2011-12-15", None)
