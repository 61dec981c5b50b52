"""Numbers the distinct values of a text column, several times as fast as a cast to an enum.

Arrow holds each text in a *view* of two words, which up to 12 bytes is the text itself, and otherwise points to it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core.arrays import Ints
from m3lake.core.compiled import kernel, subroutine

_MOST_SLOT_BITS = 16
_PROBES = 8


class Stretches(NamedTuple):
    """The column as stretches of equal rows. Stretch i repeats `texts[codes[i]]`. `texts` may list a value twice."""

    texts: pl.Series
    codes: Ints
    lengths: Ints


def stretches_of(column: pl.Series) -> Stretches:
    """`column` is text without nulls."""
    none = np.empty(0, np.int64)
    first_rows, codes, lengths, rows, count = [none], [none], [none], 0, 0
    for chunk in column.get_chunks() if len(column) else ():
        text = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
        views = np.frombuffer(text.buffers()[1] or b"", np.int64, 2 * len(text), 16 * text.offset)
        views.flags.writeable = False
        own_first_rows, own_codes, own_lengths = _stretches(views, count)
        first_rows.append(own_first_rows + rows)
        codes.append(own_codes)
        lengths.append(own_lengths)
        rows, count = rows + len(text), count + len(own_first_rows)
    return Stretches(column[np.concatenate(first_rows)], np.concatenate(codes), np.concatenate(lengths))


@kernel
def _stretches(views: Ints, first_code: int) -> tuple[Ints, Ints, Ints]:
    """The first row with each code, and each stretch's code and length. Equal views are equal texts."""
    rows, bits = len(views) // 2, 4
    while bits < _MOST_SLOT_BITS and 1 << bits < 2 * rows:
        bits += 1
    slots, mask = np.full(1 << bits, -1, np.int32), (1 << bits) - 1
    first_rows, codes, lengths = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows, np.int64)
    row = count = distinct = 0
    while row < rows:
        low, high = views[2 * row], views[2 * row + 1]
        slot, code = _hashed(low, high, bits), -1
        # Where the table is crowded a view gets a second code, which does no harm.
        for _ in range(_PROBES):
            if slots[slot] < 0:
                break
            other = first_rows[slots[slot]]
            if views[2 * other] == low and views[2 * other + 1] == high:
                code = slots[slot]
                break
            slot = (slot + 1) & mask
        if code < 0:
            code, slots[slot], first_rows[distinct] = distinct, distinct, row
            distinct += 1
        stop = row + 1
        while stop < rows and views[np.uint64(2 * stop)] == low and views[np.uint64(2 * stop + 1)] == high:
            stop += 1
        codes[count], lengths[count] = first_code + code, stop - row
        row, count = stop, count + 1
    return first_rows[:distinct], codes[:count], lengths[:count]


@subroutine
def _hashed(low: int, high: int, bits: int) -> int:
    odd = np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64((np.uint64(low) + np.uint64(high) * odd) * odd >> np.uint64(64 - bits)))
