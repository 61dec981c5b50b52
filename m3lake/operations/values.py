"""A column on its way through a join.

Floats, times and counts travel as arrays, with NaN or NaT for null, because Polars takes a tenth of a millisecond
for each step however short the column. Any other type travels as a Series.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from m3lake.core.arrays import Ints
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
    return np.concatenate(parts)


def taken(values: Values, rows: Ints) -> Values:
    return values.gather(rows) if isinstance(values, pl.Series) else values.take(rows)


def as_series(values: Values, time_type: pl.DataType) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if values.dtype == TIMES:
        return result_column("", values.view(np.int64), time_type)
    return pl.Series(values, nan_to_null=True)
