"""Turns a block of a file's rows into checked ticks, and those that go aside."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from m3lake.core.arrays import Flags
from m3lake.core.clock import Clock, day_number
from m3lake.core.errors import LakeError
from m3lake.core.frames import BadValueError, finite, refuse_where
from m3lake.core.schemas import standard_columns
from m3lake.core.ticks import checked_ticks
from m3lake.importers.blocks import Block, unnamed
from m3lake.importers.cells import ROLE_TYPES, Cells
from m3lake.importers.extra_columns import conformed, to_arrow
from m3lake.importers.formats import GENERIC
from m3lake.importers.lots import LotSizes, with_suffix
from m3lake.importers.options import Options
from m3lake.importers.plans import Output, Plan
from m3lake.importers.rules import SET_ASIDE_SUFFIX, judge
from m3lake.importers.sources import Source
from m3lake.importers.spill import UNNUMBERED

_PADDING = " \t\0\u00a0"
_WITHDRAWN_BY = {"bid": ("withdraw", "withdraw_bid"), "ask": ("withdraw", "withdraw_ask")}


@dataclass
class Converted:
    rows: int
    tables: dict[str, pa.Table] = field(default_factory=dict)
    # Whether some rows came without `seq`, and hold UNNUMBERED plus their position instead.
    unnumbered: bool = False
    highest_seq: int = -1
    spellings: dict[str, str] = field(default_factory=dict)
    unread_conditions: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Converter:
    """For one file. Any thread may convert any of its blocks."""

    source: Source
    plan: Plan
    options: Options
    separator: str | None
    clock: Clock
    lots: LotSizes
    stored_extras: dict[str, pa.Schema]

    @cached_property
    def day(self) -> int | None:
        """The date of times of day, where the file has no column for it."""
        pattern = self.plan.format.date_in_name
        if self.options.day is not None or not pattern:
            return self.options.day
        for name in (self.source.file_name, self.source.path.name):
            for text in reversed(re.findall(pattern, name)):
                with suppress(ValueError):
                    date = dt.date.fromisoformat(text)
                    if 1900 < date.year < 2200:
                        return day_number(date)
        raise LakeError(
            f"{self.source}: this format has its date in the file's name, and this name has none. Give date=."
        )

    def convert(self, block: Block) -> Converted:
        rows = block.load()
        converted = Converted(len(rows))
        for output in self.plan.outputs:
            chosen = _matching(rows, output.where)
            positions = np.arange(len(rows)) if chosen is None else np.flatnonzero(chosen)
            try:
                if len(positions):
                    self._add(converted, output, rows if chosen is None else rows.take(positions))
            except BadValueError as error:
                place, column = block.place(int(positions[error.row])), output.roles.get(error.column, error.column)
                column = error.column if error.column in rows.column_names else column
                raise LakeError(f"{self.source}, {place}, column {column!r}: {error.problem}") from None
            except (pl.exceptions.PolarsError, pa.ArrowException) as error:
                raise LakeError(f"{self.source}: a column has a type that cannot be read or stored: {error}") from error
        return converted

    def _add(self, converted: Converted, output: Output, rows: pa.Table) -> None:
        format = self.plan.format
        timezone = self.options.timezone or format.timezone or self.clock.timezone
        cells = Cells(rows, output, format, self.options, separator=self.separator, timezone=timezone, day=self.day)
        for name, value in self.plan.only.items():
            problem = f"{{}} follows rows that all have {value!r}. Put the vendor's schema in the file's name."
            refuse_where(cells.text(name).str.strip_chars() != value, cells.text(name), problem)
        ticks = self._named_columns(output, cells, len(rows))
        days = pl.Series(Clock(timezone).days_of(ticks["time"].to_physical().to_numpy()))
        if output.kind == "quotes":
            ticks = self._in_shares(output, ticks, days)
        extras = self._extras(output, cells, rows)

        if isinstance(highest := ticks["seq"].max(), int):
            converted.highest_seq = max(converted.highest_seq, highest)
        if ticks["seq"].has_nulls():
            problem = "{} is too high to number the rows without seq after it. Give every row a seq, or none."
            refuse_where(ticks["seq"] >= UNNUMBERED, ticks["seq"], problem)
            converted.unnumbered = True
            ticks = ticks.with_columns(ticks["seq"].fill_null(pl.Series(np.arange(len(ticks)) + UNNUMBERED)))
        for table, own, positions in self._judged(output, ticks, days):
            columns = {column.name: to_arrow(column) for column in own} | {
                name: column if positions is None else column.filter(positions.to_arrow())
                for name, column in extras.items()
            }
            try:
                converted.tables[table] = conformed(table, columns, self.stored_extras[table], cells)
            except BadValueError as error:
                row = error.row if positions is None else positions.arg_true()[error.row]
                raise BadValueError(error.column, row, error.problem) from None
        converted.spellings |= cells.spellings
        converted.unread_conditions |= {name for name in output.unread_conditions if rows[name].null_count < len(rows)}

    def _named_columns(self, output: Output, cells: Cells, count: int) -> pl.DataFrame:
        """Every column that has a meaning, under our name."""
        columns = {"time": cells.times(), "seq": pl.repeat(None, count, dtype=pl.Int64, eager=True)}
        columns |= {
            role: pl.repeat(value, count, eager=True) for role, value in output.constants.items() if role != "date"
        }
        for role, name in output.roles.items():
            if role in ROLE_TYPES:
                columns[role] = cells.typed(name, ROLE_TYPES[role])
            elif role == "condition" and self.plan.format.positional_conditions:
                columns[role] = cells.text(name)
            elif role not in ("time", "date"):
                columns[role] = cells.text(name).str.strip_chars(_PADDING)
                if role in ("exchange", "condition") and self.plan.format.name != GENERIC:
                    # A vendor's numeric codes come back from pandas as floats.
                    columns[role] = columns[role].str.strip_suffix(".0")
        columns["symbol"] = self._symbols(columns["symbol"].alias("symbol"), columns.pop("symbol_suffix", None))
        codes = self.plan.format.exchanges or (output.rules.exchanges if output.rules else None)
        if codes and "exchange" in output.roles:
            given = columns["exchange"]
            known = {code: codes.get(code, code) for code in given.drop_nulls().unique()}
            columns["vendor_exchange"] = given
            if any(code != name for code, name in known.items()):
                columns["exchange"] = given.replace(known)
        return pl.DataFrame(columns)

    def _symbols(self, symbols: pl.Series, suffixes: pl.Series | None) -> pl.Series:
        symbols = with_suffix(symbols, self.plan.format)
        if suffixes is not None:
            symbols = (symbols + "." + suffixes.replace("", None)).fill_null(symbols)
        if self.options.symbol:
            symbols = symbols.fill_null(self.options.symbol)
            problem = f"the file has the symbol {{}}, not symbol={self.options.symbol!r}. Leave out symbol=."
            refuse_where(symbols != self.options.symbol.strip(), symbols, problem)
        return symbols

    def _in_shares(self, output: Output, quotes: pl.DataFrame, days: pl.Series) -> pl.DataFrame:
        quotes = quotes.with_columns(
            pl.lit(None, pl.Float64).alias(side) for side in _WITHDRAWN_BY if side not in quotes
        )
        sizes = [quotes[name] for name in ("bid_size", "ask_size") if name in quotes]
        if not (sizes and output.in_lots):
            return quotes
        shares = self.lots.shares_per_unit(quotes["symbol"], days, sizes[0])
        return quotes.with_columns(size * shares for size in sizes)

    def _extras(self, output: Output, cells: Cells, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
        extras = {}
        nameless = {unnamed(position) for position in range(rows.num_columns)}
        for name, extra in output.extras.items():
            given = rows[extra.column]
            if extra.values:
                extras[name] = to_arrow(cells.text(extra.column).str.strip_chars().replace(extra.values))
            elif extra.type is None and given.type == pa.string():
                # Text goes to the writer as it was parsed, which saves converting it twice.
                if extra.column not in nameless or given.null_count < len(given):
                    extras[name] = given
            else:
                column = cells.typed(extra.column, extra.type) if extra.type else cells.column(extra.column)
                extras[name] = to_arrow(finite(column) if column.dtype.is_float() else column)
        if "date" in output.roles and not cells.used_dates:
            extras["source_date"] = to_arrow(cells.text(output.roles["date"]))
        return extras

    def _judged(
        self, output: Output, given: pl.DataFrame, days: pl.Series
    ) -> Iterator[tuple[str, pl.DataFrame, pl.Series | None]]:
        """The table and its twin, each with its ticks and, unless it has them all, a mask of the rows."""
        kind = output.kind or output.table
        kept = [name for name in given.columns if name in standard_columns(kind) or name == "vendor_exchange"]
        if not (output.rules and output.kind):
            yield output.table, checked_ticks(kind, given.select(kept), self.clock), None
            return
        verdicts = judge(output.rules, kind, given, days)
        effects = verdicts.effects
        aside = verdicts.reasons.is_not_null() & (not self.options.raw)
        if kind == "trades":
            # A notice about another row may have no price or size, and need not have.
            blanks = [pl.when(aside).then(pl.col(name).fill_null(0)).otherwise(name) for name in ("price", "size")]
            ticks = checked_ticks(kind, given.select(kept).with_columns(blanks), self.clock)
            if "no_price" in effects:
                ticks = ticks.with_columns(ticks["sets_price"] & ~effects["no_price"])
            yield (output.table, ticks.filter(~aside), ~aside) if aside.any() else (output.table, ticks, None)
            ticks = ticks.with_columns(given["price"], given["size"])
        else:
            standing = ticks = checked_ticks(kind, given.select(kept), self.clock)
            for side, names in _WITHDRAWN_BY.items():
                absent = ticks[side].fill_null(0) == 0
                for name in effects.keys() & names:
                    absent |= effects[name] & aside
                standing = standing.with_columns(
                    pl.when(~absent).then(side), pl.when(~absent).then(f"{side}_size").otherwise(0.0)
                )
            yield output.table, standing, None
        if aside.any():
            yield output.table + SET_ASIDE_SUFFIX, ticks.with_columns(reason=verdicts.reasons).filter(aside), aside


def _matching(rows: pa.Table, values: dict[str, str]) -> Flags | None:
    chosen = None
    for name, value in values.items():
        same = pc.equal(pc.utf8_trim_whitespace(rows[name].cast(pa.string())), value).fill_null(False).to_numpy()
        chosen = same if chosen is None else chosen & same
    return chosen
