"""Parquet files that exist only in memory."""

import pyarrow as pa

from m3lake.core.schemas import stored_schema
from m3lake.storage.writer import ParquetEncoder


def plain_image(table: str, ticks: pa.Table) -> tuple[pa.Buffer, int]:
    """Sorted ticks as an image that the decoder reads, and the offset of its index."""
    standard = stored_schema(table).names
    sink = pa.BufferOutputStream()
    encoder = ParquetEncoder(sink, table, pa.schema(f for f in ticks.schema if f.name not in standard), "plain")
    encoder.write(ticks)
    encoder.close()
    parquet = sink.getvalue()
    index_offset, index, footer = encoder.index_and_footer(parquet)
    return pa.py_buffer(b"".join((memoryview(parquet)[:index_offset], index, footer))), index_offset
