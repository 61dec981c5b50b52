"""Values as exact text. A browser's numbers hold neither nanoseconds nor integers beyond 2**53."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.core.durations import DAY, HOUR, MINUTE, NANOSECONDS_PER, SECOND

_EPOCH = dt.datetime(1970, 1, 1)
_DURATION_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}


def text_columns(rows: pa.RecordBatch | pa.Table, timezone: str) -> list[dict[str, Any]]:
    """Each column's `name`, `kind` and `cells`. A null stays None."""
    columns = []
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        kind, values_of, write = _format(column.type, timezone)
        cells = values_of(column)
        if write:
            cells = [None if value is None else write(value) for value in cells]
        columns.append({"name": name, "kind": kind, "cells": cells})
    return columns


def instant_text(instant: int, timezone: str | None) -> str:
    """With nine decimals and, in a zone, the UTC offset."""
    seconds, nanoseconds = divmod(instant, SECOND)
    try:
        clock_text = _second_text(seconds, timezone)
    except OverflowError:
        return f"{instant} ns from 1970"
    return f"{clock_text[:19]}.{nanoseconds:09}{clock_text[19:]}"


def duration_text(nanoseconds: int) -> str:
    """In the form that arguments take, such as `1h30m`."""
    rest, terms = abs(nanoseconds), []
    for name, length in _DURATION_UNITS.items():
        count, rest = divmod(rest, length)
        if count:
            terms.append(f"{count}{name}")
    return "-" * (nanoseconds < 0) + ("".join(terms) or "0s")


def wall_clock(seconds: int, timezone: str | None) -> dt.datetime:
    moment = _EPOCH + dt.timedelta(seconds=seconds)
    return moment.replace(tzinfo=dt.UTC).astimezone(ZoneInfo(timezone)) if timezone else moment


@lru_cache(maxsize=256)
def _second_text(seconds: int, timezone: str | None) -> str:
    return wall_clock(seconds, timezone).isoformat(" ")


@lru_cache(maxsize=256)
def _format(
    stored: pa.DataType, timezone: str
) -> tuple[str, Callable[[pa.Array], list[Any]], Callable[[Any], str] | None]:
    """A column's kind, how to get its values, and how to write one unless it is text already."""
    dtype = pl.Series(pa.nulls(0, stored)).dtype
    write = None if dtype == pl.String else _writer(dtype, timezone)
    if dtype.is_temporal():
        return "time", lambda column: column.cast(f"int{stored.bit_width}").to_pylist(), write
    if dtype.is_nested():
        # Arrow would need pandas for the nanoseconds in it.
        return "text", lambda column: pl.Series(column).to_list(), write
    return "number" if dtype.is_numeric() else "text", lambda column: column.to_pylist(), write


def _writer(dtype: pl.DataType, timezone: str) -> Callable[[Any], str]:
    if isinstance(dtype, pl.Datetime):
        unit, write = NANOSECONDS_PER[dtype.time_unit], partial(instant_text, timezone=dtype.time_zone and timezone)
        return lambda count: write(count * unit)
    if isinstance(dtype, pl.Duration):
        return lambda count: duration_text(count * NANOSECONDS_PER[dtype.time_unit])
    if isinstance(dtype, pl.Date):
        return lambda day: instant_text(day * DAY, None).removesuffix(" 00:00:00.000000000")
    if isinstance(dtype, pl.Time):
        return lambda since_midnight: instant_text(since_midnight, None)[11:]
    if isinstance(dtype, pl.Boolean):
        return lambda flag: "true" if flag else "false"
    if isinstance(dtype, pl.Float32):
        # Widened as it is, 0.1 would read 0.10000000149011612.
        return lambda number: _float_text(float(str(np.float32(number))))
    return _float_text if dtype.is_float() else str


def _float_text(number: float) -> str:
    """The shortest text that reads back as the same float. Small prices are written out."""
    text = repr(number)
    return f"{Decimal(text):f}" if "e-0" in text else text.removesuffix(".0")
