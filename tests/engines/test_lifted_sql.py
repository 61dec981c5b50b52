"""Each `.sql` file runs as it stands in a plain DuckDB connection, and gives the lake's answer."""

import datetime as dt
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import m3lake
from tests.reference.wall_clock import HOUR, instant

FOLDER = Path(m3lake.__file__).parent / "engines" / "duckdb"
DATE, MIDNIGHT = dt.date(2011, 12, 30), instant("2011-12-30T00:00-05:00")
START, END = "2011-12-30 10:00:00-05:00", "2011-12-30 14:00:00-05:00"
RANGE = {"start": START, "end": END}
WINDOW = {"date": DATE, "start_ns": MIDNIGHT + 10 * HOUR, "end_ns": MIDNIGHT + 14 * HOUR, "midnight_ns": MIDNIGHT}
ORDER = {"order": 0, "symbol": "AAA", "time_ns": WINDOW["start_ns"], "size": 500.0}

# Per file: its table, its own parameters, and the call that it stands for.
CASES = {
    "high_bid": ("quotes", RANGE, lambda lake: lake.high_bid("AAA", START, END)),
    "vwab": ("quotes", {"windows": [WINDOW]}, lambda lake: lake.vwab("AAA", DATE)),
    "stats_quotes": ("quotes", RANGE | {"every": HOUR}, lambda lake: lake.stats("AAA", START, END, every="1h")),
    "stats_trades": ("trades", RANGE | {"every": HOUR}, lambda lake: lake.stats("AAA", START, END, every="1h")),
    "snapshot": (
        "trades",
        {"at": END, "columns": ["price", "size"]},
        lambda lake: lake.snapshot("AAA", END).rename({"trade_time": "time", "trade_exchange": "exchange"}),
    ),
    "volume_curve": (
        "trades",
        {"windows": [WINDOW]},
        lambda lake: (
            lake.volume_curve("AAA", DATE, "10:00", "14:00")
            .filter(pl.col("share") > 0)
            .with_columns(minute=pl.col("minute").to_physical() // (HOUR // 60), dates=1)
        ),
    ),
    "theoretical_pnl": (
        "trades",
        {"orders": [ORDER | {"first_date": DATE, "last_date": DATE}], "multiples": [2, 4, 20], "tolerance": 1e-12},
        lambda lake: lake.theoretical_pnl([{"symbol": "AAA", "time": START, "size": 500}]),
    ),
    "nbbo": ("quotes", {}, lambda lake: lake.nbbo("AAA", DATE)),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.sql")), ids=lambda path: path.stem)
def test_a_lifted_statement_gives_the_lakes_answer(tiny_lake, path):
    table, parameters, call = CASES[path.stem]
    files = f"{tiny_lake.path}/{table}/year=2011/date={DATE}/*/*.parquet"
    common = {"files": files, "first_symbol": "A", "last_symbol": "ZZZ", "symbols": ["AAA"]}
    with duckdb.connect() as database:
        lifted = database.sql(path.read_text(encoding="utf-8"), params=common | parameters).pl()
    # These serve only to combine parts of an interval, which the tests of the cluster check.
    lifted = lifted.drop(pl.selectors.ends_with("_count", "_excess"))
    expected = call(tiny_lake).select(lifted.columns).with_columns(pl.selectors.datetime().to_physical())
    assert lifted.height
    assert_frame_equal(lifted, expected, check_dtypes=False, rel_tol=1e-9, abs_tol=0)


def test_every_case_has_its_file():
    assert {path.stem for path in FOLDER.glob("*.sql")} == set(CASES)
