"""The four pieces of research work that are timed, on the lake's last date, and who can do them.

Every contender gets the same frame of events, and gives the columns that the work adds, in the events' order.
"""

import importlib
from typing import NamedTuple

import polars as pl

from m3lake.bench.requests import Request, draw_requests
from m3lake.core.clock import Clock, day_number

SIDES = ["bid", "bid_size", "ask", "ask_size"]
WORK = ("asof_quotes", "asof_nbbo", "window_join", "bars")
# Each contender's package, and its class.
CONTENDERS = {
    "numba": ("numba", "join_work.LakeJoins"),
    "duckdb": ("duckdb", "peers.joins_duckdb.DuckDBJoins"),
    "polars": ("polars", "peers.joins_polars.PolarsJoins"),
    "clickhouse": ("chdb", "peers.joins_clickhouse.ClickHouseJoins"),
    "questdb": ("questdb", "peers.joins_questdb.QuestDBJoins"),
}
_WINDOW_EVENTS = 100_000


class Day(NamedTuple):
    date: object
    start: int
    end: int

    @classmethod
    def last_of(cls, lake):
        date, clock = lake.dates("trades")[-1], Clock(lake.timezone)
        return cls(date, clock.start_of(day_number(date)), clock.start_of(day_number(date) + 1))

    def files(self, lake, table):
        return [str(path) for path in lake.files(table) if f"date={self.date}" in path.parts]


def contender_named(name, lake, store_parent):
    module, _, class_name = CONTENDERS[name][1].rpartition(".")
    return getattr(importlib.import_module(f"tests.benchmarks.{module}"), class_name)(lake, store_parent)


def drawn_arguments(lake, work, count):
    """The arguments of some different requests. Work on the whole day has just one."""
    date = Day.last_of(lake).date

    def trades(symbols):
        return lake.trades(symbols, date, date, columns=["symbol", "time"])

    if work == "asof_nbbo":
        return [(trades(None),)]
    if work == "window_join":
        day = trades(None)
        return [(day.sample(min(_WINDOW_EVENTS, len(day)), seed=run).sort("time"),) for run in range(count)]
    baskets = [sorted(draw_requests(lake, "1T.VWAB-D", run=run)[0].arguments["symbols"]) for run in range(count)]
    return [(basket,) if work == "bars" else (trades(basket), basket) for basket in baskets]


class Contender:
    def prepare(self, work):
        """What need not be done for each request."""

    def close(self):
        pass


def join_request(work, date, asked):
    """The lake's call for a piece of work. `asked` is the events, or for bars the symbols."""
    if work == "bars":
        return Request("bars", {"symbols": asked, "start": date, "end": date, "every": "1m"})
    if work == "window_join":
        window = {"before": "1m", "after": "1m", "aggregates": {"volume": ("size", "sum"), "trades": ("size", "count")}}
        return Request("window_join", {"events": asked, "table": "trades", **window})
    # The tolerance is longer than a session and shorter than a night, so that the others need read only the one date.
    table = {"table": "quotes", "tolerance": "9h"} if work == "asof_quotes" else {"table": "nbbo"}
    return Request("asof_join", {"events": asked, "columns": SIDES, **table})


class LakeJoins(Contender):
    def __init__(self, lake, store_parent):
        self._lake, self._day = lake, Day.last_of(lake)

    def asof_quotes(self, trades, symbols):
        return self._added("asof_quotes", trades)

    def asof_nbbo(self, trades):
        return self._added("asof_nbbo", trades)

    def window_join(self, events):
        return self._added("window_join", events)

    def bars(self, symbols):
        return self._answer("bars", symbols)

    def _added(self, work, events):
        return pl.DataFrame(self._answer(work, events).get_columns()[events.width :])

    def _answer(self, work, asked):
        request = join_request(work, self._day.date, asked)
        return getattr(self._lake, request.operation)(**request.arguments)
