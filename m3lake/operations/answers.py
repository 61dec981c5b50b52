"""Puts what a join's tasks found in the order of its spans."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core.arrays import Ints
from m3lake.core.compiled import lean_kernel
from m3lake.operations.tasks import Plan
from m3lake.operations.values import Values, joined, taken
from m3lake.operations.visits import Visit
from m3lake.storage.decoder.memory import bytes_at, load64

_ROW_BITS = 32
_ROW_MASK = 2**_ROW_BITS - 1


class Found(NamedTuple):
    """Rows in any order, each with the span of its task that it answers."""

    spans: Ints
    columns: list[Values]


class Answers:
    """The rows found so far, in parts. A *match* holds the number of a part above that of a row in it.

    Match 0 stands for none, and has the one row that `nothing` gives for each column.
    """

    def __init__(self, nothing: list[Values]) -> None:
        self._parts = [[column] for column in nothing]
        self._part_count = 1

    def of(self, tasks: Sequence[Visit], span_count: int) -> Plan[Ints]:
        """Run tasks that each give a list of `Found`, keep their rows, and give each span's match."""
        results = yield tasks
        matches = np.zeros(span_count, np.int64)
        for task, result in zip(tasks, results, strict=True):
            own = matches[task.spans]
            for found in result:
                _number(own, found.spans, self._part_count)
                self._part_count += 1
                for parts, column in zip(self._parts, found.columns, strict=True):
                    parts.append(column)
            matches[task.spans] = own
        return matches

    def column(self, number: int, matches: Ints, room: Sequence[Ints] = ()) -> Values:
        """An array is written into its own of `room`, where that is given."""
        parts = self._parts[number]
        if isinstance(parts[0], pl.Series):
            first_rows = np.cumsum([0, *map(len, parts)])
            return taken(joined(parts), first_rows[matches >> _ROW_BITS] + (matches & _ROW_MASK))
        # Read where they lie: joining the parts first would take as long again, on one core.
        arrays = [np.ascontiguousarray(part) for part in parts]
        words = room[number] if room else np.empty_like(matches)
        _gather(np.array([array.ctypes.data for array in arrays]), matches, words)
        return words.view(parts[0].dtype)

    def columns(self, matches: Ints, room: Sequence[Ints] = ()) -> list[Values]:
        return [self.column(number, matches, room) for number in range(len(self._parts))]


@lean_kernel
def _number(matches: Ints, spans: Ints, part: int) -> None:
    for row in range(len(spans)):
        matches[np.uint64(spans[row])] = part << _ROW_BITS | row


@lean_kernel
def _gather(addresses: Ints, matches: Ints, words: Ints) -> None:
    for event in range(len(matches)):
        address = addresses[np.uint64(matches[event] >> _ROW_BITS)] + 8 * (matches[event] & _ROW_MASK)
        words[event] = load64(bytes_at(address, 8), 0)
