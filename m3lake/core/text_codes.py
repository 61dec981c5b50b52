"""Numbers the distinct values of a text column, several times as fast as a cast to an enum.

Arrow holds each text in a *view* of two words, which up to 12 bytes is the text itself, and otherwise points to it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from m3lake.core.arrays import Ints
from m3lake.core.compiled import kernel, subroutine

_LONGEST_INLINE = 12
_MOST_SLOTS_FOR_ROWS = 1 << 16
_PROBES = 8
_NO_VIEWS = np.frombuffer(b"", np.int64)


class Stretches(NamedTuple):
    """The column as stretches of equal rows. Codes count through the known texts and then through `texts`.

    `texts` may list a value twice, or a known one.
    """

    texts: pl.Series
    codes: Ints
    lengths: Ints


def stretches_of(column: pl.Series, known: pl.Series | None = None) -> Stretches:
    """`column` is text without nulls. `known` are texts that it is likely to hold, in one chunk."""
    seeds = _NO_VIEWS if known is None else _views(known)
    parts, rows, count = [], 0, 0
    for chunk in column.get_chunks():
        first_rows, codes, lengths = _stretches(_views(chunk), seeds, count)
        parts.append((first_rows + rows, codes, lengths))
        rows, count = rows + len(chunk), count + len(first_rows)
    first_rows, codes, lengths = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Stretches(column[first_rows] if count else column.clear(), codes, lengths)


def _views(chunk: pl.Series) -> Ints:
    if not len(chunk):
        return _NO_VIEWS
    text = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(text.buffers()[1], np.int64, 2 * len(text), 16 * text.offset)
    views.flags.writeable = False
    return views


@kernel
def _stretches(views: Ints, seeds: Ints, earlier: int) -> tuple[Ints, Ints, Ints]:
    """The first row with each new code, and each stretch's code and length. Equal views are equal texts.

    New codes follow those of the `seeds`, and the `earlier` chunks'.
    """
    rows, known, bits = len(views) // 2, len(seeds) // 2, 4
    while 1 << bits < max(4 * known, min(2 * rows, _MOST_SLOTS_FOR_ROWS)):
        bits += 1
    slots, keys = np.full(1 << bits, -1, np.int32), np.empty(len(seeds) + len(views), np.int64)
    for code in range(known):
        keys[2 * code], keys[2 * code + 1] = seeds[2 * code], seeds[2 * code + 1]
        # A longer one's view points into another column's buffers.
        if seeds[2 * code] & 0xFFFFFFFF <= _LONGEST_INLINE:
            slots[_slot_of(seeds[2 * code], seeds[2 * code + 1], slots, keys, bits)[0]] = code
    first_rows, codes, lengths = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows, np.int64)
    row = count = new = 0
    while row < rows:
        low, high = views[np.uint64(2 * row)], views[np.uint64(2 * row + 1)]
        slot, code = _slot_of(low, high, slots, keys, bits)
        if code < 0:
            code = slots[slot] = known + new
            keys[2 * code], keys[2 * code + 1], first_rows[new] = low, high, row
            new += 1
        stop = row + 1
        while stop < rows and views[np.uint64(2 * stop)] == low and views[np.uint64(2 * stop + 1)] == high:
            stop += 1
        codes[np.uint64(count)], lengths[np.uint64(count)] = code + earlier * (code >= known), stop - row
        row, count = stop, count + 1
    return first_rows[:new], codes[:count], lengths[:count]


@subroutine
def _slot_of(low: int, high: int, slots: NDArray[np.int32], keys: Ints, bits: int) -> tuple[int, int]:
    """A view's slot and its code, or -1. Where the table is crowded a view gets a second code, which does no harm."""
    odd = np.uint64(0x9E3779B97F4A7C15)
    slot = np.int64((np.uint64(low) + np.uint64(high) * odd) * odd >> np.uint64(64 - bits))
    for _ in range(_PROBES):
        code = np.int64(slots[np.uint64(slot)])
        if code < 0 or (keys[np.uint64(2 * code)] == low and keys[np.uint64(2 * code + 1)] == high):
            return int(slot), int(code)
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot), -1
