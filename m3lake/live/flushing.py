"""Turns the rows of logs into Parquet files, in one commit that also records which logs it covers."""

from pathlib import Path

import pyarrow as pa

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.sorting import in_file_order
from m3lake.core.errors import LakeError
from m3lake.live.buffers import Generation, pieces_of, tables_of
from m3lake.live.layout import joined, rows_to_arrow, standard_fields
from m3lake.parquet.encoder import encode
from m3lake.write.appending import Mapper, stage_numbered
from m3lake.write.transaction import Transaction

ACTION = "live"
MARK = "flushed_log"
LOGS = "live"


def metadata_folder(catalog: Catalog) -> Path:
    if not isinstance(folder := catalog.manifests.folder, Path):
        raise LakeError(
            f"The lake at {catalog.root} is in a bucket, which cannot hold the log of a live writer. Use append, or "
            "keep the lake on a drive and give it a cold volume in the bucket."
        )
    return folder


def log_folder(catalog: Catalog) -> Path:
    """It exists only while a writer is open, or has left rows behind."""
    return metadata_folder(catalog) / LOGS


def has_log(catalog: Catalog) -> bool:
    """Unlike `log_folder`, this may be asked of a lake in a bucket."""
    return (catalog.manifests.folder / LOGS).exists()


def flushed_mark(catalog: Catalog) -> int:
    """The newest log whose rows are in the catalog's files. So are those of all earlier logs."""
    mark: int = catalog.settings.get(MARK, 0)
    return mark


def warm_up(catalog: Catalog) -> None:
    """Encode one row. The first flush would otherwise stall the stream while it imports and compiles."""
    one_row = rows_to_arrow([["A", 0, 0, "N", 1.0, 1.0, "", True]], pa.schema(standard_fields("trades")))
    encode("trades", in_file_order(one_row), len)


def store(catalog: Catalog, generations: list[Generation], each: Mapper = map) -> None:
    """The caller holds the live lock. Rows that an interrupted call did commit are not stored again."""
    catalog.refresh()
    waiting = [rows for rows in generations if rows.number > flushed_mark(catalog) and rows.tables]
    if not waiting:
        return
    catalog.check_volumes_are_here("Storing the rows that a live writer left")
    with Transaction(catalog, ACTION) as transaction:
        for table in tables_of(waiting):
            stage_numbered(transaction, table, joined(pieces_of(waiting, table)), each)
        transaction.settings[MARK] = waiting[-1].number
        transaction.commit()
