"""Computed ticks as runs, so that kernels can read them as they read a file's."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from m3lake.core.arrays import Columns, Ints, pooled_array
from m3lake.core.schemas import stored_schema
from m3lake.storage.decoder import tables
from m3lake.storage.decoder.index import HEADER_BYTES, PAGE_BYTES, PAGE_ROWS, PLAIN, SYMBOL_BYTES
from m3lake.storage.held import IN_MEMORY, HeldSegment
from m3lake.storage.reader import Reader, Runs
from m3lake.storage.records import FileRecord
from m3lake.storage.segments import Segments
from m3lake.storage.symbols import Symbols


def bare_runs(segments: Segments, exchange: str, columns: Columns, bounds: Ints) -> Runs:
    """Run i is rows `bounds[i]` to `bounds[i + 1]` of the 8-byte `columns`, and has i as WINDOW. None is empty.

    They are of the same table as `segments`. Its other standard columns are 0 or empty text, and extra ones null.
    """
    times = columns["time"]
    record = FileRecord(
        table=segments.table,
        day=0,
        exchange=exchange,
        name="computed",
        volume=IN_MEMORY,
        rows=len(times),
        symbols=1,
        first_time=0,
        last_time=0,
        bytes=0,
        crc32=0,
        index_offset=0,
        index_bytes=0,
        paged=True,
        extra_columns=(),
    )
    runs = np.zeros((len(bounds) - 1, tables.RUN_FIELDS), np.int64)
    runs[:, tables.START], runs[:, tables.STOP] = bounds[:-1], bounds[1:]
    runs[:, tables.START_TIME] = times[bounds[:-1]]
    runs[:, tables.GROUP] = runs[:, tables.WINDOW] = np.arange(len(runs))
    alone = segments[:0].with_held([_BareSegment(record, columns)])
    return Runs(Reader(alone, Symbols.of([]), np.empty(0, np.int64), None), runs)


class _BareSegment(HeldSegment):
    """The decoder never reads Parquet's own headers, so plain values and an index are all that it needs."""

    def __init__(self, record: FileRecord, columns: Columns) -> None:
        self.record, self._columns = record, columns

    @cached_property
    def _image(self) -> tuple[pa.Buffer, int]:
        names, rows = stored_schema(self.record.table).names[1:], self.record.rows
        page_count, page_bytes = -(-rows // PAGE_ROWS), 8 * PAGE_ROWS
        # The columns that are not given all share one page of zeros, which comes first.
        pages, words = np.zeros((len(names), page_count, PAGE_BYTES // 8), np.int64), [np.zeros(PAGE_ROWS, np.int64)]
        pages[:, :, 2:] = page_bytes, PLAIN
        for name, values in self._columns.items():
            own, first_rows = pages[names.index(name)], np.arange(0, rows, PAGE_ROWS)
            own[:, 0] = 8 * (sum(map(len, words)) + first_rows)
            own[:, 2] = 8 * np.minimum(rows - first_rows, PAGE_ROWS)
            words.append(values.view(np.int64))
        index_offset, header = 8 * sum(map(len, words)), np.zeros((HEADER_BYTES + 2 * SYMBOL_BYTES) // 8, np.int64)
        header[:3] = rows, 1, len(names)
        words += header, pages.ravel()
        return pa.py_buffer(np.concatenate(words, out=pooled_array((sum(map(len, words)),), np.int64))), index_offset
