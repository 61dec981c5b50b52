"""New files, written and synced outside the table folders until a commit links them into place."""

import itertools
import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import IO

import pyarrow as pa

from m3lake.catalog.records import FileRecord
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.parquet.encoder import ParquetEncoder
from m3lake.parquet.index import FILE_FORMAT
from m3lake.store.storage import Location, storage_of
from m3lake.write.stored import StoredFile


@dataclass(frozen=True)
class StagedFile:
    path: Location
    record: FileRecord
    extra_columns: pa.Schema
    symbols: pa.Array
    highest_seq: int


@dataclass(frozen=True)
class FileTarget:
    """The place for one new file of one partition. Any thread can fill it."""

    table: str
    day: int
    exchange: str
    volume: int
    path: Location
    compressed: bool
    host: str | None

    def for_one_attempt(self) -> "FileTarget":
        """A worker that was given up for lost may still be writing, and must not touch a later attempt's file."""
        return replace(self, path=self.path.with_stem(f"{self.path.stem}{secrets.randbits(64):020}"))

    def write(self, batches: Iterable[pa.Table], extra_columns: pa.Schema | None = None) -> StagedFile | None:
        """Write batches that are in order of symbol, then tick order. With no rows there is no file."""
        filled = (batch for batch in batches if len(batch))
        first = next(filled, None)
        if first is None:
            return None
        extra_columns = extra_columns or pa.schema([])
        with explaining_os_errors(f"write {self.path}"), explaining_unstorable_columns(), self._creating() as file:
            encoder = ParquetEncoder(file.write, self.table, extra_columns, compressed=self.compressed)
            for batch in itertools.chain([first], filled):
                encoder.write(batch)
            facts, symbols = encoder.close(), encoder.symbols.runs().names
        record = FileRecord(
            self.table,
            self.day,
            self.exchange,
            self.path.name,
            self.volume,
            symbols=len(symbols),
            compressed=self.compressed,
            extra_columns=tuple(extra_columns.names),
            format=FILE_FORMAT,
            **facts._asdict(),
        )
        return StagedFile(self.path, record, extra_columns, symbols, encoder.highest_seq)

    def copy(self, source: StoredFile) -> StoredFile:
        """The same bytes under this name."""
        with explaining_os_errors(f"write {self.path}"), self._creating() as file:
            file.writelines(source.checked_blocks())
        return StoredFile(self.path, source.record._replace(name=self.path.name, volume=self.volume))

    def _creating(self) -> AbstractContextManager[IO[bytes]]:
        return storage_of(self.path).creating(self.path)


@contextmanager
def explaining_unstorable_columns() -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise LakeError(f"Parquet cannot hold one of the extra columns ({error}). Cast it, or leave it out.") from error
