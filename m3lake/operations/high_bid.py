"""The highest bid of each symbol in a range."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from m3lake.core.clock import Instant
from m3lake.operations.query import Names, Query
from m3lake.operations.results import Schema, result_frame
from m3lake.operations.tasks import Plan, Task

SCHEMA: Schema = {"symbol": pl.String, "high_bid": pl.Float64}


@dataclass(frozen=True)
class HighBid(Task):
    """Gives `symbol` and `high_bid` for the symbols that have a bid in `[start, end)`."""

    operation = "high_bid"
    start: int
    end: int


def high_bid(
    query: Query, symbols: Names, start: Instant | None, end: Instant | None, exchanges: Names
) -> Plan[pl.DataFrame]:
    first, stop = query.clock.span(start, end)
    wanted = query.symbols(symbols)
    quotes = query.segments_in("quotes", first, stop, query.exchanges(exchanges))
    results = yield [
        HighBid(segments, wanted, positions, first, stop)
        for segments, positions in query.split(quotes, wanted, by_day=True, any_order=True)
    ]
    highs = np.full(len(wanted), -np.inf)
    for result in results:
        highs[result["symbol"]] = np.maximum(highs[result["symbol"]], result["high_bid"])
    with_a_bid = np.flatnonzero(highs > -np.inf)
    return result_frame({"symbol": with_a_bid, "high_bid": highs[with_a_bid]}, SCHEMA, wanted)
