"""The highest bid of each symbol in a range."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics.results import result_frame
from m3lake.core.arrays import Columns, Floats
from m3lake.core.clock import Instant
from m3lake.jit.reductions import highest
from m3lake.scan.driver import Group, run_by_run
from m3lake.scan.query import Names, Query
from m3lake.scan.tasks import Task

SCHEMA = {"symbol": pa.string(), "high_bid": pa.float64()}


def high_bid(
    query: Query, symbols: Names, start: Instant | None, end: Instant | None, exchanges: Names
) -> pl.DataFrame:
    first, stop = query.span("quotes", start, end)
    wanted = query.symbols(symbols)
    quotes = query.segments_in("quotes", first, stop, query.exchanges(exchanges))
    shares = query.split(quotes, wanted, by_day=True, any_order=True)
    highs = np.full(len(wanted), -np.inf)
    for result in query.run([HighBid(segments, wanted, positions, first, stop) for segments, positions in shares]):
        highs[result["symbol"]] = np.maximum(highs[result["symbol"]], result["high_bid"])
    return result_frame(_with_a_bid(highs), SCHEMA, wanted)


@dataclass(frozen=True)
class HighBid(Task):
    """Gives `symbol` and `high_bid` for the symbols that have a bid in `[start, end)`."""

    start: int
    end: int

    def compute(self) -> Columns:
        highs = np.full(len(self.symbols), -np.inf)
        for batch in self.runs(by_file=True).between(self.start, self.end).unordered_batches():
            _raise_high.step(batch, None, highs)
        return _with_a_bid(highs)


def _with_a_bid(highs: Floats) -> Columns:
    symbols = np.flatnonzero(highs > -np.inf)
    return {"symbol": symbols, "high_bid": highs[symbols]}


class _Bids(NamedTuple):
    bid: Floats


@run_by_run
def _raise_high(state: None, group: Group, ticks: _Bids, highs: Floats) -> None:
    highs[group.symbol] = highest(highs[group.symbol], ticks.bid)
