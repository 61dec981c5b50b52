"""DuckDB connections that never download an extension."""

import ctypes
import glob
import os
from collections.abc import Iterable
from functools import cache

import duckdb

from m3lake.catalog.segments import Segments

# Pinned, or an exchange named 01 would be read as a number.
HIVE_OPTIONS = "hive_partitioning = true, hive_types = {'year': INTEGER, 'date': DATE, 'exchange': VARCHAR}"


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def connect_for(segments: Segments) -> duckdb.DuckDBPyConnection:
    """A database remembers each file that it read, and live rows and copies have new ones at each query."""
    return _connect_in_utc() if segments.are_copies or segments.in_memory.any() else shared_database().cursor()


def _connect_in_utc() -> duckdb.DuckDBPyConnection:
    database = connect()
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


@cache
def shared_database() -> duckdb.DuckDBPyConnection:
    database = _connect_in_utc()
    # Files never change in place, so their footers can be kept.
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    return database


def _start_afresh() -> None:
    """A forked child has none of the database's threads. Closing it would wait for them, so it is never freed."""
    if shared_database.cache_info().currsize:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(shared_database()))
        shared_database.cache_clear()


os.register_at_fork(after_in_child=_start_afresh)


def file_list(segments: Segments) -> list[str]:
    """DuckDB takes every path for a pattern. Only a volume's folder, or the temporary one, can hold a wildcard."""
    paths: Iterable[str] = segments.paths()
    may_match = segments.held or any(glob.has_magic(str(volume.path)) for volume in segments.volumes)
    return list(map(glob.escape, paths) if may_match else paths)
