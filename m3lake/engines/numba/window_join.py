"""The windows' ends cut a day into cells. Each tick is read once, into its cell, and a window is a range of cells."""

from functools import cache

import numpy as np
import polars as pl

from m3lake.core.arrays import Flags, Floats, Ints
from m3lake.core.compiled import kernel
from m3lake.core.schemas import standard_columns
from m3lake.engines.numba.cells import FIRST, LAST, Cells, dealt, outermost
from m3lake.engines.numba.visited import Ticks, tick_batches, values_of
from m3lake.operations.aggregates import Measure
from m3lake.operations.answers import Found
from m3lake.operations.sliding import ADD, FOLDS, folded, over_ranges
from m3lake.operations.values import Values, as_series
from m3lake.operations.window_join import WindowJoin
from m3lake.storage.decoder.memory import choose
from m3lake.storage.decoder.spans import FIRST_SPAN, STOP_SPAN

_ENDS = {"first": FIRST, "last": LAST}


def compute(task: WindowJoin) -> list[Found]:
    return [_measured(task, ticks) for ticks in tick_batches(task)]


def _measured(task: WindowJoin, ticks: Ticks) -> Found:
    visits, edges, covered, spans, (firsts, stops) = _edges(task.visits, ticks.visits, task.starts, task.stops)
    inside = dealt(ticks, visits, edges, covered)
    read = cache(lambda name: values_of(task, ticks, name, inside.rows))

    def of_windows(measure: Measure) -> Values:
        name, reduction = measure
        standard = standard_columns(task.segments.table).get(name)
        if reduction == "count" and standard and not standard.nullable:
            return over_ranges(reduction, _counts(inside.cells, inside.size), firsts, stops)
        if reduction in FOLDS and task.types[name] == pl.Float64:
            parts = _fold(inside.cells, np.asarray(read(name)), inside.size, FOLDS[reduction])
            return over_ranges(reduction, parts, firsts, stops)
        cells, values = _of_any_type(measure, as_series(read(name), task.types["time"]), ticks, inside)
        return over_ranges(reduction, values, cells.searchsorted(firsts), cells.searchsorted(stops))

    return Found(spans, [of_windows(measure) for measure in task.measures])


def _of_any_type(measure: Measure, values: pl.Series, ticks: Ticks, inside: Cells) -> tuple[Ints, Values]:
    """Ascending cells, among them all that hold a value, and the measure of each."""
    present = values.is_not_null().to_numpy() if values.has_nulls() else slice(None)
    if measure.reduction == "count":
        return np.arange(inside.size), _counts(inside.cells[present], inside.size)
    if measure.reduction in _ENDS:
        among = inside._replace(rows=inside.rows[present], cells=inside.cells[present])
        ends = outermost(ticks, among, _ENDS[measure.reduction])
        order = ends.cells.argsort()
        return ends.cells[order], values.gather(inside.rows.searchsorted(ends.rows)[order])
    terms, term = measure.terms(values), pl.col("term")
    if not isinstance(terms, pl.Series):
        return np.arange(inside.size), _fold(inside.cells, terms, inside.size, FOLDS[measure.reduction])
    reduced = {"min": term.min(), "max": term.max(), "exact_sum": term.sum()}[measure.reduction]
    by_cell = pl.DataFrame({"cell": inside.cells, "term": terms}).group_by("cell").agg(reduced).sort("cell")
    return by_cell["cell"].to_numpy(), by_cell["term"]


@kernel
def _edges(visits: Ints, chosen: Ints, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Flags, Ints, Ints]:
    """Merge the starts and stops of the `chosen` visits, which may repeat.

    Gives those visits, now counting through edges; the edges; whether a span covers each one's cell; the spans; and two
    rows, with each span's first cell and the cell after its last.
    """
    low = high = chosen[0]
    for visit in chosen:
        low, high = min(low, visit), max(high, visit)
    renumbered, lengths, span_count = np.empty_like(visits), np.zeros(high + 1 - low, np.int64), 0
    for visit in chosen:
        lengths[visit - low] = visits[visit, STOP_SPAN] - visits[visit, FIRST_SPAN]
    for length in lengths:
        span_count += length
    edges, covered = np.empty(3 * span_count, np.int64), np.empty(3 * span_count, np.bool_)
    spans, ranges = np.empty(span_count, np.int64), np.empty((2, span_count), np.int64)
    count = done = 0
    for visit in range(low, high + 1):
        first, length = visits[visit, FIRST_SPAN], lengths[visit - low]
        renumbered[visit, FIRST_SPAN], started, ended = count, 0, 0
        while ended < length:
            stop = stops[np.uint64(first + ended)]
            start = choose(started < length, starts[np.uint64(first + min(started, length - 1))], stop)
            edges[np.uint64(count)], covered[np.uint64(count)] = min(start, stop), started > ended
            count += 1
            ranges[np.uint64(start >= stop), np.uint64(done + choose(start < stop, started, ended))] = count
            started, ended = started + (start < stop), ended + (start >= stop)
        for nth in range(length):
            spans[done + nth] = first + nth
        if length:
            # A last cell, for the ticks after every window.
            edges[count], covered[count] = edges[count - 1] + 1, False
            count, done = count + 1, done + length
        renumbered[visit, STOP_SPAN] = count
    return renumbered, edges[:count], covered[:count], spans, ranges


@kernel
def _counts(cells: Ints, cell_count: int) -> Ints:
    counts = np.zeros(cell_count, np.int64)
    for nth in range(len(cells)):
        counts[np.uint64(cells[nth])] += 1
    return counts


@kernel
def _fold(cells: Ints, values: Floats, cell_count: int, fold: int) -> Floats:
    results = np.full(cell_count, 0.0 if fold == ADD else np.nan)
    for nth in range(len(cells)):
        cell = np.uint64(cells[nth])
        results[cell] = folded(fold, results[cell], values[nth])
    return results
