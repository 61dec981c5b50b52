"""What to pick for each kind of column, and how the picked words become its values."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.core.arrays import Flags, Ints
from m3lake.core.schemas import standard_columns, stored_schema
from m3lake.operations.answers import Room
from m3lake.operations.values import TIMES, Values
from m3lake.operations.visits import JoinTask
from m3lake.storage.decoder import picks, tables
from m3lake.storage.decoder.columns import TIME_COLUMN
from m3lake.storage.reader import Reader, Runs

_KINDS = {
    "text": picks.TEXT,
    "bool": picks.FLAG,
    "float64": picks.FLOAT,
    "int64": picks.INTEGER,
    "instant": picks.INTEGER,
}


@cache
def what_to_pick(table: str, name: str) -> tuple[int, int]:
    """A column of the index, and a kind of pick."""
    column = standard_columns(table).get(name)
    if column is None or name in ("symbol", "exchange"):
        return TIME_COLUMN, picks.PLACE
    return stored_schema(table).get_field_index(name) - 1, _KINDS[column.type]


def are_floats(table: str, names: Iterable[str]) -> bool:
    """Whether their picked words are their values."""
    return all(what_to_pick(table, name)[1] == picks.FLOAT for name in names)


def addresses(room: Room) -> list[int]:
    """Of the columns that have room."""
    return [own.ctypes.data for own in room if own is not None]


def values_of(task: JoinTask, reader: Reader, name: str, words: Ints) -> Values:
    """Of any column but `symbol`."""
    column = standard_columns(task.segments.table).get(name)
    if column is None:
        extra = pl.Series(_extra(reader, task.extra_columns.field(name), words))
        return extra.to_numpy(writable=True) if extra.dtype == pl.Float64 else extra
    if name == "exchange":
        numbers = reader.facts[words >> picks.ROW_BITS, tables.EXCHANGE]
        return pl.Series(reader.segments.exchange_names, dtype=pl.String).gather(numbers)
    if column.type == "text":
        offsets, text = picks.texts_at(words)
        return pl.Series(pa.LargeStringArray.from_buffers(len(words), pa.py_buffer(offsets), pa.py_buffer(text)))
    if column.type in ("float64", "instant"):
        return words.view(TIMES if name == "time" else np.float64)
    return pl.Series(words != 0 if column.type == "bool" else words)


def spread(values: Values, present: Flags) -> Values:
    """A row for each flag: the next of the values, or else null."""
    if len(values) == len(present):
        return values
    if isinstance(values, pl.Series):
        return values.gather(pl.Series(pa.array(present.cumsum() - 1, mask=~present)))
    floats = np.full(len(present), np.nan)
    floats[present] = values
    return floats


def _extra(reader: Reader, field: pa.Field, places: Ints) -> pa.ChunkedArray:
    stored, ranks = np.unique(places, return_inverse=True)
    firsts = np.flatnonzero(np.diff(stored, prepend=-2) != 1)
    runs = np.zeros((len(firsts), tables.RUN_FIELDS), np.int64)
    runs[:, tables.SEGMENT], runs[:, tables.START] = np.divmod(stored[firsts], 1 << picks.ROW_BITS)
    runs[:, tables.STOP] = runs[:, tables.START] + np.diff(firsts, append=len(stored))
    return Runs(reader, runs).extra(field).take(ranks)
