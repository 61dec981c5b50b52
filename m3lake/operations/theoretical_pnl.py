"""How long the market takes to trade multiples of each order, and at what price."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core import frames
from m3lake.core.arrays import Columns, Floats, Ints
from m3lake.core.errors import LakeError
from m3lake.operations.query import Names, Query
from m3lake.operations.results import NO_VALUE, Schema, result_frame
from m3lake.operations.tasks import Plan, Task
from m3lake.storage.symbols import Symbols

# Ten trades of 0.1 must reach 1.
TOLERANCE = 1e-12


class Walks(NamedTuple):
    """One per order, sorted by symbol and time. A walk takes the trades after `time` and before `end`."""

    order: Ints
    symbol: Ints
    time: Ints
    size: Floats
    first_day: Ints
    last_day: Ints
    end: Ints

    def where(self, chosen: slice | Ints) -> "Walks":
        return Walks._make(column[chosen] for column in self)


@dataclass(frozen=True)
class TheoreticalPnl(Task):
    """Gives `order`, `multiple`, `end_time`, `volume` and `vwap`, in any order. An empty walk may be left out."""

    operation = "theoretical_pnl"
    walks: Walks
    multiples: Floats


def theoretical_pnl(
    query: Query, orders: frames.Frame, multiples: float | Iterable[float], days: int, exchanges: Names
) -> Plan[pl.DataFrame]:
    factors = _checked_multiples(multiples)
    if not isinstance(days, Integral) or isinstance(days, bool) or days < 1:
        raise LakeError(f"days={days!r} is not a number of dates. Give a whole number of 1 or more.")
    names, times, sizes = _checked_orders(query, orders)
    distinct = sorted(set(names.to_list()))
    query.symbols(distinct)
    symbols = Symbols.of(distinct)
    positions = symbols.positions_of(names)
    walks, walked_days = _walks(query, positions, times, sizes, int(days))
    trades = query.segments_on("trades", walked_days, query.exchanges(exchanges))
    tasks = []
    # Each walk reads a few days, not all that any walk covers.
    share_of_days = min(1.0, days / max(len(walked_days), 1))
    for _, own in query.split(trades, np.unique(walks.symbol), by_day=False, density=share_of_days):
        own_walks = walks.where(slice(*walks.symbol.searchsorted((own[0], own[-1] + 1))))
        tasks.append(TheoreticalPnl(trades, symbols, own, own_walks, factors))
    results = yield tasks

    rows = len(times) * len(factors)
    columns: Columns = {
        "end_time": np.full(rows, NO_VALUE),
        "volume": np.zeros(rows),
        "vwap": np.full(rows, np.nan),
    }
    for result in results:
        places = result["order"] * len(factors) + factors.searchsorted(result["multiple"])
        for name, values in columns.items():
            values[places] = result[name]
    order = np.arange(rows) // len(factors)
    ended = columns["end_time"] != NO_VALUE
    columns |= {
        "order": order,
        "symbol": positions[order],
        "multiple": np.tile(factors, len(times)),
        "elapsed": np.where(ended, columns["end_time"] - times[order], NO_VALUE),
    }
    schema: Schema = {
        "order": pl.Int64,
        "symbol": pl.String,
        "multiple": pl.Float64,
        "end_time": query.clock.time_type,
        "elapsed": pl.Duration("ns"),
        "volume": pl.Float64,
        "vwap": pl.Float64,
    }
    return result_frame(columns, schema, symbols)


def _checked_multiples(multiples: float | Iterable[float]) -> Floats:
    listed = list(multiples) if isinstance(multiples, Iterable) else [multiples]
    if not listed or not all(isinstance(value, Real) and 0 < float(value) < math.inf for value in listed):
        raise LakeError(f"multiples={multiples!r} must be one or more positive numbers, such as (2, 4, 20).")
    return np.array(sorted(set(listed)), np.float64)


def _checked_orders(query: Query, orders: frames.Frame) -> tuple[pl.Series, Ints, Floats]:
    given = frames.to_polars(orders)
    frames.require_columns(given, ("symbol", "time", "size"), "orders")
    sizes = frames.as_floats(given["size"])
    frames.refuse_where(
        pl.Series(~(sizes.to_numpy() > 0)), sizes, "an order's size cannot be {}. Give a positive number."
    )
    times = frames.as_instants(given["time"], query.clock)
    return frames.as_symbols(given["symbol"]), times.cast(pl.Int64).to_numpy(), sizes.to_numpy()


def _walks(query: Query, positions: Ints, times: Ints, sizes: Floats, days: int) -> tuple[Walks, Ints]:
    """The walks of the orders that have any date ahead, and every day that one of them covers."""
    stored_days = query.snapshot.table("trades").days
    firsts = stored_days.searchsorted(query.clock.days_of(times))
    order = np.lexsort((times, positions))
    order = order[firsts[order] < len(stored_days)]
    firsts = firsts[order]
    stops = np.minimum(firsts + min(days, len(stored_days)), len(stored_days))
    last_days = stored_days[stops - 1]
    distinct, places = np.unique(last_days, return_inverse=True)
    ends = np.array([query.clock.midnight(day + 1) for day in distinct.tolist()], np.int64)[places]
    slots = len(stored_days) + 1
    open_walks = np.cumsum(np.bincount(firsts, minlength=slots) - np.bincount(stops, minlength=slots))
    walks = Walks(order, positions[order], times[order], sizes[order], stored_days[firsts], last_days, ends)
    return walks, stored_days[open_walks[:-1] > 0]
