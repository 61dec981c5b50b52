import datetime as dt
from decimal import Decimal

import polars as pl
import pytest

from m3lake.views.desk.cells import text_columns


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pl.Series([2**63 - 1, None]), ["9223372036854775807", None]),
        (pl.Series([2**64 - 1], dtype=pl.UInt64), ["18446744073709551615"]),
        (pl.Series([0.1 + 0.2, 100.0, 1.25e-6, 1e300]), ["0.30000000000000004", "100", "0.00000125", "1e+300"]),
        (pl.Series([0.1, 16_777_216.0], dtype=pl.Float32), ["0.1", "16777216"]),
        (pl.Series(["", " a ", None]), ["", " a ", None]),
        (pl.Series([Decimal("12345678901234567890.12")]), ["12345678901234567890.12"]),
        (
            pl.Series([1_320_557_400_000_000_001, 1_320_561_000_000_000_001]).cast(pl.Datetime("ns", "UTC")),
            ["2011-11-06 01:30:00.000000001-04:00", "2011-11-06 01:30:00.000000001-05:00"],
        ),
        (pl.Series([dt.datetime(1969, 12, 31, 23, 59, 59, 5)]), ["1969-12-31 23:59:59.000005000"]),
        (pl.Series([dt.date(2024, 2, 29)]), ["2024-02-29"]),
        (pl.Series([dt.time(9, 30)]), ["09:30:00.000000000"]),
        (pl.Series([-60_000_000_001], dtype=pl.Duration("ns")), ["-1m1ns"]),
        (pl.Series([True, False]), ["true", "false"]),
        (pl.Series([[2**60 + 1]]), ["[1152921504606846977]"]),
    ],
)
def test_a_value_is_written_exactly(column, expected):
    assert text_columns(column.to_frame().to_arrow(), "America/New_York")[0]["cells"] == expected
