"""The six read operations on ClickHouse, through chDB."""

import io

import polars as pl
from chdb.session import Session

from m3lake.analytics.theoretical_pnl_walks import TOLERANCE
from m3lake.core.durations import DAY, MINUTE
from tests.benchmarks.peers.arguments import Calendar, minutes_of
from tests.benchmarks.peers.results import latest_ticks, stats_side_by_side


class ClickHouse:
    def __init__(self, lake, folder):
        self._calendar = Calendar(lake)
        self._session = Session(str(folder))
        self._session.query("USE ticks")
        # Warm files need no pool of readers, and a result that stays in the process needs no compression.
        self.configure("local_filesystem_read_method = 'pread', output_format_arrow_compression_method = 'none'")

    def configure(self, settings):
        self._session.query(f"SET {settings}")

    def close(self):
        self._session.close()

    def high_bid(self, symbols, start, end):
        span = self._calendar.span(start, end)
        return self.query(f"""
            SELECT symbol, max(bid) AS high_bid FROM quotes
            WHERE symbol IN {texts(symbols)} {f"AND {in_range(*span)}" if span else ""}
            GROUP BY symbol HAVING isFinite(high_bid) ORDER BY symbol
        """)

    def vwab(self, symbols, dates, start, end):
        windows = self._calendar.windows(dates, start, end)
        return self.query(f"""
            SELECT symbol, {self._date(windows)} AS date,
                sumIf(bid * bid_size, bid_size > 0) / sum(bid_size) AS vwab
            FROM quotes WHERE symbol IN {texts(symbols)} AND ({_within_any(windows)})
            GROUP BY symbol, date HAVING sum(bid_size) > 0 ORDER BY symbol, date
        """)

    def snapshot(self, symbols, at):
        return latest_ticks(symbols, at, self._calendar, self._latest)

    def _latest(self, table, symbols, first, stop):
        if table == "quotes":
            values = "nullIf(bid, -inf) AS bid, bid_size, nullIf(ask, inf) AS ask, ask_size"
        else:
            values = "price, size"
        return self.query(f"""
            SELECT symbol, time, exchange, {values} FROM {table}
            WHERE symbol IN {texts(symbols)} AND {in_range(first, stop)}
            ORDER BY seq DESC LIMIT 1 BY symbol
        """)

    def stats(self, symbols, start, end, every=None, exchanges=None):
        first, stop, length = self._calendar.intervals(start, end, every)
        filters = [in_range(first, stop)]
        for column, names in (("symbol", symbols), ("exchange", exchanges)):
            filters += [] if names is None else [f"{column} IN {texts(names)}"]
        keys = f"symbol, {first} + intDiv(toUnixTimestamp64Nano(time) - {first}, {length}) * {length} AS interval"
        rest = f"WHERE {' AND '.join(filters)} GROUP BY symbol, interval"
        sides = ", ".join(
            f"{function}OrNullIf({side}{suffix}, isFinite({side})) AS {side}_{measure}"
            for side in ("bid", "ask")
            for function, suffix, measure in (
                ("min", "", "min"),
                ("max", "", "max"),
                ("avg", "", "mean"),
                # The quicker stddevPop loses the cents of a price to cancellation.
                ("stddevPopStable", "", "std"),
                ("avg", "_size", "size_mean"),
            )
        )
        quotes = self.query(f"SELECT {keys}, count() AS quotes, {sides} FROM quotes {rest}")
        trades = self.query(f"""
            SELECT {keys}, count() AS trades, sum(size) AS volume,
                argMinOrNullIf(price, seq, sets_price) AS open, maxOrNullIf(price, sets_price) AS high,
                minOrNullIf(price, sets_price) AS low, argMaxOrNullIf(price, seq, sets_price) AS close,
                sum(price * size) / nullIf(volume, 0) AS vwap
            FROM trades {rest}
        """)
        return stats_side_by_side(quotes, trades)

    def volume_curve(self, symbols, dates, start, end):
        windows, minutes = self._calendar.windows(dates, start, end), minutes_of(start, end)
        return self.query(f"""
            SELECT symbol, (place + {minutes.start - 1}) * {MINUTE} AS minute, share
            FROM (
                SELECT symbol, avgForEach(arrayMap(volume -> volume / day_volume, volumes)) AS shares
                FROM (
                    SELECT symbol, sum(size) AS day_volume,
                        sumResample({minutes.start}, {minutes.stop}, 1)(size, {self._minute()}) AS volumes
                    FROM trades WHERE symbol IN {texts(symbols)} AND ({_within_any(windows)})
                    GROUP BY symbol, {self._date(windows)} HAVING day_volume > 0
                )
                GROUP BY symbol ORDER BY symbol
            )
            ARRAY JOIN shares AS share, arrayEnumerate(shares) AS place
        """)

    def theoretical_pnl(self, orders, multiples, days):
        walks = self._calendar.walks(orders, days)
        # The primary key serves a set of pairs too, which is planned far sooner than a hundred ORs.
        pairs = ", ".join(
            f"({text(symbol)}, {day})"
            for _, symbol, _, first, stop in walks
            for day in range(first // DAY, (stop - 1) // DAY + 1)
        )
        listed = ", ".join(
            f"({order}, {text(symbol)}, {size}, {first}, {stop})" for order, symbol, size, first, stop in walks
        )
        return self.query(f"""
            WITH arrayFirstIndex(total -> total >= wanted * multiple * (1 - {TOLERANCE}), totals) AS reached,
                if(reached = 0, length(totals), reached) AS taken
            SELECT id AS "order", symbol, multiple, if(reached = 0, NULL, times[reached]) AS end_time,
                end_time - (first - 1) AS elapsed, totals[taken] AS volume, costs[taken] / nullIf(volume, 0) AS vwap
            FROM (
                SELECT id, symbol, wanted, first,
                    arraySort(groupArrayIf((seq, ns, size, price * size), ns >= first AND ns < stop)) AS walked,
                    walked.2 AS times, arrayCumSum(walked.3) AS totals, arrayCumSum(walked.4) AS costs
                FROM (
                    SELECT symbol, seq, toUnixTimestamp64Nano(time) AS ns, size, price FROM trades
                    WHERE (symbol, toDate(time)) IN ({pairs})
                ) AS ticks
                RIGHT JOIN values('id Int64, symbol String, wanted Float64, first Int64, stop Int64', {listed})
                    AS orders USING symbol
                GROUP BY id, symbol, wanted, first
            )
            ARRAY JOIN {sorted(map(float, multiples))} AS multiple
            ORDER BY id, multiple
        """)

    def _date(self, windows):
        if len(windows) == 1:
            return f"toDate({windows[0][0]})"
        return f"toDate(time, {text(self._calendar.clock.timezone)})"

    def _minute(self):
        zone = text(self._calendar.clock.timezone)
        return f"toUInt16(toHour(time, {zone}) * 60 + toMinute(time, {zone}))"

    def query(self, sql, frame=None):
        """chDB finds `frame` by its name, for `Python(frame)` in the query."""
        return pl.read_ipc_stream(io.BytesIO(self._session.query(sql, "ArrowStream").bytes()))


def text(name):
    return "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"


def texts(names):
    return f"({', '.join(map(text, names))})"


def in_range(first, stop):
    return f"time >= fromUnixTimestamp64Nano({first}) AND time < fromUnixTimestamp64Nano({stop})"


def _within_any(windows):
    return " OR ".join(f"({in_range(first, stop)})" for _, first, stop, _ in windows)
