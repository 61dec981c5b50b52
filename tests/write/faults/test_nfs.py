"""Two machines that write to one lake by NFS."""

import fcntl
import os
import random
import shutil

import pytest

import m3lake
from m3lake import LakeError
from m3lake.bench.scratch import scratch_lake
from m3lake.catalog import abandoned, manifest
from m3lake.live import unflushed, writer
from m3lake.store import durable
from m3lake.write.transaction import Transaction
from tests.frames import trades
from tests.write.faults.nfs import Share


@pytest.fixture
def share(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_FIRST_FLUSH_SECONDS", 3600)
    share = Share(tmp_path, monkeypatch)
    m3lake.create(share.server / "lake")
    return share


@pytest.fixture
def a(share):
    return share.open("a")


@pytest.fixture
def b(share):
    """It has looked for the next commit and for live logs, and remembers that there are none."""
    lake = share.open("b")
    assert prices(lake) == []
    return lake


def prices(lake):
    return lake.trades()["price"].to_list()


def assert_holds(share, expected):
    lake = m3lake.open(share.server / "lake")
    assert (prices(lake), lake.verify()) == (expected, [])
    assert lake.trades()["seq"].n_unique() == len(expected)


def test_the_model_hides_a_commit_from_a_probe_and_grants_a_folders_lock_twice(share, a, b):
    a.append("trades", trades())
    assert (b.version, share.remembered_misses_given > 0) == (0, True)
    folders = [os.open(lake.path, os.O_RDONLY) for lake in (a, b)]
    for folder in folders:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    for folder in folders:
        os.close(folder)


def test_a_writer_on_another_machine_is_not_taken_for_dead(share, a, b, monkeypatch):
    commit = Transaction.commit

    def commit_after_the_other(transaction):
        monkeypatch.setattr(Transaction, "commit", commit)
        b.append("trades", trades(price=1, seq=0))
        commit(transaction)

    monkeypatch.setattr(Transaction, "commit", commit_after_the_other)
    a.append("trades", trades(price=2, seq=1))
    assert_holds(share, [1, 2])


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("write", ["append", "vacuum"])
def test_the_commit_of_a_writer_that_died_before_tidying_keeps_its_files(share, a, b, monkeypatch, write, marked):
    with monkeypatch.context() as patch:
        patch.setattr(abandoned, "remove", lambda *entries: None)
        if not marked:
            patch.setattr(manifest.ManifestFolder, "raise_mark", lambda *arguments: None)
        a.append("trades", trades(price=1))
    b.append("trades", trades(price=2)) if write == "append" else b.vacuum(keep="0s")
    assert_holds(share, [1, 2] if write == "append" else [1])
    assert not list((share.server / "lake" / "_m3lake" / "writers").iterdir())


def test_every_write_comes_after_those_of_the_other_machine(share, a, b):
    rng, expected = random.Random(0), []
    for price in range(40):
        lake, write = rng.choice([a, b]), rng.choice(["append"] * 3 + ["live", "delete", "compact", "vacuum"])
        if write == "append":
            lake.append("trades", trades(price=price))
        elif write == "live":
            with lake.live() as live:
                live.append("trades", trades(price=price))
        elif write == "delete":
            assert lake.delete("trades", None, None) == len(expected)
            expected = []
        else:
            lake.compact() if write == "compact" else lake.vacuum(keep="0s")
        expected += [price] if write in ("append", "live") else []
        assert prices(lake) == expected
    assert_holds(share, expected)
    assert share.remembered_misses_given > 0


def test_a_live_writer_does_not_reuse_the_number_of_a_log_that_the_other_machine_stored(share, a, b):
    for price, lake in enumerate([a, b]):
        with lake.live() as live:
            live.append("trades", trades(price=price, seq=price))
    assert_holds(share, [0, 1])


def test_a_live_writer_stores_what_a_dead_one_left_on_the_other_machine(share, b, tmp_path):
    twin = m3lake.open(shutil.copytree(share.server / "lake", tmp_path / "twin"))
    with twin.live() as live:
        live.append("trades", trades(price=1))
        shutil.copytree(twin.path / "_m3lake" / "live", share.server / "lake" / "_m3lake" / "live")
    with b.live() as live:
        live.append("trades", trades(price=2))
    assert_holds(share, [1, 2])


def test_a_delete_covers_the_live_rows_of_the_other_machine(share, a, b, monkeypatch):
    monkeypatch.setattr(unflushed, "PATIENCE_SECONDS", 30)
    with a.live() as live:
        live.append("trades", trades(price=1))
        # The writer has now looked for a request to flush, and found none.
        assert not live._is_due()
        assert b.delete("trades", None, None) == 1
    assert_holds(share, [])


def test_rows_that_a_reader_has_followed_do_not_vanish_when_they_are_flushed(share, a):
    with a.live() as live:
        live.append("trades", trades(price=1))
        b = share.open("b")
        assert prices(b) == [1]
        live.flush()
        assert prices(b) == [1]
        live.append("trades", trades(price=2))
        live.flush()
        live.append("trades", trades(price=3))
        assert prices(b) == [1, 2, 3]


def test_a_lake_or_a_volume_that_the_other_machine_has_just_made_is_not_taken_for_free(share, b):
    folder = share.mount("b") / "other"
    assert not folder.exists()
    m3lake.create(share.mount("a") / "other")
    with pytest.raises(LakeError, match="belongs to another lake"):
        b.rebalance(folder)
    assert m3lake.open(folder).verify() == []


def test_a_link_whose_reply_was_lost_is_no_failure(share, a, monkeypatch):
    link = os.link

    def link_twice(*paths):
        link(*paths)
        link(*paths)

    monkeypatch.setattr(os, "link", link_twice)
    a.append("trades", trades(price=1))
    assert_holds(share, [1])


def test_a_benchmarks_scratch_lake_is_locked_against_the_other_machine(a, b):
    with (
        scratch_lake(a._catalog, "UTC"),
        (b.path / "_m3lake" / "scratch.lock").open("a") as lock,
        pytest.raises(BlockingIOError),
    ):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_lone_writer_lists_the_commits_only_once(share, monkeypatch):
    """Or each commit would take longer than the one before."""
    # A file system that keeps whole seconds cannot show that a folder is unchanged until they have passed.
    monkeypatch.setattr(durable, "_SECOND", 1)
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(str(folder)) or listdir(folder))
    lake = share.open("a")
    for _ in range(3):
        lake.append("trades", trades())
    assert listed.count(str(lake.path / "_m3lake" / "commits")) == 1
