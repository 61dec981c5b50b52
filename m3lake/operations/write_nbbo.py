"""Computes whole dates of the NBBO, and stores them in the table `nbbo`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from m3lake.core.arrays import Ints
from m3lake.core.clock import Dates
from m3lake.core.progress import progress_bar
from m3lake.core.schemas import NBBO_EXCHANGE
from m3lake.operations.counting import Count
from m3lake.operations.nbbo import MOST_QUOTES_PER_TASK, SIDES, Nbbo
from m3lake.operations.query import Query
from m3lake.operations.tasks import Engine, Plan
from m3lake.storage.appending import TYPICAL_BYTES_PER_TICK
from m3lake.storage.staging import FileTarget, StagedFile
from m3lake.storage.transaction import Transaction


@dataclass(frozen=True)
class WriteNbbo(Nbbo):
    """Stages the NBBO of a range of symbols as one file, so that computing and writing both run in parallel."""

    target: FileTarget
    on_done: Callable[[], object]

    def run(self, engine: Engine) -> StagedFile | None:
        changes = engine.compute(self)
        symbols = changes["symbol"]
        names = pa.array(self.symbols.names[self.positions[0] : self.positions[-1] + 1], pa.string())
        first_rows = symbols.searchsorted(self.positions)
        columns = {
            "symbol": pa.DictionaryArray.from_arrays((symbols - self.positions[0]).astype(np.int32), names),
            "time": pa.array(changes["time"]).view(pa.timestamp("ns", "UTC")),
            "seq": np.arange(len(symbols)) - np.repeat(first_rows, np.diff(first_rows, append=len(symbols))),
            **{name: pa.array(changes[name], from_pandas=True) for name in SIDES},
            "condition": pa.DictionaryArray.from_arrays(np.zeros(len(symbols), np.int32), [""]),
        }
        staged = self.target.write([pa.table(columns)])
        self.on_done()
        return staged


def write_nbbo(query: Query, transaction: Transaction, dates: Dates) -> Plan[None]:
    symbols, all_quotes = query.snapshot.all_symbols, query.snapshot.table("quotes").segments
    by_day = {day: all_quotes.between_days(day, day) for day in query.days("quotes", dates).tolist()}
    counting = {day: Count(quotes, symbols, np.arange(len(symbols))) for day, quotes in by_day.items() if len(quotes)}
    rows_by_day = dict(zip(counting, (yield list(counting.values())), strict=True))
    with progress_bar("NBBO", 0, "batches") as bar:
        tasks = []
        for day, quotes in by_day.items():
            stored = query.snapshot.table("nbbo").segments.between_days(day, day)
            transaction.expect("quotes", day, quotes.records)
            transaction.expect("nbbo", day, stored.records)
            transaction.remove(stored.records)
            for positions, rows in _symbol_ranges(query, rows_by_day[day]) if len(quotes) else ():
                target = transaction.target("nbbo", day, NBBO_EXCHANGE, rows * TYPICAL_BYTES_PER_TICK)
                tasks.append(WriteNbbo(quotes, symbols, positions, target, bar.update))
        bar.total = len(tasks)
        for staged in (yield tasks):
            transaction.add(staged, derived=True)
    transaction.commit()


def _symbol_ranges(query: Query, rows_per_symbol: Ints) -> list[tuple[Ints, int]]:
    """Ranges of symbols with about equal numbers of quotes, by the index: a few symbols may hold most of a day."""
    rows_before = np.cumsum(np.append(0, rows_per_symbol))
    total = int(rows_before[-1])
    parts = max(min(query.engine.task_count(total, query.threads), query.threads), -(-total // MOST_QUOTES_PER_TASK))
    cuts = np.unique(rows_before.searchsorted(np.arange(parts + 1) * total // parts)).tolist()
    return [(np.arange(start, end), int(rows_before[end] - rows_before[start])) for start, end in pairwise(cuts)]
