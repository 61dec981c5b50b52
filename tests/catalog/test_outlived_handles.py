"""A `Lake` or a live writer whose folder has come to hold another lake, or another history of the same one."""

import os
import shutil
from types import SimpleNamespace

import pytest

import m3lake
from m3lake import LakeError
from m3lake.catalog import manifest
from m3lake.live import writer
from m3lake.store import durable
from m3lake.write import transaction
from m3lake.write.transaction import Transaction
from tests.frames import quotes, trades
from tests.write.disk import contents

DAY = "2011-01-03"
CALLS = {
    "read": lambda lake: lake.trades(),
    "stats": lambda lake: lake.stats(None, DAY, DAY),
    "sql": lambda lake: lake.sql("FROM trades"),
    "scan": lambda lake: lake.scan("trades"),
    "files": lambda lake: lake.files("trades"),
    "info": lambda lake: lake.info(),
    "version": lambda lake: lake.version,
    "versions": lambda lake: lake.versions(),
    "verify": lambda lake: lake.verify(repair=True),
    "append": lambda lake: lake.append("quotes", quotes()),
    "replace": lambda lake: lake.replace("trades", trades()),
    "delete": lambda lake: lake.delete("trades", None, None),
    "write_nbbo": lambda lake: lake.write_nbbo(DAY),
    "compact": lambda lake: lake.compact(),
    "rebalance": lambda lake: lake.rebalance(lake.path.parent / "drive"),
    "attach": lambda lake: lake.attach(),
    "vacuum": lambda lake: lake.vacuum(keep="0s"),
    "live": lambda lake: lake.live(),
}


@pytest.fixture(autouse=True)
def no_early_flush(monkeypatch):
    monkeypatch.setattr(writer, "_FIRST_FLUSH_SECONDS", 3600)


@pytest.fixture
def lake(empty_lake):
    """At version 1, which is also that of its backup."""
    empty_lake.append("trades", trades(price=1))
    shutil.copytree(empty_lake.path, empty_lake.path.parent / "backup")
    return empty_lake


def prices(lake):
    return lake.trades()["price"].to_list()


def add(lake, *new_prices):
    for price in new_prices:
        lake.append("trades", trades(price=price))
    return lake


def restored(path):
    shutil.rmtree(path)
    return m3lake.open(shutil.copytree(path.parent / "backup", path))


def made_anew(path):
    shutil.rmtree(path)
    return m3lake.create(path)


def restored_in_place(path):
    """As `rsync --delete` does it: the folders, and the files that are the same, stay."""
    for name in contents(path).keys() - contents(path.parent / "backup").keys():
        (path / name).unlink()
    return m3lake.open(path)


def stored(path):
    return {name: content for name, content in contents(path).items() if not name.endswith(".lock")}


@pytest.mark.parametrize("reached", [1, 3, 5])
@pytest.mark.parametrize("replaced", [restored, restored_in_place, made_anew])
def test_every_call_is_refused_and_changes_nothing(lake, replaced, reached):
    pinned = m3lake.open(add(lake, 2, 3).path, version=3)
    assert prices(lake) == prices(pinned) == [1, 2, 3]
    new = replaced(lake.path)
    add(new, *range(11, 11 + reached - new.version))
    rows, before = prices(new), stored(lake.path.parent)
    for call in CALLS.values():
        with pytest.raises(LakeError, match="Open it again"):
            call(lake)
    with pytest.raises(LakeError, match="Open it again"):
        pinned.trades()
    assert str(lake.path) in repr(lake) and stored(lake.path.parent) == before
    assert (prices(add(m3lake.open(lake.path), 99)), new.verify()) == ([*rows, 99], [])


def test_a_removed_lake_gives_no_rows_and_is_not_made_again(lake):
    assert prices(lake) == [1]
    shutil.rmtree(lake.path)
    for call in CALLS.values():
        with pytest.raises(LakeError, match=str(lake.path)):
            call(lake)
    assert not lake.path.exists()


@pytest.mark.parametrize("checkpoint_every", [1, 128])
def test_a_copy_of_the_same_history_is_the_same_lake(empty_lake, tmp_path, monkeypatch, checkpoint_every):
    monkeypatch.setattr(transaction, "CHECKPOINT_EVERY", checkpoint_every)
    lake = m3lake.open(add(empty_lake, 1).path)
    shutil.copytree(lake.path, tmp_path / "backup")
    add(restored(lake.path), 2)
    assert prices(add(lake, 3)) == [1, 2, 3]


def test_a_restore_during_a_write_is_not_written_to(lake, monkeypatch):
    add(lake, 2)
    commit = Transaction.commit

    def restore_and_commit(transaction):
        monkeypatch.setattr(Transaction, "commit", commit)
        for name in ("commits/000000000002.json", "newest-000000000002"):
            (lake.path / "_m3lake" / name).unlink()
        commit(transaction)

    monkeypatch.setattr(Transaction, "commit", restore_and_commit)
    with pytest.raises(LakeError, match="Open it again"):
        add(lake, 3)
    assert prices(m3lake.open(lake.path)) == [1]


def test_a_file_system_that_keeps_whole_seconds_and_reuses_inodes_hides_nothing(empty_lake, monkeypatch):
    now, stamp = 1_700_000_000 * 10**9, durable._stamp
    monkeypatch.setattr(durable, "time", SimpleNamespace(time_ns=lambda: now + 10**8))
    monkeypatch.setattr(durable, "_stamp", lambda _: stamp(SimpleNamespace(st_ino=1, st_size=1, st_ctime_ns=now)))
    assert prices(add(empty_lake, 1)) == [1]
    add(made_anew(empty_lake.path), 2)
    with pytest.raises(LakeError, match="Open it again"):
        empty_lake.trades()


def test_the_check_before_a_query_takes_two_system_calls(lake, monkeypatch):
    # Or a file system that keeps whole seconds would have the new manifest read again.
    monkeypatch.setattr(durable, "time", SimpleNamespace(time_ns=lambda: 2**62))
    assert lake.version == 1
    calls = []
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "fstat", "access", "open", "listdir", "scandir"):
            real = getattr(os, name)
            patch.setattr(os, name, lambda *args, real=real, **more: calls.append(real.__name__) or real(*args, **more))
        patch.setattr(manifest, "unseal", None)
        assert lake.version == 1
    assert calls == ["stat", "access"]


@pytest.mark.parametrize("has_rows", [False, True])
@pytest.mark.parametrize("commits_since_backup", [[], [2]])
def test_an_outlived_live_writer_takes_no_row_and_harms_no_successor(lake, tmp_path, commits_since_backup, has_rows):
    sibling = m3lake.open(add(lake, *commits_since_backup).path)
    old = lake.live()
    if has_rows:
        old.append("trades", trades(price=3, seq=3))
    new = restored(lake.path)
    assert prices(new) == [1]
    with new.live() as successor:
        successor.append("trades", trades(price=4))
        for call in (lambda: old.append("trades", trades(price=5, seq=5)), lake.trades, sibling.trades, old.flush):
            with pytest.raises(LakeError, match="removed"):
                call()
        with pytest.raises(LakeError, match="removed") as refusal:
            old.close()
        assert "safe" not in str(refusal.value)
        assert prices(m3lake.open(shutil.copytree(lake.path, tmp_path / "killed"))) == [1, 4]
        successor.append("trades", trades(price=6))
    assert (new.trades().select("price", "seq").rows(), new.verify()) == ([(1, 0), (4, 1), (6, 2)], [])


@pytest.mark.parametrize("commits_since_backup", [[], [2]])
def test_rows_followed_from_a_log_go_when_another_log_takes_its_name(lake, tmp_path, commits_since_backup):
    def leave_a_log(*logged):
        twin = m3lake.open(shutil.copytree(lake.path, tmp_path / f"twin-{logged[0]}"))
        with twin.live() as live:
            for price in logged:
                live.append("trades", trades(price=price))
            shutil.copytree(twin.path / "_m3lake" / "live", lake.path / "_m3lake" / "live")

    add(lake, *commits_since_backup)
    leave_a_log(3)
    assert prices(lake) == [1, *commits_since_backup, 3]
    new = restored(lake.path)
    leave_a_log(4, 5)
    assert prices(new) == [1, 4, 5]
