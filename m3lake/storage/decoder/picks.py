"""Decodes single rows of a column. A join wants one tick in many, and a packed value can be read where it lies."""

import numpy as np

from m3lake.core.arrays import Bytes, Ints
from m3lake.core.compiled import kernel, subroutine
from m3lake.storage.decoder.columns import find_strings, look_ahead, segment_image
from m3lake.storage.decoder.delta import decode_deltas
from m3lake.storage.decoder.hybrid import NULL_WORD, read_run
from m3lake.storage.decoder.index import DELTA_BINARY_PACKED, PAGE_ROWS, PLAIN, RLE_DICTIONARY, Page, page_entry
from m3lake.storage.decoder.memory import bytes_at, count_bits, load8, load32, load64, require, shift_right
from m3lake.storage.decoder.search import count_below
from m3lake.storage.decoder.tables import ADDRESS, SEGMENT, START

# What `pick` gives for a row: its eight bytes, its bit, or the address of its length-prefixed text.
WORD, FLAG, TEXT = range(3)
_NULL_PLACE = -1
# The parts of `code_runs`, which `_list_runs` describes.
_MARKS, _RUNS_BEFORE, _RUN_BITS = 0, PAGE_ROWS // 64, PAGE_ROWS // 32


@kernel
def pick(segments: Ints, runs: Ints, bounds: Ints, rows: Ints, column: int, kind: int, at_fault: Ints) -> Ints:
    """`rows` ascend, and count through the runs as `bounds` does."""
    out, scratch = np.empty(len(rows), np.int64), np.empty(PAGE_ROWS, np.int64)
    code_runs, done = np.empty(_RUN_BITS + PAGE_ROWS, np.int64), 0
    while done < len(rows):
        done, room = _pick_pages(segments, runs, bounds, rows, column, kind, scratch, code_runs, out, done, at_fault)
        if room:
            scratch = np.empty(room, np.int64)
    return out


@subroutine
def _pick_pages(
    segments: Ints,
    runs: Ints,
    bounds: Ints,
    rows: Ints,
    column: int,
    kind: int,
    scratch: Ints,
    code_runs: Ints,
    out: Ints,
    done: int,
    at_fault: Ints,
) -> tuple[int, int]:
    """Go on from pick `done`. Stops early, and says what room it needs, at a dictionary too large for `scratch`."""
    run = 0
    while done < len(rows):
        while bounds[run + 1] <= rows[done]:
            run += 1
            look_ahead(segments, runs, run, column)
        image, index = segment_image(segments, runs[run, SEGMENT], at_fault)
        number = (rows[done] - bounds[run] + runs[run, START]) // PAGE_ROWS
        origin = number * PAGE_ROWS - runs[run, START] + bounds[run]
        page = page_entry(image, index, column, number)
        if kind == TEXT and (page.dictionary_end - page.dictionary_start) // 4 > len(scratch):
            return done, (page.dictionary_end - page.dictionary_start) // 4
        own_rows = rows[done : done + PAGE_ROWS]
        places = out[done : done + count_below(own_rows, min(bounds[run + 1], origin + PAGE_ROWS))]
        for nth in range(len(places)):
            places[nth] = own_rows[nth] - origin
        if kind == WORD:
            _pick_words(image, page, scratch, code_runs, places)
        elif kind == FLAG:
            require(page.encoding == PLAIN and page.start + (places[-1] >> 3) < page.end)
            for nth in range(len(places)):
                places[nth] = load8(image, page.start + (places[nth] >> 3)) >> (places[nth] & 7) & 1
        else:
            _pick_text(image, page, segments[runs[run, SEGMENT], ADDRESS], scratch, code_runs, places)
        done += len(places)
    return done, 0


@subroutine
def _pick_words(image: Bytes, page: Page, scratch: Ints, code_runs: Ints, places: Ints) -> None:
    """Replace each place, a row of the page, with its value."""
    position, last = page.start, places[-1]
    if page.nullable:
        position += 4 + load32(image, page.start)
        require(position <= page.end)
        _skip_nulls(image, page.start + 4, position, places)
    if page.encoding == RLE_DICTIONARY:
        _look_up(image, position, page.end, image[page.dictionary_start : page.dictionary_end], last, code_runs, places)
    elif page.encoding == DELTA_BINARY_PACKED:
        require(not page.nullable)
        first = places[0]
        decode_deltas(image, position, page.end, first, False, 0, scratch[: places[-1] + 1 - first])
        for nth in range(len(places)):
            places[nth] = scratch[places[nth] - first]
    else:
        for nth in range(len(places)):
            require(page.encoding == PLAIN and position + 8 * places[nth] + 8 <= page.end)
            places[nth] = NULL_WORD if places[nth] == _NULL_PLACE else load64(image, position + 8 * places[nth])


@subroutine
def _pick_text(image: Bytes, page: Page, address: int, scratch: Ints, code_runs: Ints, places: Ints) -> None:
    if page.encoding == RLE_DICTIONARY:
        found = find_strings(image, page.dictionary_start, page.dictionary_end, scratch)
        _look_up(image, page.start, page.end, bytes_at(scratch.ctypes.data, 8 * found), places[-1], code_runs, places)
    else:
        found = find_strings(image, page.start, page.end, scratch)
        require(page.encoding == PLAIN and places[-1] < found)
        for nth in range(len(places)):
            places[nth] = scratch[places[nth]]
    for nth in range(len(places)):
        places[nth] += address


@subroutine
def _skip_nulls(image: Bytes, position: int, end: int, places: Ints) -> None:
    """A null takes no room among the values, so each place moves up by the nulls before it."""
    row = nulls = nth = 0
    while nth < len(places):
        packed, values, start, position = read_run(image, position, end, 1)
        if packed:
            for level in range(values):
                present = load8(image, start + (level >> 3)) >> (level & 7) & 1
                if nth < len(places) and places[nth] == row + level:
                    places[nth] = row + level - nulls if present else _NULL_PLACE
                    nth += 1
                nulls += 1 - present
        else:
            present = load8(image, start) & 1
            if present and not nulls and places[-1] < row + values:
                return
            while nth < len(places) and places[nth] < row + values:
                places[nth] = places[nth] - nulls if present else _NULL_PLACE
                nth += 1
            nulls += 0 if present else values
        row += values


@subroutine
def _look_up(
    image: Bytes, position: int, end: int, dictionary: Bytes, last: int, code_runs: Ints, places: Ints
) -> None:
    """Replace each place among a page's codes, up to `last`, with the 8-byte entry that its code names."""
    # A page of nothing but nulls may have no codes at all.
    width = load8(image, position) if position < end else 0
    require(width <= 32)
    if 8 * (end - position) > last * width:
        _codes_by_stepping(image, position + 1, end, width, dictionary, places)
        return
    listed = _list_runs(image, position + 1, end, width, last, code_runs)
    for nth in range(len(places)):
        place = places[nth]
        if place == _NULL_PLACE:
            places[nth] = NULL_WORD
        else:
            require(place < listed)
            marks = code_runs[np.uint64(_MARKS + (place >> 6))] << (63 - (place & 63))
            own = code_runs[np.uint64(code_runs[np.uint64(_RUNS_BEFORE + (place >> 6))] + count_bits(marks))]
            places[nth] = _entry(image, (own >> 6) + place * (own & 63), width, dictionary)


@subroutine
def _entry(image: Bytes, bit: int, width: int, dictionary: Bytes) -> int:
    code = shift_right(load64(image, bit >> 3), bit & 7) & ((1 << width) - 1)
    require(code < len(dictionary) >> 3)
    entry: int = load64(dictionary, 8 * code)
    return entry


@subroutine
def _codes_by_stepping(image: Bytes, position: int, end: int, width: int, dictionary: Bytes, places: Ints) -> None:
    run_end = first_bit = step = 0
    for nth in range(len(places)):
        place = places[nth]
        while place >= run_end:
            packed, values, start, position = read_run(image, position, end, width)
            # A repeated code is read as if packed, with every place at the same bit.
            step = width * packed
            first_bit, run_end = 8 * start - run_end * step, run_end + values
        places[nth] = NULL_WORD if place == _NULL_PLACE else _entry(image, first_bit + place * step, width, dictionary)


@subroutine
def _list_runs(image: Bytes, position: int, end: int, width: int, last: int, code_runs: Ints) -> int:
    """Index a page's runs as far as place `last`, and count their codes.

    A price that repeats makes hundreds of runs, and stepping through them and the places together would mispredict
    a branch for each. So `code_runs` gets a bit for each place that starts a run; for each word of those bits, the
    position of the last run before it; and for each run, its bit for place 0, above 6 bits for its step.
    """
    for word in range(_RUNS_BEFORE):
        code_runs[_MARKS + word] = 0
    listed, run = 0, _RUN_BITS
    while listed <= last and position < end:
        packed, values, start, position = read_run(image, position, end, width)
        step = width * packed
        code_runs[np.uint64(_MARKS + (listed >> 6))] |= 1 << (listed & 63)
        code_runs[np.uint64(run)] = (8 * start - listed * step) << 6 | step
        listed, run = listed + values, run + 1
    run = _RUN_BITS - 1
    for word in range(_RUNS_BEFORE):
        code_runs[_RUNS_BEFORE + word] = run
        run += count_bits(code_runs[_MARKS + word])
    return listed


@kernel
def texts_at(addresses: Ints) -> tuple[Ints, Bytes]:
    """The offsets and the bytes of an Arrow string array, from what `pick` gave."""
    offsets = np.empty(len(addresses) + 1, np.int64)
    offsets[0] = size = 0
    for nth in range(len(addresses)):
        size += load32(bytes_at(addresses[nth], 4), 0)
        offsets[nth + 1] = size
    text = np.empty(size, np.uint8)
    for nth in range(len(addresses)):
        source = bytes_at(addresses[nth] + 4, offsets[nth + 1] - offsets[nth])
        for byte in range(len(source)):
            text[offsets[nth] + byte] = source[byte]
    return offsets, text
