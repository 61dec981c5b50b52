"""The latest quote and trade of each symbol at an instant."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from m3lake.core.arrays import Columns, Ints
from m3lake.core.clock import EARLIEST, Instant
from m3lake.operations.query import Names, Query
from m3lake.operations.results import NO_VALUE, result_column
from m3lake.operations.tasks import Plan, Task
from m3lake.storage.segments import Segments

_TABLES = {
    "quotes": ("quote", ("bid", "bid_size", "ask", "ask_size")),
    "trades": ("trade", ("price", "size")),
}


@dataclass(frozen=True)
class Latest(Task):
    """Gives `symbol`, `time`, `exchange` (a position in the segments' names) and `columns` of the latest tick."""

    operation = "snapshot"
    at: int
    columns: tuple[str, ...]


class _LookBack:
    """One table's search, from the newest day back, over twice as many days in each round."""

    def __init__(self, segments: Segments, symbol_count: int) -> None:
        self.prefix, self.columns = _TABLES[segments.table]
        self.unread = segments
        self._days_per_round = 1
        self.found: Columns = {name: np.full(symbol_count, NO_VALUE) for name in ("time", "exchange")}
        self.found |= {name: np.full(symbol_count, np.nan) for name in self.columns}

    def next_round(self) -> tuple[Segments, Ints]:
        missing = np.flatnonzero(self.found["time"] == NO_VALUE)
        if not len(missing) or not len(self.unread):
            return self.unread, missing[:0]
        last_day = int(self.unread.days[-1])
        segments = self.unread.between_days(last_day - self._days_per_round + 1, last_day)
        self.unread = self.unread[: len(self.unread) - len(segments)]
        self._days_per_round *= 2
        return segments, missing

    def keep(self, result: Columns) -> None:
        """A round's results come in order of day, so a later tick replaces an earlier."""
        for name, values in self.found.items():
            values[result["symbol"]] = result[name]


def snapshot(query: Query, symbols: Names, at: Instant | None, exchanges: Names) -> Plan[pl.DataFrame]:
    instant = query.clock.last_instant(at, "at")
    wanted, venues = query.symbols(symbols), query.exchanges(exchanges)
    searches = {
        table: _LookBack(query.segments_in(table, EARLIEST, instant + 1, venues), len(wanted)) for table in _TABLES
    }
    while tasks := [
        Latest(segments, wanted, positions, instant, search.columns)
        for search in searches.values()
        for segments, positions in query.split(*search.next_round(), by_day=False)
    ]:
        for task, result in zip(tasks, (yield tasks), strict=True):
            searches[task.segments.table].keep(result)

    columns = [wanted.series]
    for search in searches.values():
        names = search.unread.exchange_names
        exchange = [names[number] if number >= 0 else None for number in search.found["exchange"].tolist()]
        columns.append(result_column(f"{search.prefix}_time", search.found["time"], query.clock.time_type))
        columns.append(pl.Series(f"{search.prefix}_exchange", exchange, pl.String))
        columns += [result_column(name, search.found[name], pl.Float64) for name in search.columns]
    return pl.DataFrame(columns)
