import threading

import polars as pl
import pytest

from m3lake.views.desk import blotter
from m3lake.views.desk.pinned import PinnedLake
from m3lake.views.desk.session import Session
from m3lake.views.desk.source import Source

TEN = 1_704_207_600 * 10**9


@pytest.mark.parametrize("few_rows", [5_000, 25])
@pytest.mark.parametrize(("symbols", "count"), [(None, 20), (["AAA"], 20), (["AAA"], 10**6), ([], 20)])
def test_the_last_stored_ticks(tiny_lake, symbols, count, few_rows, monkeypatch):
    monkeypatch.setattr(blotter, "_FEW_ROWS", few_rows)
    expected = tiny_lake.trades(symbols).sort("time", "seq", descending=True).head(count)
    assert blotter.last_ticks(PinnedLake(tiny_lake), "trades", symbols, count).equals(expected)


def test_a_live_writers_rows_come_by_arrival(empty_lake):
    with empty_lake.live() as live:
        live.append("orders", pl.DataFrame({"symbol": ["A", "B", "A"], "time": [TEN, TEN, TEN - 1], "id": [1, 2, 3]}))
        view = blotter.Blotter(Source(empty_lake))
        reply = view.rows({"rows": 20, "symbols": ["a", "NOPE"], "tables": ["orders", "later"]}, lambda: False)
    orders, later = reply["panels"]
    assert (orders["columns"][-1]["cells"], later["columns"], reply["unknown_symbols"]) == (["3", "1"], [], ["NOPE"])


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
