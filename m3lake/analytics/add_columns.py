"""`add_columns`: evaluates expressions in tick order, and writes the files again with their values.

A symbol's date lies in several files, and a file holds many symbols. So a date takes two passes. The first reads a few
whole symbols at a time, and spills their values to disk. The second rewrites one file at a time.
"""

import mmap
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics.column_expressions import ColumnExpressions
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.records import FileRecord
from m3lake.catalog.segments import Segments
from m3lake.catalog.symbols import Symbols
from m3lake.core.arrays import Ints
from m3lake.core.clock import Instant, date_of
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.memory import ALWAYS_FITS, free_memory
from m3lake.core.progress import progress_bar
from m3lake.core.quantities import size
from m3lake.scan.collecting import Collector, extra_fields
from m3lake.scan.counting import rows_per_symbol
from m3lake.scan.cursor import Runs
from m3lake.scan.output import taken
from m3lake.scan.query import Query, ranges_of_equal_weight
from m3lake.scan.read import as_frame
from m3lake.store.storage import storage_of
from m3lake.write.appending import Mapper
from m3lake.write.stored import StoredFile
from m3lake.write.transaction import Transaction, upkeep_transaction
from m3lake.write.upkeep.rewriting import OnRows, Rewriter, Swap, commit_caught_up, unless_overtaken
from m3lake.write.workers import MOST_WORKERS, in_parallel

# Symbols are evaluated together up to about so much memory.
PIECE_BYTES = 64 << 20
# For each value that is read or stored, with the copies and the groups that Polars makes of it.
_BYTES_PER_VALUE = 32


def add_columns(
    query: Query,
    catalog: Catalog,
    each: Mapper,
    table: str,
    start: Instant | None,
    end: Instant | None,
    expressions: Mapping[str, pl.Expr],
) -> None:
    for argument, value in (("start", start), ("end", end)):
        if isinstance(value, pl.Expr):
            raise LakeError(f"{argument}= is the range's {argument}, so it cannot name a column. Choose another name.")
    first, stop = query.span(table, start, end)
    with upkeep_transaction(catalog, "add_columns") as transaction:
        query = replace(query, snapshot=catalog.snapshot())
        checked = ColumnExpressions.checked(query, table, expressions)
        transaction.declare(table, checked.outputs)
        if table == "nbbo":
            _refuse_computed_nbbo(query, first, stop)
        addition = _Addition(transaction, table, first, stop, checked)
        # By the files of a date, so that a date is done again if another writer changes any of them.
        outcomes: dict[tuple[FileRecord, ...], list[Swap] | None] = {}

        def all_swaps() -> list[Swap]:
            current = replace(query, snapshot=catalog.snapshot())
            dates = addition.dates(current)
            pending = [files for files in dates if outcomes.get(tuple(files.records)) is None]
            done = addition.rewritten(current, each, pending)
            outcomes.update((tuple(files.records), swaps) for files, swaps in zip(pending, done, strict=True))
            return [swap for files in dates for swap in outcomes[tuple(files.records)] or ()]

        commit_caught_up(transaction, all_swaps, same_ticks=True)


@dataclass(frozen=True)
class _Addition:
    transaction: Transaction
    table: str
    start: int
    end: int
    expressions: ColumnExpressions

    @property
    def _row_bytes(self) -> int:
        return _BYTES_PER_VALUE * (len(self.expressions.inputs) + len(self.expressions.outputs))

    def dates(self, query: Query) -> list[Segments]:
        """All the files of each date on which one reaches into the range."""
        files = query.snapshot.table(self.table).segments
        days = np.unique(files.with_ticks_between(self.start, self.end).days) if self.start < self.end else ()
        return [files.between_days(int(day), int(day)) for day in days]

    def rewritten(self, query: Query, each: Mapper, dates: list[Segments]) -> list[list[Swap] | None]:
        """None for a date of which another writer has replaced a file meanwhile."""
        largest = max((self._bytes_needed(query, files) for files in dates), default=0)
        # Threads take whole dates if there are enough and they fit side by side, and otherwise one date's files.
        by_date = len(dates) >= MOST_WORKERS and MOST_WORKERS * largest <= free_memory()
        with progress_bar("Adding columns", sum(2 * int(files.rows.sum()) for files in dates), "rows") as bar:

            def attempt(files: Segments) -> list[Swap] | None:
                return unless_overtaken(
                    self.transaction.catalog,
                    list(files.records),
                    lambda: self._one_date(query, map if by_date else each, files, bar.update),
                )

            return in_parallel(each, attempt, dates) if by_date else list(map(attempt, dates))

    def _bytes_needed(self, query: Query, files: Segments) -> int:
        """For the date's busiest symbol. It refuses by the indexes alone, before any file is written."""
        if (whole := int(files.rows.sum()) * self._row_bytes) <= ALWAYS_FITS:
            return whole
        counts = _rows_per_symbol(query, files)
        needed = int(counts.max()) * self._row_bytes
        if needed > (free := free_memory()):
            raise LakeError(
                f"add_columns holds one symbol's date at a time, and the {counts.max():,} ticks of "
                f"{query.snapshot.all_symbols.names[counts.argmax()]!r} on {date_of(int(files.days[0]))} need about "
                f"{size(needed)} of memory, where {size(free)} is free. Nothing was changed. Add fewer columns at a "
                "time, or leave that date out."
            )
        return needed

    def _one_date(self, query: Query, each: Mapper, files: Segments, on_rows: OnRows) -> list[Swap]:
        sources = [StoredFile.of(self.transaction.catalog, record) for record in files.records]
        in_parallel(each, StoredFile.check, sources)
        place = self.transaction.target_on(sources[0].record.volume, *sources[0].record.partition)
        folder = storage_of(place.path).scratch_folder(place.path.parent)
        values = _spilled(folder, self.expressions.outputs, len(files), self._evaluated(query, files, on_rows))
        written = in_parallel(each, lambda job: self._one_file(*job, on_rows), zip(sources, values, strict=True))
        return [([source.record], new) for source, new in zip(sources, written, strict=True) if new]

    def _evaluated(self, query: Query, files: Segments, on_rows: OnRows) -> Iterator[tuple[pa.Table, Ints]]:
        """The values of the ticks in the range, by symbol and in tick order, and the number of each one's file."""
        counts = _rows_per_symbol(query, files)
        present = np.flatnonzero(counts)
        pieces = -(-int(counts.sum()) * self._row_bytes // PIECE_BYTES)
        for first, stop in ranges_of_equal_weight(counts[present], pieces):
            ticks, numbers = _read(files, query.snapshot.all_symbols, present[first:stop], self.expressions.inputs)
            kept = ticks["time"].to_physical().is_between(self.start, self.end, closed="left")
            yield self.expressions.values(ticks, kept), numbers[kept.to_numpy()]
            on_rows(len(ticks))

    def _one_file(self, source: StoredFile, values: pa.Table, on_rows: OnRows) -> list[StoredFile]:
        """`values` are for the file's ticks in the range. With none, the file stays as it is."""
        if not len(values):
            on_rows(source.record.rows)
            return []
        rewriter = Rewriter(self.transaction, [source], values.column_names)

        def with_values() -> Iterator[pa.Table]:
            done = 0
            for ticks in rewriter.batches(source, on_rows):
                times = ticks["time"].to_numpy().view(np.int64)
                inside = np.flatnonzero((times >= self.start) & (times < self.end))
                yield _overlaid(ticks, values.slice(done, len(inside)), inside)
                done += len(inside)

        return rewriter.write(source.record.volume, with_values())


def _rows_per_symbol(query: Query, files: Segments) -> Ints:
    symbols = query.snapshot.all_symbols
    return rows_per_symbol(query, files, symbols, np.arange(len(symbols)), None)


def _read(files: Segments, symbols: Symbols, positions: Ints, columns: pa.Schema) -> tuple[pl.DataFrame, Ints]:
    """The ticks by symbol and in tick order, and the number of each one's file."""
    collector, numbers = Collector(symbols, columns), []
    runs = Runs.of_symbols(files, symbols, positions, extra_fields(files.table, columns))
    for batch in runs.batches(by_file=True):
        order = batch.tick_order()
        collector.add(batch, order=order)
        numbers.append(taken(batch.of_runs(batch.runs["source"]), order))
    return as_frame(collector.table()), np.concatenate(numbers)


def _spilled(
    folder: Path, schema: pa.Schema, file_count: int, pieces: Iterator[tuple[pa.Table, Ints]]
) -> list[pa.Table]:
    """Each file's values, mapped from the disk. One file's ticks are in tick order, so they keep the order given."""
    counts = []
    # The file has no name, so not even a killed process leaves it behind.
    with explaining_os_errors(f"use scratch space in {folder}"), tempfile.TemporaryFile(dir=folder) as file:
        with pa.ipc.new_stream(file, schema) as stream:
            for values, numbers in pieces:
                # NumPy sorts narrow integers by radix.
                order = numbers.astype(np.min_scalar_type(file_count)).argsort(kind="stable")
                stream.write_table(values.take(order))
                counts.append(np.bincount(numbers, minlength=file_count))
        file.flush()
        whole = pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()
    lengths = np.array(counts)
    starts = lengths.cumsum().reshape(lengths.shape) - lengths
    return [pa.concat_tables(map(whole.slice, *own)) for own in zip(starts.T.tolist(), lengths.T.tolist(), strict=True)]


def _overlaid(ticks: pa.Table, values: pa.Table, rows: Ints) -> pa.Table:
    """The ticks, with the values in those rows. The other rows keep what they have, or are null."""
    picks = np.arange(len(ticks)) + len(rows)
    picks[rows] = np.arange(len(rows))
    for name, column in zip(values.column_names, values.columns, strict=True):
        earlier = pa.chunked_array([pa.nulls(len(ticks), column.type)])
        if name in ticks.column_names:
            earlier, ticks = ticks[name].cast(column.type), ticks.drop_columns([name])
        if len(rows) < len(ticks):
            column = pa.chunked_array([*column.chunks, *earlier.chunks], column.type).take(picks)
        ticks = ticks.append_column(name, column)
    return ticks


def _refuse_computed_nbbo(query: Query, start: int, end: int) -> None:
    """Its rows are in no file, so they would silently stay without values."""
    quotes, stored = query.segments_in("quotes", start, end, None), query.snapshot.table("nbbo").segments
    for day in np.unique(quotes.days).tolist():
        own = stored.between_days(day, day)
        if any(record.derived for record in own.records):
            continue
        computed = (_rows_per_symbol(query, quotes.between_days(day, day)) > 0) & (_rows_per_symbol(query, own) == 0)
        if computed.any():
            raise LakeError(
                f"The NBBO of {query.snapshot.all_symbols.names[computed.argmax()]!r} on {date_of(day)} is computed "
                "from its quotes, so there is nowhere to store a column. Call write_nbbo for such dates first, or "
                "leave them out of the range."
            )
