import json

import polars as pl
import pytest
from click.testing import CliRunner

from m3lake.bench import live_suite
from m3lake.bench.live_views import ViewTimes
from m3lake.cli.main import main
from m3lake.core.specs import load_spec


def bench(lake, *options):
    return CliRunner().invoke(main, ["bench", str(lake.path), "--suite", "live", *options], catch_exceptions=False)


def test_the_suite_times_every_measure_and_leaves_the_lake_as_it_was(small_lake, tmp_path, monkeypatch, chromium):
    small = {"rate": 2_000, "chart_points": 3_000, "run": {"requests": 2, "charts": 1, "seconds_watched": 1}}
    for name, value in small.items():
        monkeypatch.setitem(load_spec("live_suite"), name, value)
    before = sorted(tmp_path.rglob("*"))
    result = bench(small_lake, "--only", "views", "--runs", "1", "--save", str(tmp_path / "report"))
    assert result.exit_code == 0, result.output
    assert [path for path in sorted(tmp_path.rglob("*")) if not path.is_relative_to(tmp_path / "report")] == before
    summary = pl.read_csv(tmp_path / "report" / "live_summary.csv")
    assert summary["target_ms"].to_list() == [60, 50, 500, 30, 50, None]
    assert all(title in result.stdout for title in summary["title"]) and summary["mean_ms"].min() > 0
    assert json.loads((tmp_path / "report" / "live.json").read_text())["messages"] > 2_000


def test_a_miss_a_wrong_reply_and_the_ingest_rows_stay_in_the_report(small_lake, monkeypatch, chromium):
    times = ViewTimes(facts={"chromium": "1", "messages": 1, "feed_per_s": 1, "refreshes_per_s": 1})
    times.add("top_idle", [{"asked": 0, "painted": ms, "size": ms} for ms in (40, 80)], "asked", "painted", 40)
    ingest = {"system": "peer", "sustained_per_s": 123_456.0, "age_mean_ms": 2.0, "age_p99_ms": None, "note": "a note"}
    monkeypatch.setattr(live_suite, "measure_views", lambda *_: times)
    monkeypatch.setattr(live_suite, "measure_ingest", lambda *_, **__: pl.DataFrame([ingest]))
    result = bench(small_lake)
    said = " ".join(result.stdout.split())
    assert result.exit_code == 1
    for line in ("idle 60.0 80.0 2 273 50 MISSED", "1 of 2 replies did not hold 40", "peer 123,456 2.00 -", "a note"):
        assert line in said


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--clients", "3"], "--clients means nothing"), (["--only", "x"], "'views', 'ingest'"), ([], "apt-get install")],
)
def test_a_mistake_or_a_missing_browser_is_explained_first(small_lake, monkeypatch, options, message):
    monkeypatch.setenv("M3LAKE_CHROMIUM", "no-such-browser")
    result = bench(small_lake, *options)
    assert result.exit_code and message in result.output
