import datetime as dt
import re
import threading
from pathlib import Path

import numba
import polars as pl
import pytest

import m3lake
from m3lake import bench
from m3lake.bench import caches
from m3lake.bench.scratch import SCRATCH_FOLDER
from m3lake.lake import Lake


def run(lake, suite="antuco", **options):
    return bench.run(lake, suite, **{"runs": 1, "progress": False} | options)


def files_under(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def events(monkeypatch):
    """Each clearing of the caches and each high bid over more than a rehearsal's one date, in order."""
    seen, high_bid = [], Lake.high_bid

    def noting(self, symbols, start, end, *, engine):
        if start != end:
            seen.append(engine)
        return high_bid(self, symbols, start, end, engine=engine)

    monkeypatch.setattr(Lake, "high_bid", noting)
    monkeypatch.setattr(caches, "clear", lambda hosts, paths: seen.append("clear"))
    return seen


def test_antuco_runs_whole_and_leaves_the_lake_as_it_was(small_lake, tmp_path):
    before = files_under(tmp_path)
    report = run(small_lake, checks=1)
    assert files_under(tmp_path) == before
    assert report.failures.is_empty()
    assert report.summary.height == 17
    assert report.summary["checked"].to_list() == [1] * 17
    assert report.summary["requests"].to_list() == [int(name.split("T.")[0]) for name in report.summary["id"]]
    titles = re.findall(r"^── (.+): TIME in ms", str(report), re.MULTILINE)
    assert titles == [
        "High bid",
        "VWAB",
        "Stats",
        "Snapshot",
        "Volume curve",
        "Theoretical P&L",
        "NBBO, written",
        "Write",
    ]
    assert "1T.WKHIBID: 1% of symbols over 5 dates" in str(report)
    written = dict(report.samples.select("id", "rows").rows())
    assert written["1T.WRITE"] == 2_000
    assert written["1T.NBBO"] == small_lake.nbbo(None, "2011-12-30").height


def test_engines_answer_the_same_requests_and_check_each_other(small_lake):
    engines = ["numba", "duckdb", "polars"]
    report = run(small_lake, engines=engines, only=["1T.STATS-UI", "1T.NBBO", "1T.WRITE"], runs=2, checks="all")
    assert report.failures.is_empty()
    assert report.summary["engine"].to_list() == [*engines, *engines, "numba"]
    assert report.samples.group_by("id", "run").agg(pl.col("rows").n_unique())["rows"].max() == 1
    assert report.checks.height == report.samples.height
    assert (report.checks["engine"] != report.checks["against"]).all()
    assert report.ratios["id"].to_list() == ["1T.STATS-UI", "1T.NBBO"]


def test_kanaga_weighs_time_by_the_ticks_in_its_years(kanaga_lake):
    report = run(kanaga_lake, "kanaga", clients=2, checks=0)
    summary = report.summary
    assert report.benchmarks.filter(series="HIBID")["last_year"].to_list() == [2003, 2011, 2012, 2013, 2014, 2015]
    factors = dict(summary.select("id", "wvf").rows())
    expected = {"1T.YRHIBID": 1, "1T.2YRHIBID": 2.6, "2T.YR3-MKTSNAP": 2.56, "1T.OLDYRHIBID": 1.6**-8}
    assert {name: factors[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert summary["vtime_ms"].to_list() == pytest.approx((summary["mean_ms"] / summary["wvf"]).to_list())
    assert not summary["failed"].sum()


def test_450_clients_are_all_served(small_lake, engine):
    clients = 450 if engine == "numba" else 40
    report = run(small_lake, "shasta", engines=engine, only="VWAB-D", clients=clients, threads=3)
    assert report.samples["client"].to_list() == list(range(clients))
    assert report.failures.is_empty()
    assert report.about["threads"] == 3


def test_clients_are_in_flight_together(small_lake, monkeypatch):
    together, snapshot = threading.Barrier(10, timeout=60), Lake.snapshot

    def meeting(self, **arguments):
        if threading.current_thread() is not threading.main_thread():
            together.wait()
        return snapshot(self, **arguments)

    monkeypatch.setattr(Lake, "snapshot", meeting)
    assert run(small_lake, only="10T.MKTSNAP").failures.is_empty()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"only": "1T.YRHIBID", "runs": 2}, ["clear", "numba", "clear", "numba"]),
        ({"only": "YRHIBID*"}, ["clear", "numba", "numba"]),
        ({"only": "1T.YRHIBID-2"}, ["clear", "numba", "numba"]),
        ({"only": "1T.YRHIBID", "cache": "warm"}, ["numba", "numba"]),
        ({"only": "1T.YRHIBID", "suite": "shasta"}, ["numba"]),
        (
            {"only": "1T.YRHIBID", "cache": "keep", "runs": 2, "engines": ["numba", "polars"]},
            ["numba", "polars", "polars", "numba"],
        ),
    ],
)
def test_what_happens_before_each_timed_request(small_lake, events, options, expected):
    small_lake.high_bid(None, "2011-12-29", "2011-12-30", engine="numba")
    events.clear()
    run(small_lake, checks=0, **options)
    assert events == expected


def test_a_cold_run_reads_from_storage_and_a_warm_one_does_not(small_lake, engine):
    if not Path("/proc/self/io").exists() or not run(small_lake, only="1T.WKHIBID").about["hardware"]["devices"]:
        pytest.skip("The temporary folder is not on a block device with counters.")
    cold = run(small_lake, engines=engine, only="1T.YRHIBID", runs=2, checks=0)
    assert (cold._results.runs["bytes_read"] > 0).all()
    assert cold.summary["mbps"].item() > 0
    assert (cold.devices["reads"] > 0).all()
    warm = run(small_lake, engines=engine, only="1T.YRHIBID", cache="warm", checks=0)
    assert warm.summary.select("bytes_read", "mbps").row(0) == (0, 0)
    assert any("fits in memory" in warning for warning in warm.warnings)


def test_preloading_takes_the_newest_files_that_fit(small_lake):
    files = small_lake.files("quotes") + small_lake.files("trades")
    last_day = sum(path.stat().st_size for path in files if "date=2011-12-30" in str(path))

    def preloaded(suite, **options):
        return run(small_lake, suite, only="1T.YRHIBID", checks=0, **options).about["preloaded_bytes"]

    assert preloaded("shasta", preload=last_day) == last_day
    assert preloaded("shasta") == preloaded("kanaga", preload="1GB") == sum(path.stat().st_size for path in files)
    assert preloaded("shasta", preload=0) == preloaded("kanaga") == preloaded("antuco") == 0


def test_a_run_that_compiles_is_timed_again(small_lake, monkeypatch):
    kernel, snapshot, timed_calls = numba.njit(lambda: 1), Lake.snapshot, []

    def compiling(self, **arguments):
        if threading.current_thread() is not threading.main_thread():
            timed_calls.append(kernel())
        return snapshot(self, **arguments)

    monkeypatch.setattr(Lake, "snapshot", compiling)
    assert run(small_lake, only="1T.MKTSNAP").samples.height == 1
    assert len(timed_calls) == 2


def test_a_wrong_answer_is_reported_and_gets_no_ratio(small_lake, monkeypatch):
    high_bid = Lake.high_bid

    def slightly_off(self, *, engine, **arguments):
        factor = 1 + 1e-7 * (engine == "numba")
        return high_bid(self, engine=engine, **arguments).with_columns(pl.col("high_bid") * factor)

    monkeypatch.setattr(Lake, "high_bid", slightly_off)
    report = run(small_lake, only="1T.YRHIBID")
    assert report.failures["problem"].item().startswith("Checked against polars: high_bid in row 0")
    assert "1 WRONG" in str(report)
    assert run(small_lake, only="1T.YRHIBID", engines=["numba", "duckdb"]).ratios.is_empty()


def test_failed_requests_stay_in_the_report_and_the_suite_goes_on(small_lake, tmp_path):
    lost = next(path for path in small_lake.files("quotes") if "2011-12-30" in str(path))
    assert run(small_lake, only="1T.YRHIBID").failures.is_empty()
    lost.unlink()
    report = run(small_lake, only=["1T.YRHIBID", "1T.VOLCURV", "1T.NBBO"], runs=2)
    assert report.summary["failed"].to_list() == [2, 0, 2]
    assert report.summary["mean_ms"].is_null().to_list() == [True, False, True]
    assert all(lost.name in problem for problem in report.failures["problem"])
    assert "2 FAILED" in str(report)
    assert not list(tmp_path.rglob(SCRATCH_FOLDER))
    assert bench.load(report.save(tmp_path / "report")).failures.equals(report.failures)


def test_writes_use_every_volume_and_clear_what_a_killed_run_left(small_lake, tmp_path, monkeypatch):
    (tmp_path / "one" / SCRATCH_FOLDER / "quotes").mkdir(parents=True)
    write_nbbo, used = Lake.write_nbbo, set()

    def noting(self, dates, *, engine):
        used.update(path.relative_to(tmp_path).parts[:2] for path in self.files("quotes"))
        write_nbbo(self, dates, engine=engine)

    monkeypatch.setattr(Lake, "write_nbbo", noting)
    assert run(small_lake, only="1T.NBBO").failures.is_empty()
    assert used == {("one", SCRATCH_FOLDER), ("two", SCRATCH_FOLDER)}
    assert not list(tmp_path.rglob(SCRATCH_FOLDER))


def test_storage_efficiency_counts_every_byte_on_disk(small_lake, tmp_path):
    on_disk = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    report = run(small_lake, only="1T.WKHIBID", checks=0)
    assert report.storage_efficiency == pytest.approx((4_000 * 46 + 400 * 37) / on_disk)
    assert report.bytes_per_tick == pytest.approx(on_disk / 4_400)


def test_antuco_runs_on_one_imported_day(tmp_path):
    lake = m3lake.create(tmp_path / "lake", timezone="UTC", compression="zstd")
    times = [dt.datetime(2024, 3, 9) + dt.timedelta(minutes=minute) for minute in range(0, 1440, 3)]
    ticks = pl.DataFrame({"time": times * 2, "symbol": ["BTC/USD"] * 480 + ["O'É"] * 480, "venue_id": 7})
    lake.append("quotes", ticks.with_columns(bid=10.0, bid_size=0.5, ask=11.0, ask_size=0.25))
    lake.append("trades", ticks.with_columns(price=10.5, size=0.001))
    report = run(lake, clients=3, checks=1)
    assert report.failures.is_empty()
    assert (report.samples["rows"] > 0).all()
    assert "spans no night" in report.summary.filter(id="3T.STATS-AGG")["cut"].item()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suite": "etna"}, "'antuco', 'shasta', 'kanaga'"),
        ({"suite": "kanaga"}, "needs quotes in 2003.*m3lake generate .* --kanaga --profile tiny"),
        ({"engines": ["numba", "kdb"]}, "'kdb' is not known"),
        ({"engines": []}, "engines is empty"),
        ({"only": "1T.2YRHIBID"}, "matches no benchmark of antuco"),
        ({"only": []}, "only is empty"),
        ({"only": "1T.NBBO", "writes": False}, "only write benchmarks"),
        ({"runs": 0}, "runs=0"),
        ({"seed": -1}, "seed=-1"),
        ({"clients": 451}, "1 to 450"),
        ({"threads": 1.5}, "threads=1.5"),
        ({"cache": "hot"}, "'cold', 'keep', 'warm'"),
        ({"checks": "some"}, "or 'all'"),
        ({"preload": "1GB"}, "run shasta"),
        ({"suite": "shasta", "preload": "lots"}, "not a memory budget"),
        ({"suite": "shasta", "preload": True, "cache": "cold"}, "would clear"),
    ],
)
def test_bad_arguments_are_refused(tiny_lake, options, message):
    with pytest.raises(m3lake.LakeError, match=message):
        run(tiny_lake, **options)


def test_a_folder_is_not_a_lake(tiny_lake):
    with pytest.raises(m3lake.LakeError, match=r"m3lake\.open"):
        run(tiny_lake.path)
