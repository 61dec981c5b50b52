import copy
import json
import re
import sys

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
        "benchmarks": [(name, "YR2-MKTSNAP", "snapshot", 2, "MKTSNAP", 2012, 1.6, None)],
        "samples": [
            (name, engine, run, client, time, 1, "<b>broke</b>" if time in errors else None)
            for engine, run, clients in runs
            for client, time in enumerate(clients)
        ],
        "runs": [(name, engine, run, max(clients), bytes_read) for engine, run, clients in runs],
        "devices": [],
        "checks": [],
    }
    return bench.Report(Results.of_rows(copy.deepcopy(about), rows))


def test_the_summary_is_worked_out_from_the_samples(about):
    summary = report_of(about, {"numba": [[1.0, 3.0], [5.0, 7.0]]}).summary
    expected = {"mean_ms": 4, "median_ms": 4, "min_ms": 1, "max_ms": 7, "std_ms": 5**0.5, "p99_ms": 6.94}
    expected |= {"requests_per_s": 400, "bytes_read": 3_000_000, "mbps": 600, "wvf": 1.6, "vtime_ms": 2.5}
    assert summary.columns[:13] == ["id", "engine", *expected]
    assert summary.select(*expected).row(0, named=True) == pytest.approx(expected)


def test_mbps_is_null_without_a_count(about):
    report = report_of(about, {"numba": [[1.0, 3.0]]}, bytes_read=None)
    assert report.summary.select("bytes_read", "mbps").row(0) == (None, None)
    assert any("no MBPS" in warning for warning in report.warnings)


def test_a_quick_failure_flatters_no_figure(about):
    report = report_of(about, {"numba": [[0.5, 3.0]], "polars": [[8.0, 9.0]]}, errors=[0.5])
    assert report.summary.select("mean_ms", "failed").row(0) == (3.0, 1)
    assert report.ratios.is_empty()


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
    assert page.count("<svg") == len(report.charts()) == 2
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
        ('{"format": 2}', "Upgrade"),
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
