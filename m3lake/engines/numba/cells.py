"""Deals ticks into the cells between a join's instants, so that the exchanges need never be merged into one order.

Each visit has ascending *edges*. Cell i holds its ticks before edge i that lie in no earlier cell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from m3lake.core.arrays import Flags, Ints
from m3lake.core.compiled import kernel, subroutine
from m3lake.engines.numba.visited import Ticks
from m3lake.storage.decoder.memory import choose, shift_right
from m3lake.storage.decoder.search import count_below
from m3lake.storage.decoder.spans import FIRST_SPAN, STOP_SPAN

FIRST, LAST = -1, 1
_NO_CELLS = np.empty(0, np.bool_)
_SLOTS_PER_EDGE = 8
# With more ticks than this to an edge, stepping from edge to edge beats looking up each tick, or sifting it.
_TICKS_PER_EDGE, _SIFTED_TICKS_PER_EDGE = 3, 16


class Cells(NamedTuple):
    """Some rows of a batch, ascending, with the cell of each. The batch has `size` cells, from its edge `base` on."""

    rows: Ints
    cells: Ints
    base: int
    size: int


def dealt(ticks: Ticks, visits: Ints, edges: Ints, wanted: Flags = _NO_CELLS) -> Cells:
    """Each run's last tick in each cell, or else all ticks of the `wanted` cells, and a few from beside them.

    `visits` count through `edges`. No visit's first or last cell is wanted.
    """
    return Cells(*_deal(ticks.visits, ticks.bounds, ticks.times, visits, edges, wanted))


def outermost(ticks: Ticks, among: Cells, end: int) -> Cells:
    """The FIRST or the LAST tick of each cell."""
    rows, cells, tied, tied_rows = _outermost_in_time(ticks.times, among.rows, among.cells, among.size, end)
    # `seq` is dear to decode, and matters only where ticks share a time.
    count = _settle_ties(rows, cells, tied, ticks.seqs(tied_rows), among.size, end) if len(tied) else len(rows)
    return Cells(rows[:count], cells[:count], among.base, among.size)


@kernel
def _deal(
    run_visits: Ints, bounds: Ints, times: Ints, visits: Ints, edges: Ints, wanted: Flags
) -> tuple[Ints, Ints, int, int]:
    low = high = run_visits[0]
    for visit in run_visits:
        low, high = min(low, visit), max(high, visit)
    base, size = visits[low, FIRST_SPAN], visits[high, STOP_SPAN] - visits[low, FIRST_SPAN]
    # Each visit's part of `slots` is filled when a run first needs it, which sets its shift.
    slots, shifts = np.empty(_SLOTS_PER_EDGE * size, np.uint32), np.full(len(visits), -1)
    rows, cells = np.empty(len(times) + 1, np.int64), np.empty(len(times) + 1, np.int64)
    count = _deal_runs(run_visits, bounds, times, visits, edges, wanted, base, slots, shifts, rows, cells)
    return rows[:count], cells[:count], base, size


@subroutine
def _deal_runs(
    run_visits: Ints,
    bounds: Ints,
    times: Ints,
    visits: Ints,
    edges: Ints,
    wanted: Flags,
    base: int,
    slots: NDArray[np.uint32],
    shifts: Ints,
    rows: Ints,
    cells: Ints,
) -> int:
    count = 0
    for run, visit in enumerate(run_visits):
        first, stop, start = visits[visit, FIRST_SPAN], visits[visit, STOP_SPAN], bounds[run]
        own, own_wanted, own_times = edges[first:stop], wanted[first:stop], times[start : bounds[run + 1]]
        if len(own_times) > (_SIFTED_TICKS_PER_EDGE if len(wanted) else _TICKS_PER_EDGE) * len(own):
            count = _by_edge(own_times, start, own, own_wanted, first - base, rows, cells, count)
            continue
        own_slots = slots[_SLOTS_PER_EDGE * (first - base) : _SLOTS_PER_EDGE * (stop - base)]
        if shifts[visit] < 0:
            shifts[visit] = _index_edges(own, own_wanted, own_slots)
        if len(wanted):
            count += _sift(own_times, start, own, own_slots, shifts[visit], first - base, rows[count:], cells[count:])
        else:
            count += _lasts(own_times, start, own, own_slots, shifts[visit], first - base, rows[count:], cells[count:])
    return count


@subroutine
def _index_edges(edges: Ints, wanted: Flags, slots: NDArray[np.uint32]) -> int:
    """Cut the time after the first edge into slots of 2**shift nanoseconds.

    Each holds twice the number of edges before it, and 1 more if it holds an edge or lies in a wanted cell.
    """
    origin, shift, step = edges[0], 0, 32
    while step:
        shift += step * ((edges[-1] - origin) >> (shift + step - 1) > len(slots) - 2)
        step >>= 1
    used = slots[: ((edges[-1] - origin) >> shift) + 2]
    for slot in range(len(used)):
        used[slot] = 0
    for edge in range(len(edges)):
        following = edge + 1 < len(wanted) and wanted[edge + 1]
        used[np.uint64((edges[edge] - origin) >> shift)] = 2 * (edge + 1) + following
    before = 0
    for slot in range(len(used)):
        after = np.int64(used[slot])
        used[slot], before = before | (after > 0), choose(after > 0, after, before)
    return shift


@subroutine
def _cell_of(time: int, edges: Ints, origin: int, latest: int, slots: NDArray[np.uint32], shift: int) -> int:
    """A time after `latest` counts as that. Only a crowded slot takes a branch."""
    time = choose(time < latest, time, latest)
    slot = np.uint64(shift_right(choose(time > origin, time, origin) - origin, shift))
    cell = np.uint64(slots[slot] >> 1)
    cell += np.uint64(edges[cell] <= time)
    if edges[cell] <= time:
        cell += np.uint64(1)
        if edges[cell] <= time:
            cell += np.uint64(count_below(edges[cell : slots[slot + np.uint64(1)] >> 1], time + 1))
    return int(np.int64(cell))


@subroutine
def _sift(
    times: Ints,
    start: int,
    edges: Ints,
    slots: NDArray[np.uint32],
    shift: int,
    first_cell: int,
    rows: Ints,
    cells: Ints,
) -> int:
    """Most ticks lie in no window, and their slot alone shows that."""
    origin, latest, count = edges[0], edges[-1] - 1, np.uint64(0)
    beyond = np.uint64(((edges[-1] - origin) >> shift) + 1)
    for row in range(len(times)):
        slot = np.uint64(shift_right(times[row] - origin, shift))
        rows[count] = row
        count += np.uint64(slots[choose(slot < beyond, slot, beyond)] & 1)
    for nth in range(count):
        cells[nth] = first_cell + _cell_of(times[np.uint64(rows[nth])], edges, origin, latest, slots, shift)
        rows[nth] += start
    return int(np.int64(count))


@subroutine
def _lasts(
    times: Ints,
    start: int,
    edges: Ints,
    slots: NDArray[np.uint32],
    shift: int,
    first_cell: int,
    rows: Ints,
    cells: Ints,
) -> int:
    origin, latest, length, count = edges[0], edges[-1] - 1, len(times), np.uint64(0)
    # A tick after the last edge is in no cell.
    while length and times[length - 1] > latest:
        length -= 1
    for row in range(length):
        cells[row] = first_cell + _cell_of(times[row], edges, origin, latest, slots, shift)
    cells[length] = -1
    for row in range(length):
        cell, following = cells[row], cells[row + 1]
        rows[count], cells[count] = start + row, cell
        count += np.uint64(cell != following)
    return int(np.int64(count))


@subroutine
def _by_edge(
    times: Ints, start: int, edges: Ints, wanted: Flags, first_cell: int, rows: Ints, cells: Ints, count: int
) -> int:
    row, filled = 0, np.uint64(count)
    for cell in range(count_below(edges, times[0] + 1), len(edges)):
        first, row = row, _first_from(times, row, edges[cell])
        if not len(wanted):
            rows[filled], cells[filled] = start + row - 1, first_cell + cell
            filled += np.uint64(row > first)
        elif wanted[cell]:
            for kept in range(first, row):
                rows[filled], cells[filled] = start + kept, first_cell + cell
                filled += np.uint64(1)
        if row == len(times):
            break
    return int(np.int64(filled))


@subroutine
def _first_from(times: Ints, row: int, instant: int) -> int:
    """The first row from `row` on that is not before `instant`. Within 16 rows it takes no branch."""
    while row + 16 <= len(times) and times[np.uint64(row + 15)] < instant:
        row += 16
    if row + 16 > len(times):
        while row < len(times) and times[row] < instant:
            row += 1
        return row
    for step in (4, 1):
        below = 0
        for nth in range(1, 4):
            below += times[np.uint64(row + nth * step - 1)] < instant
        row += step * below
    return row


@kernel
def _outermost_in_time(times: Ints, rows: Ints, cells: Ints, size: int, end: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The rows and cells of the ticks with their cell's first or last time; those that share it; and their rows."""
    furthest, sharers = np.full(size, -(2**63)), np.zeros(size, np.int32)
    for nth in range(len(rows)):
        cell, time = np.uint64(cells[nth]), end * times[np.uint64(rows[nth])]
        furthest[cell] = choose(time > furthest[cell], time, furthest[cell])
    kept_rows, kept_cells, count = np.empty_like(rows), np.empty_like(rows), np.uint64(0)
    for nth in range(len(rows)):
        kept_rows[count], kept_cells[count] = rows[nth], cells[nth]
        count += np.uint64(furthest[np.uint64(cells[nth])] == end * times[np.uint64(rows[nth])])
    for cell in kept_cells[:count]:
        sharers[np.uint64(cell)] += 1
    tied, tied_rows, ties = np.empty(count, np.int64), np.empty(count, np.int64), np.uint64(0)
    for nth in range(count):
        tied[ties], tied_rows[ties] = nth, kept_rows[nth]
        ties += np.uint64(sharers[np.uint64(kept_cells[nth])] > 1)
    return kept_rows[:count], kept_cells[:count], tied[:ties], tied_rows[:ties]


@kernel
def _settle_ties(rows: Ints, cells: Ints, tied: Ints, seqs: Ints, size: int, end: int) -> int:
    """Move the winners up, and count them. Of ticks that tie on `seq` too, the later row is the later tick."""
    leaders = np.full(size, -1, np.int32)
    for nth in range(len(tied)):
        cell = cells[tied[nth]]
        leader = leaders[cell]
        if leader < 0:
            leaders[cell] = nth
        else:
            wins = (seqs[nth] >= seqs[leader]) == (end == LAST)
            leaders[cell] = nth if wins else leader
            rows[tied[leader if wins else nth]] = -1
    count = np.uint64(0)
    for nth in range(len(rows)):
        row = rows[nth]
        rows[count], cells[count] = row, cells[nth]
        count += np.uint64(row >= 0)
    return int(np.int64(count))
