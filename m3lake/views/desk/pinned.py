"""One state of a lake, live rows included, that reads the same however the lake then changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST, LATEST
from m3lake.engines.registry import engine_named
from m3lake.lake import Lake
from m3lake.operations.query import Query
from m3lake.operations.read import read
from m3lake.operations.tasks import Engine, Plan, Result, Task
from m3lake.storage.decoder import tables

# A task that counts holds a table of its runs, so it takes only so many rows' worth of files.
_ROWS_PER_COUNT = 20_000_000


@dataclass(frozen=True)
class _Count(Task):
    """Gives the rows of each of `symbols`, from the indexes and the pages where the range ends."""

    start: int
    end: int

    def run(self, engine: Engine) -> Ints:
        runs = self.reader().runs.between(self.start, self.end)
        return np.bincount(runs.symbols, np.diff(runs.bounds), len(self.symbols)).astype(np.int64)


class PinnedLake:
    """Its methods take known symbols, sorted, or None for all; and `[start, end)` in nanoseconds."""

    def __init__(self, lake: Lake) -> None:
        self._runner = lake._runner
        self.snapshot = lake._snapshot()
        self.clock = self.snapshot.clock

    def schema(self, table: str) -> dict[str, pl.DataType]:
        return self.snapshot.table(table).schema

    def rows(self, table: str) -> int:
        return int(self.snapshot.table(table).segments.rows.sum())

    def time_range(self, table: str) -> tuple[int, int]:
        """The times of the first and last ticks, which are reversed for a table without rows."""
        facts = self.snapshot.table(table).segments.facts
        return int(facts[:, tables.FIRST_TIME].min(initial=LATEST)), int(
            facts[:, tables.LAST_TIME].max(initial=EARLIEST)
        )

    def known(self, symbols: Sequence[str] | None) -> tuple[list[str] | None, list[str]]:
        """The symbols that the lake holds, as typed or else in capitals; and the rest."""
        if symbols is None:
            return None, []
        held = self.snapshot.known_symbols
        spelled = {name: name if name in held else name.upper() for name in symbols}
        return sorted(held.intersection(spelled.values())), [name for name in spelled if spelled[name] not in held]

    def rows_per_symbol(self, table: str, symbols: list[str] | None, start: int, end: int) -> Ints:
        def count(query: Query) -> Plan[Ints]:
            wanted = query.symbols(symbols)
            shares = query.split(
                query.segments_in(table, start, end, None), wanted, by_day=True, most_rows=_ROWS_PER_COUNT
            )
            counts = yield [_Count(segments, wanted, positions, start, end) for segments, positions in shares]
            return sum(counts, np.zeros(len(wanted), np.int64))

        return self._run(count)

    def read(
        self, table: str, symbols: list[str] | None, start: int, end: int, columns: list[str] | None = None
    ) -> pl.DataFrame:
        ends = np.datetime64(start, "ns"), np.datetime64(end, "ns")
        return self._run(lambda query: read(query, table, symbols, f"{ends[0]}Z", f"{ends[1]}Z", columns, None))

    def _run(self, operation: Callable[[Query], Plan[Result]]) -> Result:
        query = Query(self.snapshot, engine_named("numba"), self._runner.threads)
        return self._runner.run(operation(query), query.engine)
