"""Each symbol's quoted, effective and realised spread, and its price impact, in a window of each date."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics.results import concatenated, result_frame
from m3lake.analytics.spreads.rules import Rule, checked_rule, is_good, no_trade_yet, signs_of
from m3lake.analytics.spreads.standing import (
    AFTER_EVERY_KEY,
    Quotes,
    Standing,
    TradesAndQuotes,
    in_tick_order,
    no_quote,
    symbol_and_day,
)
from m3lake.core.arrays import Columns, Floats, Ints, Records, record_type
from m3lake.core.clock import Dates, Windows, shifted
from m3lake.core.durations import Duration, TimeOfDay, parse_duration
from m3lake.core.errors import LakeError
from m3lake.jit.compiled import inlined, kernel
from m3lake.jit.reductions import count_below
from m3lake.scan.driver import Output, Rows, row_for
from m3lake.scan.query import Names, Query
from m3lake.scan.runs import Spans

# Each mean, with the name of the sum of its weights.
_MEANS = {
    "quoted_spread": "nanoseconds",
    "effective_spread": "notional",
    "realized_spread": "followed_notional",
    "price_impact": "followed_notional",
}
_SCHEMA = {"symbol": pa.string(), "date": pa.date32(), "trades": pa.int64()} | dict.fromkeys(_MEANS, pa.float64())
_ADDED_UP = ("trades", *_MEANS, *dict.fromkeys(_MEANS.values()))
# `time` is the day.
_SUMS = record_type(symbol="i8", time="i8", **dict.fromkeys(_ADDED_UP, "f8"))
# The quote that stands. Its spread is NaN if it is not good.
_STANDING = record_type(key="i8", time="i8", spread="f8")
_BASIS_POINTS = 10_000


class LiquidityOptions(NamedTuple):
    start: TimeOfDay
    end: TimeOfDay
    horizon: Duration
    rule: Rule
    lag: Duration | None


def liquidity(query: Query, symbols: Names, dates: Dates, options: LiquidityOptions) -> pl.DataFrame:
    rule, lag = checked_rule(options.rule, options.lag)
    if (horizon := parse_duration(options.horizon, "horizon")) < 0:
        raise LakeError(f"horizon={options.horizon!r} is negative. Give a length such as '5m'.")
    dated = ("quotes", "nbbo", "trades") if dates is None else ("trades",)
    all_days = np.unique(np.concatenate([query.days(table, dates) for table in dated]))
    windows, wanted = query.windows(all_days, options.start, options.end)[0], query.symbols(symbols)
    days = np.unique(windows.day)
    starts = np.array([query.clock.start_of(day) for day in days.tolist()], np.int64)
    spans = Spans(starts, windows.end[windows.day.searchsorted(days, "right") - 1])
    trades, nbbo = (query.segments_on(table, days, None, wanted) for table in ("trades", "nbbo"))
    tasks = []
    for segments in (nbbo, trades.on_days(np.setdiff1d(days, nbbo.days))):
        for own, positions in query.split(segments, wanted, by_day=True, any_order=True):
            tables = trades.on_days(own_days := np.unique(own.days)), nbbo.on_days(own_days)
            tasks.append(Liquidity(own, wanted, positions, *tables, spans, windows, horizon, rule, lag))
    if not tasks:
        return result_frame(None, _SCHEMA, wanted)
    columns = concatenated(query.run(tasks))
    order = np.lexsort((columns["date"], columns["symbol"]))
    return result_frame({name: values[order] for name, values in columns.items()}, _SCHEMA, wanted)


@dataclass(frozen=True)
class Liquidity(TradesAndQuotes):
    """Gives the result's columns, for each symbol's date with a trade or a good quote in its windows."""

    windows: Windows
    horizon: int
    rule: int
    lag: int

    def compute(self) -> Columns:
        of_quotes, of_trades, last_trade = Output(_SUMS), Output(_SUMS), no_trade_yet()
        quotes = self._added_up(of_quotes)
        standing = Standing(quotes, 2)
        for batch in self.batches_of(self.trades):
            keys, words, _ = in_tick_order(batch, ("time", "price", "size"))
            times, (prices, sizes) = words[0], words[1:].view(np.float64)
            horizons = shifted(times, self.horizon)
            sides, later_sides = standing.before(keys, shifted(times, -self.lag), horizons + 1)
            signs = signs_of(self.rule, keys, prices, sides, last_trade)
            trades = _Trades(keys, times, horizons, prices, sizes, signs, sides, later_sides)
            _add_trades(trades, self.windows, of_trades.with_room(len(batch.groups)))
        # The quotes after the last trade count too.
        deque(quotes, maxlen=0)
        return _means(of_quotes.rows, of_trades.rows)

    def _added_up(self, out: Output) -> Iterator[Quotes]:
        standing = np.array([(0, 0, np.nan)], _STANDING)
        for quotes in self.quotes():
            _add_quotes(quotes, standing, self.windows, out.with_room(len(quotes.keys)))
            yield quotes
        _add_quotes(no_quote(AFTER_EVERY_KEY), standing, self.windows, out.with_room(1))


def _means(*parts: Records) -> Columns:
    rows = {name: np.concatenate([part[name] for part in parts]) for name in ("symbol", "time", *_ADDED_UP)}
    _, firsts, own = np.unique((rows["symbol"] << 32) + rows["time"], return_index=True, return_inverse=True)
    sums = {name: np.bincount(own, rows[name], len(firsts)) for name in _ADDED_UP}
    columns = {
        "symbol": rows["symbol"][firsts],
        "date": rows["time"][firsts],
        "trades": sums["trades"].astype(np.int64),
    }
    with np.errstate(invalid="ignore"):
        return columns | {name: _BASIS_POINTS * sums[name] / sums[weight] for name, weight in _MEANS.items()}


class _Trades(NamedTuple):
    keys: Ints
    times: Ints
    horizons: Ints
    prices: Floats
    sizes: Floats
    signs: Ints
    # The bids and the asks: before each trade, and at its horizon.
    sides: Floats
    later_sides: Floats


@inlined
def _windows_of(windows: Windows, key: int) -> tuple[int, int]:
    day = symbol_and_day(key)[1]
    return count_below(windows.day, day), count_below(windows.day, day + 1)


@kernel
def _add_quotes(quotes: Quotes, standing: Records, windows: Windows, out: Rows) -> None:
    """A quote is added once the next shows how long it stood. A date's last stands to its end."""
    key, since, spread = standing[0].key, standing[0].time, standing[0].spread
    first, stop = _windows_of(windows, key)
    weighted = nanoseconds = 0.0
    for row, time in enumerate(quotes.times):
        is_next_key, bid, ask = quotes.keys[row] != key, quotes.bids[row], quotes.asks[row]
        for window in range(first, first if np.isnan(spread) else stop):
            until = windows.end[window] if is_next_key else min(time, windows.end[window])
            length = max(until - max(since, windows.start[window]), 0)
            weighted, nanoseconds = weighted + spread * length, nanoseconds + length
        if nanoseconds and (is_next_key or row + 1 == len(quotes.times)):
            sums = row_for(out, *symbol_and_day(key))
            sums.quoted_spread, sums.nanoseconds = sums.quoted_spread + weighted, sums.nanoseconds + nanoseconds
            weighted = nanoseconds = 0.0
        if is_next_key:
            key = quotes.keys[row]
            first, stop = _windows_of(windows, key)
        since, spread = time, 2 * (ask - bid) / abs(bid + ask) if is_good(bid, ask) and bid + ask else np.nan
    standing[0].key, standing[0].time, standing[0].spread = key, since, spread


@kernel
def _add_trades(trades: _Trades, windows: Windows, out: Rows) -> None:
    key, window, stop = -AFTER_EVERY_KEY, 0, 0
    for row, time in enumerate(trades.times):
        if trades.keys[row] != key:
            key = trades.keys[row]
            window, stop = _windows_of(windows, key)
        while window < stop and windows.end[window] <= time:
            window += 1
        if window == stop or time < windows.start[window]:
            continue
        sums, bid, ask = row_for(out, *symbol_and_day(key)), trades.sides[0, row], trades.sides[1, row]
        sums.trades += is_good(bid, ask)
        price, mid, sign = trades.prices[row], (bid + ask) / 2, trades.signs[row]
        if not is_good(bid, ask) or mid == 0:
            continue
        notional = abs(price) * trades.sizes[row]
        scale, later_bid, later_ask = 2 * notional / abs(mid), trades.later_sides[0, row], trades.later_sides[1, row]
        sums.effective_spread += scale * abs(price - mid)
        sums.notional += notional
        if sign and trades.horizons[row] < windows.end[stop - 1] and is_good(later_bid, later_ask):
            later_mid = (later_bid + later_ask) / 2
            sums.realized_spread += scale * sign * (price - later_mid)
            sums.price_impact += scale * sign * (later_mid - mid)
            sums.followed_notional += notional
