"""A finished file, read without a map or the cache, by the work that rewrites or checks it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.records import FileRecord
from m3lake.catalog.segments import Segments
from m3lake.core.cancellation import stop_if_cancelled
from m3lake.core.deferred import pq
from m3lake.core.errors import LakeError, UnreachableError
from m3lake.core.progress import progress_bar
from m3lake.jit.crc import checksum
from m3lake.store.storage import Location, storage_of
from m3lake.write.merging import Pile, Slab

_AFTER_EVERY_SYMBOL = chr(0x10FFFF)


class DamagedIndexError(LakeError):
    """Every byte outside the index is as it was written."""


@dataclass(frozen=True)
class StoredFile:
    path: Location
    record: FileRecord
    host: str | None = None

    @classmethod
    def of(cls, catalog: Catalog, record: FileRecord) -> "StoredFile":
        volume = catalog.volumes[record.volume]
        return cls(volume.folder / record.relative_path, record, volume.host)

    def check(self) -> None:
        """Comes before any rewrite, or damaged ticks would get a new checksum and pass for sound."""
        for _ in self.checked_blocks():
            pass

    def checked_blocks(self) -> Iterator[bytes]:
        """The file's bytes. Raises after the last if any is not as it was written."""
        record, crc = self.record, 0
        for block in self.blocks(0, record.bytes):
            crc = checksum(block, crc)
            yield block
        if crc == record.crc32:
            return
        crc = 0
        for start, end in ((0, record.index_offset), (record.index_offset + record.index_bytes, record.bytes)):
            for block in self.blocks(start, end):
                crc = checksum(block, crc)
        if crc == record.parquet_crc32:
            raise DamagedIndexError(f"{self.path} has a damaged index. Its ticks are sound: run verify with repair.")
        raise LakeError(f"{self.path} is damaged: its bytes are not those written. Restore it from a backup.")

    def blocks(self, start: int, end: int) -> Iterator[bytes]:
        with self._explaining_failure():
            for block in storage_of(self.path).blocks(self.path, start, end, self.record.bytes):
                stop_if_cancelled()
                yield block

    def pile(self) -> Pile:
        """The file's ticks, with a slab for each row group."""
        with self._explaining_failure():
            footer = pq.read_metadata(self._for_arrow())
            slabs: list[Slab] = []
            for number in range(footer.num_row_groups):
                slabs.append(self._row_group(footer, number, slabs[-1] if slabs else None))
        return Pile(self.record.partition, slabs)

    def _row_group(self, footer: "pq.FileMetaData", number: int, previous: Slab | None) -> Slab:
        group = footer.row_group(number)
        symbols, times = group.column(0).statistics, group.column(1).statistics
        # Parquet leaves out the statistics of very long text.
        first, last = (symbols.min, symbols.max) if symbols and symbols.has_min_max else ("", _AFTER_EVERY_SYMBOL)
        start = (first, times.min_raw)
        if previous:
            # The earliest time may be a later symbol's, and a merge would then take this slab out of turn.
            follows_on = previous.first_symbol == previous.last_symbol
            start = max(start, (previous.first_symbol, previous.latest if follows_on else previous.start_time))
        return Slab(group.num_rows, *start, last, times.min_raw, times.max_raw, partial(self._read, footer, number))

    def _read(self, footer: "pq.FileMetaData", number: int, columns: list[str]) -> pa.Table:
        stop_if_cancelled()
        with self._explaining_failure(), pq.ParquetFile(self._for_arrow(), metadata=footer) as file:
            present = [name for name in columns if name in file.schema_arrow.names]
            return file.read_row_group(number, present, use_threads=False).select(present)

    def _for_arrow(self) -> object:
        return storage_of(self.path).for_arrow(self.path, self.record.bytes)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except UnreachableError:
            raise
        except FileNotFoundError as error:
            raise LakeError(f"{self.path} is missing. Mount its volume, or restore it from a backup.") from error
        except (OSError, pa.ArrowException) as error:
            raise LakeError(f"Could not read {self.path}: {error}. If it is damaged, restore it.") from error


def check_segments(segments: Segments) -> None:
    """After work on these files has failed without saying why, name the one that is missing or damaged, if any is."""
    files = [
        StoredFile(segments.volumes[record.volume].folder / record.relative_path, record)
        for record in segments.records
        if record.name not in segments.held
    ]
    # The file may then be restored, and a map would go on showing the old bytes.
    segments.maps.release(file.record.name for file in files)
    # Sizes first, so that a missing file is named without reading all the others.
    for file in files:
        list(file.blocks(0, 0))
    with progress_bar("Looking for damage", sum(file.record.bytes for file in files), "B") as bar:
        for file in files:
            file.check()
            bar.update(file.record.bytes)
