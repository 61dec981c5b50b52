import re
import signal
import socket
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner

import m3lake
from m3lake.cli.main import main


def test_ctrl_c_stores_every_simulated_row(tmp_path):
    command = [sys.executable, "-m", "m3lake", "live", tmp_path / "new", "--simulate", "--rate", "2000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert b"<title>new" in build_opener(ProxyHandler({})).open(process.stdout.readline().strip()).read()
            lake = m3lake.open(tmp_path / "new")
            while len(lake.tables()) < 2 and process.poll() is None:
                time.sleep(0.05)
        finally:
            process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 0, said
    rows = int(re.search(r"Stored ([\d,]+) simulated rows", said)[1].replace(",", ""))
    committed = m3lake.open(lake.path, version=lake.version)
    assert rows == sum(committed.read(table, columns="seq").height for table in ("orders", "executions")) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--simulate"], "already holds 'quotes', 'trades', and --simulate would add made-up rows"),
        (["--rate", "5"], "--rate is an option of the simulated feed"),
        (["--simulate", "--append", "--tables", "nope"], "'nope'"),
    ],
)
def test_no_made_up_row_reaches_a_lake_unasked(tiny_copy, options, message):
    version = tiny_copy.version
    result = CliRunner().invoke(main, ["live", str(tiny_copy.path), *options], catch_exceptions=False)
    assert result.exit_code and message in result.output
    assert (tiny_copy.version, tiny_copy.tables()) == (version, ["quotes", "trades"])


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--tables", "nope", "'nope'"),
        ("--tables", ",", "tables is empty"),
        ("--rate", "0", "is not from 0.01"),
        ("--seed", "-1", "seed=-1"),
        ("--max-points", "9999999999", "--max-points"),
        ("--port", None, "listen on port"),
    ],
)
def test_a_refused_simulation_makes_no_lake(tmp_path, option, value, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["live", str(tmp_path / "new"), "--simulate", option, value or str(taken.getsockname()[1])]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code and message in result.output
    assert not list(tmp_path.iterdir())
