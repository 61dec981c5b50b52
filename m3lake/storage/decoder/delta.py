"""Parquet's DELTA_BINARY_PACKED encoding of int64, which holds `time` and `seq`."""

from m3lake.core.arrays import Bytes, Ints
from m3lake.core.compiled import subroutine
from m3lake.storage.decoder.lanes import GROUP, WIDEST_IN_ONE_LOAD, add_up_groups, sum_groups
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
    delta = 0
    while delta < needed_to:
        least, widths = read_zigzag(image, position, end)
        position = widths + miniblocks
        require(position <= end)
        for miniblock in range(miniblocks):
            width = load8(image, widths + miniblock)
            low, high = max(needed_from - delta, 0), min(needed_to - delta, miniblock_values)
            if low < high:
                require(width <= 64 and position + (high * width + 7) // 8 <= end)
                wanted = min(max(first - delta, low), high)
                # Deltas are summed only where the value is not known, and then from the page's first.
                if low < wanted:
                    value += _sum_packed(image, position, width, wanted) + least * wanted
                    out[0] = value
                if wanted < high:
                    row = delta + wanted + 1 - first
                    value = _add_up(image, position, width, wanted, least, value, out[row : row + high - wanted])
            position += miniblock_values * width // 8
            delta += miniblock_values


@subroutine
def _unpack(image: Bytes, position: int, bit: int, width: int) -> int:
    byte, shift = position + (bit >> 3), bit & 7
    word: int = shift_right(load64(image, byte), shift)
    if width <= WIDEST_IN_ONE_LOAD:
        return word & ((1 << width) - 1)
    word |= load8(image, byte + 8) << 1 << (63 - shift)
    masked: int = word & shift_right(-1, 64 - width)
    return masked


@subroutine
def _sum_packed(image: Bytes, position: int, width: int, high: int) -> int:
    groups = high // GROUP if width <= WIDEST_IN_ONE_LOAD else 0
    total: int = sum_groups(image, position, width, groups)
    for place in range(groups * GROUP, high):
        total += _unpack(image, position, place * width, width)
    return total


@subroutine
def _add_up(image: Bytes, position: int, width: int, low: int, least: int, value: int, out: Ints) -> int:
    place = 0
    while place < len(out):
        if (low + place) % GROUP == 0 and place + GROUP <= len(out) and width <= WIDEST_IN_ONE_LOAD:
            value = add_up_groups(image, position + (low + place) // GROUP * width, width, least, value, out[place:])
            place += (len(out) - place) // GROUP * GROUP
        else:
            value += _unpack(image, position, (low + place) * width, width) + least
            out[place] = value
            place += 1
    return value
