import zlib
from dataclasses import replace

import pytest

from m3lake import LakeError
from m3lake.bench.descriptions import description
from m3lake.bench.suites import SPEC, WORKLOADS, WORKLOADS_VERSION, benchmark_named, chosen_benchmarks


def ids(*arguments, **options):
    return [benchmark.id for benchmark in chosen_benchmarks(*arguments, **options)]


def test_antuco_and_shasta_hold_the_seventeen():
    single = ["YRHIBID", "YRHIBID-2", "QTRHIBID", "MOHIBID", "WKHIBID", "VWAB-D", "NBBO", "WRITE"]
    expected = {f"1T.{name}" for name in single} | {"100T.VWAB-12D-NO"}
    expected |= {f"10T.{name}" for name in ("STATS-AGG", "MKTSNAP", "VOLCURV", "THEOPL")}
    expected |= {f"{clients}T.STATS-UI" for clients in (1, 10, 50, 100)}
    assert sorted(ids("antuco")) == sorted(ids("shasta")) == sorted(expected)


def test_kanaga_holds_its_own_and_two_baselines():
    expected = {"1T.OLDYRHIBID", "1T.YRHIBID", "10T.MKTSNAP"}
    expected |= {name for n in (2, 3, 4, 5) for name in (f"1T.{n}YRHIBID", f"10T.YR{n}-MKTSNAP")}
    expected |= {f"{clients}T.YR{n}VWAB-12D-HO" for clients in (1, 50, 100) for n in range(1, 6)}
    assert sorted(ids("kanaga")) == sorted(expected)


def test_a_change_to_a_workload_needs_a_new_version():
    workloads = [replace(workload, series=None) for workload in WORKLOADS.values()]
    assert (WORKLOADS_VERSION, zlib.crc32(repr(workloads).encode())) == (1, 1_153_569_018)


@pytest.mark.parametrize("suite", SPEC["suites"])
def test_no_two_rows_of_a_card_read_alike(suite):
    benchmarks = chosen_benchmarks(suite)
    lines = {
        (
            SPEC["groups"][one.workload.operation]["title"],
            description(one, one.workload.years[0], one.workload.years[-1]),
        )
        for one in benchmarks
    }
    assert len(lines) == len(benchmarks)


def test_a_description_has_the_clients_and_the_size_of_a_request():
    assert description(benchmark_named("1T.3YRHIBID"), 2020, 2022) == "1% of symbols over 2020 to 2022"
    assert description(benchmark_named("7T.VWAB-12D-NO"), 2011, 2011) == (
        "7 clients, sharing no symbol, each with 1% of symbols for 4 hours on 12 dates of 2011"
    )


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("10T.STATS-UI", ["10T.STATS-UI"]),
        ("stats-ui", ["1T.STATS-UI", "10T.STATS-UI", "50T.STATS-UI", "100T.STATS-UI"]),
        (["1T.WRITE", "??HIBID", "1T.WRITE"], ["1T.YRHIBID", "1T.MOHIBID", "1T.WKHIBID", "1T.WRITE"]),
        ("450T.MKTSNAP", ["450T.MKTSNAP"]),
    ],
)
def test_only_takes_ids_workloads_and_patterns(only, expected):
    assert ids("antuco", only) == expected


def test_clients_replace_the_counts_of_multi_client_benchmarks():
    chosen = ids("antuco", clients=[450, 2])
    assert [name for name in chosen if "MKTSNAP" in name] == ["2T.MKTSNAP", "450T.MKTSNAP"]
    assert [name for name in chosen if name.endswith(".YRHIBID")] == ["1T.YRHIBID"]


def test_clients_apply_to_every_named_read_but_to_no_write():
    assert ids("antuco", ["1T.VWAB-D", "1T.NBBO"], 7) == ["7T.VWAB-D", "1T.NBBO"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MKTSNAP", "not a benchmark"),
        ("451T.MKTSNAP", "1 to 450"),
        ("0T.MKTSNAP", "1 to 450"),
        ("2T.NBBO", "one client"),
    ],
)
def test_bad_ids_are_refused(name, message):
    with pytest.raises(LakeError, match=message):
        benchmark_named(name)
