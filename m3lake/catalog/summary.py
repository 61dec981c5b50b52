"""What a lake holds, from its manifests alone."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.held import IN_MEMORY
from m3lake.catalog.snapshot import Snapshot
from m3lake.core.clock import date_of
from m3lake.core.documents import Document, Section, Table, as_html
from m3lake.core.quantities import figure, size
from m3lake.store.volumes import as_shown

_FILE_SCHEMA = {
    "table": pl.String,
    "date": pl.Date,
    "volume": pl.Int64,
    "rows": pl.Int64,
    "bytes": pl.Int64,
}


@dataclass(frozen=True)
class LakeInfo:
    """A summary of one version of a lake.

    Attributes:
        path: The lake's folder, or its URL.
        version: The commit that is described.
        timezone: The lake's zone.
        compression: "zstd", or None.
        symbols: How many the lake has held.
        exchanges: Those that it has held, sorted.
        tables: Per table: `table`, `rows`, `files`, `bytes`, `bytes_per_row`, `dates`, `first_date`, `last_date`.
            Live rows count among the rows and dates, but have no files or bytes yet.
        volumes: Per volume: `path`, `host`, `tier`, `files`, `bytes`.
    """

    path: Path | str
    version: int
    timezone: str
    compression: str | None
    symbols: int
    exchanges: list[str]
    tables: pl.DataFrame
    volumes: pl.DataFrame

    def __str__(self) -> str:
        with pl.Config(
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_width_chars=200,
            fmt_str_lengths=200,
            float_precision=1,
            thousands_separator=",",
            tbl_cell_numeric_alignment="RIGHT",
        ):
            return (
                f"{self.path}: version {self.version}, {self.timezone}, {self.compression or 'no'} compression\n"
                f"{self.symbols:,} symbols; exchanges: {', '.join(self.exchanges) or 'none'}\n"
                f"{self.tables}\n{self.volumes}"
            )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        facts = {
            "Version": f"{self.version:,}",
            "Zone": self.timezone,
            "Compression": self.compression or "none",
            "Symbols": f"{self.symbols:,}",
            "Exchanges": ", ".join(self.exchanges) or "none",
        }
        tables = [
            [name, f"{rows:,}", f"{files:,}", size(stored), figure(per_row), f"{dates:,}", str(first), str(last)]
            for name, rows, files, stored, per_row, dates, first, last in self.tables.rows()
        ]
        volumes = [
            [path, host or "-", tier, f"{files:,}", size(stored)]
            for path, host, tier, files, stored in self.volumes.rows()
        ]
        headers = ["table", "rows", "files", "on disk", "bytes per row", "dates", "first", "last"]
        sections = [
            Section("Tables", Table(headers, tables)) if tables else Section("Tables", notes=["No rows yet."]),
            Section("Volumes", Table(["folder", "host", "tier", "files", "on disk"], volumes, text_columns=3)),
        ]
        return as_html(Document(f"Lake at {self.path}", facts, sections))


def summarize(catalog: Catalog, snapshot: Snapshot) -> LakeInfo:
    volumes = catalog.volumes_in_use
    records = [record for table in snapshot.tables.values() for record in table.segments.records]
    files = pl.DataFrame(
        [(file.table, date_of(file.day), file.volume, file.rows, file.bytes) for file in records],
        _FILE_SCHEMA,
        orient="row",
    )
    is_file = pl.col("volume") != IN_MEMORY
    count, stored, date = is_file.sum().cast(pl.Int64).alias("files"), pl.col("bytes").sum(), pl.col("date")
    tables = files.group_by("table").agg(
        pl.col("rows").sum(),
        count,
        stored,
        bytes_per_row=(stored / pl.col("rows").filter(is_file).sum()).fill_nan(None),
        dates=date.n_unique().cast(pl.Int64),
        first_date=date.min(),
        last_date=date.max(),
    )
    listed = pl.DataFrame(
        [(number, str(volume.path), volume.host, volume.tier) for number, volume in volumes.items()],
        {"volume": pl.Int64, "path": pl.String, "host": pl.String, "tier": pl.String},
        orient="row",
    )
    loads = listed.join(files.group_by("volume").agg(count, stored), on="volume", how="left", maintain_order="left")
    return LakeInfo(
        path=as_shown(catalog.root),
        version=snapshot.version,
        timezone=snapshot.clock.timezone,
        compression=catalog.settings["compression"],
        symbols=len(snapshot.known_symbols),
        exchanges=sorted(snapshot.known_exchanges),
        tables=tables.sort("table"),
        volumes=loads.drop("volume").fill_null(0),
    )
