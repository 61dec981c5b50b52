"""The joins and bars on QuestDB, from its own tables."""

import polars as pl

from m3lake.core.durations import MINUTE
from tests.benchmarks.join_work import SIDES, Contender, Day
from tests.benchmarks.peers.loaders import NBBO_COLUMNS, VALUE_COLUMNS
from tests.benchmarks.peers.questdb import PRICES, by_index, in_range
from tests.benchmarks.peers.questdb_server import Server
from tests.benchmarks.peers.stores import store_folders

_MATCH = f"events.seq AS id, ticks.time AS matched_time, {', '.join(SIDES)}"


class QuestDBJoins(Contender):
    """Its as-of joins take the trades from its own table, which is quicker than loading the frame."""

    def __init__(self, lake, store_parent):
        self._lake, self._store_parent, self._server, self._folder = lake, store_parent, None, None
        day = Day.last_of(lake)
        self._today = in_range(day.start, day.end)

    def prepare(self, work):
        tables = {"trades": VALUE_COLUMNS["trades"]} | NBBO_COLUMNS if work == "asof_nbbo" else VALUE_COLUMNS
        folder = store_folders(self._lake, self._store_parent, ["questdb"], tables)["questdb"]
        if folder != self._folder:
            self.close()
            self._server, self._folder = Server(folder), folder
        if work == "window_join":
            # Its threads share out the events by partition.
            self._server.execute("DROP TABLE IF EXISTS events")
            self._server.execute(f"""
                CREATE TABLE events (id LONG, symbol SYMBOL CAPACITY {2 * len(self._lake.symbols())}, time TIMESTAMP_NS)
                TIMESTAMP(time) PARTITION BY HOUR BYPASS WAL
            """)

    def close(self):
        if self._server:
            self._server.close()
        self._server = self._folder = None

    def asof_quotes(self, trades, symbols):
        chosen = f"WHERE {by_index(symbols)} AND {self._today}"
        return self._in_order(
            f"SELECT {_MATCH} FROM (trades {chosen}) events ASOF JOIN (quotes {chosen}) ticks ON (symbol)"
        )

    def asof_nbbo(self, trades):
        """Without the hint, it searches back from each trade through the rows of every symbol."""
        return self._in_order(f"""
            SELECT /*+ asof_dense(events ticks) */ {_MATCH}
            FROM (trades WHERE {self._today}) events ASOF JOIN (nbbo WHERE {self._today}) ticks ON (symbol)
        """)

    def window_join(self, events):
        """WINDOW JOIN is quick only between tables, so the events are loaded into one."""
        numbered = events.select(pl.int_range(pl.len()), "symbol", pl.col("time").dt.convert_time_zone("UTC"))
        numbered.write_parquet(self._server.imports / "events.parquet", compression="uncompressed")
        self._server.execute("TRUNCATE TABLE events KEEP SYMBOL MAPS")
        self._server.execute("INSERT INTO events SELECT * FROM read_parquet('events.parquet')")
        return self._in_order("""
            SELECT id, sum(ticks.size) AS volume, count(ticks.size) AS trades
            FROM events WINDOW JOIN trades ticks ON (events.symbol = ticks.symbol)
            RANGE BETWEEN 1 MINUTE PRECEDING AND 1 MINUTE FOLLOWING EXCLUDE PREVAILING
        """)

    def bars(self, symbols):
        bars = self._server.many_rows(f"""
            SELECT symbol, timestamp_floor('m', time)::LONG AS minute, {PRICES},
                sum(size) AS volume, vwap(price, size) AS vwap, count() AS trades
            FROM trades WHERE {by_index(symbols)} AND {self._today} ORDER BY symbol, minute
        """)
        return bars.rename({"minute": "time"}).with_columns(end_time=pl.col("time") + MINUTE)

    def _in_order(self, sql):
        return self._server.many_rows(sql).sort("id")
