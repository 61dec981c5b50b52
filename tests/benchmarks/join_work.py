"""The four pieces of research work that are timed, on the lake's last date, and who can do them.

Every contender gets the same frame of events, and gives the columns that the work adds, in the events' order.
"""

import importlib
from typing import NamedTuple

import polars as pl

from m3lake.bench.requests import draw_requests
from m3lake.core.clock import Clock, day_number

SIDES = ["bid", "bid_size", "ask", "ask_size"]
WORK = ("asof_quotes", "asof_nbbo", "window_join", "bars")
# Each contender's package, and its class.
CONTENDERS = {
    "numba": ("numba", "join_work.LakeJoins"),
    "duckdb": ("duckdb", "peers.joins_duckdb.DuckDBJoins"),
    "polars": ("polars", "peers.joins_polars.PolarsJoins"),
    "clickhouse": ("chdb", "peers.joins_clickhouse.ClickHouseJoins"),
}
_WINDOW_EVENTS = 100_000


class Day(NamedTuple):
    date: object
    start: int
    end: int

    @classmethod
    def last_of(cls, lake):
        date, clock = lake.dates("trades")[-1], Clock(lake.timezone)
        return cls(date, clock.midnight(day_number(date)), clock.midnight(day_number(date) + 1))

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


class LakeJoins(Contender):
    def __init__(self, lake, store_parent):
        self._lake, self._day = lake, Day.last_of(lake)

    def asof_quotes(self, trades, symbols):
        # Longer than a session and shorter than a night, so that the others need read only the one date.
        return self._added(trades, self._lake.asof_join(trades, "quotes", columns=SIDES, tolerance="9h"))

    def asof_nbbo(self, trades):
        return self._added(trades, self._lake.asof_join(trades, "nbbo", columns=SIDES))

    def window_join(self, events):
        aggregates = {"volume": ("size", "sum"), "trades": ("size", "count")}
        return self._added(events, self._lake.window_join(events, "trades", "1m", "1m", aggregates))

    def bars(self, symbols):
        return self._lake.bars(symbols, self._day.date, self._day.date, every="1m")

    def _added(self, events, joined):
        return pl.DataFrame(joined.get_columns()[events.width :])
