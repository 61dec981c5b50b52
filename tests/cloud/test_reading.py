"""Queries on a bucket give a local lake's answers, fetch little, and keep to the cache's limit."""

import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import m3lake
from m3lake import LakeError
from m3lake.catalog import fetching
from m3lake.scan import fetcher, query
from m3lake.store import objects
from tests.analytics.twins import plain_rows
from tests.catalog import test_stored_formats as formats
from tests.cloud import proxy as faults
from tests.cloud import servers
from tests.frames import trades
from tests.write.faults.processes import Child

DAY = "2011-12-30"
FIVE_MINUTES = f"{DAY} 11:00", f"{DAY} 11:05"


def add_up(state, size):
    for i in range(len(size)):
        state.volume += size[i]


def events(lake):
    return pl.DataFrame({"symbol": lake.symbols()[:20:3], "time": f"{DAY} 11:00"})


def basket(lake):
    return lake.symbols()[::9]


QUERIES = {
    "read": lambda lake: lake.quotes(basket(lake)),
    "window": lambda lake: lake.quotes(basket(lake), *FIVE_MINUTES),
    "scan": lambda lake: lake.scan("trades").filter(pl.col("symbol").is_in(basket(lake))).collect(),
    "sql": lambda lake: lake.sql("SELECT symbol, max(bid) FROM quotes GROUP BY ALL ORDER BY ALL"),
    "replay": lambda lake: pl.concat(lake.replay(["quotes", "trades"], basket(lake), rows=5_000)),
    "computed nbbo": lambda lake: lake.read("nbbo", basket(lake), *FIVE_MINUTES),
    "asof_join": lambda lake: lake.asof_join(events(lake), "quotes"),
    "window_join": lambda lake: lake.window_join(events(lake), "trades", "5m", "5m", {"last": ("price", "last")}),
    "bars": lambda lake: lake.bars(basket(lake), every="5m"),
    "liquidity": lambda lake: lake.liquidity(basket(lake), DAY),
    "fold": lambda lake: lake.fold(add_up, "trades", basket(lake), state={"volume": 0.0}),
    "snapshot": lambda lake: lake.snapshot(basket(lake), f"{DAY} 11:00"),
    "stats": lambda lake: lake.stats(basket(lake), *FIVE_MINUTES),
    "vwab": lambda lake: lake.vwab(basket(lake), DAY, "10:00", "12:00"),
}


def disk_bytes(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.glob("*.cached"))


@pytest.fixture
def rounds(monkeypatch):
    """Has an entry for each time that a query stopped to wait for the store."""
    waits, each = [], objects.each

    def counted(work, items, *further):
        waits.extend([len(items)] if work is fetching._downloaded else [])
        return each(work, items, *further)

    monkeypatch.setattr(objects, "each", counted)
    return waits


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_gives_the_local_answer_in_a_few_rounds_and_then_from_the_cache(large, large_copy, proxy, rounds, name):
    expected = QUERIES[name](large)
    assert len(expected)
    assert_frame_equal(QUERIES[name](m3lake.open(large_copy)), expected)
    # A block at a time would take hundreds.
    assert 0 < len(rounds) <= 50
    proxy.requests.clear()
    assert_frame_equal(QUERIES[name](m3lake.open(large_copy)), expected)
    assert not [request for request in proxy.requests if request.reads_ticks]


def test_every_engine_reads_a_bucket_in_several_tasks(local, copied, engine, monkeypatch):
    monkeypatch.setattr(query, "_WHOLE_BYTES_PER_TASK", 100_000)
    lake, symbols = m3lake.open(copied), basket(local)
    for call, arguments in (("high_bid", ()), ("snapshot", (f"{DAY} 09:31",)), ("nbbo", (None,))):
        assert_frame_equal(
            getattr(lake, call)(symbols, *arguments, engine=engine), getattr(local, call)(symbols, *arguments)
        )


def test_a_small_query_fetches_a_small_part_and_a_repeat_asks_only_for_a_newer_version(large, large_copy, proxy):
    lake = m3lake.open(large_copy)
    lake.quotes("AAA", *FIVE_MINUTES, columns=["time", "bid"])
    assert sum(proxy.bytes_sent) < sum(path.stat().st_size for path in large.files("quotes")) / 10
    proxy.requests.clear()
    lake.quotes("AAA", *FIVE_MINUTES, columns=["time", "bid"])
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("size", [0, 3_000_000])
def test_a_query_larger_than_the_cache_works_and_the_cache_keeps_to_its_size(large, large_copy, cache, size):
    cache.mkdir()
    (cache / "mine.txt").write_bytes(bytes(10_000))
    lake = m3lake.open(large_copy, cache=(cache, size))
    for _ in range(2):
        assert_frame_equal(lake.quotes(columns=["symbol", "bid"]), large.quotes(columns=["symbol", "bid"]))
        assert size / 10 <= disk_bytes(cache) <= size
    assert (cache / "mine.txt").exists()
    # A map would hold on to an evicted file's space.
    assert not [
        line for line in Path("/proc/self/maps").read_text().splitlines() if f"{cache}/" in line and "(deleted)" in line
    ]


def read_in_turn(lake, variables, symbols):
    os.environ.update(variables)
    return [lake.quotes(symbol, columns="ask")["ask"].sum() for symbol in symbols]


def test_processes_share_a_cache_and_its_limit(large, large_copy, cache, endpoint):
    lake, symbols = m3lake.open(large_copy, cache=(cache, "1MB")), large.symbols()
    children = [Child(read_in_turn, lake, servers.variables(endpoint), symbols[nth::16]) for nth in range(3)]
    assert [child.result() for child in children] == [read_in_turn(large, {}, symbols[nth::16]) for nth in range(3)]
    assert 0 < disk_bytes(cache) <= 10**6


def test_threads_fetch_the_same_blocks_at_once(local, copied):
    lake = m3lake.open(copied)
    with ThreadPoolExecutor(4) as pool:
        for answer in pool.map(lambda _: lake.trades(), range(4)):
            assert_frame_equal(answer, local.trades())


@pytest.mark.parametrize("where", [0.001, 0.5, 0.97, 0.999, "checksums", "cut short", "folder gone"])
def test_damage_in_the_cache_is_fetched_again(local, copied, cache, where, engine):
    m3lake.open(copied).quotes(None, DAY)
    offsets = {record.bytes: record.checksums_offset for record in local._catalog.files()}
    for path in cache.glob("*.cached"):
        content = bytearray(path.read_bytes())
        if isinstance(where, float) or where == "checksums":
            content[offsets[len(content)] if where == "checksums" else int(where * len(content))] ^= 16
        path.write_bytes(content[:100] if where == "cut short" else content)
    lake = m3lake.open(copied)
    if where == "folder gone":
        lake.high_bid(None)
        shutil.rmtree(cache)
    assert_frame_equal(lake.nbbo(None, DAY, engine=engine), local.nbbo(None, DAY))


def test_a_full_disk_only_leaves_bytes_uncached(local, copied, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    assert_frame_equal(m3lake.open(copied).trades(), local.trades())


def test_a_cache_that_cannot_be_made_is_named(copied, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LakeError, match=r"cache .*file/inner"):
        m3lake.open(copied, cache=tmp_path / "file/inner").trades()


def test_the_cache_is_closed_to_other_users(copied, cache):
    m3lake.open(copied).trades()
    assert {path.stat().st_mode & 0o077 for path in (cache, *cache.glob("*.cached"))} == {0}


def test_a_reply_that_is_damaged_on_its_way_is_fetched_again(large, large_copy, proxy):
    seen = set()
    proxy.fault = lambda own: None if not own.reads_ticks or own in seen else seen.add(own) or faults.GARBLE
    lake = m3lake.open(large_copy)
    for symbol in large.symbols()[:30:10]:
        seen.clear()
        assert_frame_equal(lake.trades(symbol), large.trades(symbol))


@pytest.mark.parametrize(
    ("damage", "message"), [("flip", "is damaged"), ("cut", "has 100 bytes"), ("gone", "is missing")]
)
def test_a_bad_object_is_named_and_can_be_restored(bucket, damage, message, engine):
    lake = m3lake.create(f"{bucket.url}/lake")
    lake.append("quotes", trades(bid=1.0, bid_size=1.0, ask=2.0, ask_size=1.0).drop("price", "size"))
    [url] = lake.files("quotes")
    content = bucket.read(url)
    bucket.write(url, content[:100] if damage == "cut" else content[:50] + b"?" + content[51:])
    if damage == "gone":
        bucket.delete(url)
    with pytest.raises(LakeError, match=f"{url} {message}"):
        lake.high_bid(None, engine=engine)
    assert [url in problem for problem in lake.verify()] == [True]
    bucket.write(url, content)
    assert lake.high_bid(None, engine=engine).rows() == [("A", 1.0)]


@pytest.mark.parametrize("when", ["in the kernel", "while it waits"])
def test_ctrl_c_stops_a_query_that_fetches_and_spoils_nothing(large, large_copy, monkeypatch, when):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    # The signal of the first is handled as the callback begins, before its own code runs.
    owner, name = (type(fetcher._fetchers), "__getitem__") if when == "in the kernel" else (fetcher, "fetch")
    lake, real = m3lake.open(large_copy), getattr(owner, name)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, interrupted)
        lake.trades("AAA")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_frame_equal(lake.trades("AAA"), large.trades("AAA"))


def test_an_old_version_lists_no_later_commits(copied, proxy):
    lake = m3lake.open(copied, version=0)
    proxy.requests.clear()
    assert (lake.tables(), [request.method for request in proxy.requests]) == ([], ["HEAD"])


@pytest.mark.parametrize("format", [1, 2])
def test_a_lake_of_each_format_opens_where_it_was_copied_to(bucket, format, engine):
    url = bucket.copy_in(Path(formats.__file__).with_name(f"format_{format}"), "old")
    with pytest.raises(LakeError, match="copied with live rows"):
        m3lake.open(url)
    for key in bucket.listed("old/_m3lake/live/"):
        bucket.delete(key)
    lake = m3lake.open(url)
    assert {table: plain_rows(lake.read(table)) for table in lake.tables()} == formats.STORED
    assert lake.high_bid("B", engine=engine).rows() == [("B", 14.0)]
    lake.compact()
    assert ({table: plain_rows(lake.read(table)) for table in lake.tables()}, lake.verify()) == (formats.STORED, [])


def test_a_reader_only_gets_and_lists(local, copied, proxy):
    proxy.fault = lambda request: None if request.method in ("GET", "HEAD") else faults.FORBID
    lake = m3lake.open(copied)
    assert_frame_equal(lake.trades(), local.trades())
    assert_frame_equal(lake.versions(), local.versions())
    assert (lake.verify(), lake.info().path, lake.vacuum(dry_run=True).files_removed) == ([], copied, 0)
    assert {request.method for request in proxy.requests} <= {"GET", "HEAD"}
    with pytest.raises(LakeError, match=f"Access to {copied}/.* was refused"):
        lake.append("trades", trades())


def test_options_take_the_place_of_variables_and_travel_with_a_pickle(local, copied, endpoint, proxy, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(LakeError, match="There are no keys"):
        m3lake.open(copied)
    options = {"aws_endpoint_url": endpoint, "aws_access_key_id": servers.KEY, "aws_secret_access_key": servers.SECRET}
    lake = pickle.loads(pickle.dumps(m3lake.open(copied, storage_options=options)))
    assert_frame_equal(lake.trades(), local.trades())
    assert not proxy.requests
    shown = [lake, lake.info(), lake._repr_html_(), lake._address, lake._catalog.volumes, lake.files("trades")]
    assert servers.SECRET not in repr(shown) and servers.KEY not in repr(shown)
