"""A task is one thread's share of a query. An engine computes it, on this machine or on a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from m3lake.catalog.segments import OWN, Segments
from m3lake.catalog.symbols import Symbols
from m3lake.core.arrays import Ints, Records
from m3lake.scan import nbbo
from m3lake.scan.cursor import Runs
from m3lake.scan.runs import VISIT, Spans

# Waking another thread costs as much as reading this many rows.
ROWS_WORTH_A_THREAD = 50_000
# Bounds the runs that a task holds.
_MOST_WORK_PER_TASK = 8_000_000


@dataclass(frozen=True)
class Task:
    """Work on some symbols in some segments of one table. Neither is empty."""

    segments: Segments
    symbols: Symbols
    # Ascending positions in `symbols`.
    positions: Ints

    def run(self, engine: "Engine") -> Any:
        return engine.compute(self)

    def compute(self) -> Any:
        """On the scan. An analytic gives columns, in which any `symbol` is a position in `symbols`, and ascends."""

    def runs(self, extras: Sequence[pa.Field] = (), *, by_file: bool = False) -> Runs:
        """Of the symbols, as they are stored."""
        return Runs.of_symbols(self.segments, self.symbols, self.positions, extras, by_file)

    def runs_within(
        self,
        windows: Spans,
        extras: Sequence[pa.Field] = (),
        *,
        by_file: bool = False,
        numbering: nbbo.Numbering | None = None,
    ) -> Iterator[Runs]:
        """With the NBBO computed where it is not stored. Its `seq` is right only with a `numbering`."""
        if not computes_nbbo(self.segments):
            yield self.runs(extras, by_file=by_file).within(windows)
            return
        # The book at any instant follows from each exchange's last quote before it, which `near` keeps.
        needed = Spans.one(numbering.start, windows.stops[-1]) if numbering else windows
        visits = np.array([(0, 0, 0, len(needed.starts))], VISIT)
        for runs in with_nbbo(self.runs(extras), visits, needed, numbering or nbbo.FROM_THE_START):
            yield runs.within(windows)

    @property
    def symbol_names(self) -> list[str]:
        return self.symbols.names_at(self.positions)

    @property
    def takes_a_range_of_symbols(self) -> bool:
        """Whether every symbol of the lake between the first and the last is wanted."""
        return self.symbols.complete and self.positions[-1] - self.positions[0] == len(self.positions) - 1


def computes_nbbo(segments: Segments) -> bool:
    return segments.table == "nbbo" and bool((segments.facts["role"] != OWN).any())


def with_nbbo(
    located: Runs, visits: Records, needed: Spans, numbering: nbbo.Numbering = nbbo.FROM_THE_START
) -> Iterator[Runs]:
    """The stored rows, and rows computed from the quotes near the `needed` spans."""
    stored, quotes = nbbo.stored_and_quotes(located)
    return nbbo.interleaved(stored, nbbo.changes(nbbo.by_venue(quotes).near(visits, needed), numbering))


class Engine(Protocol):
    @property
    def reads_whole_files(self) -> bool: ...

    def compute(self, task: Task) -> Any: ...

    def task_count(self, work: int, threads: int) -> int:
        """How many tasks suit this engine for the work of so many rows."""


class ScanEngine:
    """The engine "numba": each task's own kernel, on the scan."""

    reads_whole_files = False

    def compute(self, task: Task) -> Any:
        return task.compute()

    def task_count(self, work: int, threads: int) -> int:
        busy_threads = max(1, min(threads, work // ROWS_WORTH_A_THREAD))
        return busy_threads * -(-max(work, 1) // (busy_threads * _MOST_WORK_PER_TASK))
