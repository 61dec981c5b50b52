"""Ad hoc SQL, with each table of the lake as a view."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import numpy as np
import polars as pl

from m3lake.core.errors import LakeError
from m3lake.core.schemas import PATH_COLUMNS
from m3lake.engines.duckdb.connection import HIVE_OPTIONS, connect
from m3lake.engines.duckdb.stand_ins import StandIns
from m3lake.storage.snapshot import Snapshot, TableFiles

Parameters = Sequence[Any] | Mapping[str, Any] | None


def run_sql(snapshot: Snapshot, query: str, parameters: Parameters) -> pl.DataFrame:
    if not isinstance(query, str) or not query.strip():
        raise LakeError(f"query={query!r} is not SQL. Give text such as 'SELECT count(*) FROM trades'.")
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Sequence | Mapping | None):
        raise LakeError(f"params={parameters!r} is not a list or a dict. Give a list for ?, or a dict for $name.")
    # Binding a view over thousands of files takes time, so only a query that names no table gets them all.
    named = [table for table in snapshot.table_names() if _quoted(table)[1:-1].lower() in query.lower()]
    stand_ins = StandIns()
    try:
        # A database of its own, so that no statement can disturb another query.
        with stand_ins, connect() as database:
            database.execute("SET TimeZone = $zone", {"zone": snapshot.clock.timezone})
            # Or a mistyped table could be taken for one of this function's variables.
            database.execute("SET python_enable_replacements = false")
            for number, table in enumerate(named or snapshot.table_names()):
                _create_view(database, snapshot.table(table), f"_m3lake_{number}", stand_ins)
            result = database.sql(query, params=parameters)
            return pl.DataFrame() if result is None else _to_polars(result)
    except duckdb.CatalogException as error:
        raise LakeError(f"{error}\nThe lake's tables are {', '.join(snapshot.table_names())}.") from error
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        stand_ins.explain(error)
        raise LakeError(str(error)) from error


def _to_polars(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars cannot import an INTERVAL, so it travels as microseconds. DuckDB counts a month as 30 days."""
    intervals = [position for position, kind in enumerate(result.types) if str(kind) == "INTERVAL"]
    if intervals:
        result = result.project(
            ", ".join(
                f"{'epoch_us' if position in intervals else ''}(#{position + 1}) AS {_quoted(name)}"
                for position, name in enumerate(result.columns)
            )
        )
    frame: pl.DataFrame = result.pl()
    return frame.with_columns(pl.nth(position).cast(pl.Duration("us")) for position in intervals)


def _create_view(database: duckdb.DuckDBPyConnection, table: TableFiles, prefix: str, stand_ins: StandIns) -> None:
    # `union_by_name` would open every footer. The manifest already knows which files share their columns.
    alike = defaultdict(list)
    for position, record in enumerate(table.segments.records):
        alike[record.extra_columns].append(position)
    columns = ", ".join(map(_quoted, [*table.schema, *PATH_COLUMNS]))
    sources = []
    for number, positions in enumerate(alike.values()):
        files = stand_ins.file_list(table.segments[np.array(positions)], table.extra_columns)
        database.execute(f"SET VARIABLE {prefix}_{number} = $files", {"files": files})
        sources.append(f"FROM read_parquet(getvariable('{prefix}_{number}'), {HIVE_OPTIONS})")
    stored = {name for extra_columns in alike for name in extra_columns}
    if not sources or stored != set(table.extra_columns.names):
        no_rows = pl.DataFrame(schema=table.schema | {"year": pl.Int32(), "date": pl.Date()})
        # In a schema of its own, so that SHOW TABLES lists only the lake's.
        database.execute(f"CREATE SCHEMA {prefix}")
        database.from_arrow(no_rows.to_arrow()).create(f"{prefix}.no_rows")
        sources.append(f"FROM {prefix}.no_rows")
    database.execute(
        f"CREATE VIEW {_quoted(table.name)} AS SELECT {columns} FROM ({' UNION ALL BY NAME '.join(sources)})"
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
