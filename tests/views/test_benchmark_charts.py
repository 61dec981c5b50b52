import json

import polars as pl
import pytest
import vl_convert

from m3lake.views.benchmark_charts import benchmark_charts
from m3lake.views.chart_style import ENGINE_COLOURS, log_axis

BENCHMARKS = pl.DataFrame(
    [
        ("1T.YRHIBID", "YRHIBID", "high_bid", 1, "HIBID", 2011, 2011),
        ("1T.OLDYRHIBID", "OLDYRHIBID", "high_bid", 1, "HIBID", 2003, 2003),
        ("1T.2YRHIBID", "2YRHIBID", "high_bid", 1, "HIBID", 2011, 2012),
        ("10T.MKTSNAP", "MKTSNAP", "snapshot", 10, "MKTSNAP", 2011, 2011),
        ("1T.STATS-UI", "STATS-UI", "stats", 1, None, 2011, 2011),
        ("100T.STATS-UI", "STATS-UI", "stats", 100, None, 2011, 2011),
    ],
    ["id", "workload", "operation", "clients", "series", "first_year", "last_year"],
    orient="row",
)
RATES = pl.DataFrame({"volume": "/a", "pattern": ["random", "sequential", "sequential"], "mbps": [9.0, 700.0, 900.0]})


def charts_of(benchmarks, engines, rates=RATES):
    keys = benchmarks.select("id", "clients").join(pl.DataFrame({"engine": engines}), how="cross")
    summary = keys.with_columns(mean_ms=4.0, median_ms=3.0, min_ms=0.5, max_ms=90.0, vtime_ms=2.0, requests_per_s=7.0)
    summary = summary.with_columns(mbps=30.0, max_mbps=50.0)
    times = pl.DataFrame({"time_ms": [float(time) for time in range(1, 601)], "run": [0, 1] * 300, "error": None})
    return benchmark_charts(summary, keys.join(times, how="cross"), benchmarks, rates)


def rows_of(chart):
    return [row for rows in chart.to_dict()["datasets"].values() for row in rows]


@pytest.fixture(scope="module")
def charts():
    return charts_of(BENCHMARKS, ["numba", "polars"])


def test_each_chart_is_drawn_with_units_and_the_engines_own_colours(charts):
    assert list(charts) == [
        "mean_times",
        "response_times/100T.STATS-UI",
        "time_by_clients",
        "throughput_by_clients",
        "time_by_years",
        "snapshots",
        "snapshot_times",
        "read_rates",
    ]
    for name, chart in charts.items():
        drawing = vl_convert.vegalite_to_svg(chart.to_dict())
        assert ("per second" if name.startswith(("throughput", "read_rates")) else "(ms, log scale)") in drawing
        assert [engine for engine, colour in ENGINE_COLOURS.items() if colour in drawing] == ["numba", "polars"]
        assert "NaN" not in drawing


def test_the_histogram_holds_every_request(charts):
    rows = rows_of(charts["response_times/100T.STATS-UI"])
    assert sum(row.get("requests", 0) for row in rows if row["engine"] == "polars") == 600


def test_each_snapshot_is_a_dot_within_its_run(charts):
    dots = [row for row in rows_of(charts["snapshot_times"]) if row["engine"] == "numba"]
    assert sorted((row["time_ms"], round(row["run"])) for row in dots) == [(ms, 2 - ms % 2) for ms in range(1, 601)]


def test_the_years_begin_with_the_old_one(charts):
    years = dict.fromkeys(row["years"] for row in rows_of(charts["time_by_years"]))
    assert list(years) == ["2003", "2011", "2011 to 2012"]


def test_read_rates_stand_beside_the_best_of_the_pretest(charts):
    lines = {row["pattern"]: row["mbps"] for row in rows_of(charts["read_rates"]) if "pattern" in row}
    assert lines == {"random": 9, "sequential": 900}


def test_a_chart_without_data_is_left_out():
    charts = charts_of(BENCHMARKS.head(1), ["duckdb"], RATES.clear())
    assert list(charts) == ["mean_times"]
    assert ENGINE_COLOURS["duckdb"] in json.dumps(charts["mean_times"].to_dict())


@pytest.mark.parametrize(("values", "domain"), [([1.0], [0.5, 2]), ([0.03, None, 0, 4e4], [0.01, 1e5])])
def test_a_log_axis_encloses_its_values(values, domain):
    assert log_axis(values)["scale"].to_dict()["domain"] == domain
