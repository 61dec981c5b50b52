"""The ad hoc queries on QuestDB, from its own tables.

A symbol's rows come in tick order, so `first`, `last` and windows need no ORDER BY. `seq` alone orders the rows,
by symbol and then by tick. `day` is the lake's date.
"""

from functools import partial

from m3lake.bench.adhoc.ways import timed
from m3lake.core.durations import MINUTE
from tests.benchmarks.peers.arguments import AdhocArguments
from tests.benchmarks.peers.questdb import by_index, by_scan, in_range, text
from tests.benchmarks.peers.questdb_server import MANY_ROWS, Server

_TRIALS = 3
_BAR = """
    first(price) AS open, max(price) AS high, min(price) AS low, last(price) AS close, sum(size) AS volume
    FROM trades WHERE {where} AND sets_price
"""
_SPREAD = "count() AS quotes, avg(ask - bid) AS spread FROM quotes WHERE {where}"
_VWAP = "vwap(price, size) AS vwap FROM trades WHERE {where}"
_SO_FAR = "ROWS UNBOUNDED PRECEDING"
_IN_RUNS = f"""(
    SELECT symbol, time, price, size,
        sum(CASE WHEN price = previous THEN 0 ELSE 1 END) OVER (PARTITION BY symbol {_SO_FAR}) AS run
    FROM (
        SELECT symbol, time, price, size, lag(price) OVER (PARTITION BY symbol) AS previous FROM trades WHERE {{where}}
    )
)"""


def _median(value, table, name):
    """It has only an approximate median, so equal values are counted, and the middle two found by running counts."""
    return f"""
        SELECT symbol,
            (min(CASE WHEN 2 * so_far >= total THEN value END) + min(CASE WHEN 2 * so_far > total THEN value END)) / 2
            AS {name}
        FROM (
            SELECT symbol, value, sum(ticks) OVER (PARTITION BY symbol ORDER BY value {_SO_FAR}) AS so_far,
                sum(ticks) OVER (PARTITION BY symbol) AS total
            FROM (SELECT symbol, {value} AS value, count(({value})) AS ticks FROM {table} WHERE {{where}})
        )
        ORDER BY symbol
    """


_QUERIES = {
    "five_minutes": "SELECT time, exchange, bid, bid_size, ask, ask_size FROM quotes WHERE {where}",
    "busy_hour": "SELECT time, price, size, condition FROM trades WHERE {where}",
    # LATEST ON loses its symbols when it is fetched as Parquet, and can crash the server.
    "last_quotes": """
        SELECT symbol, last(bid) AS bid, last(ask) AS ask
        FROM quotes WHERE {where} AND bid IS NOT NULL AND ask IS NOT NULL ORDER BY symbol
    """,
    "one_exchange": "SELECT time, bid, ask FROM quotes WHERE {where} AND exchange = {exchange}",
    "large_trades": "SELECT symbol, time, price, size FROM trades WHERE {where} AND size >= 2000 ORDER BY seq",
    "mid_and_imbalance": """
        SELECT time, (bid + ask) / 2 AS mid, (bid_size - ask_size) / (bid_size + ask_size) AS imbalance
        FROM quotes WHERE {where} AND bid_size + ask_size > 0
    """,
    "moving_average": "SELECT time, avg(price) OVER (ROWS 99 PRECEDING) AS mean FROM trades WHERE {where}",
    # Its RANGE frame ends at the row, so trades of the same time take the volume at the last of them.
    "trailing_volume": """
        SELECT symbol, time, max(so_far) OVER (PARTITION BY symbol, time) AS volume FROM (
            SELECT symbol, time, seq,
                sum(size) OVER (PARTITION BY symbol ORDER BY time RANGE 5 MINUTES PRECEDING) AS so_far
            FROM trades WHERE {where}
        )
        ORDER BY seq
    """,
    "cumulative_volume": f"""
        SELECT symbol, time, sum(size) OVER (PARTITION BY symbol {_SO_FAR}) AS volume
        FROM trades WHERE {{where}} ORDER BY seq
    """,
    "drawdown": f"""
        SELECT max(1 - price / peak) AS drawdown
        FROM (SELECT price, max(price) OVER ({_SO_FAR}) AS peak FROM trades WHERE {{where}})
    """,
    "price_runs": f"""
        SELECT time, price, trades, volume FROM (
            SELECT run, first(time) AS time, first(price) AS price, count() AS trades, sum(size) AS volume
            FROM {_IN_RUNS} ORDER BY run
        )
    """,
    "longest_run": f"""
        SELECT symbol, max(length) AS trades FROM (SELECT symbol, run, count() AS length FROM {_IN_RUNS})
        ORDER BY symbol
    """,
    "widest_quotes": """
        SELECT symbol, time, lake_seq AS seq, bid, ask
        FROM (SELECT symbol, time, lake_seq, bid, ask, max(ask - bid) OVER () AS widest FROM quotes WHERE {where})
        WHERE ask - bid >= widest
    """,
    "highest_trades": """
        SELECT symbol, time, lake_seq AS seq, price FROM (
            SELECT symbol, time, lake_seq, price, max(price) OVER (PARTITION BY symbol) AS highest
            FROM trades WHERE {where}
        )
        WHERE price = highest ORDER BY symbol, time, seq
    """,
    "trades_with_quotes": """
        SELECT t.time, price, bid, ask FROM (trades WHERE {where}) t ASOF JOIN (quotes WHERE {where}) q
    """,
    "effective_spread": """
        SELECT t.symbol, avg(2 * abs(price - (bid + ask) / 2)) AS spread
        FROM (trades WHERE {where}) t ASOF JOIN (quotes WHERE {where}) q ON (symbol) ORDER BY 1
    """,
    "daily_spread": f'SELECT day AS "date", {_SPREAD} ORDER BY 1',
    "basket_spread": f"SELECT symbol, {_SPREAD} ORDER BY 1",
    "market_spread": f"SELECT symbol, {_SPREAD} ORDER BY 1",
    "minute_bars": f"SELECT symbol, timestamp_floor('m', time) AS minute, {_BAR} ORDER BY 1, 2",
    "daily_bars": f'SELECT day AS "date", {_BAR} ORDER BY 1',
    "market_bars": f"SELECT symbol, {_BAR} ORDER BY 1",
    "exchange_buckets": f"""
        SELECT exchange, time::LONG / {10 * MINUTE}L AS bucket, count() AS quotes, avg(bid_size + ask_size) AS depth
        FROM quotes WHERE {{where}} ORDER BY 1, 2
    """,
    "exchange_volume": "SELECT symbol, exchange, sum(size) AS size FROM trades WHERE {where} ORDER BY 1, 2",
    "feed_delay": """
        SELECT exchange, avg(time::LONG - participant_time) AS mean, max(time::LONG - participant_time) AS most
        FROM quotes WHERE {where} ORDER BY 1
    """,
    "daily_vwap": f'SELECT symbol, day AS "date", {_VWAP} ORDER BY 1, 2',
    "market_vwap": f"SELECT symbol, {_VWAP} ORDER BY 1",
    # Its deviation is that of a sample of `volume` shares.
    "weighted_deviation": """
        SELECT symbol, vwap, coalesce(sampled * sqrt((volume - 1) / volume), 0) AS deviation FROM (
            SELECT symbol, vwap(price, size) AS vwap, weighted_stddev_freq(price, size) AS sampled, sum(size) AS volume
            FROM trades WHERE {where}
        )
        ORDER BY symbol
    """,
    "time_weighted_spread": """
        SELECT day AS "date", weighted_avg(width, stood) AS spread FROM (
            SELECT day, lag(ask - bid) OVER (PARTITION BY day) AS width,
                time::LONG - lag(time::LONG) OVER (PARTITION BY day) AS stood
            FROM quotes WHERE {where}
        )
        WHERE stood > 0 AND width IS NOT NULL ORDER BY 1
    """,
    "realised_volatility": """
        SELECT day AS "date", sqrt(coalesce(sum((price / previous - 1) * (price / previous - 1)), 0)) AS volatility
        FROM (
            SELECT day, price, lag(price) OVER (PARTITION BY day) AS previous FROM trades WHERE {where} AND sets_price
        )
        ORDER BY 1
    """,
    "median_spread": _median("ask - bid", "quotes", "spread"),
    "median_size": _median("size", "trades", "size"),
    "price_pivot": """
        SELECT bucket AS time, {latest_closes} FROM (
            SELECT * FROM (SELECT timestamp_floor('5m', time) AS bucket, symbol, price FROM trades WHERE {where})
            PIVOT (last(price) FOR symbol IN ({symbols}) GROUP BY bucket) ORDER BY bucket
        )
    """,
    "exchange_pivot": "SELECT time, lake_seq AS seq, {latest_bids} FROM quotes WHERE {where}",
}


class QuestDBAdhoc:
    def __init__(self, lake, folder):
        self._lake, self._server = lake, Server(folder)

    def close(self):
        self._server.close()

    def warmed_up(self, selection, query):
        """A call that answers the query, and has been made before."""
        asked = AdhocArguments.of(self._lake, selection, query)
        sql = self._statement(selection, query, asked, by_index)
        fetch = self._server.few_rows if len(self._server.many_rows(sql)) < MANY_ROWS else self._server.many_rows
        if len(asked.symbols or ()) != 1:
            return partial(fetch, sql)
        # For one symbol a compiled scan can beat the index: over a short span, or if the symbol is very busy.
        calls = [partial(fetch, form) for form in (sql, self._statement(selection, query, asked, by_scan))]
        return min(calls, key=lambda call: min(timed(call)[0] for _ in range(_TRIALS)))

    def _statement(self, selection, query, asked, among):
        symbols = asked.symbols or ()
        conditions = [among(symbols)] if symbols else []
        conditions += [in_range(*asked.span)] if asked.span else []
        return _QUERIES[query.name].format(
            where=" AND ".join(conditions) or "true",
            exchange=text(selection.exchange),
            symbols=", ".join(map(text, symbols)),
            latest_closes=", ".join(_carried(f'"{name}"', name) for name in symbols),
            latest_bids=", ".join(
                _carried(f"CASE WHEN exchange = {text(name)} THEN bid END", name) for name in self._lake.exchanges()
            ),
        )


def _carried(value, name):
    return f'last_value({value}) IGNORE NULLS OVER ({_SO_FAR}) AS "{name}"'
