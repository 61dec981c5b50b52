"""A count that rises with each new row of some symbols, from which a browser works out their rate."""

import numpy as np
import pyarrow as pa

from m3lake.catalog.segments import Segments
from m3lake.catalog.snapshot import TableFiles
from m3lake.core.deferred import pc
from m3lake.live.buffers import Generation
from m3lake.scan.counting import rows_per_symbol
from m3lake.scan.query import Query
from m3lake.views.desk.source import Source


class Tally:
    """It looks only at what has come since it last did, so it costs as little on a large table as on a small one."""

    def __init__(self, source: Source, table: str, symbols: frozenset[str]) -> None:
        self._source, self._table, self._symbols = source, table, symbols
        self._names = pa.array(symbols, pa.large_string())
        self._files: TableFiles | None = None
        self._has_looked = False
        self._last_arrival = self._in_new_files = 0
        # By a log's number: how many of its rows were looked at, and how many of those counted.
        self._in_logs: dict[int, tuple[int, int]] = {}

    def total(self) -> int:
        """A flush moves rows from a log to new files, which leaves the sum as it was."""
        stored, waiting = self._source.stored_and_waiting()
        files = stored.tables.get(self._table)
        if files is not None and files is not self._files:
            # A file that was only rewritten keeps its arrival.
            arrivals = np.array([record.arrival for record in files.segments.records], np.int64)
            if self._has_looked and len(new := files.segments[arrivals > self._last_arrival]):
                self._in_new_files += self._source.internals.run_on(stored, "numba", self._rows_in, new)
            self._files, self._last_arrival = files, int(arrivals.max(initial=self._last_arrival))
        self._has_looked = True
        self._in_logs = {generation.number: self._caught_up(generation) for generation in waiting}
        return self._in_new_files + sum(counted for _, counted in self._in_logs.values())

    def _rows_in(self, query: Query, segments: Segments) -> int:
        symbols = query.symbols(self._symbols & query.snapshot.known_symbols)
        return int(rows_per_symbol(query, segments, symbols, np.arange(len(symbols)), None).sum())

    def _caught_up(self, generation: Generation) -> tuple[int, int]:
        (seen, counted), rows = self._in_logs.get(generation.number, (0, 0)), 0
        for piece in generation.pieces(self._table):
            if rows + len(piece) > seen:
                counted += len(pc.indices_nonzero(pc.is_in(piece["symbol"][max(seen - rows, 0) :], self._names)))
            rows += len(piece)
        return rows, counted
