import pytest
from polars.testing import assert_frame_equal

import m3lake
from m3lake.live import flushing, latest, writer
from tests.live.helpers import TEN, trade
from tests.reference.wall_clock import DAY


def newest(live, *arguments, **options):
    return [int(size) for size in live.latest("trades", *arguments, **options)["size"]]


def test_rows_come_by_arrival_however_late_and_through_flushes(lake, live):
    for number in range(30):
        live.append("trades", trade(number, time=TEN - number * DAY // 7, seq=-number, symbol="AB"[number % 2]))
        if number % 12 == 11:
            live.flush()
    for _ in ("open", "closed"):
        assert newest(live) == list(range(29, 9, -1))
        assert newest(live, 99) == list(range(29, -1, -1))
        assert newest(live, 5, symbols="A") == [28, 26, 24, 22, 20]
        assert newest(live, 2, symbols=["A", "B", "NEVER"]) == [29, 28]
        assert newest(live, 0) == newest(live, symbols="NEVER") == newest(live, symbols=[]) == []
        live.close()
    assert live.latest("trades").schema == lake.trades().schema


def test_the_files_supply_what_memory_lacks_and_repeat_nothing(live, monkeypatch):
    monkeypatch.setattr(latest, "TAIL_ROWS", 3)
    live.append("trades", trade(0, symbol="RARE", time=TEN - 400 * DAY))
    # These differ in nothing but their size and their arrival.
    live.append("trades", [trade(number, time=TEN, seq=0) for number in range(1, 8)])
    live.flush()
    live.append("trades", trade(8, time=TEN, seq=0))
    for count in (1, 4, 5, 9, 99):
        assert newest(live, count) == list(range(8, -1, -1))[:count]
    assert newest(live, symbols="RARE") == [0]


def test_a_new_writer_starts_from_the_stored_rows(tiny_copy):
    with tiny_copy.live() as live:
        expected = tiny_copy.trades("AAA").tail(500).reverse()
        assert_frame_equal(live.latest("trades", 500, symbols="AAA"), expected)
        assert live.latest("quotes", 1)["time"].item() == tiny_copy.scan("quotes").max().collect()["time"].item()


def test_another_write_outdates_the_rows_kept_in_memory(lake, live):
    live.append("trades", trade(0))
    lake.append("trades", trade(1))
    assert newest(live, 1) == [1]
    live.append("trades", trade(2))
    assert newest(live) == [2, 1, 0]


def test_rows_deleted_straight_after_their_flush_are_not_kept_in_memory(lake, live, monkeypatch):
    def store_and_delete(*arguments):
        flushing.store(*arguments)
        lake.delete("trades", "2011-01-03", "2011-01-03", symbols="A")
        meanwhile.extend(newest(live))

    meanwhile = []
    live.append("trades", [trade(0, symbol="B"), trade(1)])
    with monkeypatch.context() as patch:
        patch.setattr(writer, "store", store_and_delete)
        live.flush()
    assert meanwhile == newest(live) == [0]
    live.append("trades", [trade(3), trade(2)])
    live.flush()
    assert newest(live) == [2, 3, 0]


def test_an_unknown_table_is_empty_and_bad_arguments_are_refused(live):
    assert live.latest("orders").shape == (0, 4)
    for arguments, options in [(("trades", -1), {}), (("trades", 1.5), {}), ((None,), {}), (("t",), {"symbols": 1})]:
        with pytest.raises(m3lake.LakeError):
            live.latest(*arguments, **options)


def test_a_closed_writer_does_not_take_its_own_rows_for_the_newest(lake, live):
    live.append("trades", trade(0))
    live.close()
    with lake.live() as successor:
        successor.append("trades", trade(1))
    assert newest(live, 10**30) == [1, 0]
