"""A task's segments, ready to be read: mapped files, compressed or not, and arrays in memory.

Kernels reach every page through `page_of`, so nothing else knows which kind of source it reads.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from m3lake.catalog.images import damage_error
from m3lake.catalog.segments import Segments
from m3lake.catalog.symbols import Symbols
from m3lake.core.arrays import Bytes, Floats, Ints, Record, Records, record_type
from m3lake.core.schemas import stored_schema
from m3lake.jit.bits import as_int
from m3lake.jit.compiled import brief_kernel, inlined
from m3lake.jit.memory import array_at, bytes_at, touch
from m3lake.parquet.index import HEADER, PAGE_ENTRY, PAGE_ROWS, SYMBOL_ENTRY, TIME_PAGE
from m3lake.parquet.page import DELTA_BINARY_PACKED, RLE_DICTIONARY, WORDS, Page, kind_of_column, touch_rows
from m3lake.parquet.page_table import PageTable, page_table
from m3lake.parquet.varints import require
from m3lake.parquet.zstd import NO_EXPANDER, expanded, make_room, new_expander
from m3lake.scan.checking import make_ready, touch_marks
from m3lake.scan.fetcher import CALLBACK_ADDRESS, Fetcher
from m3lake.store.maps import FileImage

Result = TypeVar("Result")

PLAIN_FILE, COMPRESSED_FILE, ARRAYS = range(3)
SOURCE = record_type(
    # A file's first byte, or the first word of the arrays.
    address="i8",
    bytes="i8",
    # Where the pages end and the index begins.
    pages_end="i8",
    # Addresses: of its checksums, or 0 if it needs no check; and of a bit for each block that has passed.
    checksums="i8",
    checked="i8",
    parquet_crc32="i8",
    # For a file in a bucket, the address of what fetches its blocks, and the key to give that. The last source, which
    # is no file, has the address if any other has.
    fetcher="i8",
    fetcher_key="i8",
    # An address, and the bytes from one column's entries to the next's. For arrays, from one column to the next.
    page_entries="i8",
    column_bytes="i8",
    # An address, or 0 if the index has none.
    time_pages="i8",
    rows="i8",
    first_time="i8",
    last_time="i8",
    columns="i4",
    kind="i4",
    day="i4",
    exchange="i4",
    # The first source of the same day and exchange.
    partition="i4",
    symbols="i4",
    # Addresses and sizes. Only arrays have `texts`, the dictionary of their text column.
    symbol_entries="i8",
    names="i8",
    name_bytes="i8",
    texts="i8",
    text_bytes="i8",
)
TIME, SEQ = 0, 1
ABSENT = -1
_HEADER_BYTES, _SYMBOL_BYTES, _PAGE_BYTES, _TIME_BYTES = (
    own.itemsize for own in (HEADER, SYMBOL_ENTRY, PAGE_ENTRY, TIME_PAGE)
)
_page_entries_at = array_at(PAGE_ENTRY)
_NO_EXTRAS, _NO_FACTORS = np.empty((0, 0), np.int64), np.empty((0, 0, 2))
# Runs between the two steps of `look_ahead`.
_LEAD = 3


class Pages(NamedTuple):
    """What a kernel needs to find a page."""

    sources: Records
    # The standard columns are numbered as in a file. The task's extra ones follow, and each file has its own numbers.
    standard_columns: int
    extra_numbers: Ints
    expander: Records
    # The source that was read last, so that an error can name its file.
    at_fault: Ints
    # In an adjusted lake: for each kind of run and standard column, what its values are multiplied and then divided by.
    factors: Floats


class Sources:
    """For one thread. It holds the files' maps for as long as it lives."""

    def __init__(self, segments: Segments, extras: Sequence[pa.Field] = ()) -> None:
        """`extras` are the extra columns that will be read."""
        self.segments = segments
        self.images, addresses = segments.mapped()
        # The number and the kind of each column that the decoder reads.
        self.columns = _standard_columns(segments.table)
        self.records, self._are_listed = _described(segments.facts, addresses, len(self.columns))
        # Wide enough that two threads never write to one line of the cache.
        self.pages = Pages(
            self.records, len(self.columns), _NO_EXTRAS, NO_EXPANDER, np.zeros(16, np.int64), _NO_FACTORS
        )
        # What the records point to, besides the segments. The first is for computed columns.
        self._memory: list[object] = [None]
        self._numbered: dict[tuple[tuple[str, ...], int | None], Ints] = {}
        self._fetcher = self._new_fetcher() if segments.has_buckets else None
        if kinds := {field.name: kind for field in extras if (kind := kind_of_column(field)) is not None}:
            numbered = enumerate(kinds.items(), len(self.columns))
            self.columns, self._are_listed = self.columns | {name: (nth, kind) for nth, (name, kind) in numbered}, False
        for position in np.flatnonzero(segments.in_memory).tolist() if segments.held else ():
            arrays = segments.held[segments.records[position].name].arrays
            _describe_arrays(self.records, position, arrays.words)
            _describe_names(self.records, position, arrays.symbol_entries, arrays.names, arrays.texts)

    def _new_fetcher(self) -> Fetcher | None:
        # Those of format 1 were fetched whole as they were mapped.
        if not len(positions := np.flatnonzero(self.segments.in_buckets & (self.segments.facts["format"] > 1))):
            return None
        fetcher = Fetcher(self.images, self.segments.records)
        self.records["fetcher"][positions] = self.records["fetcher"][-1] = CALLBACK_ADDRESS
        self.records["fetcher_key"][positions] = fetcher.first_key + positions
        return fetcher

    def plan(self, ask: Callable[..., object], *arguments: Any) -> None:
        """If a block from a bucket turns out to be missing, `ask(pages, *arguments)` tells what else to fetch."""
        if self._fetcher:
            self.list_pages()
            # With an `at_fault` of its own, because it runs in the middle of another kernel.
            pages = self.pages._replace(at_fault=np.zeros_like(self.pages.at_fault))
            self._fetcher.plans.append(partial(_as_a_hint, ask, pages, *arguments))

    @cached_property
    def has_split_partitions(self) -> bool:
        """Whether any exchange's day lies in several sources."""
        return bool((self.records["partition"] != np.arange(len(self.records))).any())

    def numbered(self, names: tuple[str, ...], kind: int | None = None) -> Ints:
        """A row for each column, with its number and its kind, or this one."""
        if (key := (names, kind)) not in self._numbered:
            self._numbered[key] = np.array(
                [(number, kind or own) for number, own in map(self.columns.__getitem__, names)], np.int64
            ).reshape(-1, 2)
        return self._numbered[key]

    def call(self, read: Callable[..., Result], *arguments: Any) -> Result:
        try:
            if not self._fetcher:
                return read(self.pages, *arguments)
            with self._fetcher.catching_ctrl_c():
                return read(self.pages, *arguments)
        except ValueError as error:
            raise self._damage(int(self.pages.at_fault[0]), error) from error

    def add_computed(self, words: Ints, exchange: int) -> int:
        """Makes these columns the last source, in place of any before them, and gives its number."""
        self._memory[0], number = words, len(self.segments)
        _describe_arrays(self.records, number, words)
        self.records[number]["exchange"] = exchange
        return number

    def list_pages(self) -> None:
        """Comes before any page is read. It finds the extra columns, and makes room for compressed pages."""
        if self._are_listed:
            return
        facts, standard = self.segments.facts, self.pages.standard_columns
        extras, numbers = tuple(self.columns)[standard:], _NO_EXTRAS
        # An index of format 1 lists neither compressed pages nor those of extra columns.
        unlisted = facts["compressed"] != 0
        if extras:
            _, firsts, layouts = np.unique(facts["layout"], return_index=True, return_inverse=True)
            stored = (own.extra_columns * (own.table == self.segments.table) for own in self.segments.records[firsts])
            numbers = np.array([_numbers_in_file(own, extras, standard) for own in (*stored, ())])[
                np.append(layouts, -1)
            ]
            unlisted |= (numbers[:-1] != ABSENT).any(axis=1)
        sizes = facts["largest_page"].copy()
        for position in np.flatnonzero(unlisted & (facts["format"] == 1)).tolist():
            sizes[position] = self._use_page_table(position, self.images[position]).largest_page
        largest = int(sizes.max(initial=0, where=facts["compressed"] != 0))
        expander, memory = new_expander(largest) if largest else (NO_EXPANDER, None)
        self._memory.append(memory)
        self.pages = self.pages._replace(extra_numbers=numbers, expander=expander)
        self._are_listed = True

    def _use_page_table(self, position: int, image: FileImage) -> PageTable:
        """It is made once for each mapping."""
        source = self.records[position]
        if (table := image.page_table) is None:
            table = image.page_table = page_table(image.buffer())
        self._memory.append(table)
        source["page_entries"], source["columns"] = table.entries.ctypes.data, len(table.entries)
        return cast(PageTable, table)

    @contextmanager
    def explaining_damage(self, position: int) -> Iterator[None]:
        try:
            with self._fetcher.catching_ctrl_c() if self._fetcher else nullcontext():
                yield
        except (ValueError, IndexError, OSError, pa.ArrowException) as error:
            raise self._damage(position, error) from error

    def _damage(self, position: int, cause: Exception) -> BaseException:
        if self._fetcher and self._fetcher.failure:
            return self._fetcher.failure
        # A restored file takes this one's name, and the map would go on showing the old bytes.
        self.segments.maps.release([self.segments.records[position].name])
        return damage_error(self.segments.path(position), cause)


def _as_a_hint(ask: Callable[..., object], *arguments: Any) -> None:
    # The read itself will meet this damage, and name its file.
    with suppress(ValueError):
        ask(*arguments)


@cache
def _standard_columns(table: str) -> dict[str, tuple[int, int | None]]:
    """The number and the kind of each that has pages."""
    return {field.name: (number, kind_of_column(field)) for number, field in enumerate(list(stored_schema(table))[1:])}


def exchange_set(segments: Segments) -> Symbols:
    return _as_symbols(tuple(segments.exchange_names))


@lru_cache(maxsize=64)
def _as_symbols(names: tuple[str, ...]) -> Symbols:
    return Symbols.of(list(names))


@lru_cache(maxsize=1024)
def _numbers_in_file(stored: tuple[str, ...], wanted: tuple[str, ...], first: int) -> list[int]:
    numbers = {name: number for number, name in enumerate(stored, first)}
    return [numbers.get(name, ABSENT) for name in wanted]


@brief_kernel
def _described(facts: Records, addresses: Ints, standard_columns: int) -> tuple[Records, bool]:
    """Also whether no file is compressed. The manifest tells where an index's parts lie, so no byte is read."""
    sources, are_listed = np.zeros(len(facts) + 1, SOURCE), True
    for nth, own in enumerate(facts):
        source, pages = sources[nth], (own.rows + PAGE_ROWS - 1) // PAGE_ROWS
        source.address, source.bytes, source.pages_end = addresses[nth, 0], own.bytes, own.index_offset
        source.rows, source.first_time, source.last_time = own.rows, own.first_time, own.last_time
        source.day, source.exchange, source.symbols = own.day, own.exchange, own.symbols
        source.kind, source.column_bytes = COMPRESSED_FILE if own.compressed else PLAIN_FILE, pages * _PAGE_BYTES
        source.symbol_entries = source.address + own.index_offset + _HEADER_BYTES
        source.page_entries = source.symbol_entries + (own.symbols + 1) * _SYMBOL_BYTES
        if own.checksums_offset:
            source.columns, source.parquet_crc32 = standard_columns + own.extra_count, own.parquet_crc32
            source.checksums, source.checked = source.address + own.checksums_offset, addresses[nth, 1]
            source.time_pages = source.page_entries + source.columns * source.column_bytes
            source.names = source.time_pages + pages * _TIME_BYTES
            source.name_bytes = source.checksums - source.names
        else:
            source.columns = 0 if own.compressed else standard_columns
            source.names = source.page_entries + source.columns * source.column_bytes
            source.name_bytes = source.address + own.index_offset + own.index_bytes - source.names
        follows = nth > 0 and facts[nth - 1].day == own.day and facts[nth - 1].exchange == own.exchange
        source.partition, are_listed = sources[nth - 1].partition if follows else nth, are_listed and not own.compressed
    sources[-1].partition, sources[-1].first_time, sources[-1].last_time = len(facts), -(2**63), 2**63 - 2
    return sources, are_listed


@brief_kernel
def _describe_arrays(sources: Records, position: int, words: Ints) -> None:
    source = sources[position]
    source.kind, source.address, source.column_bytes = ARRAYS, words.ctypes.data, words.strides[0]
    source.columns, source.rows = words.shape


@brief_kernel
def _describe_names(sources: Records, position: int, entries: Records, names: Bytes, texts: Bytes) -> None:
    source = sources[position]
    source.symbol_entries, source.names, source.name_bytes = entries.ctypes.data, names.ctypes.data, len(names)
    source.texts, source.text_bytes = texts.ctypes.data, len(texts)


@inlined
def number_in_source(pages: Pages, source: int, column: int) -> int:
    """ABSENT if the source lacks the column."""
    if column >= pages.standard_columns:
        column = pages.extra_numbers[source, column - pages.standard_columns]
    return column if column < pages.sources[np.uint64(source)].columns else ABSENT


@inlined
def entry_address(pages: Pages, source: int, number: int, row: int) -> int:
    """Where a file's index lists the page that holds this row. `number` is the column's number in that file."""
    own = pages.sources[np.uint64(source)]
    return int(own.page_entries + number * own.column_bytes + row // PAGE_ROWS * _PAGE_BYTES)


@inlined
def page_entry(pages: Pages, source: int, number: int, row: int) -> Record:
    return _page_entries_at(entry_address(pages, source, number, row), 1)[0]


@inlined
def page_of(pages: Pages, source: int, number: int, row: int) -> Page:
    """The page that holds this row. If it is compressed, it is valid only until the next call but one."""
    own, pages.at_fault[0] = pages.sources[np.uint64(source)], source
    require(0 <= row < own.rows and 0 <= number < own.columns)
    if own.kind == ARRAYS:
        first = row // PAGE_ROWS * PAGE_ROWS
        body = bytes_at(own.address + number * own.column_bytes + 8 * first, 8 * min(own.rows - first, PAGE_ROWS))
        return Page(body, len(body), bytes_at(own.texts, own.text_bytes), WORDS, False, own.texts, body[:0])
    make_ready(pages.sources, source, entry_address(pages, source, number, row), _PAGE_BYTES)
    entry = page_entry(pages, source, number, row)
    size, dictionary_size = as_int(entry.bytes), as_int(entry.dictionary_bytes)
    require(0 <= entry.start <= own.pages_end - size and 0 <= entry.dictionary_start <= own.pages_end - dictionary_size)
    body = bytes_at(own.address + entry.start, own.bytes - entry.start)
    dictionary = bytes_at(own.address + entry.dictionary_start, dictionary_size)
    make_ready(pages.sources, source, own.address + entry.start, size)
    if own.kind == COMPRESSED_FILE:
        make_room(pages.expander[0])
        if dictionary_size:
            make_ready(pages.sources, source, own.address + entry.dictionary_start, dictionary_size)
            dictionary, dictionary_size = expanded(pages.expander[0], dictionary)
        body, size = expanded(pages.expander[0], body[:size])
    key = own.address + (entry.dictionary_start if entry.encoding == RLE_DICTIONARY else entry.start)
    block_starts = (
        bytes_at(time_page(pages, source, row), _TIME_BYTES)[8:] if number == TIME and own.time_pages else body[:0]
    )
    return Page(
        body, size, dictionary[:dictionary_size], as_int(entry.encoding), entry.nullable != 0, key, block_starts
    )


@inlined
def time_page_address(pages: Pages, source: int, row: int) -> int:
    return int(pages.sources[np.uint64(source)].time_pages + row // PAGE_ROWS * _TIME_BYTES)


@inlined
def time_page(pages: Pages, source: int, row: int) -> int:
    """The address of this row's TIME_PAGE, ready to be read, in an index that has them."""
    address = time_page_address(pages, source, row)
    make_ready(pages.sources, source, address, _TIME_BYTES)
    return address


@inlined
def make_entries_ready(pages: Pages, source: int, entries: Bytes) -> None:
    """`page_of` leaves a dictionary unchecked unless it is compressed, because few rows need only a part of it."""
    if pages.sources[np.uint64(source)].kind == PLAIN_FILE:
        make_ready(pages.sources, source, as_int(entries.ctypes.data), len(entries))


@inlined
def look_ahead(pages: Pages, runs: Records, nth: int, column: int) -> None:
    """Reaching the values of a run or a part takes two loads in a chain, each a cache miss. Start both early."""
    far, near = runs[min(nth + 2 * _LEAD, len(runs) - 1)], runs[min(nth + _LEAD, len(runs) - 1)]
    touch(entry_address(pages, far.source, number_in_source(pages, far.source, column), far.start))
    if column == TIME:
        touch(time_page_address(pages, far.source, far.start) + 8)
    _touch_page(pages, near.source, column, near.start, near.stop)


@inlined
def _touch_page(pages: Pages, source: int, column: int, start: int, stop: int) -> None:
    own, number = pages.sources[np.uint64(source)], number_in_source(pages, source, column)
    if own.kind == PLAIN_FILE and number != ABSENT:
        entry, first = page_entry(pages, source, number, start), start % PAGE_ROWS
        count = min(stop - start, PAGE_ROWS - first)
        touch_marks(own, entry.start)
        # A delta's value is the sum of all before it, unless the index gives a symbol's first time and its block.
        from_the_start = entry.encoding == DELTA_BINARY_PACKED and not (column == TIME and own.time_pages)
        touch_rows(own.address + entry.start, entry.bytes, first, count, from_the_start)
