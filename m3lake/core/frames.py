"""Turns the columns of a user's frame into checked Polars columns."""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import polars as pl
import pyarrow as pa

from m3lake.core.clock import EARLIEST, LATEST, Clock, what_does_not_exist
from m3lake.core.disputes import first_disputed
from m3lake.core.durations import NANOSECONDS_PER
from m3lake.core.errors import LakeError, listing
from m3lake.core.rules import BLANK_SYMBOL, is_epoch

# Anything with the Arrow stream interface, a LazyFrame, a dict of columns, a dict that is one row, or a list of those.
Frame = Any

UTC_NANOSECONDS = pl.Datetime("ns", "UTC")
_OUTSIDE_THE_YEARS = "the time lies outside the years 1678 to 2261, which nanoseconds can hold."


class BadValueError(LakeError):
    """One value that cannot be stored. Importers use the fields to name the line of a file."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, row, problem

    def __str__(self) -> str:
        return f"Column {self.column!r}, row {self.row}: {self.problem}"


def refuse_where(bad: pl.Series, column: pl.Series, problem: str) -> None:
    """Raise for the first bad row. `{}` in the problem stands for its value."""
    if bad.any():
        row = int(bad.arg_true()[0])
        raise BadValueError(column.name, row, problem.replace("{}", repr(column[row])))


def to_polars(frame: Frame, row_key: tuple[str, ...] = ("symbol", "time")) -> pl.DataFrame:
    """A dict that has single values for all of `row_key` is one row, and a list in it is one value of that row."""
    if isinstance(frame, pl.DataFrame):
        return frame
    try:
        if isinstance(frame, pl.LazyFrame):
            return frame.collect()
        if isinstance(frame, dict):
            return _from_dict(frame, row_key)
        if isinstance(frame, list):
            rows = pl.DataFrame(frame, infer_schema_length=None)
            return _with_pythons_offsets(
                rows, lambda name: [row.get(name) for row in frame if isinstance(row, Mapping)]
            )
        if type(frame).__module__.startswith("pandas") and hasattr(frame, "columns"):
            # A named index, often the time, is data. An unnamed one is only row labels.
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            frame = pa.Table.from_pandas(frame.reset_index(named) if named else frame, preserve_index=False)
        if hasattr(frame, "__arrow_c_stream__"):
            table = pa.table(frame)
            # Polars takes text on trust, and no reader could return what is not UTF-8.
            table.validate(full=True)
            names = table.column_names
            if repeated := {name for name in names if names.count(name) > 1}:
                raise LakeError(f"The frame has more than one column named {listing(repeated)}. Rename them.")
            return pl.DataFrame(_without_fixed_offsets(table))
    except (pa.ArrowException, pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        raise LakeError(f"The frame cannot be read as typed columns: {error}") from error
    raise LakeError(
        f"Expected a frame, not {type(frame).__name__}. Give a Polars, pandas or pyarrow table, "
        "or anything with the Arrow stream interface."
    )


def _from_dict(given: dict[str, Any], row_key: tuple[str, ...]) -> pl.DataFrame:
    columns = {name: _with_one_number_type(values) for name, values in given.items()}
    if not any(_holds_several(given.get(name)) for name in row_key):
        columns = {name: _as_one_value(value) for name, value in columns.items()}
    frame = pl.DataFrame(columns)
    return _with_pythons_offsets(
        frame, lambda name: [given[name]] * len(frame) if isinstance(given[name], dt.datetime) else given[name]
    )


def _holds_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_one_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [value]
    return pl.Series(values=value).implode() if _holds_several(value) else value


def _with_pythons_offsets(frame: pl.DataFrame, values_of: Callable[[str], Any]) -> pl.DataFrame:
    """Polars takes the wall clock of a zoned `datetime`, and finds its offset in a database of its own."""
    for name, dtype in frame.schema.items():
        values = values_of(name) if isinstance(dtype, pl.Datetime) else None
        if isinstance(values, list | tuple) and len(values) == len(frame):
            # NaT is a datetime without a zone, and the only one that differs from itself.
            zoned = {value.tzinfo is not None for value in values if isinstance(value, dt.datetime) and value == value}
            if len(zoned) > 1:
                raise LakeError(f"Column {name!r} mixes times with and without a zone. Give all of them one, or none.")
            if any(zoned):
                in_utc = [value.astimezone(dt.UTC) if getattr(value, "tzinfo", None) else value for value in values]
                frame = frame.with_columns(pl.Series(name, in_utc).cast(dtype))
    return frame


def _with_one_number_type(values: Any) -> Any:
    """Polars takes the type of a list from its first value, and would refuse `[10, 10.5]`."""
    if isinstance(values, list | tuple) and set(map(type, values)) - {type(None)} == {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    return values


def _without_fixed_offsets(table: pa.Table) -> pa.Table:
    """Polars knows no zone such as '+05:30'. In UTC the instants are the same."""
    for position, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and (field.type.tz or "").startswith(("+", "-")):
            table = table.set_column(position, field.name, table[position].cast(pa.timestamp(field.type.unit, "UTC")))
    return table


def require_columns(frame: pl.DataFrame, names: Iterable[str], purpose: str) -> None:
    if missing := [name for name in names if name not in frame.columns]:
        raise LakeError(
            f"The frame for {purpose} lacks {listing(missing)}. Its columns are {listing(frame.columns)}. "
            "Add or rename columns."
        )


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    if column.dtype in (pl.Categorical, pl.Enum) or _is_blank(column):
        return column.cast(pl.String)
    raise _wrong_type(column, "text")


def as_symbols(column: pl.Series) -> pl.Series:
    symbols = as_text(column)
    lengths = {"symbol": symbols.str.len_bytes().fill_null(0)}
    refuse_where(BLANK_SYMBOL.applies(lengths), symbols, BLANK_SYMBOL.problem)
    return symbols


def as_floats(column: pl.Series) -> pl.Series:
    """Finite numbers, with null for NaN."""
    if not (column.dtype.is_numeric() or _is_blank(column)):
        raise _wrong_type(column, "numbers")
    # -0.0 becomes 0.0, so that engines cannot differ in how they order the two.
    numbers = finite(column.cast(pl.Float64))
    return numbers.set(numbers == 0, 0.0) if (numbers == 0).any() else numbers


def finite(numbers: pl.Series) -> pl.Series:
    # Most columns pass, and a sum shows that at a small part of the cost.
    if math.isfinite(numbers.sum()):
        return numbers
    refuse_where(numbers.is_infinite(), numbers, "{} is infinite. Give a finite number.")
    return numbers.fill_nan(None)


def as_integers(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or _is_blank(column)):
        raise _wrong_type(column, "whole numbers")
    given = column.fill_nan(None) if column.dtype.is_float() else column
    whole = given.cast(pl.Int64, strict=False)
    refuse_where(whole.cast(given.dtype).ne_missing(given), given, "{} is not a whole number that fits int64.")
    return whole


def as_flags(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer():
        refuse_where((column < 0) | (column > 1), column, "{} is neither true nor false.")
    elif column.dtype != pl.Boolean and not _is_blank(column):
        raise _wrong_type(column, "true or false")
    return column.cast(pl.Boolean)


def as_instants(column: pl.Series, clock: Clock) -> pl.Series:
    """UTC nanoseconds, from datetimes, ISO text or epoch nanoseconds. No zone means the lake's."""
    if column.has_nulls():
        refuse_where(column.is_null(), column, "the time is missing. Give one, or drop the row.")
    if column.is_empty():
        return pl.Series(column.name, [], UTC_NANOSECONDS)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _parse_instants(column.cast(pl.String), clock)
    if column.dtype.is_integer():
        epochs = as_integers(column)
        refuse_where(
            ~is_epoch(epochs),
            column,
            "{} does not look like nanoseconds since 1970. Cast the column to a datetime in its own unit.",
        )
        return epochs.cast(UTC_NANOSECONDS)
    if not isinstance(column.dtype, pl.Datetime):
        raise _wrong_type(column, "datetimes, ISO text or nanoseconds since 1970")
    unit, counts = NANOSECONDS_PER[column.dtype.time_unit], column.cast(pl.Int64)
    earliest, latest = cast(int, counts.min()), cast(int, counts.max())
    if earliest < EARLIEST // unit or latest >= LATEST // unit:
        refuse_where((counts < EARLIEST // unit) | (counts >= LATEST // unit), counts, _OUTSIDE_THE_YEARS)
    nanoseconds = counts if unit == 1 else counts * unit
    if column.dtype.time_zone is None:
        return _localize(nanoseconds.cast(pl.Datetime("ns")), clock)
    return nanoseconds.cast(UTC_NANOSECONDS)


def _parse_instants(text: pl.Series, clock: Clock) -> pl.Series:
    spelled = text.str.strip_chars().str.replace(r"^(.{10})[T ](\d\d:\d\d)($|[Z+-])", "${1}T${2}:00${3}")
    spelled = spelled.str.replace(" ", "T", literal=True)
    zoned = spelled.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="ns", time_zone="UTC", strict=False)
    naive = spelled.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="ns", strict=False)
    if (is_unread := zoned.is_null() & naive.is_null()).any():
        problem = (
            what_does_not_exist(text.filter(is_unread)[0] or "") or "is not an ISO time like '2011-01-03 10:00:00.5'"
        )
        refuse_where(is_unread, text, f"{{}} {problem}.")
    # Polars wraps such a year around to another instant, without an error.
    refuse_where((spelled < "1678") | (spelled >= "2262") | (spelled.str.slice(4, 1) != "-"), text, _OUTSIDE_THE_YEARS)
    return as_instants(zoned.fill_null(_localize(naive, clock)), clock)


def _localize(naive: pl.Series, clock: Clock) -> pl.Series:
    return localized(naive.to_physical(), clock, naive, "Give times with a zone.").cast(UTC_NANOSECONDS)


def localized(wall: pl.Series, clock: Clock, shown: pl.Series, remedy: str) -> pl.Series:
    """The instants of wall-clock times, both as Int64 nanoseconds. An error quotes the row's value in `shown`."""
    if _is_blank(wall):
        return wall
    # A null stands in as a copy of another row, so it is refused only if that row is.
    present = wall.is_not_null()
    numbers, unclear = clock.instants_showing(wall.fill_null(strategy="min").to_numpy())
    if unclear is not None and unclear.any():
        problem = f"{{}} is repeated or skipped by daylight saving in {clock.timezone}. {remedy}"
        refuse_where(pl.Series(unclear) & present, _readable(shown), problem)
    instants = pl.Series(wall.name, numbers)
    instants = instants.set(~present, None) if wall.has_nulls() else instants
    refuse_disputed(instants, clock, shown)
    return instants


def refuse_disputed(instants: pl.Series, clock: Clock, shown: pl.Series) -> None:
    """Raise for the first instant that Polars or DuckDB would show as another local time than the clock does."""
    if found := first_disputed(clock.zone, instants.to_physical().drop_nulls().to_numpy()):
        row = int(instants.is_not_null().arg_true()[found[0]])
        raise BadValueError(shown.name, row, f"{_readable(shown.slice(row, 1))[0]!r} is refused, because {found[1]}")


def _readable(column: pl.Series) -> pl.Series:
    return column.cast(pl.String) if column.dtype == pl.Datetime else column


def _is_blank(column: pl.Series) -> bool:
    return column.null_count() == len(column)


def _wrong_type(column: pl.Series, expected: str) -> LakeError:
    if column.dtype == pl.List and len(column) == 1:
        return LakeError(
            f"Column {column.name!r} holds a list, but must hold {expected}. A dict with a single time is one row. "
            "For several rows, give a list of times."
        )
    return LakeError(f"Column {column.name!r} is {column.dtype}, but must hold {expected}. Cast it first.")
