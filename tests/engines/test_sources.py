import pytest

import m3lake

OPERATIONS = ["high_bid", "vwab", "stats", "snapshot", "volume_curve", "theoretical_pnl", "nbbo"]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_engine_shows_each_operation(operation, engine):
    assert ("SELECT" if engine == "duckdb" else "def compute(") in m3lake.engine_source(operation, engine)


def test_stats_shows_the_sql_of_both_tables():
    sql = m3lake.engine_source("stats", "duckdb")
    assert "bid_std" in sql and "vwap" in sql


@pytest.mark.parametrize(("operation", "engine", "remedy"), [("*", "duckdb", "'vwab'"), ("vwab", "..", "'polars'")])
def test_an_unknown_name_lists_the_known(operation, engine, remedy):
    with pytest.raises(m3lake.LakeError, match=remedy):
        m3lake.engine_source(operation, engine)
