"""Asks the operating system for all the bytes that a decode will need, so that the drive fetches them together.

Left alone, each page fault waits for one read. Asking costs a system call per range, so a sample of the
ranges first shows whether they are cached already. Files in buckets are not sampled: `fetcher.py` has these steps
taken at the first block that is missing.
"""

import numpy as np

from m3lake.core.arrays import Ints, Records
from m3lake.jit.bits import as_int
from m3lake.jit.compiled import brief_kernel, kernel, subroutine
from m3lake.jit.memory import MEMORY_PAGE, is_cached
from m3lake.parquet.hybrid import SPARE_CODES
from m3lake.parquet.index import PAGE_ENTRY, PAGE_ROWS
from m3lake.parquet.page import EIGHT_BYTES, unpack
from m3lake.scan.checking import make_ready, request_bytes, request_with_checksums
from m3lake.scan.runs import RUN, lay_out, stable_order
from m3lake.scan.sources import (
    ABSENT,
    ARRAYS,
    PLAIN_FILE,
    TIME,
    Pages,
    entry_address,
    number_in_source,
    page_entry,
    page_of,
    time_page_address,
)

_SMALL_DICTIONARY = 4 * MEMORY_PAGE
_ENTRY_BYTES = PAGE_ENTRY.itemsize


@subroutine
def _sample_count(ranges: int) -> int:
    """More for more ranges, so that a lake that is partly cached cannot hide many reads between two samples."""
    return min(ranges, 3 + ranges // 256, 64)


@subroutine
def prefetch_indexes(sources: Records, answer: Ints) -> None:
    """The symbols and their names."""
    cached, samples = True, _sample_count(len(sources))
    for sample in range(samples):
        source = sources[(len(sources) - 1) * sample // max(samples - 1, 1)]
        cached &= (
            source.kind == ARRAYS
            or source.fetcher != 0
            or is_cached(source.symbol_entries + 8 * source.symbols, answer)
        )
    for source in sources[: 0 if cached else len(sources)]:
        if source.kind != ARRAYS:
            request_with_checksums(source, source.symbol_entries, source.symbol_entries + 16 * (source.symbols + 1))
            request_with_checksums(source, source.names, source.names + source.name_bytes)


@brief_kernel
def are_cached(pages: Pages, runs: Records, columns: Ints) -> bool:
    """The columns take turns in one sample. It looks at the ends of pages, because a search reads their starts."""
    samples, answer = max(_sample_count(len(runs)), min(len(runs), 2) * len(columns)), np.empty(1, np.int64)
    for sample in range(samples):
        run = runs[(len(runs) - 1) * sample // max(samples - 1, 1)]
        number = number_in_source(pages, run.source, columns[sample % len(columns), 0])
        if pages.sources[run.source].kind != ARRAYS and number != ABSENT and not pages.sources[run.source].fetcher:
            entry = page_entry(pages, run.source, number, (run.start + run.stop) // 2)
            if not is_cached(pages.sources[run.source].address + entry.start + entry.bytes - 1, answer):
                return False
    return True


@kernel
def prefetch(pages: Pages, runs: Records, columns: Ints) -> None:
    """Each step needs the bytes of the one before, so all columns take it before any takes the next."""
    parts = lay_out(_by_source(runs), False)[1]
    codes = np.empty(PAGE_ROWS + SPARE_CODES, np.int64)
    for nth in range(len(columns)):
        _request_entries(pages, parts, columns[nth, 0])
    for nth in range(len(columns)):
        _request_pages(pages, parts, columns[nth, 0], columns[nth, 1])
    for nth in range(len(columns)):
        if columns[nth, 1] == EIGHT_BYTES:
            _request_dictionary_parts(pages, parts, columns[nth, 0], codes)


@kernel
def _by_source(runs: Records) -> Records:
    """A copy. Ranges can be joined only while one file's follow one another."""
    sources, ordered = np.empty(len(runs), np.int64), np.empty(len(runs), RUN)
    for nth, run in enumerate(runs):
        sources[nth] = run.source
    for nth, position in enumerate(stable_order(sources)):
        ordered[nth] = runs[position]
    return ordered


@kernel
def fetch(pages: Pages, runs: Records, columns: Ints) -> None:
    """For kernels. Python calls the two apart, because the first is too brief to give up the GIL."""
    if pages.sources[-1].fetcher or not are_cached(pages, runs, columns):
        prefetch(pages, runs, columns)


@subroutine
def _request_entries(pages: Pages, parts: Records, column: int) -> None:
    requested = 0
    for part in parts:
        number = number_in_source(pages, part.source, column)
        address = entry_address(pages, part.source, number, part.start)
        if pages.sources[part.source].kind != ARRAYS and number != ABSENT and address // MEMORY_PAGE != requested:
            requested = address // MEMORY_PAGE
            request_bytes(pages.sources[part.source], address, address + 2 * _ENTRY_BYTES)
            if column == TIME and pages.sources[part.source].time_pages:
                address = time_page_address(pages, part.source, part.start)
                request_bytes(pages.sources[part.source], address, address + MEMORY_PAGE)


@subroutine
def _request_pages(pages: Pages, parts: Records, column: int, kind: int) -> None:
    """Pages that follow one another make one request."""
    start = end = dictionary = owner = 0
    for part in parts:
        source, number = pages.sources[part.source], number_in_source(pages, part.source, column)
        if source.kind == ARRAYS or number == ABSENT:
            continue
        pages.at_fault[0] = part.source
        make_ready(pages.sources, part.source, entry_address(pages, part.source, number, part.start), _ENTRY_BYTES)
        entry = page_entry(pages, part.source, number, part.start)
        first = source.address + min(max(entry.start, 0), source.pages_end)
        if part.source != owner or not start <= first <= end + MEMORY_PAGE:
            request_with_checksums(pages.sources[owner], start, end)
            start, end, owner = first, first, part.source
        end = max(end, first + min(entry.bytes, source.pages_end))
        in_parts = kind == EIGHT_BYTES and source.kind == PLAIN_FILE and entry.dictionary_bytes > _SMALL_DICTIONARY
        if not in_parts and dictionary != source.address + entry.dictionary_start:
            dictionary = source.address + entry.dictionary_start
            request_with_checksums(source, dictionary, dictionary + min(entry.dictionary_bytes, source.pages_end))
    request_with_checksums(pages.sources[owner], start, end)


@subroutine
def _request_dictionary_parts(pages: Pages, parts: Records, column: int, codes: Ints) -> None:
    """One symbol's prices fill a small part of a large dictionary, so its codes say which part to fetch."""
    first = 0
    while first < len(parts):
        stop, source = _end_of_dictionary(pages, parts, first, column), pages.sources[parts[first].source]
        number = number_in_source(pages, parts[first].source, column)
        if source.kind == PLAIN_FILE and number != ABSENT:
            entry = page_entry(pages, parts[first].source, number, parts[first].start)
            start, size = source.address + entry.dictionary_start, min(entry.dictionary_bytes, source.pages_end)
            if size > _SMALL_DICTIONARY and size <= (stop - first) * MEMORY_PAGE:
                # So many symbols need most of it, and to ask for each one's part would take longer than to read it.
                request_bytes(source, start, start + size)
            elif size > _SMALL_DICTIONARY:
                _request_used_entries(pages, parts[first:stop], number, codes)
        first = stop


@subroutine
def _end_of_dictionary(pages: Pages, parts: Records, first: int, column: int) -> int:
    """The first part after this one that has another dictionary, or lies in another source."""
    source, stop = parts[first].source, first + 1
    number = number_in_source(pages, source, column)
    if pages.sources[source].kind == PLAIN_FILE and number != ABSENT:
        dictionary = page_entry(pages, source, number, parts[first].start).dictionary_start
        while stop < len(parts) and parts[stop].source == source:
            if page_entry(pages, source, number, parts[stop].start).dictionary_start != dictionary:
                break
            stop += 1
    return stop


@subroutine
def _request_used_entries(pages: Pages, parts: Records, number: int, codes: Ints) -> None:
    start = end = 0
    for part in parts:
        page = page_of(pages, part.source, number, part.start)
        entries = unpack(page, EIGHT_BYTES, part.start % PAGE_ROWS, part.stop - part.start, codes)[1]
        first = as_int(entries.ctypes.data)
        if not start <= first <= first + len(entries) <= end:
            start, end = first & -MEMORY_PAGE, first + len(entries) + MEMORY_PAGE - 1 & -MEMORY_PAGE
            request_bytes(pages.sources[part.source], first, first + len(entries))
