"""The points of a chart, and the way back from a point to its row."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST
from m3lake.core.durations import parse_duration
from m3lake.core.errors import LakeError, check_choice
from m3lake.views.desk.axes import axis_of, can_chart, check_chartable
from m3lake.views.desk.pinned import PinnedLake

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

    def with_columns(self, lake: PinnedLake) -> "Selection":
        """By default, price against time."""
        schema = lake.schema(self.table)
        numbers = [name for name, dtype in schema.items() if dtype.is_numeric() and name != "seq"]
        usual = next((name for name in ("price", "bid", *numbers) if name in schema and can_chart(schema[name])), "seq")
        x, y = "time" if self.x is None else self.x, usual if self.y is None else self.y
        for argument, name in (("x", x), ("y", y)):
            check_choice(argument, name, schema)
            check_chartable(name, schema[name])
        return replace(self, x=x, y=y)

    def span(self, lake: PinnedLake) -> tuple[int, int]:
        """A negative duration as `start` counts back from the table's last tick."""
        if not (self.start or "").startswith("-"):
            return lake.clock.span(self.start, self.end)
        start = lake.time_range(self.table)[1] + parse_duration(self.start or "", "start")
        return max(start, EARLIEST), lake.clock.span(None, self.end)[1]


def counted_rows(lake: PinnedLake, selection: Selection, max_points: int) -> Ints:
    """The selection's rows per symbol. Too many are refused before any is read."""
    counts = lake.rows_per_symbol(selection.table, lake.known(selection.symbols)[0], *selection.span(lake))
    if (rows := int(counts.sum())) > max_points:
        raise LakeError(
            f"That is {rows:,} rows of {selection.table!r}, and the chart holds at most {max_points:,} points, since "
            "it never samples. Name some symbols, narrow the range, or raise max_points."
        )
    return counts


class Points:
    """Holds the lake as it was when they were read, so a point's row never changes."""

    def __init__(self, lake: PinnedLake, selection: Selection, max_points: int) -> None:
        self.selection = selection = selection.with_columns(lake)
        self._lake = lake
        symbols, self.unknown_symbols = lake.known(selection.symbols)
        self._symbols = lake.snapshot.all_symbols.names if symbols is None else symbols
        # Rows come by symbol, so these bounds give each row's symbol without a column of text.
        self._symbol_bounds = np.concatenate([[0], counted_rows(lake, selection, max_points).cumsum()])
        names = [str(selection.x), str(selection.y)]
        rows = lake.read(selection.table, symbols, *selection.span(lake), ["time", *names]).rechunk()
        self._times = rows["time"].to_physical().to_numpy()
        x, y = (rows[name] for name in names)
        self._row_of_point = None
        if x.has_nulls() or y.has_nulls():
            present = x.is_not_null() & y.is_not_null()
            x, y, self._row_of_point = x.filter(present), y.filter(present), present.arg_true().to_numpy()
        self.x, self.y = axis_of(x, lake.clock.timezone), axis_of(y, lake.clock.timezone)
        self.null_rows = rows.height - len(x)

    def __len__(self) -> int:
        return len(self.x.values)

    def row(self, point: int) -> pl.DataFrame:
        """All its columns. Ticks can share symbol, time and `seq`, so its place among them identifies it."""
        row = point if self._row_of_point is None else int(self._row_of_point[point])
        symbol = int(self._symbol_bounds.searchsorted(row, side="right")) - 1
        earlier, time = self._times[self._symbol_bounds[symbol] : row], int(self._times[row])
        tied = self._lake.read(self.selection.table, [self._symbols[symbol]], time, time + 1)
        return tied.slice(len(earlier) - int(earlier.searchsorted(time)), 1)
