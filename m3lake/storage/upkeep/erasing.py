"""`delete` and `replace`: files lose some of their rows, and keep their place."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from m3lake.core.clock import EARLIEST, LATEST
from m3lake.storage.appending import Mapper, stage_ticks
from m3lake.storage.records import FileRecord
from m3lake.storage.stored import StoredFile
from m3lake.storage.transaction import Transaction
from m3lake.storage.upkeep.rewriting import OnRows, Rewriter, rewrite_and_commit


@dataclass(frozen=True)
class _Doomed:
    """The ticks in `[start, end)` of some symbols, or of all."""

    symbols: pa.Array | None
    start: int = EARLIEST
    end: int = LATEST

    def may_touch(self, record: FileRecord) -> bool:
        return max(record.first_time, self.start) < min(record.last_time + 1, self.end)

    def covers(self, record: FileRecord) -> bool:
        return self.symbols is None and self.start <= record.first_time and record.last_time < self.end

    def among(self, ticks: pa.Table) -> pa.ChunkedArray:
        times = ticks["time"].cast(pa.int64())
        in_range = pc.and_(pc.greater_equal(times, self.start), pc.less(times, self.end))
        return in_range if self.symbols is None else pc.and_(in_range, pc.is_in(ticks["symbol"], self.symbols))


def delete_ticks(
    transaction: Transaction, each: Mapper, table: str, start: int, end: int, symbols: list[str] | None
) -> int:
    """Commits, and returns the number of rows deleted."""
    doomed = _Doomed(None if symbols is None else pa.array(symbols, pa.string()), start, end)
    return _erase(transaction, each, table, lambda record: doomed if symbols != [] else None)


def replace_ticks(transaction: Transaction, each: Mapper, table: str, ticks: pl.DataFrame) -> None:
    """Commits the result of `checked_ticks` in place of its (symbol, date) pairs."""
    stage_ticks(transaction, table, ticks, each)
    days = transaction.catalog.clock.days_of(ticks["time"].to_physical().to_numpy())
    pairs = pl.DataFrame({"day": days, "symbol": ticks["symbol"]}).group_by("day").agg(pl.col("symbol").unique())
    doomed = {day: _Doomed(pa.array(symbols, pa.string())) for day, symbols in pairs.iter_rows()}
    _erase(transaction, each, table, lambda record: doomed.get(record.day))


def _erase(
    transaction: Transaction, each: Mapper, table: str, doomed_in: Callable[[FileRecord], _Doomed | None]
) -> int:
    def candidates() -> list[FileRecord]:
        records = transaction.catalog.files(table)
        return [record for record in records if (doomed := doomed_in(record)) and doomed.may_touch(record)]

    def rewrite(source: StoredFile, on_rows: OnRows) -> list[StoredFile] | None:
        doomed = doomed_in(source.record)
        return _survivors(transaction, source, doomed, on_rows) if doomed else None

    swaps = rewrite_and_commit(transaction, each, "Erasing", candidates, rewrite, same_ticks=False)
    return sum(old.rows - sum(file.record.rows for file in new) for (old,), new in swaps)


def _survivors(
    transaction: Transaction, source: StoredFile, doomed: _Doomed, on_rows: OnRows
) -> list[StoredFile] | None:
    if doomed.covers(source.record):
        # Unread, so that a date can be deleted even if its files are ruined.
        on_rows(source.record.rows)
        return []
    source.check()
    if not any(pc.any(doomed.among(chunk.load(["symbol", "time"]))).as_py() for chunk in source.run().chunks):
        on_rows(source.record.rows)
        return None
    rewriter = Rewriter(transaction, [source])
    kept = (ticks.filter(pc.invert(doomed.among(ticks))) for ticks in rewriter.batches(source, on_rows))
    return rewriter.write(source.record.volume, kept)
