"""Fixtures and settings that every test folder shares."""

import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

import m3lake

LONG_FILES = ("test_notebooks", "test_manual", "test_page", "cluster", "cloud")

# No deadline: the first example of a test may wait for kernels to compile.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--bounds-checked", action="store_true", help="Fail unless Numba's bounds checks are on.")
    parser.addoption("--minio", help="The MinIO program, to serve the tests of object storage in place of moto.")
    parser.addoption("--kills", type=int, default=1, help="The least number of writers to kill in a bucket.")
    # Here, because pytest 9.0 reads no subfolder's options unless that folder is named.
    group = parser.getgroup("m3lake benchmarks")
    group.addoption("--lake-profile", default="tiny", help="Generate a temporary lake of this profile.")
    group.addoption("--lake", help="Use this lake instead, and leave it as it is.")
    group.addoption("--peer-stores", help="Keep the peers' stores in this folder for later runs.")
    group.addoption("--requests", type=int, default=5, help="How many different requests each operation gets.")


def pytest_collection_modifyitems(items):
    """Workers take files in this order. A long one at the end would leave the other cores idle."""
    items.sort(key=lambda item: not any(part in item.nodeid.partition("::")[0] for part in LONG_FILES))


@pytest.fixture(params=["numba", "duckdb", "polars"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def tiny_lake(tmp_path_factory):
    """The generated `tiny` profile. Tests share it, so none may write to it."""
    lake = m3lake.generate(tmp_path_factory.mktemp("tiny") / "lake", "tiny")
    version = lake.version
    yield lake
    assert lake.version == version, "A test wrote to tiny_lake. Use tiny_copy."


@pytest.fixture
def tiny_copy(tiny_lake, tmp_path):
    """A copy of `tiny_lake` that one test may change."""
    return m3lake.open(shutil.copytree(tiny_lake.path, tmp_path / "tiny-copy"))


@pytest.fixture
def empty_lake(tmp_path):
    return m3lake.create(tmp_path / "lake")


@pytest.fixture(scope="session")
def chromium():
    """CI names a browser, so there these tests cannot skip."""
    from m3lake.bench.browser import chromium_path

    try:
        return chromium_path()
    except m3lake.LakeError as error:
        if "M3LAKE_CHROMIUM" in os.environ:
            raise
        pytest.skip(str(error))
