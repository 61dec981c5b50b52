"""A snapshot is made from the one before, and must equal one that is made from nothing."""

import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import m3lake
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.segments import FACTS, Segments
from m3lake.catalog.snapshot import TableFiles
from tests.frames import trades

DATES = ["2011-01-03", "2011-01-04", "2011-01-05"]


def described(snapshot):
    table = snapshot.table("trades")
    segments = table.segments
    names = [record.name for record in segments.records]
    assert segments.facts["slot"].tolist() == segments.maps.slots_for(names)
    return (
        segments.records.tolist(),
        segments.paths(),
        [segments.facts[name].tolist() for name in FACTS.names if name not in ("slot", "exchange")],
        [segments.exchange_names[number] for number in segments.exchanges],
        table.days.tolist(),
        table.schema,
        snapshot.all_symbols.names,
    )


def change(lake, draw):
    date, kind = draw.choice(DATES), draw.random()
    if kind < 0.65:
        times = [f"{draw.choice(DATES)} 10:00" for _ in range(3)]
        extra = {f"note{draw.randrange(3)}": 1} if kind < 0.1 else {}
        names = {"symbol": draw.choices("ABCDEFG", k=3), "exchange": draw.choices("NPTZ", k=3)}
        lake.append("trades", trades(time=times, **names, **extra))
    elif kind < 0.85:
        lake.delete("trades", date, date, symbols=draw.choice([None, *lake.symbols()]))
    elif kind < 0.97:
        lake.compact("trades", date, date)
    else:
        lake.rebalance([lake.path, lake.path.parent / "second"])


@pytest.mark.parametrize("seed", range(3))
def test_every_snapshot_equals_that_of_a_fresh_open(empty_lake, seed):
    draw, reader, kept = random.Random(seed), Catalog(empty_lake.path), []
    for _ in range(40):
        change(empty_lake, draw)
        # Some versions are skipped, some are built at once, and some only after later ones.
        if draw.random() < 0.7:
            kept.append(reader.snapshot())
            if draw.random() < 0.5:
                described(draw.choice(kept[-2:]))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(described, [snapshot for snapshot in kept for _ in range(2)]))
    fresh = [described(Catalog(empty_lake.path, snapshot.version).snapshot()) for snapshot in kept]
    assert found[::2] == found[1::2] == fresh


def test_a_commit_costs_its_own_files_and_frees_the_version_before(tiny_copy, monkeypatch):
    reader, built = Catalog(tiny_copy.path), []
    earlier = weakref.ref(reader.snapshot().table("trades").segments.records)
    symbols, build = reader.snapshot().all_symbols, Segments.of
    tiny_copy.append("trades", trades(symbol=symbols.names[0]))
    monkeypatch.setattr(Segments, "of", lambda *given: built.append(len(given[1])) or build(*given))
    assert len(reader.snapshot().table("trades").segments) == len(reader.files("trades"))
    gc.collect()
    assert (built, earlier()) == ([1], None)
    assert reader.snapshot().all_symbols is symbols


@pytest.mark.parametrize(("owner", "step"), [(Catalog, "_count"), (TableFiles, "after"), (Segments, "edited")])
def test_ctrl_c_after_any_step_leaves_the_next_snapshot_right(empty_lake, monkeypatch, owner, step):
    original = getattr(owner, step)

    def interrupted(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    reader = Catalog(empty_lake.path)
    for _ in range(2):
        empty_lake.append("trades", trades(symbol=["A", "B"]))
    described(reader.snapshot())
    empty_lake.delete("trades", None, None, symbols="A")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, interrupted)
        described(reader.snapshot())
    assert described(reader.snapshot()) == described(Catalog(empty_lake.path).snapshot())
    assert m3lake.open(empty_lake.path).version == reader.version


def test_a_query_sees_every_earlier_commit_though_another_thread_applies_the_first_meanwhile(empty_lake, monkeypatch):
    catalog = m3lake.open(empty_lake.path)._catalog
    for _ in range(2):
        empty_lake.append("trades", trades())
    look = catalog.manifests.look_from

    def overtaken(version):
        monkeypatch.undo()
        seen = look(version)
        catalog._apply(catalog.manifests.read(1))
        return seen

    monkeypatch.setattr(catalog.manifests, "look_from", overtaken)
    assert catalog.snapshot().version == 2
