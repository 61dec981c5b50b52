"""How each peer lays out a lake's ticks. A loader takes batches of whole symbols, in order, then finishes.

Where a choice was open it favours the peer: columns that none of its queries read are left out, and
`seq` is renumbered so that it alone gives the tick order. The lake's own is `lake_seq`.
"""

import shutil
from collections import defaultdict
from contextlib import closing
from itertools import pairwise

import duckdb
import numpy as np
import polars as pl

from m3lake.core.clock import Clock, day_number
from tests.benchmarks.peers.questdb_server import Server

VALUE_COLUMNS = {"quotes": ["bid", "bid_size", "ask", "ask_size"], "trades": ["price", "size", "sets_price"]}
# Only the as-of join of a whole day needs these, so they go into a store of their own.
NBBO_COLUMNS = {"nbbo": VALUE_COLUMNS["quotes"]}
# Only ad hoc queries read these. Not every lake has `participant_time`.
ADHOC_COLUMNS = {"quotes": ["participant_time"], "trades": ["condition"], "nbbo": []}


class ClickHouseLoader:
    """One MergeTree part per table, ordered by symbol and time.

    LowCardinality and no Nullable, as ClickHouse advises: an absent bid is -inf and an absent ask is inf.
    LZ4 read faster than ZSTD, and short granules suit the windows and look-ups.
    """

    def __init__(self, lake, folder):
        from chdb.session import Session

        self._session = Session(str(folder))
        self._session.query("CREATE DATABASE ticks")
        self._filled = set()
        zone = lake.timezone
        adhoc = {
            "quotes": "participant_time Int64 CODEC(Delta, LZ4), ",
            "trades": "condition LowCardinality(String), ",
            "nbbo": "",
        }
        for table, names in (VALUE_COLUMNS | NBBO_COLUMNS).items():
            values = ", ".join(f"{name} {'Bool' if name == 'sets_price' else 'Float64'}" for name in names)
            self._session.query(f"""
                CREATE TABLE ticks.{table} (
                    symbol LowCardinality(String), time DateTime64(9, 'UTC') CODEC(T64, LZ4),
                    seq Int64 CODEC(Delta, LZ4), lake_seq Int64 CODEC(Delta, LZ4), exchange LowCardinality(String),
                    date Date MATERIALIZED toDate(time, '{zone}'), {adhoc[table]}{values}
                ) ENGINE = MergeTree ORDER BY (symbol, time)
                SETTINGS index_granularity = 2048, min_compress_block_size = 16384,
                    default_compression_codec = 'LZ4', old_parts_lifetime = 0,
                    -- No background merges: `finish` does one, and gives up if it has to wait long for others.
                    max_bytes_to_merge_at_max_space_in_pool = 0
            """)

    def add(self, table, ticks):
        self._filled.add(table)
        if table != "trades":
            ticks = ticks.with_columns(pl.col("bid").fill_null(-np.inf), pl.col("ask").fill_null(np.inf))
        # chDB finds this variable by its name.
        batch = ticks.to_arrow(compat_level=pl.CompatLevel.oldest())
        self._session.query(f"""
            INSERT INTO ticks.{table} ({", ".join(ticks.columns)})
            SELECT * REPLACE (fromUnixTimestamp64Nano(time) AS time) FROM Python(batch)
            SETTINGS min_insert_block_size_rows = {len(batch)}, min_insert_block_size_bytes = 0, max_threads = 1
        """)

    def finish(self):
        for table in self._filled:
            self._session.query(f"OPTIMIZE TABLE ticks.{table} FINAL SETTINGS optimize_throw_if_noop = 1")
        # chDB closes before it clears away the parts that were merged, which would double the store's size.
        merged = self._session.query("SELECT path FROM system.parts WHERE NOT active", "TSVRaw").data().splitlines()
        self._session.close()
        for path in merged:
            shutil.rmtree(path, ignore_errors=True)


class QuestDBLoader:
    """Tables in order of time, which QuestDB requires, with a partition a day and an index on `symbol`.

    Rows that share a time stay in the order of their insertion, so each symbol's rows are in tick order.
    """

    _INSERTED_ROWS, _SAMPLE_STEP = 5_000_000, 1_000

    def __init__(self, lake, folder):
        self._folder, self._zone = folder, lake.timezone
        self._symbol_capacity = max(2 * len(lake.symbols()), 256)
        self._waiting, self._sampled_times = defaultdict(list), defaultdict(list)

    def add(self, table, ticks):
        """Batches come by symbol, so they wait in files until all can be merged by time."""
        path = self._folder / f"{table}-{len(self._waiting[table])}.parquet"
        by_time = ticks.sort("time", maintain_order=True)
        by_time.write_parquet(path, compression="lz4", row_group_size=50_000)
        self._waiting[table].append(path)
        self._sampled_times[table].append(by_time["time"].to_numpy()[:: self._SAMPLE_STEP].copy())

    def finish(self):
        with closing(Server(self._folder)) as server:
            for table, paths in self._waiting.items():
                self._load(server, table, pl.scan_parquet(paths, glob=False))
                for path in paths:
                    path.unlink()

    def _load(self, server, table, ticks):
        times = np.sort(np.concatenate(self._sampled_times[table]))
        bounds = [*times[:: self._INSERTED_ROWS // self._SAMPLE_STEP].tolist(), np.iinfo(np.int64).max]
        date = pl.col("time").cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(self._zone).dt.date().to_physical()
        kinds = {pl.String: "SYMBOL", pl.Float64: "DOUBLE", pl.Int64: "LONG", pl.Boolean: "BOOLEAN"}
        columns = {name: kinds[dtype] for name, dtype in ticks.collect_schema().items()}
        columns |= {"symbol": f"SYMBOL CAPACITY {self._symbol_capacity} CACHE", "time": "TIMESTAMP_NS", "day": "INT"}
        listed = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
        # Without the write-ahead log, rows can be read as soon as their INSERT returns.
        server.execute(f"CREATE TABLE {table} ({listed}) TIMESTAMP(time) PARTITION BY DAY BYPASS WAL")
        path = server.imports / "ticks.parquet"
        for first, stop in pairwise(bounds):
            rows = ticks.filter(pl.col("time").is_between(first, stop, closed="left")).sort("time", "seq")
            rows = rows.with_columns(pl.col("time").cast(pl.Datetime("ns")), day=date).select(list(columns))
            rows.collect().write_parquet(path, compression="uncompressed")
            server.execute(f"INSERT INTO {table} SELECT * FROM read_parquet('{path.name}')")
        path.unlink()
        server.execute(f"ALTER TABLE {table} ALTER COLUMN symbol ADD INDEX")


def open_arctic(folder):
    import arcticdb

    # The map is address space, not disk.
    return arcticdb.Arctic(f"lmdb://{folder}?map_size=4TB")


class ArcticLoader:
    """A library per table on LMDB, with a frame per symbol that is indexed by time."""

    def __init__(self, lake, folder):
        import arcticdb

        self._arctic = open_arctic(folder)
        # A read decodes whole segments, so the default of 100,000 rows slows windows and look-ups.
        options = arcticdb.LibraryOptions(rows_per_segment=32_768)
        self._libraries = {table: self._arctic.create_library(table, options) for table in VALUE_COLUMNS}
        self._exchanges = pl.Enum(lake.exchanges())

    def add(self, table, ticks):
        import arcticdb
        import pandas as pd

        columns = {name: ticks[name].to_numpy() for name in VALUE_COLUMNS[table]}
        columns["exchange"] = ticks["exchange"].cast(self._exchanges).to_physical().to_numpy()
        times = pd.DatetimeIndex(ticks["time"].to_numpy().view("M8[ns]"), name="time")
        frame = pd.DataFrame(columns, index=times, copy=False)
        payloads = [arcticdb.WritePayload(symbol, frame.iloc[rows]) for symbol, rows in rows_by_symbol(ticks)]
        for outcome in self._libraries[table].write_batch(payloads):
            if isinstance(outcome, arcticdb.DataError):
                raise OSError(f"ArcticDB did not store {outcome.symbol}: {outcome.exception_string}")

    def finish(self):
        # LMDB closes with its last reference, and a process may open it only once at a time.
        del self._libraries, self._arctic


class DuckDBLoader:
    """Tables in DuckDB's newest file format, sorted by symbol and time so that its zone maps skip rows.

    Symbols and exchanges are numbered, which filters faster than text.
    """

    def __init__(self, lake, folder):
        quotes = lake.info().tables.filter(table="quotes")["rows"].item()
        # Short row groups skip more, but a query checks every one of them.
        group_rows = min(max(quotes // 8_000 // 2_048, 8), 60) * 2_048
        self._codes = {"symbol": pl.Enum(lake.symbols()), "exchange": pl.Enum(lake.exchanges())}
        self._connection = duckdb.connect()
        path = str(folder / "ticks.duckdb").replace("'", "''")
        self._connection.execute(
            f"ATTACH '{path}' AS store (STORAGE_VERSION 'latest', ROW_GROUP_SIZE {group_rows}); USE store"
        )
        self._connection.execute("SET memory_limit = '2GB'")
        for table, names in VALUE_COLUMNS.items():
            values = ", ".join(f"{name} {'BOOLEAN' if name == 'sets_price' else 'DOUBLE'}" for name in names)
            self._connection.execute(
                f"CREATE TABLE {table} (symbol INTEGER, time BIGINT, seq BIGINT, exchange SMALLINT, {values})"
            )

    def add(self, table, ticks):
        ticks = ticks.select("symbol", "time", "seq", "exchange", *VALUE_COLUMNS[table])
        numbered = ticks.with_columns(pl.col(name).cast(codes).to_physical() for name, codes in self._codes.items())
        self._connection.register("batch", numbered.to_arrow())
        self._connection.execute(f"INSERT INTO {table} BY NAME FROM batch")
        self._connection.unregister("batch")

    def finish(self):
        self._connection.execute("CHECKPOINT store")
        self._connection.close()


class FlatLoader:
    """Raw arrays by symbol and time, with the row at which each symbol's day starts.

    `bid` covers every date. `time` and `bid_size` serve VWAB alone, so they cover only the dates it draws from.
    """

    RECENT_DATES = 30
    # Never the highest, and 0 when weighted by an absent side's size.
    ABSENT_BID = np.finfo(np.float64).min

    def __init__(self, lake, folder):
        self._folder = folder
        self._positions = {symbol: position for position, symbol in enumerate(lake.symbols())}
        clock, days = Clock(lake.timezone), [day_number(date) for date in lake.dates("quotes")]
        self._midnights = np.array([clock.start_of(day) for day in [*days, days[-1] + 1]])
        self._counts = np.zeros((len(self._positions), len(days)), np.int64)

    def add(self, table, ticks):
        if table != "quotes":
            return
        times = ticks["time"].to_numpy()
        for symbol, rows in rows_by_symbol(ticks):
            self._counts[self._positions[symbol]] = np.diff(times[rows].searchsorted(self._midnights))
        recent = ticks.select("time", "bid_size").filter(
            pl.col("time") >= self._midnights[:-1][-self.RECENT_DATES :][0]
        )
        for column in (ticks["bid"].fill_null(self.ABSENT_BID), *recent):
            with (self._folder / column.name).open("ab") as file:
                column.to_numpy().tofile(file)

    def finish(self):
        for name, counts in (("starts", self._counts), ("recent_starts", self._counts[:, -self.RECENT_DATES :])):
            np.save(self._folder / name, np.append(0, counts.cumsum()))


def rows_by_symbol(ticks):
    """Each symbol of a sorted batch, with the slice of its rows."""
    start = 0
    for length, symbol in ticks["symbol"].rle().struct.unnest().iter_rows():
        yield symbol, slice(start, start + length)
        start += length
