"""Prices at even steps of time, with a column for each symbol."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics.stats_prints import ALL_FOUR, has_marks, trade_batches
from m3lake.core.arrays import Floats, Ints, Records, pooled_array, record_type
from m3lake.core.clock import Instant
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError, check_choice
from m3lake.core.memory import require_memory
from m3lake.jit.compiled import lean_kernel
from m3lake.jit.reductions import count_below
from m3lake.scan.batch import Batch
from m3lake.scan.driver import Group, in_tick_order
from m3lake.scan.nbbo import midpoints
from m3lake.scan.output import from_values
from m3lake.scan.query import Names, Query
from m3lake.scan.runs import VISIT, Spans
from m3lake.scan.tasks import Task, computes_nbbo, with_nbbo

Value = Literal["mid", "bid", "ask", "price"]
# Besides the result: the instants, and the arrays that are made from them.
_WORDS_PER_ROW = 6
# Writing so many of the result's values takes as long as reading a tick.
_VALUES_PER_TICK = 4
# The value that stands on a symbol's day, the next row to get it, and the row after the day's last.
_STANDING = record_type(symbol="i8", day="i8", value="f8", row="i8", stop="i8")
_NO_DAY = -(2**63)


def grid(query: Query, symbols: Names, start: Instant, end: Instant, every: Duration, value: Value) -> pl.DataFrame:
    check_choice("value", value, get_args(Value))
    if (length := parse_duration(every, "every")) <= 0:
        raise LakeError(f"every={every!r} is not positive. Give a length such as '1s'.")
    if start is None or end is None:
        raise LakeError("A grid needs both start and end. Give instants or dates.")
    (first, stop), wanted = query.span("quotes", start, end), query.symbols(symbols)
    if "time" in wanted.names:
        raise LakeError("The symbol 'time' cannot have a column beside the grid's own. Leave it out.")
    count = -((first - stop) // length)
    require_memory(8 * count * (len(wanted) + _WORDS_PER_ROW))
    times = first + np.arange(count) * length
    days = query.clock.days_of(times)
    segments = query.segments_on("trades" if value == "price" else "nbbo", np.unique(days), None, wanted)
    density = 1 + count * len(wanted) / _VALUES_PER_TICK / max(segments.work(len(wanted)), 1)
    shares = query.split(segments, wanted, by_day=False, density=density)
    # Where the days come in several parts, each gives the rows up to the next one's first.
    first_days = sorted({int(own.days[0]) for own, _ in shares})
    cuts = [0, *days.searchsorted(first_days[1:]).tolist(), count]
    rows, tasks = {day: slice(*cuts[nth : nth + 2]) for nth, day in enumerate(first_days)}, []
    for own, positions in shares:
        own_rows, opens = rows[own.days[0]], query.clock.start_of(own.days[0])
        tasks.append(Grid(own, wanted, positions, times[own_rows], days[own_rows], opens, value, has_marks(query, own)))
    parts: list[list[pa.Array]] = [[] if tasks else [pa.nulls(count, pa.float64())] for _ in wanted.names]
    for task, columns in zip(tasks, query.run(tasks), strict=True):
        for position, column in zip(task.positions.tolist(), columns, strict=True):
            parts[position].append(column)
    arrays = [from_values(times, query.clock.arrow_type), *map(pa.chunked_array, parts)]
    return pl.DataFrame(pa.table(arrays, ["time", *wanted.names]))


@dataclass(frozen=True)
class Grid(Task):
    """Gives a column for each of `positions`, which follow one another."""

    times: Ints
    days: Ints
    # When its first day starts.
    opens: int
    value: Value
    # Whether the column `high_low_only` is to be read.
    marked: bool

    def compute(self) -> list[pa.Array]:
        values = pooled_array((len(self.positions), len(self.times)), np.float64)
        state = _State(
            self.times, self.days, int(self.positions[0]), np.array([(self.positions[0], _NO_DAY, 0, 0, 0)], _STANDING)
        )
        is_of_trades = self.value == "price"
        for batch in (
            trade_batches(self, self.opens, self.times[-1] + 1, self.marked) if is_of_trades else self._quoted()
        ):
            _hold_prices.step(batch, state, values)
        _move_on(state, values, len(values), 0)
        return [from_values(column, pa.float64()) for column in values]

    def _quoted(self) -> Iterator[Batch]:
        """The NBBO near the instants, each change as a trade that sets a close."""
        located, visits, spans = (
            self.runs(),
            np.array([(0, 0, 0, len(self.times))], VISIT),
            Spans(*[self.times + 1] * 2),
        )
        for runs in with_nbbo(located, visits, spans) if computes_nbbo(self.segments) else [located]:
            for batch in runs.near(visits, spans).batches(by_file=True):
                sides = batch.decoded(["bid", "ask"] if self.value == "mid" else [self.value])[0].view(np.float64)
                batch.given["price"] = (midpoints(*sides) if self.value == "mid" else sides[0]).view(np.int64)
                batch.given["sets_price"] = np.full(batch.rows, ALL_FOUR)
                yield batch


class _Prices(NamedTuple):
    time: Ints
    price: Floats
    sets_price: Ints


class _State(NamedTuple):
    times: Ints
    days: Ints
    first_symbol: int
    standing: Records


@lean_kernel
def _move_on(state: _State, values: Floats, column: int, row: int) -> None:
    """Ends the open day, and writes nulls from there to before this row of this column."""
    last = state.standing[0]
    own, written = last.symbol - state.first_symbol, last.stop
    values[own, last.row : last.stop] = last.value
    while own < column:
        values[own, written:] = np.nan
        own, written = own + 1, 0
    if column < len(values):
        values[column, written:row] = np.nan


@in_tick_order
def _hold_prices(state: _State, group: Group, ticks: _Prices, values: Floats) -> None:
    last, column = state.standing[0], values[group.symbol - state.first_symbol]
    if (last.symbol, last.day) != (group.symbol, group.day):
        first_row = count_below(state.days, group.day)
        _move_on(state, values, group.symbol - state.first_symbol, first_row)
        last.symbol, last.day, last.value = group.symbol, group.day, np.nan
        last.row, last.stop = first_row, count_below(state.days, group.day + 1)
    row, stop, value = np.uint64(last.row), np.uint64(last.stop), last.value
    for nth, time in enumerate(ticks.time):
        while row < stop and state.times[row] < time:
            column[row], row = value, row + np.uint64(1)
        value = ticks.price[nth] if ticks.sets_price[nth] == ALL_FOUR else value
    last.row, last.value = np.int64(row), value
