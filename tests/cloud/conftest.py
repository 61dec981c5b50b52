import datetime as dt
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import m3lake
from m3lake.catalog import heartbeat
from m3lake.store import buckets
from tests.cloud import servers
from tests.cloud.proxy import Proxy

SMALL = {"profile": "tiny", "symbols": 30, "days": 3, "quotes_per_day": 4_000}


class Bucket:
    def __init__(self, client):
        self.client, self.name = client, f"ticks-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def listed(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def parquet_files(self):
        return {f"{self.url}/{key}" for key in self.listed() if key.endswith(".parquet")}

    def read(self, url):
        return self.client.get_object(**self._place(url))["Body"].read()

    def write(self, url, content):
        self.client.put_object(**self._place(url), Body=bytes(content))

    def delete(self, url):
        self.client.delete_object(**self._place(url))

    def copy_in(self, folder, name):
        """As `aws s3 sync` would."""
        files = [path for path in folder.rglob("*") if path.is_file()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda path: self.write(f"{name}/{path.relative_to(folder)}", path.read_bytes()), files))
        return f"{self.url}/{name}"

    def _place(self, url):
        return {"Bucket": self.name, "Key": url.removeprefix(f"{self.url}/")}


@pytest.fixture(scope="package")
def endpoint(request, tmp_path_factory):
    with servers.serving(tmp_path_factory.mktemp("store") / "buckets", request.config.getoption("--minio")) as endpoint:
        yield endpoint


@pytest.fixture(scope="package")
def client(endpoint):
    return servers.client_of(endpoint)


@pytest.fixture(autouse=True)
def only_this_store(endpoint, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in servers.variables(endpoint).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The folder that is used where a test names none. Kernels stay in theirs."""
    folder = tmp_path / "cache"
    default = property(lambda access: access.chosen_folder or folder)
    monkeypatch.setattr("m3lake.store.access.Access.cache_folder", default)
    return folder


@pytest.fixture
def bucket(client):
    return Bucket(client)


@pytest.fixture
def proxy(endpoint, only_this_store, monkeypatch):
    """Lakes that are opened from now on go through it."""
    with closing(Proxy(endpoint)) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture
def impatient(monkeypatch):
    """Shorter waits, for a test with a proxy of its own, whose connections are thus made after this."""
    pause = dt.timedelta(milliseconds=2)
    monkeypatch.setitem(buckets.RETRY, "backoff", {"init_backoff": pause, "max_backoff": 2 * pause, "base": 2})
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 0.1)


@pytest.fixture(scope="package")
def local(tmp_path_factory):
    """No test may write to it."""
    return m3lake.generate(tmp_path_factory.mktemp("local") / "lake", **SMALL)


@pytest.fixture(scope="package")
def copied(client, local):
    """The URL of a copy of `local`. No test may write to it."""
    return Bucket(client).copy_in(local.path, "copied")


@pytest.fixture(scope="package")
def large(tmp_path_factory):
    """Its files have many pages. No test may write to it."""
    return m3lake.generate(
        tmp_path_factory.mktemp("large") / "lake", "tiny", symbols=50, days=1, quotes_per_day=1_500_000
    )


@pytest.fixture(scope="package")
def large_copy(client, large):
    return Bucket(client).copy_in(large.path, "large")
