"""Measures how fast each volume reads, so that a cold result can stand beside what its drives can do.

It reads the lake's own files by direct I/O, which goes round the page cache. So it writes nothing, and leaves what is
cached as it was.
"""

import errno
import mmap
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from m3lake.bench.machine import own_bytes_read
from m3lake.bench.survey import TICK_TABLES
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.snapshot import Snapshot
from m3lake.core.errors import LakeError
from m3lake.core.quantities import size
from m3lake.store.volumes import label

_RANDOM_BYTES = 4_096
_SEQUENTIAL_BYTES = 4 << 20
_READERS = (1, 16)
# With less, the sequential reads are over before they can be timed.
LEAST_BYTES = 32 * 10**6
_SECONDS_EACH = 0.25
# They are all opened before the clock starts, and a process may have only 1,024 descriptors.
_MOST_FILES = 256
_MOST_RANDOM_READS = 200_000
# Some file systems accept direct I/O, and answer it from memory.
_LEAST_SHARE_FROM_STORAGE = 0.9

# The descriptor of a file, and an offset in it.
_Block = tuple[int, int]


class ReadRate(NamedTuple):
    """A volume that cannot be measured has one row, with only its `problem`."""

    volume: str
    pattern: str | None = None
    readers: int | None = None
    mbps: float | None = None
    reads_per_s: float | None = None
    problem: str | None = None


class _UnmeasurableError(Exception):
    pass


def read_rates(catalog: Catalog, snapshot: Snapshot, seed: int) -> list[ReadRate]:
    """One volume after another, because several may share a drive."""
    records = [record for table in TICK_TABLES for record in snapshot.table(table).segments.records]
    rates = []
    for number, volume in catalog.volumes_in_use.items():
        own = [record for record in records if record.volume == number]
        # The largest files give the longest sequential reads. Shuffled, they give them to each count of readers.
        largest = sorted(own, key=lambda record: record.bytes)[-_MOST_FILES:]
        chosen = [largest[nth] for nth in np.random.default_rng(seed).permutation(len(largest))]
        files = {volume.folder / record.relative_path: record.bytes for record in chosen}
        try:
            rates += catalog.hosts.call(volume.host, _rates_of_volume, label(volume), files, seed)
        except LakeError as error:
            rates.append(ReadRate(label(volume), problem=str(error).removesuffix(".")))
    return rates


def _rates_of_volume(volume: str, files: dict[Path, int], seed: int) -> list[ReadRate]:
    try:
        return list(_measured(volume, files, seed))
    except _UnmeasurableError as error:
        problem = str(error)
    except OSError as error:
        problem = "its file system refuses direct reads" if error.errno == errno.EINVAL else str(error)
    return [ReadRate(volume, problem=problem)]


def _measured(volume: str, files: dict[Path, int], seed: int) -> Iterator[ReadRate]:
    if not hasattr(os, "O_DIRECT") or own_bytes_read() is None:
        raise _UnmeasurableError("this system cannot show that reads come from the drive")
    if sum(files.values()) < LEAST_BYTES:
        raise _UnmeasurableError(f"its files are too few or too small to give {size(LEAST_BYTES)} of reads")
    with ExitStack() as opened:
        sizes = {}
        for path, byte_count in files.items():
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
            opened.callback(os.close, descriptor)
            sizes[descriptor] = byte_count
        # Random reads go first, or they would find the sequential ones in the drive's own cache.
        patterns = {
            "random": (_RANDOM_BYTES, _random_blocks(sizes, seed)),
            "sequential": (_SEQUENTIAL_BYTES, _sequential_blocks(sizes)),
        }
        for pattern, (block_bytes, blocks) in patterns.items():
            # Each count of readers gets blocks of its own, for the same reason.
            share = len(blocks) // len(_READERS)
            for nth, readers in enumerate(_READERS):
                own = blocks[nth * share : (nth + 1) * share]
                yield ReadRate(volume, pattern, readers, *_rate(own, block_bytes, readers))


def _random_blocks(sizes: dict[int, int], seed: int) -> list[_Block]:
    """No block comes twice."""
    counts = np.array(list(sizes.values())) // _RANDOM_BYTES
    ends, total = counts.cumsum(), int(counts.sum())
    drawn = np.random.default_rng(seed).choice(total, min(total, _MOST_RANDOM_READS), replace=False)
    files = ends.searchsorted(drawn, "right")
    offsets = (drawn - (ends - counts)[files]) * _RANDOM_BYTES
    return list(zip(np.array(list(sizes))[files].tolist(), offsets.tolist(), strict=True))


def _sequential_blocks(sizes: dict[int, int]) -> list[_Block]:
    return [(descriptor, offset) for descriptor, end in sizes.items() for offset in range(0, end, _SEQUENTIAL_BYTES)]


def _rate(blocks: Sequence[_Block], block_bytes: int, readers: int) -> tuple[float, float]:
    """MB and reads a second. The readers take the blocks in order, until the blocks or the time run out."""
    waiting, starts = iter(blocks), []
    gate = threading.Barrier(readers, lambda: starts.append(time.perf_counter()))

    def read(buffer: mmap.mmap) -> tuple[int, int, float]:
        byte_count = reads = 0
        gate.wait()
        for descriptor, offset in waiting:
            byte_count += os.preadv(descriptor, [buffer], offset)
            reads += 1
            if time.perf_counter() - starts[0] > _SECONDS_EACH:
                break
        return byte_count, reads, time.perf_counter()

    # Direct reads need memory that starts on a page. It is filled now, so that no read waits for a page of it.
    flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
    buffers = [mmap.mmap(-1, block_bytes, flags) for _ in range(readers)]
    before = own_bytes_read() or 0
    with ThreadPoolExecutor(readers) as pool:
        try:
            byte_counts, reads, ends = zip(*pool.map(read, buffers), strict=True)
        finally:
            # After Ctrl-C, the readers that did start would wait at the gate for ever.
            gate.abort()
    if (own_bytes_read() or 0) - before < _LEAST_SHARE_FROM_STORAGE * sum(byte_counts):
        raise _UnmeasurableError("its reads did not come from a drive, so its file system keeps the files in memory")
    seconds = max(ends) - starts[0]
    return sum(byte_counts) / 1e6 / seconds, sum(reads) / seconds
