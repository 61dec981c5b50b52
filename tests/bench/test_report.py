import copy
import json
import re
import sys
from pathlib import Path

import polars as pl
import pytest

import m3lake
from m3lake import bench
from m3lake.bench.results import Results
from m3lake.core.quantities import figure


@pytest.fixture(scope="module")
def about(tiny_lake):
    return bench.run(tiny_lake, "shasta", only="1T.WKHIBID", runs=1, preload=0, progress=False).about


def report_of(about, times, *, errors=(), bytes_read=3_000_000):
    """`times` has, for each engine, the clients' times in each run."""
    name = "2T.YR2-MKTSNAP"
    runs = [(engine, run, clients) for engine, own in times.items() for run, clients in enumerate(own)]
    rows = {
        "benchmarks": [(name, "YR2-MKTSNAP", "snapshot", 2, "two <u>clients</u>", "MKTSNAP", 2012, 2012, 1.6, None)],
        "samples": [
            (name, engine, run, client, time, 1, "<b>broke</b>" if time in errors else None)
            for engine, run, clients in runs
            for client, time in enumerate(clients)
        ],
        "runs": [(name, engine, run, max(clients), bytes_read) for engine, run, clients in runs],
        "devices": [],
        "checks": [],
        "read_rates": [],
    }
    return bench.Report(Results.of_rows(copy.deepcopy(about), rows))


def words_of(report):
    return " ".join(str(report).split())


def test_the_summary_is_worked_out_from_the_samples(about):
    summary = report_of(about, {"numba": [[1.0, 3.0], [5.0, 7.0]]}).summary
    expected = {"mean_ms": 4, "median_ms": 4, "min_ms": 1, "max_ms": 7, "std_ms": 5**0.5, "p99_ms": 6.94}
    expected |= {"requests_per_s": 400, "bytes_read": 3_000_000, "mbps": 600, "wvf": 1.6, "vtime_ms": 2.5}
    assert summary.columns[:13] == ["id", "engine", *expected]
    assert summary.select(*expected).row(0, named=True) == pytest.approx(expected)


def test_mbps_has_a_maximum_and_vtime_has_every_statistic(about):
    report = report_of(about, {"numba": [[1.0, 3.0], [5.0, 7.0]]})
    expected = {"max_mbps": 1_000, "vtime_median_ms": 2.5, "vtime_min_ms": 0.625, "vtime_max_ms": 4.375}
    expected |= {"vtime_std_ms": 5**0.5 / 1.6, "vtime_p99_ms": 6.94 / 1.6}
    assert report.summary.select(*expected).row(0, named=True) == pytest.approx(expected)
    assert "400 600 1,000 unchecked" in words_of(report)
    assert "2T.YR2-MKTSNAP numba 1.60 2.50 2.50 0.625 4.38 1.40" in words_of(report)


def test_storage_efficiency_is_a_percentage_too(about):
    report = report_of(about, {"numba": [[1.0]]})
    report.about["lake"]["storage_efficiency"] = 1.494
    assert "STORAGE.EFF 1.49 (149%)" in str(report)


@pytest.mark.parametrize(
    ("engines", "said"),
    [
        (["numba"], "Only numba was timed. To time duckdb and polars"),
        (["duckdb", "polars"], "Only duckdb and polars were timed. To time numba"),
        (["numba", "duckdb", "polars"], "All three engines were timed"),
    ],
)
def test_the_card_opens_with_the_engines_that_were_timed(about, engines, said):
    first = words_of(report_of(about, {engine: [[1.0]] for engine in engines})).split(" ── ")[1]
    assert said in first
    assert ("--engines numba,duckdb,polars" in first) == (len(engines) < 3)
    assert ("1.00×" in first) == (len(engines) == 3)
    assert "two <u>clients</u>" in first


def test_mbps_is_null_without_a_count(about):
    report = report_of(about, {"numba": [[1.0, 3.0]]}, bytes_read=None)
    assert report.summary.select("bytes_read", "mbps", "max_mbps").row(0) == (None, None, None)
    assert any("no MBPS" in warning for warning in report.warnings)


def test_a_quick_failure_flatters_no_figure(about):
    report = report_of(about, {"numba": [[0.5, 3.0]], "polars": [[8.0, 9.0]]}, errors=[0.5])
    assert report.summary.select("mean_ms", "failed").row(0) == (3.0, 1)
    assert report.ratios.is_empty()


def test_a_failure_of_the_faster_baseline_leaves_no_ratio(about):
    times = {"numba": [[1.0, 3.0]], "duckdb": [[40.0, 60.0]], "polars": [[2.0, 4.0]]}
    assert report_of(about, times, errors=[2.0]).ratios.is_empty()


def test_the_baseline_is_the_faster_other_engine(about):
    report = report_of(about, {"numba": [[1.0, 3.0]], "duckdb": [[40.0, 60.0]], "polars": [[20.0, 40.0]]})
    assert report.ratios.select("baseline", "ratio").row(0) == ("polars", 15.0)
    assert "15.0×" in str(report)


def test_a_saved_report_loads_as_it_was(about, tmp_path):
    report = report_of(about, {"numba": [[1.25, 3.0]], "polars": [[20.0, 40.0]]})
    folder = report.save(tmp_path / "new" / "report")
    loaded = bench.load(folder)
    assert str(loaded) == str(report) == (folder / "report.txt").read_text().rstrip("\n")
    assert loaded.summary.equals(report.summary)
    assert pl.read_parquet(folder / "samples.parquet").equals(report.samples)


def test_every_form_has_the_disclaimer_and_shows_users_text_as_text(about, tmp_path):
    report = report_of(about, {"numba": [[1.0, 3.0]]}, errors=[1.0])
    report.about["lake"]["path"] = "/ticks/<i>&mine"
    page = (report.save(tmp_path) / "report.html").read_text()
    for form in (" ".join(str(report).split()), report._repr_html_(), page):
        assert "independent, unaudited and not comparable" in form
        assert "STORAGE.EFF" in form
    for html in (report._repr_html_(), page):
        assert "/ticks/&lt;i&gt;&amp;mine" in html
        assert "&lt;b&gt;broke" in html
        assert "<u>" not in html
    assert page.count("<svg") == len(report.charts()) == 3
    assert not re.search(r"<script|<link|<img|\bsrc=|href=|url\((?!#)|@import", page)


def test_without_the_extra_the_data_is_saved_and_the_remedy_is_given(about, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.warns(UserWarning, match="pip install vl-convert-python"):
        report_of(about, {"numba": [[1.0, 3.0]]}).save(tmp_path)
    assert "pip install vl-convert-python" in (tmp_path / "report.html").read_text()
    assert bench.load(tmp_path).samples.height == 2


def test_a_comparison_gives_ratios_and_what_differs(about, tmp_path):
    before = report_of(about, {"numba": [[4.0, 8.0]], "polars": [[20.0, 40.0]], "duckdb": [[5.0, 6.0]]})
    after = report_of(about | {"seed": 9}, {"numba": [[1.0, 3.0]], "polars": [[2.0, 40.0]]}, errors=[2.0])
    comparison = bench.compare(before, after)
    assert comparison.summary.select("engine", "ratio").rows() == [("numba", 3.0), ("polars", None), ("duckdb", None)]
    assert "seed 9" in " ".join(str(comparison).split())
    assert "<svg" in (comparison.save(tmp_path) / "comparison.html").read_text()


def test_reports_of_different_workloads_are_not_compared(about, tmp_path):
    report_of(about, {"numba": [[1.0]]}).save(tmp_path)
    later = report_of(about | {"workloads_version": about["workloads_version"] + 1}, {"numba": [[1.0]]})
    with pytest.raises(m3lake.LakeError, match=r"version \d+ of the workloads, and the second version \d+"):
        bench.compare(tmp_path, later)


def test_a_report_that_version_0_1_saved_loads_and_is_compared(kanaga_lake):
    old = bench.load(Path(__file__).with_name("report_of_format_1.json"))
    assert old.about["versions"]["m3lake"] == "0.1.0"
    assert "No drive is on record for 1 volume" in str(old)
    new = bench.run(kanaga_lake, "kanaga", only=old.benchmarks["id"], runs=1, checks=0, progress=False)
    assert old.benchmarks.drop("wvf").equals(new.benchmarks.drop("wvf"))
    assert bench.compare(old, new).summary.filter(engine="numba")["ratio"].count() == 3


def test_reports_with_nothing_in_common_are_not_compared(about):
    with pytest.raises(m3lake.LakeError, match="share no benchmark"):
        bench.compare(report_of(about, {"numba": [[1.0]]}), report_of(about, {"polars": [[1.0]]}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no report at"),
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "damaged"),
        ('{"format": 2}', "damaged"),
        ('{"format": 3}', "Upgrade"),
    ],
)
def test_a_bad_report_file_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "report.json").write_text(content)
    with pytest.raises(m3lake.LakeError, match=message):
        bench.load(tmp_path)


def test_a_report_that_lost_a_fact_is_refused(about, tmp_path):
    record = report_of(about, {"numba": [[1.0]]}).save(tmp_path) / "report.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"about": {}}))
    with pytest.raises(m3lake.LakeError, match="damaged"):
        bench.load(record)


@pytest.mark.parametrize(
    ("value", "text"), [(12345.6, "12,346"), (99.97, "100"), (12.34, "12.3"), (0.4567, "0.457"), (0, "0"), (None, "-")]
)
def test_figures_have_three_digits(value, text):
    assert figure(value) == text
