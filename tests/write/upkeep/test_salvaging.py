"""A lake that has lost its newest manifests does not open, and each piece of advice leads to all its rows."""

import ast
import datetime as dt
import itertools
import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

import m3lake
from m3lake import LakeError
from m3lake.catalog import abandoned
from m3lake.store import durable
from m3lake.write import transaction
from tests.cli.test_commands import m3
from tests.frames import trades
from tests.write.disk import contents


@pytest.fixture
def lake(tmp_path):
    """Version n holds the prices 1 to n."""
    lake = m3lake.create(tmp_path / "it's a lake")
    for price in (1, 2, 3):
        lake.append("trades", trades(price=price, exchange="A/B"))
    return lake


def prices(lake):
    return lake.trades()["price"].to_list()


def manifest_of(lake, version):
    return lake.path / "_m3lake" / "commits" / f"{version:012}.json"


def refusal(path):
    with pytest.raises(LakeError, match="lost") as caught:
        m3lake.open(path)
    return str(caught.value)


def append_again(lake, kept):
    """As the manual has it."""
    for table, _, exchange, path in kept.iter_rows():
        lake.append(table, pl.read_parquet(path, glob=False).with_columns(exchange=pl.lit(exchange)))
        Path(path).unlink()


def test_nothing_reads_past_the_loss_or_writes_until_the_manifest_is_restored(lake, tmp_path):
    behind = m3lake.open(lake.path)
    lake.append("trades", trades(price=4))
    backup = manifest_of(lake, 4).rename(tmp_path / "backup")
    advice = refusal(lake.path)
    assert lake.verify() == [advice] and advice in m3("verify", lake.path, status=1).stderr
    before = contents(lake.path)
    for call in (
        lake.trades,
        lambda: m3lake.open(lake.path, version=4),
        lambda: lake.append("trades", trades()),
        lambda: behind.append("trades", trades()),
        lambda: behind.vacuum(keep="0s"),
    ):
        with pytest.raises(LakeError, match=re.escape(advice)):
            call()
    assert contents(lake.path) == before and prices(m3lake.open(lake.path, version=3)) == [1, 2, 3]
    shutil.copy(backup, re.match(r"The manifest (.*) is lost. Restore it from a backup", advice)[1])
    assert (prices(m3lake.open(lake.path)), prices(lake), lake.verify()) == ([1, 2, 3, 4], [1, 2, 3, 4], [])


@pytest.mark.parametrize("way", ["function", "command"])
@pytest.mark.parametrize("lost", [[3], [2, 3], [1, 2, 3]])
def test_the_advice_to_go_on_loses_no_row_and_reuses_no_number(lake, lost, way):
    rows = lake.trades()
    for version in lost:
        manifest_of(lake, version).unlink()
    advice = refusal(lake.path)
    assert f"go on from version {lost[0] - 1} " in advice
    if way == "function":
        m3lake.salvage(ast.literal_eval(re.search(r"m3lake\.salvage\((.*)\) or", advice)[1]))
    else:
        printed = m3(*shlex.split(re.search(r"`m3lake (.*)`", advice)[1])).stdout
        assert printed.count(".parquet\n") == len(lost) and "opens at version 4" in printed
    with pytest.raises(LakeError, match="Open it again"):
        lake.trades()
    lake = m3lake.open(lake.path)
    lake.vacuum(keep="0s")
    assert (prices(lake), lake.verify()) == (list(range(1, lost[0])), [])
    assert lake.versions()["version"].to_list() == [*range(lost[0]), 4]
    assert set((lake.path / "trades").rglob("*.parquet")) == set(lake.files("trades"))
    with pytest.raises(LakeError, match="Version 3 was lost"):
        m3lake.open(lake.path, version=3)
    kept = m3lake.salvage(lake.path)
    assert kept.drop("path").rows() == [("trades", dt.date(2011, 1, 3), "A/B")] * len(lost) and lake.version == 4
    append_again(lake, kept)
    assert lake.trades().equals(rows) and lake.verify() == [] and m3lake.salvage(lake.path).is_empty()


def test_a_sound_lake_is_left_as_it_is_and_no_lake_is_not_made(lake, tmp_path):
    lake.compact()
    before = contents(lake.path)
    assert m3lake.salvage(lake.path).is_empty() and contents(lake.path) == before
    with pytest.raises(LakeError, match="no lake at"):
        m3lake.salvage(tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()


@pytest.mark.parametrize("lost", [[2], [1, 3], [0, 1, 2, 3]])
def test_a_gap_before_the_end_is_refused_with_nothing_changed(lake, lost):
    for version in lost:
        manifest_of(lake, version).unlink()
    before = contents(lake.path)
    with pytest.raises(LakeError, match=manifest_of(lake, lost[0]).name):
        m3lake.salvage(lake.path)
    assert contents(lake.path) == before


def test_a_file_that_no_version_lists_is_kept_by_following_the_advice_of_verify(lake):
    # With the mark gone too, nothing shows the loss, and the number is used again.
    manifest_of(lake, 3).unlink()
    (lake.path / "_m3lake" / "newest-000000000003").unlink()
    lake = m3lake.open(lake.path)
    lake.append("trades", trades(price=4, seq=9))
    (problem,) = lake.verify()
    assert "do not delete it. Run salvage" in problem
    append_again(lake, m3lake.salvage(lake.path))
    assert (prices(lake), lake.verify()) == ([1, 2, 3, 4], [])


def test_a_checkpoint_shows_the_loss_too(lake, monkeypatch):
    monkeypatch.setattr(transaction, "CHECKPOINT_EVERY", 4)
    lake.append("trades", trades(price=4))
    manifest_of(lake, 4).unlink()
    (lake.path / "_m3lake" / "newest-000000000004").unlink()
    assert manifest_of(lake, 4).name in refusal(lake.path)
    kept, lake = m3lake.salvage(lake.path), m3lake.open(lake.path)
    append_again(lake, kept)
    assert (prices(lake), lake.verify()) == ([1, 2, 3, 4], [])


def test_the_files_of_a_writer_that_died_after_the_lost_commit_are_not_cleared(lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(abandoned, "remove", lambda *entries: None)
        lake.append("trades", trades(price=4))
    manifest_of(lake, 4).unlink()
    (path,) = m3lake.salvage(lake.path)["path"]
    assert pl.read_parquet(path)["price"].to_list() == [4]


def test_a_lost_attach_does_not_stand_in_the_way(tmp_path):
    lake = m3lake.create(tmp_path / "lake", volumes=tmp_path / "old")
    lake.append("trades", trades(price=1))
    lake.attach((tmp_path / "old").rename(tmp_path / "new"))
    lake.append("trades", trades(price=2))
    for version in (2, 3):
        manifest_of(lake, version).unlink()
    assert m3lake.salvage(lake.path).is_empty()
    lake = m3lake.open(lake.path)
    lake.attach(tmp_path / "new")
    assert "Run salvage" in lake.verify()[0]
    append_again(lake, m3lake.salvage(lake.path))
    assert (prices(lake), lake.verify()) == ([1, 2], [])


def test_a_lost_compaction_whose_sources_were_freed_is_salvaged_however_often_that_is_cut_short(lake, monkeypatch):
    rows, sync = lake.trades(), durable.sync
    lake.compact()
    lake.vacuum(keep="0s")
    manifest_of(lake, 4).unlink()
    for step in itertools.count():
        path, syncs = shutil.copytree(lake.path, lake.path.with_name(str(step))), itertools.count()

        def sync_or_stop(folder, syncs=syncs, step=step):
            if next(syncs) == step:
                raise KeyboardInterrupt
            sync(folder)

        with monkeypatch.context() as patch:
            patch.setattr(durable, "sync", sync_or_stop)
            try:
                finished = m3lake.salvage(path).height == 1
            except KeyboardInterrupt:
                finished = False
        kept, copy = m3lake.salvage(path), m3lake.open(path)
        assert (prices(copy), copy.verify()) == ([], [])
        append_again(copy, kept)
        assert copy.trades().equals(rows)
        if finished:
            break
    assert step > 5
