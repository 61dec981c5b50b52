"""Queries on a lake in a bucket, with a delay before each request, beside Polars on that bucket and a local lake.

python -m tests.benchmarks.buckets query LAKE --minio PROGRAM --symbols 0.01 --last-date
python -m tests.benchmarks.buckets opening --minio PROGRAM

The store, the proxy that delays and the query all run on this machine, and share its cores.
"""

import asyncio
import datetime as dt
import multiprocessing
import os
import shutil
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch
from urllib.parse import urlsplit

import click
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import m3lake
from m3lake.catalog import fetching
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import Change
from m3lake.store import objects
from m3lake.write.transaction import CHECKPOINT_EVERY
from tests.benchmarks.measuring import LAKE, folder_option
from tests.cloud import servers
from tests.frames import trades

_URL = "s3://ticks/lake"
_REQUESTS, _BYTES = range(2)
_minio_option = click.option(
    "--minio", type=click.Path(exists=True), help="The MinIO program. Without it, moto serves."
)
_delay_option = click.option("--delay", default=20.0, show_default=True, help="Milliseconds added to each request.")
_runs_option = click.option("--runs", default=3, show_default=True, type=click.IntRange(1))


@click.group(help=__doc__.splitlines()[0])
def main():
    pass


@main.command()
@click.argument("lake", type=LAKE)
@click.option("--symbols", default=0.0, help="The share of the symbols to take. By default, one.")
@click.option("--last-date", is_flag=True, help="In place of all dates.")
@click.option(
    "--gap", default=fetching.JOINED_GAP // 1024, show_default=True, help="KiB between ranges that are joined."
)
@_minio_option
@_delay_option
@_runs_option
@folder_option
def query(lake, symbols, last_date, gap, minio, delay, runs, folder):
    """The high bid, and a read. `requests_alone` only makes the requests of `empty_cache`, in one round."""
    fetching.JOINED_GAP = gap * 1024
    local = m3lake.open(lake)
    names = (
        np.random.default_rng(0).choice(local.symbols(), max(round(symbols * len(local.symbols())), 1), False).tolist()
    )
    day = local.dates("quotes")[-1] if last_date else None
    files = [path for path in local.files("quotes") if not day or f"date={day}" in path.parts]
    metadata = [path for path in (lake / "_m3lake").rglob("*") if path.is_file()]
    with _bucket_with(lake, [*files, *metadata], minio, delay, folder) as (counts, scratch):
        urls = [f"{_URL}/{path.relative_to(lake)}" for path in files]
        wanted = pl.col("symbol") == names[0] if len(names) == 1 else pl.col("symbol").is_in(names)

        def by_polars():
            return pl.scan_parquet(urls, glob=False, hive_partitioning=False, credential_provider=None).filter(wanted)

        columns = ["symbol", "time", "bid", "ask"]
        cases = {
            "high_bid": (
                lambda own: own.high_bid(names, day, day),
                lambda: by_polars().group_by("symbol").agg(high_bid=pl.max("bid")).collect(),
            ),
            "read": (
                lambda own: own.quotes(names, day, day, columns=columns),
                lambda: by_polars().select(columns).collect(),
            ),
        }
        click.echo(f"{'':24}{'median ms':>10}{'own CPU ms':>12}{'requests':>10}{'MB':>8}")
        for name, (ours, theirs) in cases.items():
            _compare(name, ours, theirs, local, counts, scratch, runs)


def _compare(name, ours, theirs, local, counts, scratch, runs):
    expected, samples = ours(local), {}

    def measure(way, call):
        counts[:], started, used = (0, 0), time.perf_counter(), time.process_time()
        answer = call()
        samples.setdefault(way, []).append((time.perf_counter() - started, time.process_time() - used, *counts))
        return answer

    for _ in range(runs):
        cache = scratch / uuid.uuid4().hex
        remote = m3lake.open(_URL, cache=cache)
        answers, requests = [measure("polars", theirs)], []
        with patch.object(fetching, "_downloaded", partial(_noted, requests, fetching._downloaded)):
            answers.append(measure("empty_cache", partial(ours, remote)))
        measure("requests_alone", partial(sum, map(len, objects.each(fetching._downloaded, requests))))
        other = m3lake.open(_URL, cache=cache)
        answers.append(measure("opened_again", partial(ours, other)))
        for _ in range(5):
            answers.append(measure("again", partial(ours, remote)))
            measure("version_check", partial(getattr, remote, "version"))
            measure("local", lambda: ours(local))
        for answer in answers:
            assert_frame_equal(answer.cast(expected.schema), expected, check_row_order=False)
        shutil.rmtree(cache)
    for way, own in samples.items():
        milliseconds, own_use, count, size = np.median(own, axis=0) * (1000, 1000, 1, 1e-6)
        click.echo(f"{f'{name}:{way}':24}{milliseconds:10,.1f}{own_use:12,.1f}{count:10,.0f}{size:8,.1f}")


def _noted(requests, download, request):
    requests.append(request)
    return download(request)


@main.command()
@click.option("--commits", default=10_000, show_default=True, type=click.IntRange(2))
@_minio_option
@_delay_option
@_runs_option
@folder_option
def opening(commits, minio, delay, runs, folder):
    """Opening a lake in which each commit added a file. Only its manifests are made: opening reads nothing else."""
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        path = _with_commits(Path(temporary).resolve(), commits)
        files = [own for own in (path / "_m3lake").rglob("*") if own.is_file()]
        with _bucket_with(path, files, minio, delay, folder) as (counts, _):
            samples = []
            for _ in range(runs):
                counts[:], started = (0, 0), time.perf_counter()
                lake = m3lake.open(_URL)
                samples.append(time.perf_counter() - started)
            requests = counts[_REQUESTS]
            assert len(lake.files("trades")) == lake.version == commits
    click.echo(f"open {1000 * median(samples):,.0f} ms, {requests} requests, {commits:,} commits")


def _with_commits(path, commits):
    m3lake.create(path).append("trades", trades())
    catalog = Catalog(path)
    manifests, (record,) = catalog.manifests, catalog.files()
    for version in range(2, commits + 1):
        writer, now = uuid.uuid4().hex, dt.datetime.now(dt.UTC).isoformat()
        added = [record._replace(name=f"{writer}-0.parquet", arrival=version)]
        manifests.publish(Change(version, writer, now, "append", added=added), manifests.writers)
        if version == commits - commits % CHECKPOINT_EVERY:
            catalog.refresh()
            manifests.write_checkpoint(catalog.checkpoint(), manifests.writers)
    manifests.raise_mark("newest", commits)
    return path


@contextmanager
def _bucket_with(lake, files, minio, delay, folder):
    """Gives the proxy's counts of requests and bytes, and a scratch folder."""
    context = multiprocessing.get_context("spawn")
    counts, port, before = context.RawArray("q", 2), context.SimpleQueue(), dict(os.environ)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        endpoint = stack.enter_context(servers.serving(scratch / "buckets", minio))
        client = servers.client_of(endpoint)
        client.create_bucket(Bucket="ticks")

        def upload(path):
            client.put_object(Bucket="ticks", Key=f"lake/{path.relative_to(lake)}", Body=path.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(upload, files))
        os.sync()
        proxy = context.Process(target=_delay_requests, args=(urlsplit(endpoint).port, delay / 1000, counts, port))
        proxy.start()
        stack.callback(proxy.kill)
        stack.callback(lambda: (os.environ.clear(), os.environ.update(before)))
        os.environ.update(servers.variables(f"http://127.0.0.1:{port.get()}") | {"AWS_ALLOW_HTTP": "true"})
        yield counts, scratch


def _delay_requests(store_port, seconds, counts, port):
    """Passes on bytes, without parsing them, so that it takes little of the cores. Readers' requests have no body."""

    async def relay(requests, to_client):
        replies, to_store = await asyncio.open_connection("127.0.0.1", store_port, limit=1 << 20)

        async def send_replies():
            while content := await replies.read(1 << 20):
                counts[_BYTES] += len(content)
                to_client.write(content)
            to_client.close()

        sending = asyncio.create_task(send_replies())
        while content := await requests.read(1 << 16):
            counts[_REQUESTS] += content.count(b" HTTP/1.1\r\n")
            asyncio.get_running_loop().call_later(seconds, to_store.write, content)
        sending.cancel()
        to_store.close()

    async def serve():
        server = await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024)
        port.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())


if __name__ == "__main__":
    main()
