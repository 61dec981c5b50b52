"""Turns the rows of logs into Parquet files, in one commit that also records which logs it covers."""

from pathlib import Path

import polars as pl

from m3lake.live.buffers import Generation, pieces_of, tables_of
from m3lake.live.layout import joined
from m3lake.storage.appending import stage_ticks
from m3lake.storage.catalog import Catalog
from m3lake.storage.transaction import Transaction

ACTION = "live"
_MARK = "flushed_log"


def log_folder(catalog: Catalog) -> Path:
    """It exists only while a writer is open, or has left rows behind."""
    return catalog.manifests.folder / "live"


def flushed_mark(catalog: Catalog) -> int:
    """The newest log whose rows are in the catalog's files. So are those of all earlier logs."""
    mark: int = catalog.settings.get(_MARK, 0)
    return mark


def store(catalog: Catalog, generations: list[Generation]) -> None:
    """The caller holds the live lock. Rows that an interrupted call did commit are not stored again."""
    catalog.refresh()
    waiting = [each for each in generations if each.number > flushed_mark(catalog) and each.tables]
    if not waiting:
        return
    with Transaction(catalog, ACTION) as transaction:
        for table in tables_of(waiting):
            stage_ticks(transaction, table, pl.DataFrame(joined(pieces_of(waiting, table))))
        transaction.settings[_MARK] = waiting[-1].number
        transaction.commit()
