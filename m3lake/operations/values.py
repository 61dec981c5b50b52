"""A column on its way through a join.

Floats, times and counts travel as arrays, with NaN or NaT for null, because Polars takes a tenth of a millisecond
for each step however short the column. Any other type travels as a Series.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from m3lake.core.arrays import Ints, pooled_array
from m3lake.operations.results import result_column

Values = NDArray[Any] | pl.Series
TIMES = np.dtype("M8[ns]")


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
    # With its default mode, `take` would fill a buffer first.
    return values.take(rows, out=pooled_array((len(rows),), np.int64).view(values.dtype), mode="clip")


def as_series(values: Values, time_type: pl.DataType) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if values.dtype == TIMES:
        return result_column("", values.view(np.int64), time_type)
    return pl.Series(values, nan_to_null=True)
