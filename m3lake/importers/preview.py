"""Shows how files would be read, without a lake and without storing anything."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import polars as pl
import pyarrow as pa

from m3lake.core.clock import Clock
from m3lake.core.documents import Document, Section, Table
from m3lake.core.schemas import standard_columns
from m3lake.importers.conversion import Converted, Converter
from m3lake.importers.opening import Opened, open_file
from m3lake.importers.options import Options
from m3lake.importers.plans import Output
from m3lake.importers.rules import SET_ASIDE_SUFFIX
from m3lake.importers.sources import NoTicksError, Source, find_sources
from m3lake.store.storage import Location
from m3lake.store.volumes import PathLike

_ROWS_SHOWN = 5


def previews(
    paths: Iterable[PathLike], lake_zone: str, lake_folders: list[Location], **keywords: Any
) -> Iterator[Document]:
    """One for each file, from its first block. Raises what an import would raise up to there."""
    options, clock = Options(**keywords), Clock(lake_zone)
    options.check()
    sources = find_sources(paths, lake_folders)
    for source in sources:
        try:
            with ExitStack() as cleanup:
                opened = open_file(source, sources, options, cleanup)
                converter = Converter(source, sources, opened, options, clock, lambda table: pa.schema([]))
                block = next(opened.file.blocks(), None)
                converted = converter.convert(block) if block else Converted(0)
        except NoTicksError as error:
            error.raise_if_named(source)
            yield Document(str(source), {"Skipped": error.reason}, [])
        else:
            yield _described(source, opened, converted, clock)


def _described(source: Source, opened: Opened, converted: Converted, clock: Clock) -> Document:
    plan = opened.plan
    zone = plan.timezone or f"{clock.timezone}, the lake's"
    facts = {
        "Format": plan.format.name + (f", {plan.layout}" if plan.layout else ""),
        "Zone": f"{zone}, for times that have none. Times below are in {clock.timezone}",
        "Rows tried": f"{converted.rows + converted.left_out:,}, of which {converted.left_out:,} are left out",
    }
    sections = []
    for output in plan.outputs:
        sections.append(_mapping(output, opened.file.names))
        for table in (output.table, output.table + SET_ASIDE_SUFFIX):
            if len(ticks := converted.tables.get(table, ())):
                sections.append(Section(f"{table}: first rows of {len(ticks):,}", _first_rows(ticks, output, clock)))
    notes = [*plan.notes, *converted.notes]
    return Document(str(source), facts, sections + [Section("Notes", notes=notes)] * bool(notes))


def _mapping(output: Output, names: list[str]) -> Section:
    rows = [[role, f"column {name}"] for role, name in output.roles.items()]
    rows += [[role, f"always {value}"] for role, value in output.constants.items() if role not in output.roles]
    kept = {extra.column: name for name, extra in output.extras.items() if extra.column not in output.roles.values()}
    unused = [column if column == name else f"{column} (as {name})" for column, name in kept.items()]
    notes = [f"Unused, and kept as extra columns: {', '.join(unused) or 'none'}"]
    if dropped := [name for name in names if name not in kept and name not in output.roles.values()]:
        notes.append(f"Not kept in this table: {', '.join(dropped)}")
    return Section(f"{output.table}: mapping", Table(["ours", "from"], rows, text_columns=2), notes)


def _first_rows(ticks: pa.Table, output: Output, clock: Clock) -> Table:
    shown = [name for name in [*standard_columns(output.kind or ""), "reason"] if name in ticks.column_names]
    shown = [name for name in (shown if output.kind else ticks.column_names) if name != "seq"]
    frame = pl.DataFrame(ticks[:_ROWS_SHOWN].select(shown))
    frame = frame.with_columns(pl.col("time").dt.convert_time_zone(clock.timezone).dt.strftime("%F %T%.f"))
    rows = [["" if value is None else str(value) for value in row] for row in frame.rows()]
    return Table(shown, rows, text_columns=3)
