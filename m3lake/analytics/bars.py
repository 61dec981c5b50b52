"""Trades or midpoints gathered into bars: by the clock, or by their number, volume or notional."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics.results import by_symbol, result_frame
from m3lake.analytics.stats_prints import ALL_FOUR, has_marks, trade_batches
from m3lake.analytics.stats_trades import BAR, PRICES, Intervals, Trades, add_to_intervals, add_trades, bar_columns
from m3lake.analytics.theoretical_pnl_walks import TOLERANCE
from m3lake.core.arrays import NO_VALUE, Columns, Ints, Records, record_type
from m3lake.core.clock import Instant
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError, check_choice, listing
from m3lake.scan.batch import Batch
from m3lake.scan.driver import Group, Output, Rows, in_tick_order, new_row
from m3lake.scan.nbbo import midpoints
from m3lake.scan.query import Names, Query
from m3lake.scan.runs import Spans
from m3lake.scan.tasks import Task

_COLUMNS_READ = 4
_COUNTED = ("ticks", "volume", "notional")
_TICKS, _VOLUME, _NOTIONAL = range(3)
# The bar that has not reached its threshold, if `day` is a day. `lost` is what rounding has taken from its `total`.
_OPEN_BAR = record_type(symbol="i8", day="i8", total="f8", lost="f8")
_NO_DAY = -(2**63)
# Numba warns of a record type that starts with all of another's fields, so `end_time` is not last.
_COUNTED_BAR = record_type(**{"symbol": "i8", "time": "i8", "end_time": "i8"} | dict(BAR.descr))  # type: ignore[arg-type]


class BarOptions(NamedTuple):
    all_prices: bool
    table: Literal["trades", "nbbo"]
    exchanges: Names


def bars(
    query: Query,
    symbols: Names,
    start: Instant | None,
    end: Instant | None,
    rules: dict[str, Duration | float | None],
    options: BarOptions,
) -> pl.DataFrame:
    (rule, amount), (first, stop) = _checked_rule(rules), query.span(options.table, start, end)
    check_choice("table", options.table, ("trades", "nbbo"))
    if options.table == "nbbo" and rule in ("volume", "notional"):
        raise LakeError(f"The NBBO has no {rule}. Give every= or ticks=.")
    wanted, tasks, all_prices = query.symbols(symbols), [], bool(options.all_prices) and options.table == "trades"
    exchanges, (first_day, last_day) = query.exchanges(options.exchanges), query.days_between(first, stop)
    days = query.market_days(options.table, exchanges)
    ticks = query.market_segments(options.table, days[(days >= first_day) & (days <= last_day)], exchanges, wanted)
    for segments, positions in query.split(ticks, wanted, by_day=True, density=_COLUMNS_READ):
        days = np.unique(segments.days)
        bounds = np.zeros((2, days[-1] + 1 - days[0]), np.int64)
        bounds[:, days - days[0]] = [[query.clock.start_of(day + later) for day in days.tolist()] for later in (0, 1)]
        marked = not all_prices and has_marks(query, segments)
        tasks.append(Bars(segments, wanted, positions, first, stop, rule, amount, all_prices, marked, *bounds))
    schema = {"symbol": pa.string(), "time": query.clock.arrow_type}
    schema |= dict.fromkeys((*PRICES, "volume", "vwap"), pa.float64()) | {"trades": pa.int64()}
    return result_frame(by_symbol(query.run(tasks)) if tasks else None, schema | {"end_time": schema["time"]}, wanted)


@dataclass(frozen=True)
class Bars(Task):
    """Gives `symbol`, `time`, the measures, `trades` and `end_time` of each bar, by time within a symbol."""

    start: int
    end: int
    # What ends a bar: "every" so many nanoseconds, or a total of "ticks", "volume" or "notional".
    rule: str
    amount: float
    all_prices: bool
    # Whether the column `high_low_only` is to be read.
    marked: bool
    # The start and the end of each day, from that of the first segment on. They are 0 for a day without a segment.
    day_starts: Ints
    day_ends: Ints

    def compute(self) -> Columns:
        of_trades = self.segments.table == "trades"
        batches = trade_batches(self, self.start, self.end, self.marked) if of_trades else self._midpoints()
        if self.rule == "every":
            intervals = Intervals(int(self.amount), int(self.segments.days[0]), self.day_starts, self.all_prices)
            columns = bar_columns(add_to_intervals.run(batches, intervals, Output(BAR)))
            day_ends, times = self.day_ends[np.unique(self.segments.days) - self.segments.days[0]], columns["time"]
            columns["end_time"] = times + np.minimum(
                day_ends[day_ends.searchsorted(times, "right")] - times, self.amount
            )
        else:
            open_bar = np.array([(0, _NO_DAY, 0, 0)], _OPEN_BAR)
            state = _Threshold(_COUNTED.index(self.rule), self.amount, self.all_prices, open_bar)
            columns = bar_columns(_add_until_reached.run(batches, state, Output(_COUNTED_BAR)))
        return columns if of_trades else columns | {"volume": np.full(len(columns["time"]), np.nan)}

    def _midpoints(self) -> Iterator[Batch]:
        """Each change of the NBBO as a trade of no size, which sets a price if there is a midpoint."""
        for runs in self.runs_within(Spans.one(self.start, self.end)):
            for batch in runs.batches(by_file=True):
                prices = midpoints(*batch.decoded(["bid", "ask"])[0].view(np.float64))
                batch.given["price"], batch.given["size"] = prices.view(np.int64), np.zeros(batch.rows, np.int64)
                batch.given["sets_price"] = np.where(np.isnan(prices), 0, ALL_FOUR)
                yield batch


def _checked_rule(rules: dict[str, Duration | float | None]) -> tuple[str, float]:
    given = [name for name, value in rules.items() if value is not None]
    if len(given) != 1:
        raise LakeError(
            f"bars needs exactly one of {listing(rules)}, but got {listing(given)}. Give one, such as every='1m'."
        )
    rule, value = given[0], rules[given[0]]
    if rule == "every":
        length = parse_duration(value, rule)  # type: ignore[arg-type]
        if length <= 0:
            raise LakeError(f"every={value!r} is not positive. Give a length such as '1m'.")
        return rule, length
    kind, described = (Integral, "whole number") if rule == "ticks" else (Real, "number")
    if not isinstance(value, kind) or isinstance(value, bool | np.timedelta64) or not 0 < float(value) < math.inf:
        raise LakeError(f"{rule}={value!r} is not a positive {described}. Give the total that closes a bar.")
    return rule, float(value) * (1 - TOLERANCE)


class _Threshold(NamedTuple):
    counted: int
    amount: float
    all_prices: bool
    open_bar: Records


@in_tick_order
def _add_until_reached(state: _Threshold, group: Group, ticks: Trades, out: Rows) -> None:
    """The sum is compensated: a plain one of many small sizes drifts by more than the threshold's tolerance."""
    open_bar, first = state.open_bar[0], 0
    while first < len(ticks.time):
        if (open_bar.symbol, open_bar.day) != (group.symbol, group.day):
            open_bar.symbol, open_bar.day, open_bar.total, open_bar.lost = group.symbol, group.day, 0.0, 0.0
            new_row(out, group.symbol, ticks.time[first]).end_time = NO_VALUE
        total, lost, stop = open_bar.total, open_bar.lost, first
        while stop < len(ticks.time) and open_bar.day != _NO_DAY:
            size = ticks.size[stop]
            term = 1.0 if state.counted == _TICKS else size if state.counted == _VOLUME else ticks.price[stop] * size
            before, total, stop = total, total + term, stop + 1
            lost += (before - total) + term if abs(before) >= abs(term) else (term - total) + before
            if total + lost >= state.amount:
                open_bar.day, out.room[out.used[0] - 1].end_time = _NO_DAY, ticks.time[stop - 1]
        add_trades(out.room[out.used[0] - 1], ticks, first, stop, state.all_prices)
        open_bar.total, open_bar.lost, first = total, lost, stop
