"""A request for ticks, as plain data."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from m3lake.catalog.segments import Segments
from m3lake.catalog.symbols import Symbols
from m3lake.core.arrays import Ints, row_numbers
from m3lake.core.clock import Instant
from m3lake.core.errors import LakeError, check_choice, listing
from m3lake.core.schemas import standard_columns
from m3lake.scan.nbbo import FROM_THE_START, Numbering
from m3lake.scan.query import Names, Query, name_list
from m3lake.scan.runs import Spans
from m3lake.scan.tasks import computes_nbbo

Order = Literal["symbol", "time"] | None
PATH_FIELDS = (pa.field("year", pa.int32()), pa.field("date", pa.date32()))


@dataclass(frozen=True)
class Request:
    # Those of the table's that the windows and the wanted exchanges touch.
    segments: Segments
    symbols: Symbols
    # Ascending positions in `symbols`.
    positions: Ints
    # They do not overlap.
    windows: Spans
    # The columns, with their types as `Collector` takes them.
    schema: pa.Schema
    numbering: Numbering = FROM_THE_START
    # Of a piece: about its rows, or more.
    size: int = 0

    @classmethod
    def of(
        cls,
        query: Query,
        table: str,
        symbols: Symbols,
        windows: Spans,
        exchanges: Collection[str] | None,
        schema: pa.Schema,
    ) -> "Request":
        if len(windows.starts) == 1:
            segments = query.segments_in(table, int(windows.starts[0]), int(windows.stops[0]), exchanges, symbols)
        else:
            firsts, lasts = query.clock.days_of(windows.starts), query.clock.days_of(windows.stops - 1)
            segments = query.segments_on(table, np.unique(row_numbers(firsts, lasts + 1 - firsts)), exchanges, symbols)
        # An NBBO needs the quotes that still stand, and to know what is stored, whatever their times.
        if len(segments) and not computes_nbbo(segments):
            segments = segments.with_ticks_between(windows.starts[0], windows.stops[-1])
        return cls(segments, symbols, np.arange(len(symbols)), windows, schema)

    @classmethod
    def checked(
        cls,
        query: Query,
        table: str,
        symbols: Names,
        start: Instant | None,
        end: Instant | None,
        columns: Names = None,
        exchanges: Names = None,
    ) -> "Request":
        """From a user's arguments."""
        fields = table_fields(query, table)
        names = list(fields if columns is None else dict.fromkeys(name_list(columns, "columns")))
        if not names or not set(names) <= set(fields):
            unknown = listing([name for name in names if name not in fields])
            raise LakeError(
                f"columns holds {unknown}, but must name one or more columns of {table!r}: {listing(fields, 100)}."
            )
        windows, schema = Spans.one(*query.span(table, start, end)), pa.schema([fields[name] for name in names])
        return cls.of(query, table, query.symbols(symbols), windows, query.exchanges(exchanges, table), schema)

    @property
    def is_empty(self) -> bool:
        return not (len(self.segments) and len(self.positions) and len(self.windows.starts))

    def between(self, query: Query, start: int, stop: int) -> "Request":
        days = query.clock.day_of(start), query.clock.day_of(stop - 1)
        return replace(self, segments=self.segments.between_days(*days), windows=self.windows.clipped(start, stop))


def table_fields(query: Query, table: str) -> dict[str, pa.Field]:
    """Every column of a table, with `time` in the lake's zone."""
    extra_columns = query.snapshot.table(table).extra_columns
    fields = {name: column.arrow_field for name, column in standard_columns(table).items()}
    fields["time"] = pa.field("time", query.clock.arrow_type)
    return fields | {field.name: field for field in extra_columns}


def checked_order(order: Order) -> Order:
    if order is not None:
        check_choice("order", order, ("symbol", "time"))
    return order
