"""The requests that are timed, how their cases are labelled, and how answers are compared."""

import time

import polars as pl
from polars.testing import assert_frame_equal

from m3lake.bench.requests import draw_requests

ENGINES = ("numba", "duckdb", "polars")
READ_OPERATIONS = {
    "high_bid": "1T.YRHIBID",
    "vwab": "1T.VWAB-D",
    "snapshot": "10T.MKTSNAP",
    "theoretical_pnl": "10T.THEOPL",
    "volume_curve": "10T.VOLCURV",
    "stats": "1T.STATS-UI",
}
_JAVA_SECONDS, _JAVA_CALLS = 0.5, 200


def drawn_requests(lake, operation, count):
    """The first client's request from each of `count` runs."""
    return [draw_requests(lake, READ_OPERATIONS[operation], run=run)[0] for run in range(count)]


def label(benchmark, operation, contender):
    """Names a case's row and column in the closing table."""
    benchmark.group = operation
    benchmark.extra_info["contender"] = contender


def warm_up_java(benchmark, contender, call):
    """Java compiles code only once it has run often, so one untimed call would not show QuestDB at its speed."""
    if contender == "questdb" and benchmark.enabled:
        deadline = time.perf_counter() + _JAVA_SECONDS
        for _ in range(_JAVA_CALLS):
            call()
            if time.perf_counter() > deadline:
                return


def assert_same_answer(answer, expected):
    """Floats agree to 1e-9 relative and all else exactly. A peer may give a time or a date as its integer."""
    assert len(expected), "The request matches no tick, so it checks nothing."
    answer = answer.select(expected.columns)
    floats = [name for name, dtype in expected.schema.items() if dtype.is_float()]
    assert_frame_equal(_comparable(answer.drop(floats)), _comparable(expected.drop(floats)), check_exact=True)
    # The deviation of equal prices is 0 on one side, and may be rounding noise on the other.
    assert_frame_equal(answer.select(floats), expected.select(floats), rel_tol=1e-9, abs_tol=1e-12)


def _comparable(frame):
    return pl.DataFrame(
        [
            column.to_physical().cast(pl.Int64)
            if column.dtype.is_temporal() or column.dtype.is_integer()
            else column.cast(pl.String)
            for column in frame
        ]
    )
