"""The ad hoc queries on ClickHouse, through chDB, from its own tables.

`seq` alone orders the rows, by symbol and then by tick. An absent bid is -inf and an absent ask is inf.
"""

from functools import partial

from m3lake.core.durations import MINUTE
from tests.benchmarks.peers.arguments import AdhocArguments
from tests.benchmarks.peers.clickhouse import ClickHouse, in_range, text, texts

_NANOSECONDS = "toUnixTimestamp64Nano(time)"
_BID, _ASK = "nullIf(bid, -inf)", "nullIf(ask, inf)"
_BAR = """
    argMin(price, seq) AS open, max(price) AS high, min(price) AS low, argMax(price, seq) AS close, sum(size) AS volume
    FROM trades WHERE {where} AND sets_price
"""
_SPREAD = "count() AS quotes, avgOrNullIf(ask - bid, isFinite(ask - bid)) AS spread FROM quotes WHERE {where}"
_VWAP = "sum(price * size) / sum(size) AS vwap FROM trades WHERE {where}"
# Quicker than a hash table for the whole market, though not for a basket.
_SYMBOL_BY_SYMBOL = "GROUP BY symbol ORDER BY symbol SETTINGS optimize_aggregation_in_order = 1"
_SO_FAR = "ORDER BY seq ROWS UNBOUNDED PRECEDING"
# Of the tied rows, its hash ASOF join takes the last one read. A trade without a match gets a time of 0.
_WITH_QUOTES = """
    (SELECT symbol, time, seq, price FROM trades WHERE {where}) AS t
    ASOF LEFT JOIN (SELECT symbol, time, bid, ask FROM quotes WHERE {where}) AS q
    ON t.symbol = q.symbol AND t.time >= q.time
"""
_MATCHED = "toUnixTimestamp64Nano(q.time) != 0"


def _in_tick_order(column):
    return f"arraySort((value, place) -> place, groupArray({column}), groupArray(seq))"


_QUERIES = {
    "five_minutes": f"""
        SELECT time, exchange, {_BID} AS bid, bid_size, {_ASK} AS ask, ask_size
        FROM quotes WHERE {{where}} ORDER BY seq
    """,
    "busy_hour": "SELECT time, price, size, condition FROM trades WHERE {where} ORDER BY seq",
    "last_quotes": """
        SELECT symbol, argMax(q.bid, seq) AS bid, argMax(q.ask, seq) AS ask
        FROM quotes AS q WHERE {where} AND isFinite(q.ask - q.bid) GROUP BY symbol ORDER BY symbol
    """,
    "one_exchange": f"""
        SELECT time, {_BID} AS bid, {_ASK} AS ask FROM quotes WHERE {{where}} AND exchange = {{exchange}} ORDER BY seq
    """,
    "large_trades": "SELECT symbol, time, price, size FROM trades WHERE {where} AND size >= 2000 ORDER BY seq",
    "mid_and_imbalance": f"""
        SELECT time, ({_BID} + {_ASK}) / 2 AS mid, (bid_size - ask_size) / (bid_size + ask_size) AS imbalance
        FROM quotes WHERE {{where}} AND bid_size + ask_size > 0 ORDER BY seq
    """,
    "moving_average": """
        SELECT time, avg(price) OVER (ORDER BY seq ROWS 99 PRECEDING) AS mean FROM trades WHERE {where} ORDER BY seq
    """,
    # A RANGE frame takes no offset above 32 bits, which five minutes of nanoseconds are.
    "trailing_volume": """
        WITH totals AS (
            SELECT symbol, time, seq, sum(size) OVER (PARTITION BY symbol ORDER BY time) AS total
            FROM trades WHERE {where}
        )
        SELECT symbol, time, now.total - earlier.total AS volume
        FROM (SELECT *, time - INTERVAL 5 MINUTE AS opening FROM totals) AS now
        ASOF LEFT JOIN totals AS earlier ON now.symbol = earlier.symbol AND now.opening > earlier.time
        ORDER BY seq
    """,
    "cumulative_volume": f"""
        SELECT symbol, time, sum(size) OVER (PARTITION BY symbol {_SO_FAR}) AS volume
        FROM trades WHERE {{where}} ORDER BY seq
    """,
    "drawdown": f"""
        SELECT max(fall) AS drawdown
        FROM (SELECT 1 - price / max(price) OVER ({_SO_FAR}) AS fall FROM trades WHERE {{where}})
    """,
    "price_runs": """
        SELECT run[1].2 AS time, run[1].3 AS price, length(run) AS trades, arraySum(run.4) AS volume
        FROM (
            SELECT arraySort(tick -> tick.1, groupArray((seq, time, price, size))) AS ticks FROM trades WHERE {where}
        )
        ARRAY JOIN arraySplit((tick, change) -> change != 0, ticks, arrayDifference(ticks.3)) AS run
    """,
    "longest_run": f"""
        SELECT symbol, arrayMax(arrayMap(run -> length(run), arraySplit(
            (price, change) -> change != 0, prices, arrayDifference(prices)
        ))) AS trades
        FROM (SELECT symbol, {_in_tick_order("price")} AS prices FROM trades WHERE {{where}} GROUP BY symbol)
        ORDER BY symbol
    """,
    "widest_quotes": """
        SELECT * FROM (
            SELECT symbol, time, lake_seq AS seq, bid, ask FROM quotes
            WHERE {where} AND isFinite(ask - bid) ORDER BY ask - bid DESC LIMIT 1 WITH TIES
        )
        ORDER BY time, seq
    """,
    "highest_trades": """
        SELECT symbol, time, lake_seq AS seq, price FROM trades WHERE {where}
        QUALIFY price = max(price) OVER (PARTITION BY symbol) ORDER BY symbol, time, seq
    """,
    "trades_with_quotes": f"""
        SELECT t.time AS time, price, if({_MATCHED}, {_BID}, NULL) AS bid, if({_MATCHED}, {_ASK}, NULL) AS ask
        FROM {_WITH_QUOTES} ORDER BY seq SETTINGS join_algorithm = 'hash'
    """,
    "effective_spread": f"""
        SELECT symbol, avgOrNullIf(2 * abs(price - (bid + ask) / 2), {_MATCHED} AND isFinite(ask - bid)) AS spread
        FROM {_WITH_QUOTES} GROUP BY symbol ORDER BY symbol SETTINGS join_algorithm = 'hash'
    """,
    "daily_spread": f"SELECT date, {_SPREAD} GROUP BY date ORDER BY date",
    "basket_spread": f"SELECT symbol, {_SPREAD} GROUP BY symbol ORDER BY symbol",
    "market_spread": f"SELECT symbol, {_SPREAD} {_SYMBOL_BY_SYMBOL}",
    "minute_bars": f"""
        SELECT symbol, intDiv({_NANOSECONDS}, {MINUTE}) * {MINUTE} AS minute, {_BAR}
        GROUP BY symbol, minute ORDER BY symbol, minute
    """,
    "daily_bars": f"SELECT date, {_BAR} GROUP BY date ORDER BY date",
    "market_bars": f"SELECT symbol, {_BAR} {_SYMBOL_BY_SYMBOL}",
    "exchange_buckets": f"""
        SELECT exchange, intDiv({_NANOSECONDS}, {10 * MINUTE}) AS bucket, count() AS quotes,
            avg(bid_size + ask_size) AS depth
        FROM quotes WHERE {{where}} GROUP BY exchange, bucket ORDER BY exchange, bucket
    """,
    "exchange_volume": """
        SELECT symbol, exchange, sum(size) AS size FROM trades WHERE {where}
        GROUP BY symbol, exchange ORDER BY symbol, exchange
    """,
    "feed_delay": f"""
        WITH {_NANOSECONDS} - participant_time AS delay
        SELECT exchange, avg(delay) AS mean, max(delay) AS most
        FROM quotes WHERE {{where}} GROUP BY exchange ORDER BY exchange
    """,
    "daily_vwap": f"SELECT symbol, date, {_VWAP} GROUP BY symbol, date ORDER BY symbol, date",
    "market_vwap": f"SELECT symbol, {_VWAP} {_SYMBOL_BY_SYMBOL}",
    "weighted_deviation": """
        SELECT symbol, vwap,
            sqrt(arraySum((price, size) -> size * (price - vwap) * (price - vwap), prices, sizes) / volume) AS deviation
        FROM (
            SELECT symbol, sum(size) AS volume, sum(price * size) / volume AS vwap,
                groupArray(price) AS prices, groupArray(size) AS sizes
            FROM trades WHERE {where} GROUP BY symbol
        )
        ORDER BY symbol
    """,
    "time_weighted_spread": f"""
        SELECT date, sum(width * stood) / sum(stood) AS spread
        FROM (
            SELECT date, ask - bid AS width, leadInFrame({_NANOSECONDS}) OVER (
                PARTITION BY date ORDER BY seq ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING
            ) - {_NANOSECONDS} AS stood
            FROM quotes WHERE {{where}}
        )
        WHERE stood > 0 AND isFinite(width) GROUP BY date ORDER BY date
    """,
    "realised_volatility": f"""
        SELECT date, sqrt(arraySum(
            (later, earlier) -> (later / earlier - 1) * (later / earlier - 1),
            arrayPopFront(prices), arrayPopBack(prices)
        )) AS volatility
        FROM (
            SELECT date, {_in_tick_order("price")} AS prices FROM trades WHERE {{where}} AND sets_price GROUP BY date
        )
        ORDER BY date
    """,
    # `median` samples, and `medianExact` does not take the mean of the middle two.
    "median_spread": """
        SELECT symbol, quantileExactInclusiveOrNullIf(0.5)(ask - bid, isFinite(ask - bid)) AS spread
        FROM quotes WHERE {where} GROUP BY symbol ORDER BY symbol
    """,
    "median_size": """
        SELECT symbol, quantileExactInclusive(0.5)(size) AS size
        FROM trades WHERE {where} GROUP BY symbol ORDER BY symbol
    """,
    "price_pivot": f"""
        SELECT bucket * {5 * MINUTE} AS time, {{latest_closes}}
        FROM (
            SELECT bucket, mapFromArrays(groupArray(symbol), groupArray(close)) AS closes
            FROM (
                SELECT symbol, intDiv({_NANOSECONDS}, {5 * MINUTE}) AS bucket, argMax(price, seq) AS close
                FROM trades WHERE {{where}} GROUP BY symbol, bucket
            )
            GROUP BY bucket
        )
        WINDOW so_far AS (ORDER BY bucket ROWS UNBOUNDED PRECEDING) ORDER BY bucket
    """,
    "exchange_pivot": """
        SELECT time, lake_seq AS seq, {latest_bids} FROM quotes WHERE {where}
        WINDOW so_far AS (ORDER BY quotes.seq ROWS UNBOUNDED PRECEDING) ORDER BY quotes.seq
    """,
}


class ClickHouseAdhoc:
    def __init__(self, lake, folder):
        self._lake, self._store = lake, ClickHouse(lake, folder)
        # It would remember which granules a query matched, which is part of a cached result.
        self._store.configure("use_query_condition_cache = 0")

    def close(self):
        self._store.close()

    def warmed_up(self, selection, query):
        """A call that answers the query, and has been made once."""
        asked = AdhocArguments.of(self._lake, selection, query)
        conditions = [f"symbol IN {texts(asked.symbols)}"] if asked.symbols else []
        if query.span == "1 date" and not asked.symbols:
            # The times still skip granules, and the rows are tested on a column a quarter as wide.
            conditions.append(f"indexHint({in_range(*asked.span)}) AND date = '{selection.date}'")
        elif asked.span:
            conditions.append(in_range(*asked.span))
        sql = _QUERIES[query.name].format(
            where=" AND ".join(conditions) or "true",
            exchange=text(selection.exchange),
            latest_closes=", ".join(
                f'anyLastOrNullIf(closes[{text(name)}], mapContains(closes, {text(name)})) OVER so_far AS "{name}"'
                for name in asked.symbols or ()
            ),
            latest_bids=", ".join(
                f'anyLastOrNullIf(bid, exchange = {text(name)} AND isFinite(bid)) OVER so_far AS "{name}"'
                for name in self._lake.exchanges()
            ),
        )
        self._store.query(sql)
        return partial(self._store.query, sql)
