"""The arithmetic of the closing table, and the check on answers."""

import polars as pl
import pytest

from tests.benchmarks.comparison import comparison_lines
from tests.benchmarks.workloads import assert_same_answer


def cells(medians, title):
    [line] = [line for line in comparison_lines(medians) if line.startswith(title)]
    return line.removeprefix(title).split()


def test_the_baseline_is_the_faster_engine_of_each_operation():
    medians = {("vwab", "numba"): 1, ("vwab", "duckdb"): 2, ("vwab", "polars"): 50, ("vwab", "flat_arrays"): 0.25}
    medians |= {("stats", "numba"): 10, ("stats", "duckdb"): 900, ("stats", "polars"): 80}
    assert cells(medians, "best of duckdb, polars / numba") == ["2.0x", "8.0x", "4.0x", "of", "2"]
    assert cells(medians, "numba / flat_arrays (the limit)") == ["4.0x", "4.0x", "of", "1"]


def test_a_join_is_compared_with_the_fastest_of_the_others():
    medians = {("bars", "numba"): 2, ("bars", "duckdb"): 90, ("bars", "polars"): 50, ("bars", "clickhouse"): 30}
    assert cells(medians, "best of duckdb, polars, clickhouse / numba") == ["15.0x"]
    assert cells(medians | {("bars", "questdb"): 70}, "questdb / numba") == ["35.0x"]


def test_an_ad_hoc_query_is_compared_with_its_baselines_and_a_small_one_with_read():
    medians = {("drawdown", "duckdb"): 90, ("drawdown", "polars"): 60, ("drawdown", "scan"): 10}
    medians |= {("five minutes, busy", "read"): 2, ("five minutes, busy", "sql"): 7}
    assert cells(medians, "drawdown")[-2:] == ["6.00×", "-"]
    assert cells(medians, "five minutes, busy") == ["2.00", "7.00", "3.5x"]


def test_a_peers_ad_hoc_queries_are_summed_up_unless_one_failed():
    medians = {("drawdown", "scan"): 1, ("drawdown", "sql"): 4, ("drawdown", "questdb"): 2}
    medians |= {("price_runs", "scan"): 2, ("price_runs", "sql"): 8, ("price_runs", "questdb"): 16}
    medians |= {("market_vwap", "scan"): 10, ("market_vwap", "sql"): 20, ("market_vwap", "questdb"): 5}
    assert cells(medians, "up to 50 symbols: geometric mean of 2") == ["4.00x", "1.00x"]
    assert cells(medians, "up to 50 symbols: worst of 2") == ["2.00x", "0.50x"]
    assert cells(medians, "all symbols: worst of 1") == ["0.50x", "0.25x"]
    assert cells(medians | {("drawdown", "questdb"): None}, "up to 50 symbols: geometric mean of 2") == ["-", "-"]


def test_a_failure_stays_visible_and_gives_no_ratio():
    medians = {("vwab", "numba"): 1, ("vwab", "duckdb"): None, ("vwab", "polars"): 50}
    assert cells(medians, "duckdb") == ["FAILED"]
    assert not any("/" in line for line in comparison_lines(medians))


@pytest.mark.parametrize(
    "wrong", [{"price": 10.0000001}, {"price": None}, {"time": 1_300_000_000_000_000_001}, {"symbol": "B"}]
)
def test_a_slightly_wrong_answer_is_refused(wrong):
    row = {"symbol": "A", "time": 1_300_000_000_000_000_000, "price": 10.0}
    right = pl.DataFrame([row])
    expected = right.cast({"time": pl.Datetime("ns", "UTC")})
    assert_same_answer(right, expected)
    with pytest.raises(AssertionError):
        assert_same_answer(pl.DataFrame([row | wrong], right.schema), expected)
