"""Reads the rows of chosen symbols from segments, decoding nothing else."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from m3lake.core.arrays import Flags, Floats, Ints
from m3lake.core.errors import LakeError
from m3lake.core.schemas import stored_schema
from m3lake.storage import fallback
from m3lake.storage.decoder import columns, maxima, prefetch, search, spans, tables
from m3lake.storage.decoder.index import PAGE_ROWS
from m3lake.storage.decoder.order import tick_order
from m3lake.storage.segments import Segments
from m3lake.storage.symbols import Symbols

Result = TypeVar("Result")

# A batch's decoded columns stay in the processor's cache until the kernel has used them.
BATCH_ROWS = 65_536
_ALL_DAYS = np.empty((0, 2), np.int64)
_NO_SEQS = np.empty(0, np.int64)

# glibc returns freed blocks to the system until it has seen a larger one freed, and every batch would then
# fault its pages in afresh. This block is never touched.
np.empty(30 << 20, np.uint8)


class Reader:
    """Holds the segments' maps for one task, and finds the runs of some symbols in them."""

    def __init__(
        self,
        segments: Segments,
        symbols: Symbols,
        positions: Ints,
        column_names: Sequence[str] | None,
        day_ranges: Ints = _ALL_DAYS,
        *,
        by_file: bool = False,
    ) -> None:
        """`column_names` are those the task will read, besides `time` and `seq`; None if it reads no row.

        `by_file` is quicker, for work that needs all days and no groups.
        """
        self.segments = segments
        self.images, self.facts = segments.mapped()
        self.column_numbers = stored_schema(segments.table).get_field_index
        self.call(prefetch.prefetch_indexes)
        wanted = (symbols.text, symbols.bounds, positions)
        lookup = (search.locate_by_file, *wanted) if by_file else (search.locate, *wanted, day_ranges)
        runs = self.call(*lookup)
        if column_names is not None and not self.facts[:, tables.PAGED].all():
            self._recode_compressed(runs, column_names)
            runs = self.call(*lookup)
        self._located = runs

    @property
    def runs(self) -> "Runs":
        return Runs(self, self._located)

    def call(self, decode: Callable[..., Result], *arguments: Any) -> Result:
        # Wide enough that two threads never write to one line of the cache.
        at_fault = np.zeros(16, np.int64)
        try:
            return decode(self.facts, *arguments, at_fault)
        except ValueError as error:
            raise self.damage(int(at_fault[0]), error) from error

    def damage(self, segment: int, cause: Exception) -> LakeError:
        return LakeError(f"{self.segments.path(segment)} is damaged: {cause}. Restore it from a backup.")

    def _recode_compressed(self, runs: Ints, column_names: Sequence[str]) -> None:
        """Swap each compressed file for an image in memory that holds just the wanted rows, in plain pages."""
        for segment, own_runs in by_segment(runs):
            if not self.facts[segment, tables.PAGED]:
                try:
                    image, index_offset = fallback.recode(
                        self.images[segment], self.segments.table, runs[own_runs], column_names
                    )
                except (pa.ArrowException, OSError) as error:
                    raise self.damage(segment, error) from error
                self.images[segment] = image
                self.facts[segment, [tables.ADDRESS, tables.BYTES, tables.INDEX_OFFSET]] = (
                    image.address,
                    image.size,
                    index_offset,
                )


def by_segment(runs: Ints) -> Iterator[tuple[int, Ints]]:
    """Each segment, with the positions of its runs."""
    order = np.argsort(runs[:, tables.SEGMENT], kind="stable")
    segments, starts = np.unique(runs[order, tables.SEGMENT], return_index=True)
    return zip(segments.tolist(), np.split(order, starts[1:]), strict=False)


class Runs:
    """Stretches of rows, by symbol, then day, exchange and arrival. Columns decode into one array, run after run."""

    __slots__ = ("_bounds", "reader", "table")

    def __init__(self, reader: Reader, table: Ints) -> None:
        self.reader = reader
        self.table = table
        self._bounds: Ints | None = None

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, chosen: slice | Flags | Ints) -> "Runs":
        return Runs(self.reader, self.table[chosen])

    @property
    def bounds(self) -> Ints:
        if self._bounds is None:
            self._bounds = tables.row_bounds(self.table)
        return self._bounds

    @property
    def rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def symbols(self) -> Ints:
        return self.table[:, tables.SYMBOL]

    @property
    def exchanges(self) -> Ints:
        """Per run, a position in the segments' `exchange_names`."""
        return self.reader.facts[:, tables.EXCHANGE].take(self.table[:, tables.SEGMENT])

    def between(self, start: int, end: int) -> "Runs":
        if self.reader.segments.lie_between(start, end):
            return self
        return self.within(np.array([start]), np.array([end]))

    def within(self, starts: Ints, ends: Ints) -> "Runs":
        """The rows in sorted windows, each run tagged with its window."""
        Runs(self.reader, search.crossing_a_bound(self.reader.facts, self.table, starts, ends))._fetched("time")
        return Runs(self.reader, self.reader.call(search.cut_to_windows, self.table, starts, ends))

    def last_rows(self, at: int) -> "Runs":
        self._fetched("time")
        return Runs(self.reader, self.reader.call(search.last_rows, self.table, at))

    def in_spans(self, visits: Ints, starts: Ints, stops: Ints) -> "Runs":
        """The pages with a row in one of their visit's spans, or the last row before one. See `decoder.spans`."""
        if not self.reader.call(prefetch.pages_are_cached, self.table, columns.TIME_COLUMN):
            # With fewer spans than pages, a search waits for less than fetching all the times would.
            span_counts = visits[:, spans.STOP_SPAN] - visits[:, spans.FIRST_SPAN]
            self[span_counts[self.table[:, tables.WINDOW]] >= np.diff(self.bounds) // PAGE_ROWS]._fetched("time")
        return Runs(self.reader, self.reader.call(spans.pages_in_spans, self.table, visits, starts, stops))

    def fetch(self, column_names: Sequence[str]) -> bool:
        """Ask the drive for these columns, unless a sample shows them cached. Says whether it asked."""
        numbers = np.array([self.reader.column_numbers(name) - 1 for name in column_names])
        if self.reader.call(prefetch.columns_are_cached, self.table, numbers):
            return False
        for name in column_names:
            self._request(name)
        return True

    def batches(self, whole: int = tables.GROUP, rows: int = BATCH_ROWS) -> Iterator["Runs"]:
        """Parts of bounded size, and always at least one. Runs equal in the field `whole` stay together."""
        if self.rows <= rows:
            yield self
            return
        start = 0
        for end in tables.batch_ends(self.table, rows, whole).tolist():
            yield self[start:end]
            start = end

    def ints(self, column: str) -> Ints:
        out = np.empty(self.rows, np.int64)
        self.reader.call(columns.decode_words, self.table, self._fetched(column), out)
        return out

    def floats(self, column: str) -> Floats:
        """NaN stands for null."""
        return self.ints(column).view(np.float64)

    def maxima(self, column: str, symbol_count: int) -> Floats:
        """The highest value of each symbol, or -inf."""
        highs = np.full(symbol_count, -np.inf)
        self.reader.call(maxima.raise_maxima, self.table, self._fetched(column), highs)
        return highs

    def flags(self, column: str) -> Flags:
        out = np.empty(self.rows, np.bool_)
        self.reader.call(columns.decode_flags, self.table, self._fetched(column), out)
        return out

    def text(self, column: str) -> pa.Array:
        offsets, text = self.reader.call(columns.decode_text, self.table, self._fetched(column), self.rows)
        return pa.LargeStringArray.from_buffers(self.rows, pa.py_buffer(offsets), pa.py_buffer(text))

    def extra(self, field: pa.Field) -> pa.ChunkedArray:
        return self.extras([field]).column(0)

    def extras(self, fields: Sequence[pa.Field]) -> pa.Table:
        """Extra columns, through pyarrow. Each is null where a file lacks it."""
        schema = pa.schema(fields)
        pieces, first_rows, filled = [schema.empty_table()], np.empty(len(self), np.int64), 0
        lengths = np.diff(self.bounds)
        for segment, own_runs in by_segment(self.table):
            own_lengths = lengths[own_runs]
            rows = int(own_lengths.sum())
            stored = set(self.reader.segments.records[segment].extra_columns)
            if present := [name for name in schema.names if name in stored]:
                try:
                    read = fallback.read_runs(self.reader.images[segment], self.table[own_runs], present)
                except (pa.ArrowException, OSError) as error:
                    raise self.reader.damage(segment, error) from error
            if not present or read.schema != schema:
                whole = [read[f.name] if f.name in stored else pa.nulls(rows, f.type) for f in schema]
                read = pa.Table.from_arrays(whole, schema=schema)
            pieces.append(read)
            first_rows[own_runs] = filled + np.cumsum(own_lengths) - own_lengths
            filled += rows
        return pa.concat_tables(pieces).take(fallback.row_numbers(first_rows, lengths))

    def order(self, times: Ints, seqs: Ints | None = None) -> Ints:
        """The permutation that puts each group's decoded rows in tick order."""
        if seqs is not None:
            return tick_order(self.table, self.bounds, times, seqs)[0]
        order, tied = tick_order(self.table, self.bounds, times, _NO_SEQS)
        # `seq` is dear to decode, and matters only where ticks of two runs share a time.
        return self.order(times, self.ints("seq")) if tied else order

    def order_by_time(self, times: Ints) -> Ints:
        """Like `order`, but ticks of one time stay in the order of their runs."""
        return tick_order(self.table, self.bounds, times, _NO_SEQS)[0]

    def _fetched(self, column: str) -> int:
        """The column's number in the index, once its pages are on their way from the drive."""
        number: int = self.reader.column_numbers(column) - 1
        if not self.reader.call(prefetch.pages_are_cached, self.table, number):
            self._request(column)
        return number

    def _request(self, column: str) -> None:
        in_file_order = tables.in_segment_order(self.table, len(self.reader.facts))
        number = self.reader.column_numbers(column) - 1
        self.reader.call(prefetch.prefetch_pages, in_file_order, number)
        if stored_schema(self.reader.segments.table).field(column).type == pa.float64():
            self.reader.call(prefetch.prefetch_dictionaries, in_file_order, number, prefetch.ENTRY_OFFSETS)
