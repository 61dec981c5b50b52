import threading

import polars as pl
import pytest

from m3lake.views.desk import blotter
from m3lake.views.desk.cells import text_columns
from m3lake.views.desk.session import Session
from m3lake.views.desk.source import Source
from tests.live.helpers import as_if_killed

TEN = 1_704_207_600 * 10**9


@pytest.mark.parametrize("symbols", [None, ["AAA"], []])
def test_stored_rows_come_in_reverse_tick_order(tiny_lake, symbols):
    expected = tiny_lake.trades(symbols).sort("time", "seq", descending=True).head(20)
    trades, quotes = blotter.Blotter(Source(tiny_lake)).rows({"rows": 20, "symbols": symbols}, lambda: False)["panels"]
    assert (trades["columns"], quotes["table"]) == (text_columns(expected.to_arrow(), tiny_lake.timezone), "quotes")


def test_a_live_writers_rows_come_by_arrival(empty_lake):
    with empty_lake.live() as live:
        live.append("orders", pl.DataFrame({"symbol": ["A", "B", "A"], "time": [TEN, TEN, TEN - 1], "id": [1, 2, 3]}))
        view = blotter.Blotter(Source(empty_lake))
        reply = view.rows({"rows": 20, "symbols": ["a", "NOPE"], "tables": ["orders", "later"]}, lambda: False)
    orders, later = reply["panels"]
    assert (orders["columns"][-1]["cells"], later["columns"], reply["unknown_symbols"]) == (["3", "1"], [], ["NOPE"])


def test_another_writers_unflushed_rows_come_by_arrival_and_then_the_stored_ones(empty_lake, tmp_path):
    empty_lake.append("orders", {"symbol": "A", "time": [TEN + 9, TEN + 8], "id": [1, 2]})
    with empty_lake.live() as live:
        live.append("orders", {"symbol": ["A", "B", "A"], "time": [TEN, TEN, TEN - 1], "id": [3, 4, 5]})
        follower = as_if_killed(empty_lake, tmp_path / "follower")
    view = blotter.Blotter(Source(follower))

    def shown(symbols):
        (panel,) = view.rows({"rows": 20, "symbols": symbols}, lambda: False)["panels"]
        return "".join(panel["columns"][-1]["cells"]), panel["total"]

    assert [shown(None), shown(["A"])] == [("54312", 5), ("5312", 2)]
    follower.live().close()
    assert shown(None) == ("12435", 5)


def test_a_refresh_shows_the_next_batch_of_each_table(empty_lake, monkeypatch):
    monkeypatch.setattr(blotter, "_NEXT_BATCH_SECONDS", 60)
    with empty_lake.live() as live:
        for table in ("orders", "executions"):
            live.append(table, {"symbol": "OLD", "time": TEN})
        due = iter(["orders", "orders", "executions"])
        monkeypatch.setattr(live, "wait", lambda *_: live.append(next(due), {"symbol": "NEW", "time": TEN}))
        reply = blotter.Blotter(Source(empty_lake)).rows({"rows": 1, "after": [0, 0]}, lambda: False)
    assert [panel["columns"][0]["cells"] for panel in reply["panels"]] == [["NEW"], ["NEW"]]


def test_requests_that_wait_give_way_to_the_newest(tiny_lake):
    replies, sending, read, done = [], threading.Event(), threading.Event(), threading.Event()

    def slow_send(reply, _picture):
        sending.set()
        read.wait()
        replies.append(reply["id"])
        if reply["id"] == 99:
            done.set()

    session = Session(Source(tiny_lake), 100, slow_send)
    for number in range(100):
        session.submit({"kind": "rows", "id": number, "rows": 1})
        sending.wait()
    read.set()
    assert done.wait(60) and replies == [0, 99]


def test_the_total_of_some_symbols_rises_by_their_rows_alone_however_those_come(empty_lake):
    view, rows = blotter.Blotter(Source(empty_lake)), {"symbol": ["A", "B", "B", "C"], "time": [TEN] * 4}

    def total():
        request = {"rows": 1, "tables": ["orders"], "symbols": ["a", "C"], "after": [-1, -1]}
        return view.rows(request, lambda: False)["panels"][0]["total"]

    empty_lake.append("orders", rows)
    totals = [total()]
    with empty_lake.live() as live:
        for flush in (False, False, True, False):
            live.append("orders", rows)
            if flush:
                live.flush()
            totals.append(total())
    empty_lake.append("orders", rows)
    totals.append(total())
    empty_lake.compact()
    assert [*totals, total()] == [0, 2, 4, 6, 8, 10, 10]
