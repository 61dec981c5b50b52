"""The versions that a lake can still open."""

import datetime as dt

import polars as pl

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import LOST
from m3lake.core.errors import explaining_os_errors

_SCHEMA = pl.Schema(
    {
        "version": pl.Int64(),
        "time": pl.Datetime("us", "UTC"),
        "action": pl.String(),
        "row_change": pl.Int64(),
        "files_added": pl.Int64(),
        "files_removed": pl.Int64(),
    }
)


def versions(catalog: Catalog) -> pl.DataFrame:
    with explaining_os_errors(f"read the lake at {catalog.root}"):
        oldest = catalog.manifests.mark("oldest")
    catalog.refresh()
    rows = [
        (
            change.version,
            dt.datetime.fromisoformat(change.time),
            change.action,
            sum(file.rows for file in change.added) - sum(file.rows for file in change.removed),
            len(change.added),
            len(change.removed),
        )
        for change in catalog.manifests.read_range(oldest, catalog.version)
        if change.action != LOST
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row").cast({"time": catalog.clock.time_type})
