import json
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import m3lake
from m3lake import bench
from m3lake.cli.main import main
from m3lake.jit.cache import cache_folder

SMALL = ["--symbols", 20, "--days", 1, "--quotes-per-day", 1_000]


def m3(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def test_help_imports_no_engine():
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "m3lake", "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "numpy", "polars", "pyarrow", "duckdb", "altair"}
    for command in ("demo", "generate", "import", "info", "sql", "bench", "compare"):
        assert f"\n  {command} " in finished.stdout


def test_generate_stripes_over_volumes_and_resumes(tmp_path):
    command = ["generate", tmp_path / "lake", *SMALL, "--years", "2011,2012"]
    command += ["--volume", tmp_path / "a", "--volume", tmp_path / "b"]
    assert "2,600 quotes and 260 trades on 2 days" in m3(*command).stdout
    assert {path.relative_to(tmp_path).parts[0] for path in m3lake.open(tmp_path / "lake").files("quotes")} == {
        "a",
        "b",
    }
    assert "already holds all 2 days" in m3(*command).stdout


def test_a_dry_run_estimates_and_writes_nothing(tmp_path):
    assert "on 6 days" in m3("generate", tmp_path / "lake", *SMALL, "--kanaga", "--dry-run").stdout
    too_big = m3("generate", tmp_path / "lake", "--profile", "full", "--scale", 3, "--kanaga", "--dry-run", status=1)
    assert "GB free" in too_big.stderr
    assert not list(tmp_path.iterdir())


def test_the_suggested_command_makes_what_kanaga_lacks(tmp_path):
    folder = tmp_path / "my lake"
    m3("generate", folder, *SMALL, "--scale", 0.3333, "--seed", 5, "--prices", "random")
    kanaga = ["bench", folder, "--suite", "kanaga", "--only", "*HIBID", "--runs", 1]
    m3(*shlex.split(m3(*kanaga, status=1).stderr.split("Add them with: m3lake ")[1]))
    assert "VTIME" in m3(*kanaga).stdout


def test_nothing_is_left_to_compile_after_compile(tiny_lake):
    assert str(cache_folder()) in m3("compile").output
    calls = f"""import m3lake
lake, day = m3lake.open({str(tiny_lake.path)!r}), "2011-12-30"
trades = lake.trades(lake.symbols()[:9], day, day)
lake.high_bid(None), lake.vwab(None, day), lake.snapshot(None, day), lake.volume_curve(None, day), lake.nbbo("AAA", day)
lake.stats(None, day, day, every="1h"), lake.bars(None, day, day, every="5m"), lake.asof_join(trades)
lake.window_join(trades, "trades", "1m", "1m", {{"volume": ("size", "sum")}})
lake.sql("SELECT max(price) FROM trades WHERE symbol = 'AAA'"), lake.scan("quotes").head().collect()
"""
    done = subprocess.run([sys.executable, "-c", calls], capture_output=True, text=True, check=True)
    assert "compiling" not in done.stderr


def test_info_lists_the_tables(tiny_lake):
    assert re.search(r"quotes\W+600,000", m3("info", tiny_lake.path).stdout)


def test_sql_prints_each_format(tiny_lake):
    query = "SELECT count(*) AS n, ? AS note FROM trades"
    assert "60000" in m3("sql", tiny_lake.path, query, "--param", "x").stdout
    assert m3("sql", tiny_lake.path, query, "--param", "a,'b", "--format", "csv").stdout == 'n,note\n60000,"a,\'b"\n'
    piped = m3("sql", tiny_lake.path, "-", "--param", "x", "--format", "jsonl", input=query)
    assert json.loads(piped.stdout) == {"n": 60_000, "note": "x"}


@pytest.mark.parametrize("rows", [0, 25_000])
def test_csv_has_one_header_and_every_row(tiny_lake, rows):
    lines = m3("sql", tiny_lake.path, f"FROM range({rows})", "--format", "csv").stdout.splitlines()
    assert lines == ["range", *map(str, range(rows))]


def test_bench_saves_reports_that_compare_reads(tiny_lake, tmp_path):
    command = ["bench", tiny_lake.path, "--suite", "shasta", "--only", "VWAB-D,NBBO", "--no-writes", "--runs", 2]
    m3(*command, "--clients", "1,3", "--engines", "numba,polars", "--checks", "all", "--save", tmp_path / "a")
    m3(*command, "--preload", "1MB", "--save", tmp_path / "b")
    summary = bench.load(tmp_path / "a").summary
    assert summary["id"].to_list() == ["1T.VWAB-D"] * 2 + ["3T.VWAB-D"] * 2
    assert summary["checked"].to_list() == [2, 2, 6, 6]
    assert re.search(r"1T.VWAB-D .*×", m3("compare", tmp_path / "a", tmp_path / "b").stdout)


def test_bench_prints_its_card_and_exits_with_1_after_a_failure(tmp_path):
    m3("generate", tmp_path / "lake", *SMALL)
    m3lake.open(tmp_path / "lake").files("trades")[0].unlink()
    result = m3("bench", tmp_path / "lake", "--only", "1T.VOLCURV", "--runs", 1, status=1)
    assert "1 FAILED" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "{tmp}/absent"], "There is no lake"),
        (["sql", "{lake}", "FROM absent"], "The lake's tables are"),
        (["sql", "{lake}", "SELECT [1]", "--format", "csv"], "cannot be written as csv"),
        (["generate", "{tmp}/new", "--scale", "0"], "not a positive number"),
        (["generate", "{lake}"], "Use another folder"),
        (["demo", "{tmp}/new", "--runs", "0"], "runs=0"),
        (["bench", "{lake}", "--engines", "kdb"], "'kdb' is not known"),
        (["bench", "{lake}", "--save", "{lake}/_m3lake_volume/report"], "Could not save a report"),
        (["compare", "{tmp}", "{tmp}"], "There is no report"),
    ],
)
def test_a_mistake_gets_one_message(tiny_lake, tmp_path, arguments, message):
    result = m3(*(argument.format(lake=tiny_lake.path, tmp=tmp_path) for argument in arguments), status=1)
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
