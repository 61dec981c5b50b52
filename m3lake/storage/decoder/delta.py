"""Parquet's DELTA_BINARY_PACKED encoding of int64, which holds `time` and `seq`."""

import numpy as np

from m3lake.core.arrays import Bytes, Ints
from m3lake.core.compiled import subroutine
from m3lake.storage.decoder.groups import GROUP, WIDEST_IN_ONE_LOAD, add_up_groups, sum_groups
from m3lake.storage.decoder.memory import load8, load64, read_varint, read_zigzag, require, shift_right

_LARGEST_BLOCK = 1 << 16


@subroutine
def read_delta_header(image: Bytes, position: int, end: int) -> tuple[int, int, int, int, int]:
    """Values per miniblock, miniblocks per block, value count, first value, and the first block's position."""
    block_values, position = read_varint(image, position, end)
    miniblocks, position = read_varint(image, position, end)
    count, position = read_varint(image, position, end)
    first_value, position = read_zigzag(image, position, end)
    require(0 < miniblocks <= block_values <= _LARGEST_BLOCK)
    miniblock_values = block_values // miniblocks
    require(miniblock_values % 8 == 0)
    return miniblock_values, miniblocks, count, first_value, position


@subroutine
def decode_deltas(
    image: Bytes, position: int, end: int, first: int, first_is_known: bool, known_value: int, out: Ints
) -> None:
    """Fill `out` with the page's values from row `first`. If that row's value is known, earlier deltas are skipped."""
    miniblock_values, miniblocks, count, value, position = read_delta_header(image, position, end)
    require(first + len(out) <= count)
    # Delta d leads from row d to row d + 1.
    needed_from, needed_to = 0, first + len(out) - 1
    if first_is_known:
        needed_from, value = first, known_value
    out[0] = value
    delta, groups = 0, miniblock_values // GROUP
    while delta < needed_to:
        least, widths = read_zigzag(image, position, end)
        position = widths + miniblocks
        require(position <= end)
        if delta + miniblocks * miniblock_values <= needed_from:
            for miniblock in range(miniblocks):
                position += groups * load8(image, widths + miniblock)
            delta += miniblocks * miniblock_values
            continue
        for miniblock in range(miniblocks):
            width = load8(image, widths + miniblock)
            after, next_delta = position + groups * width, delta + miniblock_values
            whole = (needed_from <= delta) & (next_delta <= needed_to) & (width <= WIDEST_IN_ONE_LOAD) & (after <= end)
            if whole and first <= delta:
                value = add_up_groups(image, position, width, groups, least, value, out, delta + 1 - first)
            elif whole and next_delta <= first:
                value += sum_groups(image, position, width, groups) + least * miniblock_values
                out[0] = value
            elif needed_from < next_delta and delta < needed_to:
                low, high = max(needed_from - delta, 0), min(needed_to - delta, miniblock_values)
                require(width <= 64 and position + (high * width + 7) // 8 <= end)
                value = _part_of_miniblock(image, position, width, least, low, first - delta, high, value, out)
            position, delta = after, next_delta


@subroutine
def pick_deltas(image: Bytes, position: int, end: int, rows: Ints, origin: int, out: Ints) -> None:
    """The values at a few ascending rows of a page that starts at row `origin`. The deltas between are only summed."""
    miniblock_values, miniblocks, count, value, position = read_delta_header(image, position, end)
    require(rows[-1] - origin < count)
    nth, groups, miniblock, least, widths = 0, miniblock_values // GROUP, miniblocks, 0, 0
    while True:
        # `value` is that of row `origin`, and needs no delta of the miniblock that follows.
        if rows[nth] == origin:
            out[nth], nth = value, nth + 1
            if nth == len(rows):
                return
        if miniblock == miniblocks:
            least, widths = read_zigzag(image, position, end)
            position, miniblock = widths + miniblocks, 0
            require(position <= end)
        width = load8(image, widths + miniblock)
        require(width <= 64 and position + (min(rows[-1] - origin, miniblock_values) * width + 7) // 8 <= end)
        while rows[nth] - origin < miniblock_values:
            out[nth] = value + _sum(image, position, width, rows[nth] - origin) + least * (rows[nth] - origin)
            nth += 1
            if nth == len(rows):
                return
        value += _sum(image, position, width, miniblock_values) + least * miniblock_values
        position, origin, miniblock = position + groups * width, origin + miniblock_values, miniblock + 1


@subroutine
def _sum(image: Bytes, position: int, width: int, count: int) -> int:
    groups = count // GROUP if width <= WIDEST_IN_ONE_LOAD else 0
    total: int = sum_groups(image, position, width, groups)
    for place in range(groups * GROUP, count):
        total += _unpack(image, position, place * width, width)
    return total


@subroutine
def _part_of_miniblock(
    image: Bytes, position: int, width: int, least: int, low: int, first: int, high: int, value: int, out: Ints
) -> int:
    """Go on through the places `low` to `high`. The value before place `first` is the first of `out`."""
    for place in range(low, min(first, high)):
        value += _unpack(image, position, place * width, width) + least
        out[0] = value
    for place in range(max(low, first), high):
        value += _unpack(image, position, place * width, width) + least
        out[np.uint64(place + 1 - first)] = value
    return value


@subroutine
def _unpack(image: Bytes, position: int, bit: int, width: int) -> int:
    byte, shift = position + (bit >> 3), bit & 7
    word: int = shift_right(load64(image, byte), shift)
    if width <= WIDEST_IN_ONE_LOAD:
        return word & ((1 << width) - 1)
    word |= load8(image, byte + 8) << 1 << (63 - shift)
    masked: int = word & shift_right(-1, 64 - width)
    return masked
