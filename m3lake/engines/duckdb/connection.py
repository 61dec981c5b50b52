"""DuckDB connections that never download an extension."""

import glob
import os
from collections.abc import Iterable
from functools import cache

import duckdb

from m3lake.storage.segments import Segments

# Pinned, or an exchange named 01 would be read as a number.
HIVE_OPTIONS = "hive_partitioning = true, hive_types = {'year': INTEGER, 'date': DATE, 'exchange': VARCHAR}"


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


@cache
def shared_database() -> duckdb.DuckDBPyConnection:
    database = connect()
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    # Files never change in place, so their footers can be kept.
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    return database


os.register_at_fork(after_in_child=shared_database.cache_clear)


def file_list(segments: Segments) -> list[str]:
    """DuckDB takes every path for a pattern. Only a volume's folder, or the temporary one, can hold a wildcard."""
    paths: Iterable[str] = segments.paths()
    may_match = segments.held or any(map(glob.has_magic, segments.volume_folders))
    return list(map(glob.escape, paths) if may_match else paths)
