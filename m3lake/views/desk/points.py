"""The points of a chart, and the way back from a point to its row."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.catalog.snapshot import Snapshot
from m3lake.core.arrays import Ints
from m3lake.core.clock import date_of
from m3lake.core.errors import LakeError, check_choice
from m3lake.internals import Internals
from m3lake.scan.counting import rows_per_symbol
from m3lake.scan.query import Query
from m3lake.scan.read import read_request
from m3lake.scan.request import Request, table_fields
from m3lake.scan.runs import Spans
from m3lake.views.desk.axes import axis_of, can_chart, check_chartable
from m3lake.views.desk.bounds import Bounds
from m3lake.views.desk.tables import follows_quotes, known_and_unknown
from m3lake.views.desk.wording import OF_THE_FORM, Wording

MAX_POINTS = 20_000_000


@dataclass(frozen=True)
class Selection:
    """What a chart shows, as its form has it."""

    table: str
    x: str | None = None
    y: str | None = None
    symbols: list[str] | None = None
    start: str | None = None
    end: str | None = None

    def with_columns(self, snapshot: Snapshot) -> "Selection":
        """By default, price against time."""
        schema = snapshot.table(self.table).schema
        numbers = [name for name, dtype in schema.items() if dtype.is_numeric() and name != "seq"]
        usual = next((name for name in ("price", "bid", *numbers) if name in schema and can_chart(schema[name])), "seq")
        x, y = "time" if self.x is None else self.x, usual if self.y is None else self.y
        for argument, name in (("x", x), ("y", y)):
            check_choice(argument, name, schema)
            check_chartable(name, schema[name])
        return replace(self, x=x, y=y)

    def with_span(
        self, query: Query, wording: Wording, shown_day: int | None = None
    ) -> tuple["Selection", tuple[int, int]]:
        """Also gives a date to a time that has none. See `Bounds`."""
        bounds = Bounds(query, self.table, self.start, self.end, wording)
        span = bounds.span(shown_day)
        return replace(self, start=bounds.texts["start"], end=bounds.texts["end"]), span


def counted_rows(query: Query, selection: Selection, span: tuple[int, int], max_points: int, wording: Wording) -> Ints:
    """The selection's rows per symbol. Too many are refused before any is read."""
    symbols = query.symbols(known_and_unknown(query.snapshot, selection.symbols)[0])
    segments = query.segments_in(selection.table, *span, None)
    counts = rows_per_symbol(query, segments, symbols, np.arange(len(symbols)), Spans.one(*span))
    if (rows := int(counts.sum())) > max_points:
        raise LakeError(
            f"That is {rows:,} rows of {selection.table!r}, and the chart holds at most {max_points:,} points, since "
            f"it never samples. {wording.for_too_many_rows}"
        )
    return counts


class Points:
    """Holds the lake as it was when they were read, so a point's row never changes."""

    def __init__(self, internals: Internals, selection: Selection, max_points: int, shown_day: int | None) -> None:
        self._internals = internals
        self._snapshot = snapshot = internals.snapshot()
        selection, span = internals.run_on(
            snapshot, "numba", selection.with_columns(snapshot).with_span, OF_THE_FORM, shown_day
        )
        self.selection = selection
        symbols, self.unknown_symbols = known_and_unknown(snapshot, selection.symbols)
        self._symbols = snapshot.all_symbols.names if symbols is None else symbols
        counts = internals.run_on(snapshot, "numba", counted_rows, selection, span, max_points, OF_THE_FORM)
        # Rows come by symbol, so these bounds give each row's symbol without a column of text.
        self._symbol_bounds = np.concatenate([[0], counts.cumsum()])
        names = [str(selection.x), str(selection.y)]
        rows = self._read(symbols, *span, ["time", *names]).rechunk()
        self._times = rows["time"].to_physical().to_numpy()
        self.first_day = snapshot.clock.day_of(int(self._times.min())) if len(rows) else None
        x, y = (rows[name] for name in names)
        self._row_of_point = None
        if x.has_nulls() or y.has_nulls():
            present = x.is_not_null() & y.is_not_null()
            x, y, self._row_of_point = x.filter(present), y.filter(present), present.arg_true().to_numpy()
        self.x, self.y = axis_of(x, snapshot.clock.timezone), axis_of(y, snapshot.clock.timezone)
        self.null_rows = rows.height - len(x)

    def __len__(self) -> int:
        return len(self.x.values)

    def stored_dates(self) -> list[str]:
        """The table's first and last date, if it has any, to show where to look when there are no points."""
        table = self.selection.table
        days = self._snapshot.table("quotes" if follows_quotes(table, self._snapshot.tables) else table).days
        return [date_of(day).isoformat() for day in (*days[:1], *days[-1:])]

    def row(self, point: int) -> pl.DataFrame:
        """All its columns. Ticks can share symbol, time and `seq`, so its place among them identifies it."""
        row = point if self._row_of_point is None else int(self._row_of_point[point])
        symbol = int(self._symbol_bounds.searchsorted(row, side="right")) - 1
        earlier, time = self._times[self._symbol_bounds[symbol] : row], int(self._times[row])
        tied = self._read([self._symbols[symbol]], time, time + 1, None)
        return tied.slice(len(earlier) - int(earlier.searchsorted(time)), 1)

    def _read(self, symbols: list[str] | None, start: int, end: int, columns: list[str] | None) -> pl.DataFrame:
        def rows(query: Query) -> pl.DataFrame:
            # Not by `read`, whose warning of a range outside the lake's dates belongs on the page.
            table, fields = self.selection.table, table_fields(query, self.selection.table)
            schema = pa.schema(fields[name] for name in dict.fromkeys(columns or fields))
            return read_request(
                query, Request.of(query, table, query.symbols(symbols), Spans.one(start, end), None, schema)
            )

        return self._internals.run_on(self._snapshot, "numba", rows)
