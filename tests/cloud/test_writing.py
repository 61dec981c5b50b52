"""Every write and all upkeep do in a bucket what they do on a drive."""

import gzip
import shutil
import zipfile

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import m3lake
from m3lake import LakeError, Volume, bench, views
from m3lake.cli.main import main
from m3lake.store import buckets
from m3lake.write import transaction
from tests import test_manual
from tests.cloud import proxy as faults
from tests.cloud import servers
from tests.cloud.conftest import SMALL
from tests.frames import quotes, trades
from tests.runners.cluster.machines import Machines
from tests.write.disk import all_rows

DAY = "2011-01-03"
STEPS = [
    lambda lake: lake.append(
        "trades", trades(symbol=["A", "B", "A"], exchange=["N", "N", "_a/b é"], note=["x", None, "z"])
    ),
    lambda lake: lake.append("trades", trades(exchange="N", price=[11.0, 12.0], tags=[["a"], []])),
    lambda lake: lake.append("quotes", quotes(time=[f"{DAY} 10:00", "2011-01-04 10:00"])),
    lambda lake: lake.write_nbbo(DAY),
    lambda lake: lake.compact(),
    lambda lake: lake.add_columns("trades", volume=pl.col("size").cum_sum()),
    lambda lake: lake.drop_columns("trades", "note"),
    lambda lake: lake.replace("quotes", quotes(bid=9.0)),
    lambda lake: lake.delete("trades", DAY, DAY, symbols="B"),
    lambda lake: lake.set_actions({"symbol": "A", "date": "2011-01-04", "split": 2}),
]


def listed_files(lake):
    return {file for table in lake.tables() for file in lake.files(table) if isinstance(file, str)}


def assert_tidy(bucket, lake):
    assert lake.verify() == []
    assert bucket.parquet_files() == listed_files(lake)
    assert not [key for key in bucket.listed() if "/writers/" in key]


def test_each_write_and_each_old_version_is_as_on_a_drive(bucket, empty_lake, monkeypatch):
    monkeypatch.setattr(transaction, "CHECKPOINT_EVERY", 4)
    lake = m3lake.create(f"{bucket.url}/my lake")
    for step in STEPS:
        step(lake), step(empty_lake)
    assert lake.version == len(STEPS)
    for version in range(len(STEPS) + 1):
        assert all_rows(m3lake.open(lake.path, version=version)) == all_rows(
            m3lake.open(empty_lake.path, version=version)
        )
    assert all_rows(lake.adjusted()) == all_rows(empty_lake.adjusted()) != all_rows(lake)
    assert lake.vacuum(keep="0s") == empty_lake.vacuum(keep="0s")
    assert_tidy(bucket, lake)
    with pytest.raises(LakeError, match="Version 2 is gone"):
        m3lake.open(lake.path, version=2)
    assert not [
        key for key in bucket.listed() if any(own.encode() in bucket.read(key) for own in (servers.KEY, servers.SECRET))
    ]


def test_generate_fills_volumes_and_resumes_at_the_top_of_a_bucket(bucket, local):
    volumes = [f"{bucket.url}/a", f"{bucket.url}/b"]
    m3lake.generate(bucket.url, **SMALL | {"days": 1}, volumes=volumes)
    lake = m3lake.generate(bucket.url, **SMALL, volumes=volumes)
    assert_frame_equal(lake.quotes(), local.quotes())
    assert lake.info().volumes["path"].to_list() == volumes and lake.info().volumes["files"].min() > 0
    with pytest.raises(LakeError, match="already a lake"):
        m3lake.create(bucket.url)
    with pytest.raises(LakeError, match="belongs to another lake"):
        m3lake.create(f"{bucket.url}/other", volumes=volumes[0])
    assert_tidy(bucket, lake)


def test_a_large_file_is_uploaded_in_parts_and_a_lost_last_reply_is_no_failure(bucket, proxy, impatient, monkeypatch):
    monkeypatch.setattr(buckets, "_PART_BYTES", 5 << 20)
    ticks = trades(price=pl.int_range(800_000, eager=True) / 7)
    lake, fault = m3lake.create(f"{bucket.url}/lake"), [faults.BUSY_AFTER]
    proxy.fault = lambda own: fault.pop() if own.method == "POST" and "uploadId" in own.path and fault else None
    lake.append("trades", ticks)
    assert not fault and lake.trades()["price"].equals(ticks["price"])


def test_old_dates_move_to_a_cold_volume_and_back(bucket, local, tmp_path, engine):
    lake, cold = m3lake.open(shutil.copytree(local.path, tmp_path / "lake")), Volume(f"{bucket.url}/cold", tier="cold")
    lake.rebalance([lake.path, cold], hot_days=1)
    lake.vacuum(keep="0s")
    assert {file.split("/")[6] for file in listed_files(lake)} == {"date=2011-12-28", "date=2011-12-29"}
    assert_tidy(bucket, lake)
    lake = m3lake.open(lake.path.rename(tmp_path / "renamed"))
    assert_frame_equal(lake.high_bid(None, engine=engine), local.high_bid(None))
    assert all_rows(lake) == all_rows(local)
    lake.rebalance(lake.path)
    lake.vacuum(keep="0s")
    assert (all_rows(lake), bucket.parquet_files()) == (all_rows(local), set())


def test_hot_dates_and_live_rows_need_nothing_of_the_cold_bucket(bucket, proxy, empty_lake):
    empty_lake.append("trades", trades(time=[f"{DAY} 10:00", "2011-01-04 10:00"]))
    empty_lake.rebalance([empty_lake.path, Volume(f"{bucket.url}/cold", tier="cold")], hot_days=1)
    proxy.requests.clear()
    lake = m3lake.open(empty_lake.path)
    lake.append("trades", trades(time="2011-01-04 11:00"))
    with lake.live() as live:
        live.append("trades", trades(time="2011-01-04 12:00"))
        assert (len(lake.trades(None, "2011-01-04")), proxy.requests) == (3, [])
        assert len(lake.trades()) == 4


def test_a_failed_rebalance_leaves_nothing_in_the_bucket(bucket, empty_lake, monkeypatch):
    def fail(self, **options):
        raise LakeError("No.")

    empty_lake.append("trades", trades())
    monkeypatch.setattr(transaction.Transaction, "commit", fail)
    with pytest.raises(LakeError, match="No"):
        empty_lake.rebalance(f"{bucket.url}/new")
    assert bucket.listed() == []


def test_a_copy_takes_over_a_copy_of_its_volume_and_leaves_the_original_alone(bucket, tmp_path):
    original = m3lake.create(tmp_path / "lake", volumes=tmp_path / "drive")
    original.append("trades", trades())
    lake = m3lake.open(bucket.copy_in(tmp_path / "lake", "lake"))
    with pytest.raises(LakeError, match="may only read it"):
        lake.append("trades", trades())
    lake.attach(bucket.copy_in(tmp_path / "drive", "drive"))
    lake.append("trades", trades(price=2.0))
    assert (lake.trades()["price"].to_list(), len(original.trades()), original.verify()) == ([10, 2], 1, [])
    assert_tidy(bucket, lake)


def test_a_damaged_index_is_repaired(bucket):
    lake = m3lake.create(f"{bucket.url}/lake")
    lake.append("trades", trades())
    [url], [record] = lake.files("trades"), lake._catalog.files()
    content = bytearray(bucket.read(url))
    content[record.index_offset + 40] ^= 1
    bucket.write(url, content)
    assert ["damaged index" in problem for problem in lake.verify()] == [True]
    assert (lake.verify(repair=True), len(lake.trades())) == ([], 1)
    assert_tidy(bucket, lake)


def test_a_lost_manifest_is_noticed_and_its_files_are_salvaged(bucket):
    lake = m3lake.create(url := f"{bucket.url}/lake")
    lake.append("trades", trades(price=1.0))
    lake.append("trades", trades(price=2.0))
    bucket.delete("lake/_m3lake/commits/000000000002.json")
    for call in (lake.trades, lambda: m3lake.open(url)):
        with pytest.raises(LakeError, match=r"000000000002\.json is lost"):
            call()
    [path] = m3lake.salvage(url)["path"]
    assert pl.read_parquet(bucket.read(path))["price"].to_list() == [2]
    assert (m3lake.open(url).trades()["price"].to_list(), m3lake.open(url).verify()) == ([1], [])


def test_a_lake_that_was_made_anew_is_not_taken_for_the_old_one(bucket):
    old = m3lake.create(url := f"{bucket.url}/lake")
    old.append("trades", trades())
    for key in bucket.listed():
        bucket.delete(key)
    m3lake.create(url).append("trades", trades(price=2.0))
    with pytest.raises(LakeError, match="Open it again"):
        old.trades()


@pytest.mark.parametrize(
    "given", ["in", "in/", "in/**/*.*", ["in/exchange=N/a.csv", "in/b.csv.gz", "in/c*", "in/d.zip"]]
)
def test_files_are_imported_from_urls(bucket, empty_lake, tmp_path, given):
    (tmp_path / "in/exchange=N").mkdir(parents=True)
    trades(symbol="A").write_csv(tmp_path / "in/exchange=N/a.csv")
    (tmp_path / "in/b.csv.gz").write_bytes(gzip.compress(trades(symbol="B").write_csv().encode()))
    trades(symbol="C").write_parquet(tmp_path / "in/c.parquet")
    with zipfile.ZipFile(tmp_path / "in/d.zip", "w") as archive:
        archive.writestr("d.csv", trades(symbol="D").write_csv())
    bucket.copy_in(tmp_path / "in", "in")
    lake, urls = (
        m3lake.create(f"{bucket.url}/lake"),
        [f"{bucket.url}/{own}" for own in ([given] if isinstance(given, str) else given)],
    )
    for own in (lake, empty_lake):
        own.import_files(urls)
        assert own.trades().select("symbol", "exchange").rows() == [("A", "N"), *((name, "UNKNOWN") for name in "BCD")]
    assert lake.import_files(bucket.url).already_stored == {"trades": 4}
    with pytest.raises(LakeError, match=f"no file to import at {bucket.url}/out"):
        lake.import_files(f"{bucket.url}/out")


def test_what_needs_a_drive_is_refused(copied):
    with pytest.raises(LakeError, match="cannot hold the log of a live writer"):
        m3lake.open(copied).live()
    with pytest.raises(LakeError, match="measure drives"):
        bench.run(m3lake.open(copied))


def test_commands_take_urls(bucket, tmp_path):
    def run(*words):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        return result.exit_code, result.output

    url, ticks = f"{bucket.url}/lake", f"{bucket.url}/ticks.csv"
    bucket.write(ticks, b"not,ticks\n1,2\n")
    assert (run("import", url, ticks)[0], bucket.listed()) == (1, ["ticks.csv"])
    bucket.write(ticks, trades(price=12.75).write_csv().encode())
    assert run("import", url, ticks)[0] == run("rebalance", url, "--cold", f"{bucket.url}/cold")[0] == 0
    assert "12.75" in run("sql", url, "SELECT price FROM trades")[1]
    assert f"{bucket.url}/cold" in run("info", url)[1]
    assert [run(command, url)[0] for command in ("compact", "vacuum", "verify")] == [0, 0, 0]
    assert run("generate", f"{bucket.url}/made", "--profile", "tiny", "--days", "1")[0] == 0


def test_dask_workers_write_and_read_with_the_clients_options(bucket, local, endpoint, tmp_path, cache):
    options = {"endpoint": endpoint, "access_key_id": servers.KEY, "secret_access_key": servers.SECRET}
    with Machines(tmp_path, ["ant"]) as machines:
        lake = m3lake.generate(
            f"{bucket.url}/lake", **SMALL, cluster=machines.client, storage_options=options, cache=cache
        )
        assert_frame_equal(lake.quotes(), local.quotes())
        lake.write_nbbo("2011-12-30")
        assert_frame_equal(lake.read("nbbo"), local.read("nbbo"))
        assert_tidy(bucket, lake)


def test_the_manuals_page_runs(client, tmp_path, monkeypatch):
    client.create_bucket(Bucket="my-bucket")
    ticks = trades(symbol="AAPL", time="2024-01-02 10:00").write_csv().encode()
    client.put_object(Bucket="my-bucket", Key="incoming/day.csv.gz", Body=gzip.compress(ticks))
    monkeypatch.chdir(tmp_path)
    test_manual.run_page(test_manual.BUCKETS)
    assert len(m3lake.open("s3://my-bucket/ticks").trades()) == 1 and listed_files(m3lake.open("ticks"))


def test_an_empty_bucket_has_no_file_to_import(bucket, empty_lake):
    with pytest.raises(LakeError, match="no file to import"):
        empty_lake.import_files(bucket.url)


def test_a_view_of_a_lake_in_a_bucket_names_a_misspelt_table(copied):
    with pytest.raises(LakeError, match="Did you mean 'trades'"):
        views.newest_rows(m3lake.open(copied), "trade")
