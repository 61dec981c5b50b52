"""The gate before every byte of a file: each block is compared with its checksum, once for each mapping.

A block of a file in a bucket fails that check until it is fetched, so the gate then has it fetched and looks again.
"""

import numpy as np

from m3lake.catalog.images import DAMAGED
from m3lake.core.arrays import Record, Records
from m3lake.jit.bits import as_int, lowest_bit, seldom, shift_right
from m3lake.jit.compiled import inlined, lean_kernel, subroutine
from m3lake.jit.crc import crc32
from m3lake.jit.memory import bytes_at, call_back, load32, load64, request, touch
from m3lake.parquet.checksums import BLOCK_BITS, BLOCK_BYTES

# The first fetch may be of what was planned, and miss these blocks. A reply can be damaged on its way.
_FETCHES = 3


@inlined
def make_ready(sources: Records, number: int, start: int, size: int) -> None:
    """Comes before so many bytes of a source are used, from this address on. They lie before its checksums."""
    source = sources[np.uint64(number)]
    if source.checksums:
        first, stop = start - source.address >> BLOCK_BITS, (start + size - 1 - source.address >> BLOCK_BITS) + 1
        checked = shift_right(load64(bytes_at(source.checked + (first >> 3), 8), 0), first & 7)
        if seldom(lowest_bit(~checked) < stop - first) and size > 0:
            check_blocks(sources, as_int(number), first, stop)


@inlined
def touch_marks(source: Record, start: int) -> None:
    """Start to load what `make_ready` looks at for this position in the file."""
    touch(source.checked + (start >> BLOCK_BITS + 3))


@lean_kernel
def check_blocks(sources: Records, number: int, first: int, stop: int) -> None:
    source = sources[number]
    stop = min(stop, _block_count(source))
    for block in range(first, stop):
        fetches = _FETCHES if source.fetcher else 0
        while not _passes(source, block):
            if not fetches or not call_back(source.fetcher, source.fetcher_key, block, stop, 1):
                raise ValueError(DAMAGED)
            fetches -= 1


@subroutine
def _passes(source: Record, block: int) -> bool:
    """Two threads may each lose the other's mark in one byte. That block is then checked twice."""
    checked = bytes_at(source.checked, _block_count(source) // 8 + 1)
    if not checked[block >> 3] >> (block & 7) & 1:
        content = bytes_at(source.address, source.checksums - source.address)[block * BLOCK_BYTES :][:BLOCK_BYTES]
        stored = load32(bytes_at(source.checksums, 4 * _block_count(source)), 4 * block)
        if crc32(content, 0) != stored ^ source.parquet_crc32:
            return False
        checked[block >> 3] |= 1 << (block & 7)
    return True


@inlined
def _block_count(source: Record) -> int:
    return int(source.checksums - source.address + BLOCK_BYTES - 1) // BLOCK_BYTES


@lean_kernel
def check_footer(sources: Records, number: int) -> None:
    """Only pyarrow reads it, and it is checked each time."""
    source = sources[number]
    if source.checksums:
        start = source.checksums + 4 * _block_count(source)
        rest = bytes_at(start, source.address + source.bytes - start)
        if crc32(rest[4:], 0) != load32(rest, 0) ^ source.parquet_crc32:
            raise ValueError(DAMAGED)


@lean_kernel
def fetch_and_check(sources: Records, number: int, start: int, stop: int) -> None:
    """A range of a file's pages. In a map made for random access, each block would otherwise wait its turn."""
    source = sources[number]
    start, stop = max(start, 0), min(stop, source.pages_end)
    request_with_checksums(source, source.address + start, source.address + stop)
    make_ready(sources, number, source.address + start, max(stop - start, 0))


@inlined
def request_with_checksums(source: Record, start: int, stop: int) -> None:
    request_bytes(source, start, stop)
    if source.checksums and start < stop and not source.fetcher:
        first, last = start - source.address >> BLOCK_BITS, stop - 1 - source.address >> BLOCK_BITS
        request(source.checksums, 4 * first, 4 * last + 4)


@lean_kernel
def request_bytes(source: Record, start: int, stop: int) -> None:
    """Ask the drive or the bucket for those between two addresses, and do not wait for them."""
    if not source.fetcher or start >= stop:
        request(0, start, stop)
        return
    first = max(start - source.address >> BLOCK_BITS, 0)
    end = min((stop - 1 - source.address >> BLOCK_BITS) + 1, _block_count(source))
    while first < end and _passes(source, first):
        first += 1
    while first < end - 1 and _passes(source, end - 1):
        end -= 1
    if first < end:
        call_back(source.fetcher, source.fetcher_key, first, end, 0)
