"""Puts the answers to parts of a join's spans together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from m3lake.core.arrays import Ints, pooled_array
from m3lake.operations.values import Values, joined, taken

Spans = slice | Ints
# For each column that travels as an array, the array that it is to be written into.
Room = list[NDArray[Any] | None]


class Answers(NamedTuple):
    """Columns with a row for each span. `nothing` has each column's row for a span without a tick."""

    nothing: list[Values]
    span_count: int
    room: Room

    @classmethod
    def with_new_room(cls, nothing: list[Values], count: int) -> "Answers":
        room = [None if isinstance(row, pl.Series) else pooled_array((count,), row.dtype) for row in nothing]
        return cls(nothing, count, room)

    def part(self, spans: slice) -> "Answers":
        """What is written into its room needs no copy."""
        return Answers(
            self.nothing, spans.stop - spans.start, [own if own is None else own[spans] for own in self.room]
        )

    def from_parts(self, spans: Sequence[Spans], parts: Sequence[list[Values]]) -> list[Values]:
        """Each part answers its own spans. No span has two answers, and some may have none."""
        rows = None if _follow_one_another(spans, self.span_count) else self._rows_among_parts(spans, parts)
        columns: list[Values] = []
        for number, (nothing, room) in enumerate(zip(self.nothing, self.room, strict=True)):
            own = [part[number] for part in parts]
            if room is None:
                whole = pl.concat(cast(list[pl.Series], own)) if rows is None else taken(joined([nothing, *own]), rows)
                columns.append(whole)
                continue
            for own_spans, values in zip(spans, own, strict=True):
                if not np.may_share_memory(values, room):
                    room[own_spans] = values
            if rows is not None:
                room[rows == 0] = nothing
            columns.append(room)
        return columns

    def _rows_among_parts(self, spans: Sequence[Spans], parts: Sequence[list[Values]]) -> Ints:
        """Counted from 1, with 0 for none."""
        rows, first = np.zeros(self.span_count, np.int64), 1
        for own_spans, part in zip(spans, parts, strict=True):
            rows[own_spans] = np.arange(first, first + len(part[0]))
            first += len(part[0])
        return rows


def _follow_one_another(spans: Sequence[Spans], count: int) -> bool:
    slices = [own for own in spans if isinstance(own, slice)]
    whole = pairwise([slice(0, 0), *slices, slice(count, count)])
    return 0 < len(slices) == len(spans) and all(earlier.stop == later.start for earlier, later in whole)
