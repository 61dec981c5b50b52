from functools import cache

import numpy as np
import polars as pl

from m3lake.core.arrays import Flags, Floats, Ints
from m3lake.core.compiled import kernel
from m3lake.core.schemas import standard_columns
from m3lake.engines.numba.cells import FIRST, LAST, Cells, dealt, outermost
from m3lake.engines.numba.visited import Ticks, tick_batches, values_of
from m3lake.operations.aggregates import Measure
from m3lake.operations.sliding import ADD, FOLDS, folded, rows_or_null
from m3lake.operations.values import Values, as_series
from m3lake.operations.window_join import Measured, WindowCells
from m3lake.storage.decoder.search import count_below
from m3lake.storage.decoder.spans import DAY_END, DAY_START, FIRST_SPAN, STOP_SPAN, VISITED_SYMBOL

_ENDS = {"first": FIRST, "last": LAST}


def compute(task: WindowCells) -> list[Measured]:
    visits, edges, covered, symbols = _edges(task.visits, task.starts, task.stops)
    return [_measured(task, ticks, dealt(ticks, visits, edges, covered), symbols) for ticks in tick_batches(task)]


def _measured(task: WindowCells, ticks: Ticks, inside: Cells, symbols: Ints) -> Measured:
    occupied, counts, times = _occupied(inside.cells, inside.rows, ticks.times, inside.size)
    read = cache(lambda name: values_of(task, ticks, name, inside.rows))

    def of_cells(measure: Measure) -> Values:
        name, reduction = measure
        standard = standard_columns(task.segments.table).get(name)
        if reduction == "count" and standard and not standard.nullable:
            return counts
        if reduction in FOLDS and task.types[name] == pl.Float64:
            return _fold(inside.cells, np.asarray(read(name)), inside.size, occupied, FOLDS[reduction])
        return _of_any_type(measure, as_series(read(name), task.types["time"]), ticks, inside, occupied)

    return Measured(symbols[inside.base :].take(occupied), times, [of_cells(measure) for measure in task.measures])


def _of_any_type(measure: Measure, values: pl.Series, ticks: Ticks, inside: Cells, occupied: Ints) -> Values:
    present = values.is_not_null().to_numpy() if values.has_nulls() else slice(None)
    if measure.reduction == "count":
        return np.bincount(inside.cells[present], minlength=inside.size)[occupied]
    if measure.reduction in _ENDS:
        among = inside._replace(rows=inside.rows[present], cells=inside.cells[present])
        ends, of_cell = outermost(ticks, among, _ENDS[measure.reduction]), np.full(inside.size, -1)
        of_cell[ends.cells] = inside.rows.searchsorted(ends.rows)
        return rows_or_null(values, of_cell[occupied], of_cell[occupied] >= 0)
    terms, term = measure.terms(values), pl.col("term")
    if not isinstance(terms, pl.Series):
        return _fold(inside.cells, terms, inside.size, occupied, FOLDS[measure.reduction])
    reduced = {"min": term.min(), "max": term.max(), "exact_sum": term.sum()}[measure.reduction]
    return pl.DataFrame({"cell": inside.cells, "term": terms}).group_by("cell").agg(reduced).sort("cell")["term"]


@kernel
def _edges(visits: Ints, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Flags, Ints]:
    """The visits, now counting through edges; the spans' ends in each day as those edges; whether a span covers
    each edge's cell; and its symbol."""
    room = 2 * (visits[-1, STOP_SPAN] - visits[0, FIRST_SPAN]) + len(visits)
    edges, covered, symbols = np.empty(room, np.int64), np.empty(room, np.bool_), np.empty(room, np.int64)
    renumbered, count = visits.copy(), 0
    for visit in range(len(visits)):
        ended, stop, day_end = visits[visit, FIRST_SPAN], visits[visit, STOP_SPAN], visits[visit, DAY_END]
        # Spans that pass over the whole day add no edge, and cost nothing here.
        started = ended + count_below(starts[ended:stop], visits[visit, DAY_START])
        renumbered[visit, FIRST_SPAN], edge = count, day_end - 1
        while ended < stop and edge < day_end:
            start, end = starts[started] if started < stop else day_end, min(stops[ended], day_end)
            edge = edges[count] = min(start, end)
            covered[count], symbols[count] = started > ended, visits[visit, VISITED_SYMBOL]
            started, ended, count = started + (start < end), ended + (start >= end), count + 1
        renumbered[visit, STOP_SPAN] = count
    return renumbered, edges[:count], covered[:count], symbols[:count]


@kernel
def _occupied(cells: Ints, rows: Ints, times: Ints, cell_count: int) -> tuple[Ints, Ints, Ints]:
    """The cells that hold a tick, how many each holds, and the time of one."""
    counts, some_rows = np.zeros(cell_count, np.int64), np.zeros(cell_count, np.int64)
    for nth in range(len(cells)):
        counts[np.uint64(cells[nth])] += 1
        some_rows[np.uint64(cells[nth])] = rows[nth]
    occupied, some_times, count = np.empty(cell_count, np.int64), np.empty(cell_count, np.int64), 0
    for cell in range(cell_count):
        held = counts[cell]
        occupied[count], counts[count], some_times[count] = cell, held, times[some_rows[cell]]
        count += held > 0
    return occupied[:count], counts[:count], some_times[:count]


@kernel
def _fold(cells: Ints, values: Floats, cell_count: int, occupied: Ints, fold: int) -> Floats:
    results = np.full(cell_count, 0.0 if fold == ADD else np.nan)
    for nth in range(len(cells)):
        cell = np.uint64(cells[nth])
        results[cell] = folded(fold, results[cell], values[nth])
    for nth in range(len(occupied)):
        results[nth] = results[occupied[nth]]
    return results[: len(occupied)]
