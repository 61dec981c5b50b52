"""Brings ranges of a lake's files from their bucket into the cache, many at a time.

Only blocks that pass their checksums are kept: another query may be reading the same ones, and will not check again.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from m3lake.catalog.records import FileRecord
from m3lake.core.cancellation import stop_if_cancelled
from m3lake.core.progress import progress_bar
from m3lake.core.schemas import stored_schema
from m3lake.parquet.checksums import BLOCK_BYTES, of_blocks
from m3lake.parquet.index import HEADER, PAGE_ENTRY, PAGE_ROWS, SYMBOL_ENTRY
from m3lake.store import objects
from m3lake.store.cache import CachedImage, Fetched, keep

# Two ranges become one request if no more than this lies between them.
JOINED_GAP = 32 << 10
_LARGEST_REQUEST = 2 << 20
# Each visit to the cache takes its lock.
_BYTES_KEPT_AT_A_TIME = 4 << 20


class Wanted(NamedTuple):
    image: CachedImage
    record: FileRecord
    # In any order, and they may overlap.
    ranges: list[tuple[int, int]]


def needed_at_once(image: CachedImage, record: FileRecord) -> list[tuple[int, int]]:
    """What every query needs and the cache lacks: the index, but for the lists of the pages of other columns than time.

    A file of format 1 can only be checked whole.
    """
    if record.format == 1:
        return [] if bytes(image.view()[-4:]) == b"PAR1" else [(0, record.bytes)]
    rest = image.view()[record.checksums_offset + 4 * _block_count(record) :]
    if zlib.crc32(rest[4:]) == int.from_bytes(rest[:4], "little") ^ record.parquet_crc32:
        return []
    entries = record.index_offset + HEADER.itemsize + (record.symbols + 1) * SYMBOL_ENTRY.itemsize
    column_bytes = -(-record.rows // PAGE_ROWS) * PAGE_ENTRY.itemsize
    columns = len(stored_schema(record.table)) - 1 + len(record.extra_columns)
    return [(record.index_offset, entries + column_bytes), (entries + columns * column_bytes, record.bytes)]


def fetch(wanted: Sequence[Wanted]) -> None:
    """A block that is damaged in the store too is left out, and so fails the check of whoever needs it."""
    requests = [(file, *own) for file in wanted for own in _requests(file)]
    if not requests:
        return
    waiting, waiting_bytes, checker = list[Fetched](), 0, None
    with progress_bar("Fetching", sum(stop - start for _, start, stop in requests), "B") as bar:
        for (file, start, _), content in zip(requests, objects.each(_downloaded, requests), strict=True):
            stop_if_cancelled()
            checker = checker if checker and checker.file is file else _Checker(file)
            waiting += checker.sound_parts(start, content)
            if (waiting_bytes := waiting_bytes + len(content)) >= _BYTES_KEPT_AT_A_TIME:
                keep(waiting)
                waiting, waiting_bytes = [], 0
            bar.update(len(content))
    keep(waiting)


def _requests(file: Wanted) -> Iterator[tuple[int, int]]:
    """Whole blocks, from last to first, so that any checksums come in one piece and before what they cover."""
    joined: list[list[int]] = []
    for start, stop in sorted(file.ranges):
        start, stop = start & -BLOCK_BYTES, min(stop + BLOCK_BYTES - 1 & -BLOCK_BYTES, file.record.bytes)
        if joined and start <= joined[-1][1] + JOINED_GAP:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    checksums = file.record.checksums_offset or file.record.bytes
    for start, stop in reversed(joined):
        for first in reversed(range(start, min(stop, checksums), _LARGEST_REQUEST)):
            end = min(first + _LARGEST_REQUEST, stop)
            yield first, file.record.bytes if end >= checksums else end


def _downloaded(request: tuple[Wanted, int, int]) -> memoryview:
    file, start, stop = request
    return file.image.url.bucket.get_range(file.image.url.key, start, stop, file.record.bytes)


class _Checker:
    """For one file's replies."""

    def __init__(self, file: Wanted) -> None:
        self.file, self._offset = file, file.record.checksums_offset
        self._tail, self._is_fresh = file.image.view()[self._offset :], False

    def sound_parts(self, start: int, content: memoryview) -> Iterator[Fetched]:
        image, record = self.file.image, self.file.record
        if record.format == 1:
            yield Fetched(image, start, content)
            return
        content, tail = content[: self._offset - start], content[self._offset - start :]
        if len(tail):
            self._tail, self._is_fresh = tail, True
        failing = self._failing(start, content)
        if len(failing) and not self._is_fresh:
            # It may be the cached checksums that are damaged.
            tail = self._tail = _downloaded((self.file, self._offset, record.bytes))
            self._is_fresh, failing = True, self._failing(start, content)
        first = 0
        for stop in [*(failing * BLOCK_BYTES).tolist(), len(content)]:
            if first < stop:
                yield Fetched(image, start + first, content[first:stop])
            first = stop + BLOCK_BYTES
        if len(tail):
            yield Fetched(image, self._offset, tail)

    def _failing(self, start: int, content: memoryview) -> NDArray[np.intp]:
        found = of_blocks(content)
        stored = np.frombuffer(self._tail, np.uint32, len(found), 4 * (start // BLOCK_BYTES))
        return np.flatnonzero(found != stored ^ np.uint32(self.file.record.parquet_crc32))


def _block_count(record: FileRecord) -> int:
    return -(-record.checksums_offset // BLOCK_BYTES)
