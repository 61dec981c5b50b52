"""Aggregates of the ticks in a window around each event.

The windows' ends cut a symbol's day into cells. Tasks measure each cell, reading each tick once however many windows
hold it, and a window is then a range of cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core import frames
from m3lake.core.arrays import Ints
from m3lake.core.clock import shifted
from m3lake.core.compiled import kernel
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError
from m3lake.operations.aggregates import Measure, checked_aggregates
from m3lake.operations.asof_join import Lookup, latest_ticks
from m3lake.operations.events import EventFrame, Events
from m3lake.operations.query import Query
from m3lake.operations.sliding import over_ranges
from m3lake.operations.tasks import Plan
from m3lake.operations.values import Values, as_series, joined, taken
from m3lake.operations.visits import Source, Visit


class Measured(NamedTuple):
    """A row for each cell that holds a tick: its symbol, the time of any tick in it, and each measure."""

    symbols: Ints
    times: Ints
    measures: list[Values]


@dataclass(frozen=True)
class WindowCells(Visit):
    """Gives a list of `Measured`, for the cells that lie in a span."""

    operation = "window_join"
    measures: tuple[Measure, ...]


def window_join(
    query: Query,
    events: frames.Frame,
    table: str,
    before: Duration,
    after: Duration,
    aggregates: Mapping[str, tuple[str, str]],
    prevailing: bool,
) -> Plan[pl.DataFrame]:
    source = Source(query, table)
    opens, closes = -parse_duration(before, "before"), parse_duration(after, "after")
    if opens > closes:
        raise LakeError(
            f"With before={before!r} and after={after!r} the window ends before it starts. "
            "Both count away from the event, so '1m' and '1m' give two minutes around it."
        )
    wanted = checked_aggregates(source, aggregates)
    measures = tuple(dict.fromkeys(measure for aggregate in wanted for measure in aggregate.measures))
    columns = tuple(dict.fromkeys(measure.column for measure in measures))
    given = EventFrame(query, events, "events")
    ordered, places = given.sorted(given.times)
    batches = []
    for batch in ordered.batches():
        starts, lasts = shifted(batch.times, opens), shifted(batch.times, closes)
        visits, stops = source.visits(batch, starts, lasts), lasts + 1
        results = yield source.tasks(WindowCells, batch.symbols, visits, starts, stops, columns, measures)
        cells = _in_order(source, measures, [part for result in results for part in result])
        measured = _over_windows(measures, cells, batch, starts, stops)
        if prevailing:
            ticks = yield from latest_ticks(source, batch, Lookup(columns, opens, strict=True))
            measured = {
                measure: _after(measure, as_series(ticks[columns.index(measure.column)], query.clock.time_type), inside)
                for measure, inside in measured.items()
            }
        batches.append([aggregate.result(measured) for aggregate in wanted])
    return given.with_columns(list(aggregates), batches, places)


def _in_order(source: Source, measures: tuple[Measure, ...], parts: list[Measured]) -> Measured:
    if not parts:
        none = [measure.terms(pl.Series(dtype=source.types[measure.column])) for measure in measures]
        return Measured(np.empty(0, np.int64), np.empty(0, np.int64), none)
    symbols, times = np.concatenate([part.symbols for part in parts]), np.concatenate([part.times for part in parts])
    columns = [joined(own) for own in zip(*(part.measures for part in parts), strict=True)]
    if ((symbols[1:] > symbols[:-1]) | ((symbols[1:] == symbols[:-1]) & (times[1:] > times[:-1]))).all():
        return Measured(symbols, times, columns)
    order = np.lexsort((times, symbols))
    return Measured(symbols[order], times[order], [taken(column, order) for column in columns])


def _over_windows(
    measures: tuple[Measure, ...], cells: Measured, events: Events, starts: Ints, stops: Ints
) -> dict[Measure, Values]:
    ranges = [_cells_before(cells.symbols, cells.times, events.bounds, instants) for instants in (starts, stops)]
    return {
        measure: over_ranges(measure.reduction, parts, *ranges)
        for measure, parts in zip(measures, cells.measures, strict=True)
    }


def _after(measure: Measure, earlier: pl.Series, inside: Values) -> Values:
    """Each window's measure, with one earlier value added."""
    rows = np.arange(len(inside))
    pairs = taken(joined([measure.terms(earlier), inside]), np.column_stack((rows, rows + len(rows))).ravel())
    return over_ranges(measure.reduction, pairs, 2 * rows, 2 * rows + 2)


@kernel
def _cells_before(symbols: Ints, times: Ints, bounds: Ints, instants: Ints) -> Ints:
    """For each event, the cells of earlier symbols and those of its own before its instant."""
    counts, cell = np.empty(len(instants), np.int64), 0
    for symbol in range(len(bounds) - 1):
        for event in range(bounds[symbol], bounds[symbol + 1]):
            while cell < len(times) and (symbols[cell], times[cell]) < (symbol, instants[event]):
                cell += 1
            counts[event] = cell
    return counts
