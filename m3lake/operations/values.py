"""A column on its way through a join.

Floats, times and counts travel as arrays, with NaN or NaT for null, because Polars takes a tenth of a millisecond
for each step however short the column. Any other type travels as a Series.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from m3lake.core.arrays import Ints, pooled_array
from m3lake.core.compiled import kernel, lean_kernel, subroutine
from m3lake.operations.results import NO_VALUE

Values = NDArray[Any] | pl.Series
TIMES = np.dtype("M8[ns]")
# Without its sign, a NaN's bits are more than these.
_INFINITY = 0x7FF << 52


def one_null(name: str, dtype: pl.DataType) -> Values:
    if name == "time":
        return np.array(["NaT"], TIMES)
    return np.array([np.nan]) if dtype == pl.Float64 else pl.Series(name, [None], dtype)


def joined(parts: Sequence[Values]) -> Values:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], pl.Series):
        return pl.concat(cast(Sequence[pl.Series], parts), rechunk=True)
    return np.concatenate(parts, out=pooled_array((sum(map(len, parts)),), np.int64).view(parts[0].dtype))


def taken(values: Values, rows: Ints) -> Values:
    if isinstance(values, pl.Series):
        return values[rows]
    words = pooled_array((len(rows),), np.int64)
    _take(values.view(np.int64), rows, words)
    return words.view(values.dtype)


@lean_kernel
def _take(words: Ints, rows: Ints, out: Ints) -> None:
    for nth in range(len(rows)):
        out[nth] = words[np.uint64(rows[nth])]


def replaced(values: Values, rows: Ints, new: Values) -> Values:
    """An array is changed in place."""
    if not isinstance(values, pl.Series):
        values[rows] = new
        return values
    sources = np.arange(len(values))
    sources[rows] = len(values) + np.arange(len(rows))
    return taken(joined([values, new]), sources)


def as_series(name: str, values: Values, time_type: pl.Datetime) -> pl.Series:
    """Through Arrow, where Polars need not look for the nulls itself."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    is_time = values.dtype == TIMES
    present, nulls = (None, 0) if values.dtype == np.int64 else _present(values.view(np.int64), is_time)
    arrow_type = pa.timestamp("ns", time_type.time_zone) if is_time else pa.from_numpy_dtype(values.dtype)
    buffers = [pa.py_buffer(present) if nulls else None, pa.py_buffer(values)]
    return pl.Series(name, pa.Array.from_buffers(arrow_type, len(values), buffers, nulls))


@kernel
def _present(words: Ints, is_time: bool) -> tuple[Ints, int]:
    """Arrow's validity bits for times or floats, and the number of nulls."""
    bits, nulls = np.full((len(words) + 63) // 64, -1), 0
    for number in range(len(bits)):
        own, found = words[64 * number : 64 * number + 64], 0
        for place in range(len(own)):
            found += _is_null(own[place], is_time)
        # Few words have one, and counting is several times as fast as placing.
        for place in range(len(own) if found else 0):
            bits[number] ^= _is_null(own[place], is_time) << place
        nulls += found
    return bits, nulls


@subroutine
def _is_null(word: int, is_time: bool) -> bool:
    return word == NO_VALUE if is_time else word & ~NO_VALUE > _INFINITY
