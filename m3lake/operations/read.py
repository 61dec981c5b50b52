"""Ticks as they are stored, by symbol and then in tick order."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.core.arrays import Ints
from m3lake.core.clock import Instant
from m3lake.core.errors import LakeError, listing
from m3lake.core.schemas import standard_columns
from m3lake.operations.query import Names, Query, name_list
from m3lake.operations.tasks import Engine, Plan, Task
from m3lake.storage.reader import Runs


@dataclass(frozen=True)
class Read(Task):
    """Gives a frame of `columns`. It needs no engine."""

    start: int
    end: int
    columns: tuple[str, ...]
    extra_columns: pa.Schema

    def run(self, engine: Engine) -> pl.DataFrame:
        stored = [name for name in self.columns if name != "exchange"]
        runs = self.reader(*stored).runs.between(self.start, self.end)
        decoded = {name: runs.ints(name) for name in ("time", "seq")}
        order = runs.order(decoded["time"], decoded["seq"])
        fields = [field for field in self.extra_columns if field.name in self.columns]
        extras = pl.DataFrame(runs.extras(fields).to_reader())[order].to_dict() if fields else {}
        return pl.DataFrame(
            [
                extras[name] if name in extras else self._column(name, runs, order, decoded).alias(name)
                for name in self.columns
            ]
        )

    def _column(self, name: str, runs: Runs, order: Ints, decoded: dict[str, Ints]) -> pl.Series:
        column = standard_columns(self.segments.table)[name]
        if name == "symbol":
            return self.symbols.series.gather(np.repeat(runs.symbols, np.diff(runs.bounds)))
        if name == "exchange":
            numbers = np.repeat(runs.exchanges, np.diff(runs.bounds))
            return pl.Series(self.segments.exchange_names, dtype=pl.String).gather(numbers[order])
        if name in decoded:
            return pl.Series(decoded[name][order])
        if column.type == "text":
            return pl.Series(runs.text(name)).gather(order)
        if column.type == "bool":
            return pl.Series(runs.flags(name)[order])
        return pl.Series(runs.floats(name)[order], nan_to_null=True)


def read(
    query: Query,
    table: str,
    symbols: Names,
    start: Instant | None,
    end: Instant | None,
    columns: Names,
    exchanges: Names,
) -> Plan[pl.DataFrame]:
    files = query.snapshot.table(table)
    types = files.schema | {"time": query.clock.time_type}
    names = tuple(types if columns is None else dict.fromkeys(name_list(columns, "columns")))
    if not names or not set(names) <= set(types):
        unknown = [name for name in names if name not in types]
        raise LakeError(
            f"columns holds {listing(unknown)}, but must name one or more columns of {table!r}: {listing(types, 100)}."
        )
    first, stop = query.clock.span(start, end)
    wanted = query.symbols(symbols)
    stored = query.segments_in(table, first, stop, query.exchanges(exchanges))
    shares = query.split(stored, wanted, by_day=False)
    split_by_day = any(len(segments) < len(stored) for segments, _ in shares)
    needed = tuple(dict.fromkeys((*names, "symbol"))) if split_by_day else names
    parts = yield [
        Read(segments, wanted, positions, first, stop, needed, files.extra_columns) for segments, positions in shares
    ]
    if not parts:
        return pl.DataFrame(schema={name: types[name] for name in names})
    ticks: pl.DataFrame = pl.concat(parts, rechunk=False)
    if split_by_day:
        ticks = pl.DataFrame(ticks.sort("symbol", maintain_order=True).get_columns()[: len(names)])
    return ticks.with_columns(ticks["time"].cast(types["time"])) if "time" in names else ticks
