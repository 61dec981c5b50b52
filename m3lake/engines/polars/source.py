"""`Lake.scan`: a table as a source of rows for Polars, which tells it the filter, the columns and the limit."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from m3lake.catalog.symbols import Symbols
from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST, LATEST, Instant, date_of
from m3lake.core.durations import DAY
from m3lake.core.schemas import NBBO_EXCHANGE
from m3lake.engines.polars.exiting import until_exit
from m3lake.engines.polars.filters import Filters
from m3lake.engines.polars.turning_points import Calendar
from m3lake.scan import streaming
from m3lake.scan.query import Names, Query
from m3lake.scan.read import PIECE_ROWS
from m3lake.scan.request import PATH_FIELDS, Order, Request, checked_order, table_fields
from m3lake.scan.runs import Spans
from m3lake.scan.selection import Selection

_IN_THE_PATH: dict[str, pl.DataType] = {"year": pl.Int32(), "date": pl.Date()}
_NO_COLUMNS = pa.schema([])
_FRAME_ROWS = 125_000
# For a `head`. Pieces are sized by the rows of whole days, so those of a part of a day need more to hold as many.
_SMALLEST_PIECE, _SMALLEST_PIECE_OF_A_WINDOW = 8_000, 125_000
# For a `head` after a filter. Reading a few rows apart is a small cost only to a large request.
_SHORT_START, _ROWS_WORTH_A_SHORT_START = 50_000, 1_000_000
# Finding a window in a run costs about as much as reading and filtering so many rows.
_ROWS_WORTH_A_WINDOW = 16
_WINDOWS_ALWAYS_WORTH_IT = 8


def lazy_table(
    query: Query,
    reading: Callable[[], AbstractContextManager[None]],
    table: str,
    symbols: Names,
    start: Instant | None,
    end: Instant | None,
    order: Order,
) -> pl.LazyFrame:
    """Checks the arguments at once. Each collection happens within `reading`."""
    schema = query.snapshot.table(table).schema | {"time": query.clock.time_type} | _IN_THE_PATH
    source = _Source(query, table, query.symbols(symbols), *query.span(table, start, end), checked_order(order))

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _rows: int | None
    ) -> Iterator[pl.DataFrame]:
        # This takes no turn of the runner. It runs on Polars' threads, and whoever has a turn may be waiting for those.
        with reading():
            yield from until_exit(source.frames(list(schema) if columns is None else columns, predicate, limit))

    ticks = register_io_source(frames, schema=schema, is_pure=True, explain_name="m3lake")
    # Polars groups and joins faster by a column that it knows to be sorted.
    return ticks.set_sorted(order) if order else ticks


@dataclass(frozen=True)
class _Source:
    query: Query
    table: str
    symbols: Symbols
    start: int
    stop: int
    order: Order

    def frames(self, columns: list[str], predicate: pl.Expr | None, limit: int | None) -> Iterator[pl.DataFrame]:
        """The limit counts rows before the predicate. The columns include those that the predicate uses."""
        request, constants, conditions = self._planned(columns, predicate, may_skip=limit is None)
        if request.is_empty:
            return
        places = {name: place for place, name in enumerate(request.schema.names)}
        # By place, because Polars takes some names for patterns.
        wanted = [constants[name].alias(name) if name in constants else pl.nth(places[name]) for name in columns]
        for frame in self._all(request, predicate is not None) if limit is None else self._first(request, limit):
            whole = frame.select(wanted) if constants else frame
            kept = whole.filter(conditions) if conditions else whole
            yield kept if columns else pl.DataFrame(height=len(kept))

    def _planned(
        self, columns: list[str], predicate: pl.Expr | None, *, may_skip: bool
    ) -> tuple[Request, dict[str, pl.Expr], list[pl.Expr]]:
        """What to read, the columns to add to it, and the conditions that its rows must still meet."""
        days, conditions = self._days(), [] if predicate is None else [predicate]
        selection = Selection(windows=Spans(days, days))
        if len(days):
            calendar = Calendar(self.query.clock, days)
            span = Spans.one(max(self.start, calendar.start), min(self.stop, calendar.stop))
            selection = Selection(None if self.symbols.complete else frozenset(self.symbols.names), None, span)
            if predicate is not None and may_skip:
                exchanges = sorted(self.query.snapshot.known_exchanges | {NBBO_EXCHANGE})
                wanted, conditions = Filters(self.symbols, exchanges, calendar).split(predicate)
                selection &= wanted
        fields = table_fields(self.query, self.table) | {field.name: field for field in PATH_FIELDS}
        request = selection.request(self.query, self.table, _NO_COLUMNS)
        if predicate is not None and len(request.windows.starts) > (most := _windows_worth_finding(request, days)):
            request = selection.in_fewer_windows(most).request(self.query, self.table, _NO_COLUMNS)
            conditions = [predicate]
        constants = {} if request.is_empty else _constants(request, selection, columns)
        # One column must be read, to tell how many rows there are. `date` needs no decoding.
        read = [name for name in columns if name not in constants] or columns[-1:] or ["date"]
        constants.pop(read[0], None)
        return replace(request, schema=pa.schema([fields[name] for name in read])), constants, conditions

    def _days(self) -> Ints:
        snapshot, clock = self.query.snapshot, self.query.clock
        days = snapshot.table(self.table).days
        if self.table == "nbbo":
            days = np.union1d(days, snapshot.table("quotes").days)
        if self.start == self.stop:
            return days[:0]
        return days[days.searchsorted(clock.day_of(self.start)) : days.searchsorted(clock.day_of(self.stop - 1) + 1)]

    def _all(self, request: Request, is_filtered: bool) -> Iterator[pl.DataFrame]:
        """Polars does not tell of a `head` that follows a filter, but it stops asking when it has enough."""
        for part in _with_a_short_start(self.query, request) if is_filtered and self.order != "time" else [request]:
            yield from streaming.frames(self.query, part, self.order, _FRAME_ROWS)

    def _first(self, request: Request, limit: int) -> Iterator[pl.DataFrame]:
        whole_days = request.segments.lie_between(self.start, self.stop)
        piece_rows = max(limit, _SMALLEST_PIECE if whole_days else _SMALLEST_PIECE_OF_A_WINDOW)
        for frame in streaming.frames(self.query, request, self.order, _FRAME_ROWS, min(piece_rows, PIECE_ROWS)):
            yield frame.head(limit)
            limit -= len(frame)
            if limit <= 0:
                return


def _constants(request: Request, selection: Selection, columns: list[str]) -> dict[str, pl.Expr]:
    """The columns that have one value throughout, which Polars then holds once.

    It asks for a filter's columns even where nothing else uses them, so they are often wanted and never looked at.
    """
    values: dict[str, object] = {}
    if len(request.symbols) == 1:
        values["symbol"] = request.symbols.names[0]
    if selection.exchanges is not None and len(selection.exchanges) == 1:
        (values["exchange"],) = selection.exchanges
    first, last = date_of(request.segments.days[0]), date_of(request.segments.days[-1])
    if first == last:
        values["date"] = first
    if first.year == last.year:
        values["year"] = first.year
    return {name: pl.lit(value, _IN_THE_PATH.get(name, pl.String)) for name, value in values.items() if name in columns}


def _with_a_short_start(query: Query, request: Request) -> list[Request]:
    """A large request in parts that follow one another by symbol, of which the first is small."""
    segments, positions = request.segments, request.positions
    if segments.work(len(positions)) < _ROWS_WORTH_A_SHORT_START:
        return [request]
    if count := _SHORT_START // segments.work(1):
        return [replace(request, positions=own) for own in (positions[:count], positions[count:])]
    day = segments.days[min(int(segments.work_of_each(1).cumsum().searchsorted(_SHORT_START)), len(segments) - 1)]
    first, cut = replace(request, positions=positions[:1]), query.clock.start_of(day + 1)
    halves = first.between(query, EARLIEST, cut), first.between(query, cut, LATEST + DAY)
    return [part for part in (*halves, replace(request, positions=positions[1:])) if not part.is_empty]


def _windows_worth_finding(request: Request, days: Ints) -> int:
    """Each is searched for in every run, so too many would cost more time and memory than the rows between them."""
    if len(request.windows.starts) <= _WINDOWS_ALWAYS_WORTH_IT:
        return _WINDOWS_ALWAYS_WORTH_IT
    rows_per_run = int(request.segments.rows.sum() // max(request.segments.facts["symbols"].sum(), 1))
    return len(days) * max(rows_per_run // _ROWS_WORTH_A_WINDOW, _WINDOWS_ALWAYS_WORTH_IT)
