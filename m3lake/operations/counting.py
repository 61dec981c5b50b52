"""How many rows each symbol has, from the indexes and the pages where the range ends."""

from dataclasses import dataclass

import numpy as np

from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST, LATEST
from m3lake.operations.query import Query
from m3lake.operations.tasks import Engine, Plan, Task
from m3lake.storage.reader import Reader
from m3lake.storage.segments import Segments
from m3lake.storage.symbols import Symbols

# A task holds a table of its runs, so it takes only so many rows' worth of files.
_MOST_ROWS_PER_TASK = 20_000_000


@dataclass(frozen=True)
class Count(Task):
    """Gives the rows of each of `symbols` in `[start, end)`. It needs no engine."""

    start: int = EARLIEST
    end: int = LATEST

    def run(self, engine: Engine) -> Ints:
        columns = None if self.segments.lie_between(self.start, self.end) else ()
        runs = Reader(self.segments, self.symbols, self.positions, columns).runs.between(self.start, self.end)
        return np.bincount(runs.symbols, np.diff(runs.bounds), len(self.symbols)).astype(np.int64)


def rows_per_symbol(
    query: Query, segments: Segments, symbols: Symbols, start: int = EARLIEST, end: int = LATEST
) -> Plan[Ints]:
    shares = query.split(segments, symbols, by_day=True, most_rows=_MOST_ROWS_PER_TASK, any_order=True)
    counts = yield [Count(own, symbols, positions, start, end) for own, positions in shares]
    return sum(counts, np.zeros(len(symbols), np.int64))
