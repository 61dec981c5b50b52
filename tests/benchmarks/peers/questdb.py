"""The six read operations on QuestDB."""

import numpy as np
import polars as pl

from m3lake.analytics.theoretical_pnl_walks import TOLERANCE
from m3lake.core.durations import MINUTE
from tests.benchmarks.peers.arguments import Calendar, minutes_of, with_every_minute
from tests.benchmarks.peers.questdb_server import Server
from tests.benchmarks.peers.results import SNAPSHOT_COLUMNS, stats_side_by_side

_SET_PRICE, _SET_SEQ = "CASE WHEN sets_price THEN price END", "CASE WHEN sets_price THEN seq END"
# `last_not_null` can give a wrong close when a group is shared between threads.
PRICES = f"""
    arg_min(price, {_SET_SEQ}) AS open, max({_SET_PRICE}) AS high,
    min({_SET_PRICE}) AS low, arg_max(price, {_SET_SEQ}) AS close
"""


class QuestDB:
    def __init__(self, lake, folder):
        self._calendar, self._server = Calendar(lake), Server(folder)

    def close(self):
        self._server.close()

    def high_bid(self, symbols, start, end):
        span = self._calendar.span(start, end)
        return self._server.few_rows(f"""
            SELECT * FROM (
                SELECT symbol, max(bid) AS high_bid FROM quotes
                WHERE {by_index(symbols)} {f"AND {in_range(*span)}" if span else ""}
            )
            WHERE high_bid IS NOT NULL ORDER BY symbol
        """)

    def vwab(self, symbols, dates, start, end):
        means = " UNION ALL ".join(
            f"""
            SELECT symbol, {day} AS "date", vwap(bid, bid_size) AS vwab
            FROM quotes WHERE {by_index(symbols)} AND {in_range(first, stop)}
            """
            for day, first, stop, _ in self._calendar.windows(dates, start, end)
        )
        return self._server.few_rows(f'SELECT * FROM ({means}) WHERE vwab IS NOT NULL ORDER BY symbol, "date"')

    def snapshot(self, symbols, at):
        stop = self._calendar.clock.last_instant(at, "at") + 1
        snapshot = pl.DataFrame({"symbol": sorted(symbols)})
        for table, prefix in (("quotes", "quote"), ("trades", "trade")):
            latest = self._server.few_rows(f"""
                SELECT symbol, time::LONG AS {prefix}_time, exchange AS {prefix}_exchange,
                    {", ".join(SNAPSHOT_COLUMNS[table])}
                FROM {table} WHERE {by_index(symbols)} AND time < {_instant(stop)} LATEST ON time PARTITION BY symbol
            """)
            snapshot = snapshot.join(latest, on="symbol", how="left", maintain_order="left")
        return snapshot

    def stats(self, symbols, start, end, every=None, exchanges=None):
        first, stop, length = self._calendar.intervals(start, end, every)
        filters = [in_range(first, stop)]
        filters += [] if exchanges is None else [f"exchange IN {texts(exchanges)}"]
        filters += [] if symbols is None else [by_scan(symbols)]
        keys = f'symbol, {first} + (time::LONG - {first}) / {length}L * {length}L AS "interval"'
        where = " AND ".join(filters)
        sides = ", ".join(
            f"""
            min({side}) AS {side}_min, max({side}) AS {side}_max, avg({side}) AS {side}_mean,
            stddev_pop({side}) AS {side}_std, sum({side}_size) / count({side}) AS {side}_size_mean
            """
            for side in ("bid", "ask")
        )
        quotes = self._server.many_rows(f"SELECT {keys}, count() AS quotes, {sides} FROM quotes WHERE {where}")
        trades = self._server.many_rows(f"""
            SELECT {keys}, count() AS trades, sum(size) AS volume, {PRICES}, vwap(price, size) AS vwap
            FROM trades WHERE {where}
        """)
        return stats_side_by_side(quotes, trades)

    def volume_curve(self, symbols, dates, start, end):
        """Each date's shares add up to 1, so a symbol's add up to the number of its dates."""
        daily = " UNION ALL ".join(
            f"""
            SELECT symbol, minute, volume / sum(volume) OVER (PARTITION BY symbol) AS share FROM (
                SELECT symbol, (time::LONG - {midnight}) / {MINUTE}L AS minute, sum(size) AS volume
                FROM trades WHERE {by_scan(symbols)} AND {in_range(first, stop)}
            )
            """
            for _, first, stop, midnight in self._calendar.windows(dates, start, end)
        )
        shares = self._server.many_rows(f"""
            SELECT symbol, minute, total / sum(total) OVER (PARTITION BY symbol) AS share
            FROM (SELECT symbol, minute, sum(share) AS total FROM ({daily}) WHERE share IS NOT NULL)
        """)
        return with_every_minute(shares, minutes_of(start, end))

    def theoretical_pnl(self, orders, multiples, days):
        walks = self._calendar.walks(orders, days)
        # One join is quicker than a subquery for each order.
        listed_orders = " UNION ALL ".join(
            f"""SELECT {order} AS id, {text(symbol)} AS symbol, {float(size) * (1 - TOLERANCE)!r} AS wanted,
                {first}L AS opens, {stop}L AS closes"""
            for order, symbol, size, first, stop in walks
        )
        *_, firsts, stops = zip(*walks, strict=True)
        walked = f"""
            SELECT id, wanted, traded, price, size, sum(size) OVER (PARTITION BY id ROWS UNBOUNDED PRECEDING) AS total
            FROM (
                SELECT orders.id id, orders.wanted wanted, ticks.traded traded, ticks.price price, ticks.size size
                FROM (
                    SELECT symbol, time::LONG AS traded, price, size FROM trades
                    WHERE {by_index(sorted(set(orders["symbol"])))} AND {in_range(min(firsts), max(stops))}
                ) ticks
                JOIN ({listed_orders}) orders ON ticks.symbol = orders.symbol
                WHERE traded >= opens AND traded < closes
            )
        """
        multiples = sorted(map(float, multiples))
        listed = " UNION ALL ".join(f"SELECT {multiple!r} AS multiple" for multiple in multiples)
        taken = self._server.few_rows(f"""
            SELECT id AS "order", multiple, min(CASE WHEN total >= wanted * multiple THEN traded END) AS end_time,
                sum(size) AS volume, vwap(price, size) AS vwap
            FROM (SELECT * FROM ({walked}) WHERE total - size < wanted * {multiples[-1]!r}) CROSS JOIN ({listed})
            WHERE total - size < wanted * multiple
        """)
        asked = orders.select("symbol", order=pl.int_range(pl.len()), placed=pl.col("time").dt.epoch("ns"))
        return (
            asked.join(pl.DataFrame({"multiple": multiples}), how="cross", maintain_order="left_right")
            .join(taken, on=["order", "multiple"], how="left", maintain_order="left")
            .with_columns(pl.col("volume").fill_null(0), elapsed=pl.col("end_time") - pl.col("placed"))
        )


def text(name):
    return "'" + name.replace("'", "''") + "'"


def texts(names):
    return f"({', '.join(map(text, names))})"


def by_index(symbols):
    return f"symbol IN {texts(symbols)}"


def by_scan(symbols):
    """No symbol is null. The OR keeps QuestDB from its index, which it reads on one thread, a row at a time."""
    return f"({by_index(symbols)} OR symbol IS NULL)"


def in_range(first, stop):
    return f"time >= {_instant(first)} AND time < {_instant(stop)}"


def _instant(nanoseconds):
    return f"'{np.datetime64(int(nanoseconds), 'ns')}Z'"
