import re
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import m3lake
from m3lake import bench
from m3lake.bench.demo import running
from m3lake.bench.suites import SPEC
from m3lake.cli.main import main
from m3lake.core.specs import load_spec
from m3lake.lake import Lake

SMALL = {"symbols": 20, "days": 2, "quotes_per_day": 2_000}


@pytest.fixture(autouse=True)
def small_lakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SPEC["demo"], "lake", {"profile": "year", **SMALL})
    monkeypatch.setitem(load_spec("profiles")["profiles"], "demo", SMALL | {"symbols": 30})


def demo(*arguments, status=0):
    """The sections that it prints, by their titles."""
    result = CliRunner().invoke(main, ["demo", "--runs", "1", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    parts = re.split(r"\n── (.+?) ─+\n", result.stdout)[1:]
    return {title: " ".join(body.split()) for title, body in zip(parts[::2], parts[1::2], strict=True)}


def test_the_demo_times_each_part_and_ends_with_a_summary_of_them():
    sections = demo("--save", "saved")
    assert [title.removesuffix(", in ms") for title in sections] == [
        "The seven operations, warm",
        "The seven operations, cold",
        "Ad hoc queries, warm",
        "Your own kernel, warm",
        "Small print",
        "In short",
    ]
    assert [section.count("×") for section in sections.values()] == [7, 7, 12, 1, 0, 11]
    assert "trademarks" in sections["Small print"]
    assert f"{2 * 7 * 3 + 6 * 4 + 3} checked against a second engine; all agree" in sections["In short"]
    for cache, folder in (("cold", "saved"), ("warm", "saved/warm")):
        report = bench.load(folder)
        assert report.about["cache"] == cache
        assert (report.samples["rows"] > 0).all()
        shown = re.search(rf"Seven operations, {cache} ([\d.]+)×", sections["In short"])[1]
        assert float(shown) == pytest.approx(report.ratios["median_ratio"].product() ** (1 / 7), rel=0.01, abs=0.001)
    assert Path("saved/demo.html").read_text().count("<svg") == 2


def test_wrong_answers_get_no_ratio_and_fail_the_demo(monkeypatch):
    def slightly_off(method, column):
        def call(*arguments, **options):
            factor = 1.001 if options.get("engine", "numba") == "numba" else 1
            return method(*arguments, **options).with_columns(pl.col(column) * factor)

        return call

    monkeypatch.setattr(Lake, "high_bid", slightly_off(Lake.high_bid, "high_bid"))
    monkeypatch.setattr(Lake, "fold", slightly_off(Lake.fold, "peak"))
    sections = demo(status=1)
    assert "1T.MOHIBID on numba, warm: Checked against" in sections["FAILURES"]
    assert "worst_falls by fold: against polars: peak" in sections["FAILURES"]
    assert re.findall(r"(\w+) no ratio", sections["In short"]) == ["warm", "cold", "kernel"]
    assert "all agree" not in sections["In short"]


@pytest.mark.parametrize(("profile", "symbols"), [(None, 20), ("demo", 30)])
def test_a_second_run_reuses_the_lake_of_the_first(profile, symbols):
    files = running._lake_in(Path("lake"), profile).files("quotes")
    again = running._lake_in(Path("lake"), None)
    assert (again.files("quotes"), len(again.symbols())) == (files, symbols)


def test_a_lake_of_other_ticks_is_left_alone():
    m3lake.create("mine")
    with pytest.raises(m3lake.LakeError, match="Use another folder"):
        running._lake_in(Path("mine"), None)
