"""Rival writers, killed ones, and a store that fails: no tick is lost or doubled."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import traceback
from collections import Counter

import polars as pl
import pytest

import m3lake
from m3lake import LakeError, Volume
from m3lake.catalog import heartbeat
from m3lake.catalog.manifest import ManifestFolder
from m3lake.catalog.markers import Owner
from m3lake.store import buckets
from tests.cloud import proxy as faults
from tests.cloud import servers
from tests.cloud.test_writing import DAY, assert_tidy, listed_files
from tests.frames import trades
from tests.importers.test_taq import QUOTE_HEADER, quote
from tests.write.faults.processes import CONTEXT, KILLED, PATIENCE, Child, in_child


def batch(number):
    """Two files, so that a part of a commit would show."""
    return trades(price=float(number), exchange=["N", "P"])


def prices(lake):
    return Counter(map(int, lake.trades()["price"]))


def twice_each(numbers):
    return dict.fromkeys(numbers, 2)


@pytest.fixture
def lake(bucket, proxy, impatient, cache):
    return m3lake.create(f"{bucket.url}/lake", cache=cache)


@pytest.fixture
def before_the_commit(monkeypatch):
    """Runs a rival once the next writer has made all its checks, and is about to put its manifest."""

    def arrange(rival):
        publish = ManifestFolder.publish

        def after_the_rival(*arguments):
            monkeypatch.setattr(ManifestFolder, "publish", publish)
            rival()
            publish(*arguments)

        monkeypatch.setattr(ManifestFolder, "publish", after_the_rival)

    # The rival stands for another process, which this one's locks would not hold up.
    monkeypatch.setattr("m3lake.store.objects.locked", lambda path: threading.Lock())
    return arrange


def append_several(lake, variables, start, numbers):
    os.environ.update(variables)
    start.wait()
    for number in numbers:
        lake.append("trades", batch(number))


def test_eight_processes_that_append_at_once_all_land(bucket, endpoint, cache):
    lake, start = m3lake.create(f"{bucket.url}/lake", cache=cache), CONTEXT.Barrier(8)
    for child in [Child(append_several, lake, servers.variables(endpoint), start, range(n, 24, 8)) for n in range(8)]:
        child.result()
    assert (lake.version, prices(lake), lake.trades()["seq"].n_unique()) == (24, twice_each(range(24)), 48)
    assert_tidy(bucket, lake)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda lake: lake.append("trades", batch(4)), [1, 2, 3, 4]),
        (lambda lake: lake.delete("trades", DAY, DAY, symbols="A"), []),
        (lambda lake: lake.replace("trades", batch(4), DAY, DAY), [4]),
        (lambda lake: lake.compact(), [1, 2, 3]),
        (lambda lake: lake.add_columns("trades", own=pl.col("price")), [1, 2, 3]),
        (lambda lake: lake.rebalance(f"{lake.path}-moved"), [1, 2, 3]),
    ],
)
def test_a_write_that_loses_the_race_takes_in_what_the_winner_stored(lake, bucket, before_the_commit, write, expected):
    for number in (1, 2):
        lake.append("trades", batch(number))
    before_the_commit(lambda: m3lake.open(lake.path).append("trades", batch(3)))
    write(lake)
    ticks = lake.trades()
    assert (lake.version, prices(lake), ticks["seq"].n_unique()) == (4, twice_each(expected), len(ticks))
    assert "own" not in ticks.columns or ticks["own"].equals(ticks["price"])
    assert all(file.startswith(f"{lake.info().volumes['path'].item()}/") for file in listed_files(lake))
    lake.vacuum(keep="0s")
    assert_tidy(bucket, lake)


def test_a_compaction_does_not_undo_a_delete_that_came_first(lake, bucket, before_the_commit):
    for number in (1, 2):
        lake.append("trades", batch(number))
    before_the_commit(lambda: m3lake.open(lake.path).delete("trades", DAY, DAY))
    assert (lake.compact().files_written, prices(lake)) == (0, {})
    lake.vacuum(keep="0s")
    assert_tidy(bucket, lake)


def test_of_two_changes_to_the_volumes_the_later_is_refused(lake, bucket, before_the_commit):
    before_the_commit(lambda: m3lake.open(lake.path).rebalance([lake.path, f"{bucket.url}/theirs"]))
    with pytest.raises(LakeError, match="changed the lake's volumes"):
        lake.rebalance([lake.path, f"{bucket.url}/ours"])
    assert (lake.info().volumes["path"].to_list(), bucket.listed("ours")) == ([lake.path, f"{bucket.url}/theirs"], [])


def test_of_two_processes_that_create_one_lake_one_is_refused(bucket, before_the_commit):
    url = f"{bucket.url}/lake"
    before_the_commit(lambda: m3lake.create(url).append("trades", batch(1)))
    with pytest.raises(LakeError, match="Another writer"):
        m3lake.create(url)
    m3lake.open(url).append("trades", batch(2))
    assert prices(m3lake.open(url)) == twice_each([1, 2])


def test_vacuum_spares_a_slow_writer_that_gives_signs_of_life(lake, bucket, before_the_commit, monkeypatch):
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 120)
    before_the_commit(lambda: m3lake.open(lake.path).vacuum(keep="0s"))
    lake.append("trades", batch(1))
    assert (lake.version, prices(lake)) == (1, twice_each([1]))
    assert_tidy(bucket, lake)


@pytest.mark.parametrize("keep", ["0s", "1h"])
def test_a_silent_writer_is_spared_for_the_period_and_then_cannot_commit(
    lake, bucket, before_the_commit, monkeypatch, keep
):
    monkeypatch.setattr(heartbeat.Heartbeat, "_beat", lambda self: None)
    before_the_commit(lambda: m3lake.open(lake.path).vacuum(keep=keep))
    if keep == "0s":
        with pytest.raises(LakeError, match="vacuum has removed its files"):
            lake.append("trades", batch(1))
    else:
        lake.append("trades", batch(1))
    assert prices(lake) == twice_each([] if keep == "0s" else [1])
    assert_tidy(bucket, lake)


def write_until_killed(lake, variables, write, step):
    """It dies just before a request that changes the store, or just after."""
    os.environ.update(variables)
    steps = itertools.count()

    def die_if_due():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def doomed(request, *arguments):
        die_if_due()
        request(*arguments)
        die_if_due()

    for name in ("put", "put_if", "upload", "delete"):
        real = getattr(buckets.Bucket, name)
        setattr(buckets.Bucket, name, lambda *given, real=real: doomed(real, *given))
    if write == "to the cold tier":
        lake.rebalance([lake.path, Volume(variables["COLD"], tier="cold")], hot_days=0)
    elif write == "compact":
        lake.compact()
    else:
        lake.append("trades", batch(write))


def test_killed_writers_lose_no_acknowledged_commit_and_leave_no_part_of_one(lake, bucket, endpoint, request):
    stored, outcomes, kills, steps = [], set(), 0, itertools.count()
    for number in itertools.count():
        write = "compact" if number % 5 == 4 else number
        was_killed = in_child(write_until_killed, lake, servers.variables(endpoint), write, next(steps)) == KILLED
        found = prices(lake)
        stored += [number] if write == number and (number in found or not was_killed) else []
        assert found == twice_each(stored)
        outcomes.add((was_killed, number in found))
        kills += was_killed
        if not was_killed and write == number:
            if kills >= request.config.getoption("--kills"):
                break
            steps = itertools.count()
    assert outcomes >= {(True, False), (True, True), (False, True)}
    assert lake.verify() == []
    lake.vacuum(keep="0s")
    assert prices(m3lake.open(lake.path)) == twice_each(stored)
    assert_tidy(bucket, lake)


def test_the_next_upkeep_clears_what_a_killed_move_to_a_bucket_left(bucket, endpoint, tmp_path, cache):
    lake = m3lake.create(tmp_path / "lake", cache=cache)
    lake.append("trades", batch(1))
    variables = servers.variables(endpoint) | {"COLD": f"{bucket.url}/cold"}
    for step in itertools.count():
        was_killed = in_child(write_until_killed, lake, variables, "to the cold tier", step) == KILLED
        lake.vacuum(keep="0s")
        assert (prices(lake), bucket.parquet_files(), lake.verify()) == (twice_each([1]), listed_files(lake), [])
        if not was_killed:
            break
    assert step > 4 and len(listed_files(lake)) == 2


@pytest.mark.parametrize("fault", [faults.LOSE_REPLY, faults.BUSY_AFTER, faults.DROP])
def test_a_commit_whose_reply_is_lost_is_stored_once(lake, bucket, proxy, fault):
    left = [fault]
    proxy.fault = lambda request: left.pop() if request.is_commit and left else None
    lake.append("trades", batch(1))
    assert (left, lake.version, prices(lake)) == ([], 1, twice_each([1]))
    assert_tidy(bucket, lake)


def test_through_a_failing_proxy_every_write_and_read_succeeds(lake, bucket, proxy):
    dice, kinds = random.Random(0), [faults.DROP, faults.BUSY, faults.CUT_SHORT, faults.LOSE_REPLY, faults.BUSY_AFTER]
    dealt = []
    proxy.fault = lambda request: dealt.append(dice.choice(kinds)) or dealt[-1] if dice.random() < 0.15 else None
    for number in range(10):
        lake.append("trades", batch(number))
        if number % 4 == 3:
            lake.compact()
            lake.vacuum(keep="0s")
        assert prices(m3lake.open(lake.path)) == twice_each(range(number + 1))
    assert set(dealt) == set(kinds) and lake.trades()["seq"].n_unique() == 20
    proxy.fault = lambda request: None
    lake.vacuum(keep="0s")
    assert_tidy(bucket, lake)


@pytest.mark.parametrize("landed", [False, True])
def test_a_store_that_dies_during_the_commit_leaves_it_in_doubt_and_whole(lake, bucket, proxy, landed):
    def dies(request):
        if request.is_commit:
            proxy.fault = lambda request: faults.DROP
            return faults.LOSE_REPLY if landed else faults.DROP

    proxy.fault = dies
    with pytest.raises(LakeError, match="not known whether this append was stored, as version 1"):
        lake.append("trades", batch(1))
    proxy.fault = lambda request: None
    lake.vacuum(keep="0s")
    assert prices(lake) == twice_each([1] * landed)
    assert_tidy(bucket, lake)


def test_a_store_that_dies_just_after_the_commit_does_not_fail_it(lake, proxy):
    proxy.fault = lambda request: setattr(proxy, "fault", lambda request: faults.DROP) if request.is_commit else None
    lake.append("trades", batch(1))
    proxy.fault = lambda request: None
    assert prices(lake) == twice_each([1])


def test_a_store_that_ignores_conditions_can_be_read_but_not_written(bucket, local, proxy):
    url = bucket.copy_in(local.path, "copy")
    before = bucket.listed()
    proxy.fault = lambda request: faults.UNCONDITIONAL if request.method == "PUT" else None
    for write in (lambda: m3lake.create(f"{bucket.url}/new"), lambda: m3lake.open(url).append("trades", batch(1))):
        with pytest.raises(LakeError, match="ignores the condition"):
            write()
    assert (bucket.listed(), len(m3lake.open(url).trades())) == (before, len(local.trades()))


CALLS = {
    "open": lambda lake: m3lake.open(lake.path),
    "create": lambda lake: m3lake.create(f"{lake.path}-2"),
    "read": lambda lake: lake.trades(),
    "append": lambda lake: lake.append("trades", batch(2)),
    "verify": lambda lake: lake.verify(),
    "import": lambda lake: lake.import_files(f"{lake.path}.csv"),
}


def refusal_of(call, *arguments):
    with pytest.raises(LakeError) as refusal:
        call(*arguments)
    told = "".join(traceback.format_exception(refusal.value))
    assert servers.SECRET not in told and servers.KEY not in told and "Signature=" not in told
    return str(refusal.value)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("fault", "message"),
    [(faults.FORBID, "was refused"), (faults.BUSY, "Could not reach"), (faults.DROP, "Could not reach")],
)
def test_a_failing_store_is_named_and_no_secret_is_shown(lake, proxy, call, fault, message):
    lake.append("trades", batch(1))
    proxy.fault = lambda request: fault
    told = refusal_of(CALLS[call], lake)
    assert message in told and lake.path in told


@pytest.mark.parametrize("read", ["trades", "scan", "sql", "duckdb"])
def test_a_store_that_fails_in_the_middle_of_a_query_is_not_taken_for_damage(large, large_copy, proxy, impatient, read):
    lake = m3lake.open(large_copy)
    lake.trades("AAA", columns="symbol")
    proxy.fault = lambda request: faults.DROP if request.reads_ticks else None
    calls = {
        "trades": lake.trades,
        "scan": lake.scan("trades").collect,
        "sql": lambda: lake.sql("SELECT max(price) FROM trades"),
        "duckdb": lambda: lake.high_bid(None, engine="duckdb"),
    }
    assert refusal_of(calls[read]).startswith(f"Could not reach {large_copy}/")


def test_a_server_that_says_nothing_is_given_up(lake, proxy):
    proxy.fault = lambda request: faults.STALL
    told = refusal_of(lambda: m3lake.open(lake.path, storage_options={"read_timeout": "20ms"}))
    assert told.startswith(f"Could not reach {lake.path}")


def test_a_missing_bucket_and_a_missing_lake_are_told_apart(bucket):
    for call in (m3lake.open, m3lake.create):
        assert "The bucket of s3://no-such-bucket/lake" in refusal_of(call, "s3://no-such-bucket/lake")
    assert f"There is no lake at {bucket.url}/lake" in refusal_of(m3lake.open, f"{bucket.url}/lake")


def test_an_unknown_option_is_named_without_its_value(copied):
    assert "'secret'" in refusal_of(lambda: m3lake.open(copied, storage_options={"secret": servers.SECRET}))


def test_wrong_keys_are_refused_by_a_real_server(copied, request):
    if not request.config.getoption("--minio"):
        pytest.skip("moto takes any keys")
    options = {"secret_access_key": servers.SECRET + "-wrong"}
    assert f"Access to {copied}" in refusal_of(lambda: m3lake.open(copied, storage_options=options))


def test_a_creation_that_comes_late_leaves_the_winners_marker(bucket, before_the_commit, monkeypatch):
    url, claim = f"{bucket.url}/lake", Owner.claim_if_free

    def after_the_rival(*arguments):
        monkeypatch.setattr(Owner, "claim_if_free", claim)
        m3lake.create(url)
        claim(*arguments)

    monkeypatch.setattr(Owner, "claim_if_free", after_the_rival)
    with pytest.raises(LakeError, match="Another writer"):
        m3lake.create(url)
    m3lake.open(url).append("trades", batch(1))
    assert_tidy(bucket, m3lake.open(url))


def test_a_rival_that_gives_back_the_same_new_volume_does_not_spoil_it(lake, bucket, before_the_commit):
    before_the_commit(lambda: bucket.delete("cold/_m3lake_volume"))
    lake.rebalance([lake.path, f"{bucket.url}/cold"])
    assert_tidy(bucket, lake)


def test_a_copy_at_the_same_path_cannot_free_the_originals_cold_files(bucket, tmp_path):
    lake = m3lake.create(path := tmp_path / "lake")
    lake.append("trades", batch(1))
    lake.rebalance([path, Volume(f"{bucket.url}/cold", tier="cold")], hot_days=0)
    shutil.copytree(path.rename(tmp_path / "on another machine"), path)
    copy = m3lake.open(path)
    copy.delete("trades", DAY, DAY)
    copy.vacuum(keep="0s")
    assert len(bucket.parquet_files()) == 2
    copy.attach()
    copy.vacuum(keep="0s")
    assert not bucket.parquet_files()


def test_upkeep_of_hot_dates_asks_nothing_of_the_bucket(bucket, proxy, tmp_path):
    lake = m3lake.create(tmp_path / "lake", volumes=[tmp_path / "lake", Volume(f"{bucket.url}/cold", tier="cold")])
    proxy.requests.clear()
    for number in (1, 2):
        lake.append("trades", batch(number))
    assert (lake.compact().files_removed, lake.vacuum(keep="0s").files_removed, proxy.requests) == (4, 4, [])


def test_a_token_that_expires_fails_no_commit_that_stands_and_is_not_damage(lake, proxy, endpoint, monkeypatch):
    proxy.fault = lambda request: setattr(proxy, "fault", lambda request: faults.EXPIRED) if request.is_commit else None
    lake.append("trades", batch(1))
    assert "refused a request" in refusal_of(lake.verify)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    assert prices(lake) == twice_each([1])


def test_a_commit_that_is_refused_is_not_in_doubt(lake, proxy):
    proxy.fault = lambda request: faults.FORBID if request.is_commit else None
    assert "not known" not in refusal_of(CALLS["append"], lake)


def test_a_writer_knows_its_own_commit_though_it_reads_back_garbled(lake, bucket, proxy):
    for number in (1, 2):
        lake.append("trades", batch(number))
    left = {"PUT": faults.LOSE_REPLY, "GET": faults.GARBLE}
    proxy.fault = lambda request: left.pop(request.method, None) if request.path.endswith("03.json") else None
    assert (lake.compact().files_written, left, prices(m3lake.open(lake.path))) == (2, {}, twice_each([1, 2]))


def test_a_rewrite_that_is_always_overtaken_gives_up_and_leaves_nothing(lake, bucket, before_the_commit):
    def rival():
        m3lake.open(lake.path).append("trades", trades())
        before_the_commit(rival)

    lake.append("trades", trades())
    before_the_commit(rival)
    with pytest.raises(LakeError, match="kept changing the lake"):
        lake.add_columns("trades", own=pl.col("price"))
    assert lake.version == 10
    assert_tidy(bucket, lake)


def test_vacuum_takes_no_writer_that_has_just_ended_for_a_silent_one(lake):
    assert heartbeat.silent_writers([lake._catalog.manifests.writers / ("a" * 32)], 3600) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "127.0.0.1:9"}, "endpoint must start with"),
        ({"access_key_id": f"{servers.KEY}\n"}, "access_key_id holds a space"),
        ({"read_timeout": 60}, "storage_options do not suit"),
    ],
)
def test_a_slip_in_the_options_is_named(copied, options, message):
    assert message in refusal_of(lambda: m3lake.open(copied, storage_options=options))


def test_a_forked_process_is_refused_and_does_not_hang(copied):
    program = """
import m3lake, os, sys
m3lake.open(sys.argv[1])
if not os.fork():
    try:
        m3lake.open(sys.argv[1])
    except m3lake.LakeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", program, copied], capture_output=True, text=True, timeout=PATIENCE)
    assert "object storage had been used" in done.stdout


@pytest.mark.parametrize("fault", [None, faults.FORBID, faults.DROP, faults.EXPIRED])
def test_only_a_closed_folder_is_passed_over_in_the_search_for_lot_sizes(bucket, proxy, impatient, empty_lake, fault):
    bucket.write(f"{bucket.url}/EQY_US_ALL_REF_MASTER_20250701", b"Symbol|Round_Lot\nAB|10\n")
    bucket.write(url := f"{bucket.url}/quotes/BBO_20250701", f"{QUOTE_HEADER}\n{quote()}\n".encode())
    proxy.fault = lambda request: fault if "list-type" in request.path and "quotes" not in request.path else None
    if fault in (None, faults.FORBID):
        empty_lake.import_files(url)
        assert empty_lake.quotes()["bid_size"].to_list() == [200 if fault else 20]
    else:
        with pytest.raises(LakeError, match=r"Could not reach|ExpiredToken"):
            empty_lake.import_files(url)
        assert empty_lake.version == 0
