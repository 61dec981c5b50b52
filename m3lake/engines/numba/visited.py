"""The ticks that a join's visits need, a batch at a time: read where they are stored, and computed for the NBBO."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import polars as pl

from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST
from m3lake.core.schemas import NBBO_EXCHANGE, standard_columns
from m3lake.engines.numba.nbbo import changes, without_venues_where_consolidated
from m3lake.operations.nbbo import SIDES
from m3lake.operations.values import TIMES, Values, one_null, taken
from m3lake.operations.visits import Visit
from m3lake.storage.decoder.spans import FIRST_SPAN, STOP_SPAN, VISITED_DAY, VISITED_SYMBOL
from m3lake.storage.decoder.tables import WINDOW
from m3lake.storage.reader import Reader, Runs
from m3lake.storage.segments import Segments

# Only times are decoded whole, so a batch can be long and still stay in the cache.
_BATCH_ROWS = 262_144
# pyarrow decodes a whole row group of each file for an extra column, and short batches would each do so again.
_BATCH_ROWS_WITH_EXTRAS = 2_000_000


class Ticks(Protocol):
    """Runs of ticks, each in tick order, and a visit's in order of exchange and arrival.

    Run i is rows `bounds[i]` to `bounds[i + 1]`.
    """

    # For each run, the position of its visit.
    visits: Ints
    bounds: Ints
    times: Ints

    def seqs(self, rows: Ints) -> Ints:
        """Here and below, `rows` ascend."""

    def values(self, name: str, rows: Ints) -> Values:
        """Any column but `symbol` and `time`."""


def tick_batches(task: Visit) -> Iterator[Ticks]:
    """Whole visits, and never an empty batch."""
    stored = _runs(task.segments, task, task.visits, [n for n in task.columns if n != "exchange"])
    needed = stored.in_spans(task.visits, task.starts, task.stops)
    has_extras = any(name in task.columns for name in task.extra_columns.names)
    for runs in needed.batches(rows=_BATCH_ROWS_WITH_EXTRAS if has_extras else _BATCH_ROWS) if len(needed) else ():
        yield _Stored(task, runs)
    if task.quotes is not None:
        lacking = np.flatnonzero(np.bincount(stored.table[:, WINDOW], minlength=len(task.visits)) == 0)
        if len(lacking):
            yield from _computed_batches(task, task.quotes, lacking)


def values_of(task: Visit, ticks: Ticks, name: str, rows: Ints) -> Values:
    if name == "time":
        return ticks.times.take(rows).view(TIMES)
    if name == "symbol":
        return task.symbols.column(task.visits[ticks.visits[_runs_of(ticks.bounds, rows)], VISITED_SYMBOL])
    return ticks.values(name, rows)


def _runs_of(bounds: Ints, rows: Ints) -> Ints:
    return bounds.searchsorted(rows, "right") - 1


def _runs(segments: Segments, task: Visit, visits: Ints, columns: list[str]) -> Runs:
    """Each has the position of its visit as WINDOW."""
    day_ranges = visits[:, VISITED_DAY].repeat(2).reshape(-1, 2)
    return Reader(segments, task.symbols, visits[:, VISITED_SYMBOL].copy(), columns, day_ranges).runs


def _computed_batches(task: Visit, quotes: Segments, lacking: Ints) -> Iterator[Ticks]:
    visits, spans = task.visits[lacking], np.arange(len(lacking))
    runs = without_venues_where_consolidated(_runs(quotes, task, visits, list(SIDES)))
    # A quote may stand all day, so each visit needs all its quotes until the end of its last span.
    stops = task.stops[visits[:, STOP_SPAN] - 1]
    visits[:, FIRST_SPAN], visits[:, STOP_SPAN] = spans, spans + 1
    for batch in runs.in_spans(visits, np.full(len(visits), EARLIEST), stops).batches(rows=_BATCH_ROWS):
        ticks = _Computed(task, batch, lacking)
        if len(ticks.times):
            yield ticks


class _Stored:
    """File by file. Symbols that follow one another in a file are decoded as one stretch."""

    def __init__(self, task: Visit, runs: Runs) -> None:
        self._task = task
        self._stretches, self.visits, self.bounds = runs.joined_by_file()
        self.times = self._stretches.ints("time")

    def seqs(self, rows: Ints) -> Ints:
        return self._stretches.ints_at("seq", rows)

    def values(self, name: str, rows: Ints) -> Values:
        segments, runs = self._task.segments, self._stretches
        column = standard_columns(segments.table).get(name)
        if column is None:
            extra = pl.Series(runs.extra(self._task.extra_columns.field(name)).take(rows))
            return extra.to_numpy(writable=True) if extra.dtype == pl.Float64 else extra
        if column.type == "float64":
            return runs.ints_at(name, rows).view(np.float64)
        if name == "exchange":
            numbers = runs.exchanges[_runs_of(runs.bounds, rows)]
            return pl.Series(segments.exchange_names, dtype=pl.String).gather(numbers)
        if column.type == "text":
            return pl.Series(runs.text_at(name, rows))
        return pl.Series(runs.flags_at(name, rows) if column.type == "bool" else runs.ints_at(name, rows))


class _Computed:
    """The rows that `write_nbbo` would store."""

    def __init__(self, task: Visit, quotes: Runs, visits: Ints) -> None:
        self._task, self._changes, own = task, changes(quotes, WINDOW), np.unique(quotes.table[:, WINDOW])
        self.visits, self.times = visits[own], self._changes["time"]
        self.bounds = np.append(self._changes["symbol"].searchsorted(own), len(self.times))

    def seqs(self, rows: Ints) -> Ints:
        seqs: Ints = rows - self.bounds[_runs_of(self.bounds, rows)]
        return seqs

    def values(self, name: str, rows: Ints) -> Values:
        if name in SIDES:
            return self._changes[name].take(rows)
        if name == "seq":
            return pl.Series(self.seqs(rows))
        text = {"exchange": NBBO_EXCHANGE, "condition": ""}.get(name)
        value = one_null(name, self._task.types[name]) if text is None else pl.Series([text])
        return taken(value, np.zeros_like(rows))
