"""Fixtures of the timed suite.

python -m pytest tests/benchmarks --lake=LAKE --peer-stores=FOLDER
"""

from contextlib import closing
from functools import cache

import pytest

import m3lake
from tests.benchmarks.comparison import comparison_lines
from tests.benchmarks.peers.opening import OnePeerAtATime
from tests.benchmarks.workloads import drawn_requests

_MEDIANS = pytest.StashKey[dict]()


def pytest_configure(config):
    config.addinivalue_line("markers", "peers: times another tick store; some need the extra `peers`, or QUESTDB_JAR")
    config.stash[_MEDIANS] = {}


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if medians := config.stash[_MEDIANS]:
        lake = config.getoption("--lake") or config.getoption("--lake-profile")
        terminalreporter.section(f"{lake}: median ms, warm, one client")
        for line in comparison_lines(medians):
            terminalreporter.line(line)


@pytest.fixture(scope="session")
def lake(pytestconfig, tmp_path_factory):
    if path := pytestconfig.getoption("--lake"):
        return m3lake.open(path, version=m3lake.open(path).version)
    profile = pytestconfig.getoption("--lake-profile")
    return m3lake.generate(tmp_path_factory.mktemp("benchmarks") / profile, profile)


@pytest.fixture(scope="session")
def store_parent(pytestconfig, tmp_path_factory):
    return pytestconfig.getoption("--peer-stores") or tmp_path_factory.mktemp("peers")


@pytest.fixture(scope="module")
def open_peer(lake, store_parent):
    with closing(OnePeerAtATime(lake, store_parent)) as peers:
        yield peers.switch_to


@pytest.fixture(scope="session")
def requests_for(pytestconfig, lake):
    """Gives every contender the same requests for an operation."""
    return cache(lambda operation: drawn_requests(lake, operation, pytestconfig.getoption("--requests")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Enters a case in the closing table. One that failed is shown as such, never with a time."""
    report = yield
    benchmark = getattr(item, "funcargs", {}).get("benchmark")
    if call.when == "call" and benchmark is not None and benchmark.enabled and not report.skipped:
        milliseconds = benchmark.stats.stats.median * 1000 if report.passed else None
        item.config.stash[_MEDIANS][benchmark.group, benchmark.extra_info["contender"]] = milliseconds
    return report
