"""Rows, and writers in other processes, for the live tests."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import m3lake

# 2011-01-03 10:00 in New York.
TEN = 1_294_066_800 * 10**9


def trade(number=0, **changes):
    """Its size tells it from the others."""
    return {"symbol": "A", "time": TEN + number, "price": 10.0, "size": float(number)} | changes


def sizes(lake):
    return [int(size) for size in lake.trades()["size"]]


def logs(lake):
    return sorted((lake.path / "_m3lake" / "live").glob("*.log"))


def as_if_killed(lake, folder):
    """A copy of the lake's folder is what a kill at this moment would leave."""
    return m3lake.open(shutil.copytree(lake.path, folder))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def other_process(lake, code):
    """Runs `code` with `lake` and `trade` defined. It is killed at the end."""
    start = "import sys, m3lake\nfrom tests.live.helpers import trade\nlake = m3lake.open(sys.argv[1])\n"
    command = [sys.executable, "-u", "-c", start + code, str(lake.path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
