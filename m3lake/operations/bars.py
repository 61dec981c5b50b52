"""Trades gathered into bars: by the clock, or by their number, volume or notional."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import polars as pl

from m3lake.core.arrays import Ints
from m3lake.core.clock import Instant
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError, listing
from m3lake.operations.query import Names, Query
from m3lake.operations.results import Schema, by_symbol, result_frame
from m3lake.operations.tasks import Plan, Task
from m3lake.operations.theoretical_pnl import TOLERANCE

BAR_MEASURES = ("open", "high", "low", "close", "volume", "vwap")
_COLUMNS_READ = 4


@dataclass(frozen=True)
class Bars(Task):
    """Gives `symbol`, `time`, the measures and `trades` of each bar, by time within a symbol."""

    operation = "bars"
    start: int
    end: int
    # What ends a bar: "every" so many nanoseconds, or a total of "ticks", "volume" or "notional".
    rule: str
    amount: float
    all_prices: bool
    # The start of each segment's day.
    midnights: Ints


def bars(
    query: Query,
    symbols: Names,
    start: Instant | None,
    end: Instant | None,
    rules: dict[str, Duration | float | None],
    all_prices: bool,
) -> Plan[pl.DataFrame]:
    rule, amount = _checked_rule(rules)
    first, stop = query.clock.span(start, end)
    wanted = query.symbols(symbols)
    tasks = []
    trades = query.segments_in("trades", first, stop, None)
    for segments, positions in query.split(trades, wanted, by_day=True, density=_COLUMNS_READ):
        days, of_segment = np.unique(segments.days, return_inverse=True)
        midnights = np.array([query.clock.midnight(day) for day in days.tolist()])[of_segment]
        tasks.append(Bars(segments, wanted, positions, first, stop, rule, amount, bool(all_prices), midnights))
    results = yield tasks
    schema: Schema = {
        "symbol": pl.String,
        "time": query.clock.time_type,
        **dict.fromkeys(BAR_MEASURES, pl.Float64),
        "trades": pl.Int64,
    }
    return result_frame(by_symbol(results), schema, wanted) if results else pl.DataFrame(schema=schema)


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
