"""The facts of the drives, and the pre-test of their read rates."""

import errno
import os
import tempfile
from pathlib import Path

import pytest

import m3lake
from m3lake import bench
from m3lake.bench import drives, machine, pretest
from m3lake.bench.wording import drive_setup


def run(lake, **options):
    return bench.run(lake, "shasta", only="1T.WKHIBID", runs=1, checks=0, progress=False, **options)


def words_of(report):
    return " ".join(str(report).split())


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(pretest, "LEAST_BYTES", 1)


@pytest.mark.usefixtures("any_size")
def test_the_pretest_reads_cached_files_from_the_drive_and_changes_nothing(small_lake, tmp_path):
    if not drives.block_device(tmp_path) or machine.own_bytes_read() is None:
        pytest.skip("The temporary folder is not on a block device with counters.")

    def entries():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in tmp_path.rglob("*")}

    before, read_before = entries(), machine.own_bytes_read()
    report = run(small_lake, preload=0)
    stored = sum(path.stat().st_size for table in ("quotes", "trades") for path in small_lake.files(table))
    assert machine.own_bytes_read() - read_before > stored
    assert report.summary["bytes_read"].item() == 0
    assert entries() == before
    assert report.read_rates.select("volume", "pattern", "readers", "problem").rows() == [
        (str(tmp_path / volume), pattern, readers, None)
        for volume in ("one", "two")
        for pattern in ("random", "sequential")
        for readers in (1, 16)
    ]
    random = report.read_rates.filter(pattern="random")
    assert (random["mbps"] * 1e6 / random["reads_per_s"]).to_list() == pytest.approx([4_096] * 4)
    assert "reads readers MBPS reads a second" in words_of(report)


def test_random_blocks_lie_within_their_files_and_never_repeat():
    blocks = pretest._random_blocks({7: 3 * 4_096 + 5, 8: 100, 9: 2 * 4_096}, seed=0)
    assert sorted(blocks) == [(7, 0), (7, 4_096), (7, 8_192), (9, 0), (9, 4_096)]


@pytest.mark.usefixtures("any_size")
def test_a_lake_in_memory_gets_no_rate():
    if drives.facts_of_folder(Path("/dev/shm"))["file_system"] != "tmpfs":
        pytest.skip("There is no file system in memory.")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        report = run(m3lake.generate(folder, "tiny", symbols=20, days=1, quotes_per_day=5_000))
    assert report.read_rates["mbps"].to_list() == [None]
    assert "tmpfs, on no block device" in words_of(report)
    assert f"The read rates of {folder} were not measured" in words_of(report)


@pytest.mark.usefixtures("any_size")
def test_a_file_system_without_direct_reads_gets_no_rate(small_lake, monkeypatch):
    def refusing(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "preadv", refusing)
    monkeypatch.setattr(pretest, "own_bytes_read", lambda: 0)
    assert run(small_lake).read_rates["problem"].to_list() == ["its file system refuses direct reads"] * 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "were not measured: its files are too few or too small"),
        ({"pretest": False}, "no pre-test of the read rates."),
        ({"cache": "warm"}, "no pre-test of the read rates, because a warm run"),
    ],
)
def test_the_card_says_why_it_has_no_rates(small_lake, options, said):
    report = run(small_lake, **options)
    assert not report.read_rates["mbps"].count()
    assert said in words_of(report)


def test_an_array_is_followed_down_to_its_drives(tmp_path, monkeypatch):
    folder, system = tmp_path / "my ticks" / "lake", tmp_path / "sys"
    folder.mkdir(parents=True)
    escaped = str(folder.parent).replace(" ", r"\040")
    files = {
        "mounts": (
            "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"2 1 9:0 / {escaped} rw,noatime shared:1 - xfs /dev/md0 rw,logdev=/dev/sdz,sunit=1024\n"
            f"3 1 0:9 / {escaped}/lake2 rw - tmpfs tmpfs rw\n"
        ),
        "md0/queue/read_ahead_kb": "2048\n",
        "nvme0n1/nvme0n1p1/partition": "1\n",
        "nvme0n1/device/model": "Quick 9000   \n",
        "nvme0n1/size": "2000000000\n",
        "nvme0n1/queue/rotational": "0\n",
        "nvme0n1/queue/scheduler": "[none] mq-deadline\n",
        "sdb/queue/rotational": "1\n",
        "sdb/queue/scheduler": "none [bfq]\n",
    }
    for name, content in files.items():
        (system / name).parent.mkdir(parents=True, exist_ok=True)
        (system / name).write_text(content)
    (system / "md0/slaves").mkdir()
    for member in ("nvme0n1/nvme0n1p1", "sdb"):
        (system / "md0/slaves" / Path(member).name).symlink_to(system / member)
    number = folder.stat().st_dev
    (system / f"{os.major(number)}:{os.minor(number)}").symlink_to(system / "md0")
    monkeypatch.setattr(drives, "_MOUNTS", system / "mounts")
    monkeypatch.setattr(drives, "_DEVICES", system)
    assert drive_setup(drives.facts_of_folder(folder)) == (
        "xfs on md0, mounted with rw, noatime, sunit=1024; read-ahead 2,048 KiB; "
        "drive nvme0n1 (Quick 9000, 1.02 TB, solid state, scheduler none); "
        "drive sdb (marked as rotating, scheduler bfq)"
    )


def test_the_card_counts_the_numa_nodes(small_lake, tmp_path, monkeypatch):
    for name in ("node0", "node1", "power"):
        (tmp_path / "nodes" / name).mkdir(parents=True)
    monkeypatch.setattr(machine, "_NUMA_NODES", tmp_path / "nodes")
    assert "in 2 NUMA nodes" in words_of(run(small_lake))
