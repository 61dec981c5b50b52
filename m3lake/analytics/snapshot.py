"""The latest quote and trade of each symbol at an instant."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from m3lake.analytics.looking_back import rounds_back
from m3lake.catalog.symbols import Symbols
from m3lake.catalog.tick_order import precedes
from m3lake.core.arrays import NO_VALUE, Columns, Ints, Records
from m3lake.core.clock import EARLIEST, Instant
from m3lake.jit.compiled import kernel
from m3lake.scan.adjusting import wanted_in
from m3lake.scan.batch import Layout, numbered_column, one_column
from m3lake.scan.decoding import WhichRows, decode
from m3lake.scan.doubts import warn_if_outside
from m3lake.scan.locating import Wanted, locate
from m3lake.scan.narrowing import last_rows
from m3lake.scan.output import FLOAT_TYPE, to_frame
from m3lake.scan.prefetch import fetch
from m3lake.scan.query import Names, Query
from m3lake.scan.runs import lay_out
from m3lake.scan.sources import SEQ, TIME, Pages, Sources, exchange_set
from m3lake.scan.tasks import Task

# About the part of a day's rows that the search for one of them decodes.
_ROWS_READ = 0.25
_TABLES = {
    "quotes": ("quote", ("bid", "bid_size", "ask", "ask_size")),
    "trades": ("trade", ("price", "size")),
}


def snapshot(query: Query, symbols: Names, at: Instant | None, exchanges: Names) -> pl.DataFrame:
    instant = query.clock.last_instant(at, "at")
    warn_if_outside(
        query.snapshot, "quotes", query.clock.day_of(EARLIEST), query.clock.day_of(instant), f"at={at!r} lies"
    )
    wanted, venues = query.symbols(symbols), query.exchanges(exchanges)
    searches = {table: _Search(query, table, wanted, instant) for table in _TABLES}
    for quotes, trades in zip_longest(*(search.rounds(venues) for search in searches.values()), fillvalue=[]):
        for task, result in zip(quotes + trades, query.run(quotes + trades), strict=True):
            searches[task.segments.table].keep(result)
    columns, schema = {"symbol": np.arange(len(wanted))}, dict[str, Any](symbol=wanted)
    for search in searches.values():
        columns |= zip(search.schema, search.found.values(), strict=True)
        schema |= search.schema
    return to_frame(columns, schema)


@dataclass(frozen=True)
class Latest(Task):
    """Gives `symbol`, `time`, `exchange` (a position in the segments' names) and `columns` of the latest tick."""

    at: int
    columns: tuple[str, ...]

    def compute(self) -> Columns:
        sources = Sources(self.segments)
        sources.list_pages()
        wanted = wanted_in(sources, self.symbols, self.positions)
        found = sources.call(_latest, wanted, self.at + 1, sources.numbered(self.columns))
        values = found[3:].view(np.float64)
        return {
            "symbol": found[0],
            "time": found[1],
            "exchange": found[2],
            **dict(zip(self.columns, values, strict=True)),
        }


@kernel
def _latest(pages: Pages, wanted: Wanted, instant: int, columns: Ints) -> Ints:
    """Rows of symbols, times, exchanges and the columns. One call, so other clients have the GIL meanwhile."""
    runs, nothing = locate(pages, wanted, True), np.empty(0, np.int64)
    fetch(pages, runs, numbered_column(TIME))
    runs, tied = _latest_by_time(last_rows(pages, runs, instant))
    if tied:
        fetch(pages, runs, numbered_column(SEQ))
        layout = Layout(runs, *lay_out(runs, False))
        runs = _last_of_tied(runs, one_column(pages, layout, SEQ, nothing))
    fetch(pages, runs, columns)
    found, parts = np.empty((3 + len(columns), len(runs)), np.int64), lay_out(runs, False)[1]
    decode(pages, parts, WhichRows(nothing, nothing, nothing), columns, np.empty(0, np.uint8), found[3:])
    for nth, run in enumerate(runs):
        found[0, nth], found[1, nth], found[2, nth] = run.symbol, run.start_time, pages.sources[run.source].exchange
    return found


class _Search:
    """For one table's latest ticks."""

    def __init__(self, query: Query, table: str, symbols: Symbols, at: int) -> None:
        self._query, self._files, self._symbols, self._at = query, query.snapshot.table(table), symbols, at
        prefix, self._names = _TABLES[table]
        self.schema = {
            f"{prefix}_time": query.clock.arrow_type,
            f"{prefix}_exchange": exchange_set(self._files.segments),
        }
        self.schema |= dict.fromkeys(self._names, FLOAT_TYPE)
        self._unanswered = np.ones(len(symbols), np.bool_)
        self.found: Columns = dict(zip(("time", "exchange"), np.full((2, len(symbols)), NO_VALUE), strict=True))
        self.found |= zip(self._names, np.full((len(self._names), len(symbols)), np.nan), strict=True)

    def rounds(self, exchanges: set[str] | None) -> Iterator[list[Latest]]:
        days, count = self._files.days, len(self._symbols)
        ceilings = np.full(count, days.searchsorted(self._query.clock.day_of(self._at), "right"))
        for positions, firsts, stops in rounds_back(np.zeros(count, np.int64), ceilings, self._unanswered):
            segments = self._files.segments.between_days(days[firsts[0]], days[stops[0] - 1]).on_exchanges(exchanges)
            shares = self._query.split(segments, positions, by_day=False, density=_ROWS_READ)
            yield [Latest(own, self._symbols, positions, self._at, self._names) for own, positions in shares]

    def keep(self, result: Columns) -> None:
        """A round's results come in order of day, so a later tick replaces an earlier."""
        symbols = result["symbol"].astype(np.int64)
        self._unanswered[symbols] = False
        for name, values in self.found.items():
            values[symbols] = result[name]


@kernel
def _latest_by_time(runs: Records) -> tuple[Records, bool]:
    """Of runs of one row, keeps each symbol's with its latest time; and tells whether any symbol has several."""
    count = symbols = first_of_symbol = 0
    for run in runs:
        if not count or run.symbol != runs[count - 1].symbol:
            first_of_symbol, symbols = count, symbols + 1
        elif run.start_time < runs[first_of_symbol].start_time:
            continue
        elif run.start_time > runs[first_of_symbol].start_time:
            count = first_of_symbol
        runs[count], count = run, count + 1
    return runs[:count], count > symbols


@kernel
def _last_of_tied(runs: Records, seqs: Ints) -> Records:
    count = leader = 0
    for nth, run in enumerate(runs):
        if not count or run.symbol != runs[count - 1].symbol:
            leader, count = nth, count + 1
        elif precedes((seqs,), leader, nth):
            leader = nth
        if leader == nth:
            runs[count - 1] = run
    return runs[:count]
