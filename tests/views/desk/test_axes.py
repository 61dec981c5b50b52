import datetime as dt
import sys
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from m3lake.views.desk.axes import axis_of
from m3lake.views.desk.raster import OUTSIDE

ZONE = "America/New_York"
INT64 = st.integers(-(2**63), 2**63 - 1)
COLUMNS = st.one_of(
    st.lists(values, min_size=1, max_size=6).map(lambda drawn, dtype=dtype: pl.Series("v", drawn, dtype))
    for values, dtype in [
        (INT64, pl.Int64),
        (st.integers(2**62, 2**62 + 9), pl.Int64),
        (st.integers(0, 2**64 - 1), pl.UInt64),
        (st.floats(allow_nan=False, allow_infinity=False), pl.Float64),
    ]
)
PARTS = st.floats(-1, 2)


def labels(column, most=6):
    axis = axis_of(column, ZONE)
    described = axis.described(axis.whole_window, most)
    return [text for _, text in described["marks"]], described["note"]


def instants(*texts):
    return pl.Series(texts).str.to_datetime(time_unit="ns", time_zone="UTC")


@settings(max_examples=200)
@example(pl.Series([-sys.float_info.max]), [(0.0, 0.0)])
@given(COLUMNS, st.lists(st.tuples(PARTS, PARTS), max_size=4))
def test_each_value_is_on_its_pixel_by_exact_arithmetic(column, zooms):
    axis = axis_of(column, ZONE)
    window = axis.whole_window
    assert OUTSIDE not in axis.pixels(window, 1000)
    for zoom in zooms:
        window = axis.zoomed(window, *zoom)
    for value, pixel in zip(column, axis.pixels(window, 1000), strict=True):
        place = (Fraction(value) - window.low) / (window.high - window.low) * 1000
        assert pixel - 1e-6 <= place <= pixel + 1 + 1e-6 if 0 <= place <= 1000 else pixel == OUTSIDE
    marks = axis.described(window, 6)["marks"]
    assert marks and len({text for _, text in marks}) == len(marks)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([-(2**63), 2**63 - 2, 2**63 - 1]),
        pl.Series([0, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([0, 1_700_000_000_000_000_000, 1_700_000_000_000_000_001]).cast(pl.Datetime("ns", "UTC")),
        pl.Series([-sys.float_info.max, 0.1 + 0.2, 0.3]),
    ],
    ids=["int64", "uint64", "nanoseconds", "float64"],
)
def test_zoom_parts_neighbouring_values(column):
    axis = axis_of(column, ZONE)
    window = axis.whole_window
    for _ in range(200):
        pixel = int(axis.pixels(window, 1000)[1])
        window = axis.zoomed(window, (pixel - 5) / 1000, (pixel + 6) / 1000)
    far, one, other = axis.pixels(window, 1000)
    assert far == OUTSIDE and min(one, other) >= 0 and abs(one - other) > 100


def test_time_marks_follow_the_lakes_wall_clock():
    day = instants("2011-12-30T14:30:00Z", "2011-12-30T21:00:00Z")
    assert labels(day) == (["10:00", "12:00", "14:00", "16:00"], f"2011-12-30 {ZONE}")
    clocks_go_back = instants("2011-11-06T03:00:00Z", "2011-11-06T07:00:00Z")
    assert labels(clocks_go_back)[0] == ["23:00", "11-06", "01:00", "01:00", "02:00"]
    nanoseconds = instants("2011-12-30T15:00:00.123456780Z", "2011-12-30T15:00:00.123456790Z")
    assert labels(nanoseconds, 3) == ([".123456780", ".123456785", ".123456790"], f"2011-12-30 10:00:00 {ZONE}")
    year = instants("2011-01-03T14:30:00Z", "2011-12-30T21:00:00Z")
    assert labels(year)[0] == ["2011-01", "2011-04", "2011-07", "2011-10", "2012-01"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**60, 2**60 + 4], (["+0", "+1", "+2", "+3", "+4"], "from 1,152,921,504,606,846,976")),
        ([0, 4 * 10**18], (["0", "1e18", "2e18", "3e18", "4e18"], "")),
        ([99.98, 100.02], (["99.98", "99.99", "100.00", "100.01", "100.02"], "")),
        ([Decimal("1.5"), Decimal("3.5")], (["1.5", "2.0", "2.5", "3.0", "3.5"], "")),
        ([7, 7], (["5", "6", "7", "8", "9"], "")),
        ([True], (["false", "true"], "")),
        (["b", "", "a", "b"], (['""', "a", "b"], "")),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 3)], (["2024-01-01", "2024-01-02", "2024-01-03"], "")),
        ([dt.date.min, dt.date.max], (["2000", "4000", "6000", "8000"], "")),
        ([dt.time(9, 30), dt.time(10)], (["09:30", "09:40", "09:50", "10:00"], "")),
        ([dt.timedelta(seconds=-30), dt.timedelta(seconds=90)], (["-30s", "0s", "30s", "1m", "1m30s"], "")),
    ],
)
def test_labels(values, expected):
    assert labels(pl.Series(values)) == expected


@given(COLUMNS, PARTS)
def test_neither_a_resize_nor_a_pan_of_the_whole_window_is_a_zoom(column, by):
    axis = axis_of(column, ZONE)
    whole = axis.whole_window
    assert axis.zoomed(whole, 0, 1) == axis.zoomed(whole, by, by + 1) == whole


def test_a_zoom_is_restored_where_the_new_points_reach_it():
    axis = axis_of(pl.Series([0.0, 100.0]), ZONE)
    window = axis.zoomed(axis.whole_window, 0.6, 0.7)
    ends = axis.described(window, 6)["zoom"]
    assert axis.restored(ends) == window
    elsewhere = axis_of(pl.Series([0.0, 10.0]), ZONE)
    assert elsewhere.restored(ends) == elsewhere.whole_window
