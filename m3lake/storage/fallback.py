"""What the decoder leaves to pyarrow, by row group: compressed files and extra columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from m3lake.core.arrays import Ints
from m3lake.core.schemas import stored_schema
from m3lake.storage.decoder.prefetch import request
from m3lake.storage.decoder.tables import START, STOP
from m3lake.storage.held import HeldSegment
from m3lake.storage.images import plain_image
from m3lake.storage.writer import ROW_GROUP_ROWS


def row_numbers(starts: Ints, lengths: Ints) -> Ints:
    """Every row of the given stretches, one stretch after another."""
    rows: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return rows


def read_runs(image: pa.Buffer | HeldSegment, runs: Ints, columns: Sequence[str]) -> pa.Table:
    """The rows of one file's runs, which are in order. Columns that the file lacks are left out."""
    rows = row_numbers(runs[:, START], runs[:, STOP] - runs[:, START])
    if isinstance(image, HeldSegment):
        return image.take(columns, rows)
    file = pq.ParquetFile(pa.BufferReader(image), read_dictionary=["symbol"])
    present = [name for name in columns if name in file.schema_arrow.names]
    groups, starts = np.unique(rows // ROW_GROUP_ROWS, return_index=True)
    _prefetch(image, file.metadata, groups.tolist(), present)
    return pa.concat_tables(
        file.read_row_group(group, present, use_threads=False).select(present).take(own_rows % ROW_GROUP_ROWS)
        for group, own_rows in zip(groups.tolist(), np.split(rows, starts[1:]), strict=True)
    )


def _prefetch(image: pa.Buffer, metadata: pq.FileMetaData, groups: list[int], columns: Sequence[str]) -> None:
    """Files are mapped for random access, so pyarrow would otherwise wait for each page in turn."""
    numbers = [number for number, name in enumerate(metadata.schema.names) if name in columns]
    for group in map(metadata.row_group, groups):
        for chunk in map(group.column, numbers):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            request(image.address, max(start, 0), min(start + chunk.total_compressed_size, image.size))


def recode(image: pa.Buffer, table: str, runs: Ints, columns: Sequence[str]) -> tuple[pa.Buffer, int]:
    """Some runs of a file as an image that the decoder reads, and the offset of its index."""
    standard = stored_schema(table)
    ticks = read_runs(image, runs, list(dict.fromkeys(["symbol", "time", "seq", *columns])))
    for field in standard:
        if field.name not in ticks.column_names:
            # The index numbers columns by position, so those not asked for get a filler.
            ticks = ticks.append_column(field.name, pa.repeat(pa.scalar(0).cast(field.type), len(ticks)))
    return plain_image(table, ticks)
