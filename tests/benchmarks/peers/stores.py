"""Builds the peers' stores from a lake's rows, and finds them again.

python -m tests.benchmarks.peers.stores LAKE FOLDER [PEER ...]
"""

import fcntl
import hashlib
import shutil
from pathlib import Path

import click
import polars as pl

import m3lake
from m3lake.core.progress import progress_bar
from tests.benchmarks.peers import loaders

LOADERS = {
    "clickhouse": loaders.ClickHouseLoader,
    "questdb": loaders.QuestDBLoader,
    "arcticdb": loaders.ArcticLoader,
    "duckdb_tables": loaders.DuckDBLoader,
    "flat_arrays": loaders.FlatLoader,
}
_BATCH_ROWS = 5_000_000


def store_folders(lake, parent, peers, tables=loaders.VALUE_COLUMNS):
    """Each peer's folder under `parent`. Those that are missing or unfinished are built, in one pass."""
    home = Path(parent).absolute() / f"{lake.path.name}-{_fingerprint(lake, tables)}"
    folders = {peer: home / peer for peer in peers}
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("a") as lock:
        # Otherwise a store that another process is still building would be taken for a leftover, and removed.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := {peer: folder for peer, folder in folders.items() if not _receipt(folder).exists()}:
            _build(lake, missing, tables)
    return folders


def _fingerprint(lake, tables):
    """A lake never reuses a file name, so other rows or other columns give another folder."""
    names = [path.name for table in tables for path in lake.files(table)]
    names += [name for table, values in tables.items() for name in (*values, *loaders.ADHOC_COLUMNS[table])]
    return hashlib.sha256(" ".join(names).encode()).hexdigest()[:8]


def _receipt(folder):
    return folder.with_suffix(".complete")


def _build(lake, folders, tables):
    loading = {}
    for peer, folder in folders.items():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        loading[peer] = LOADERS[peer](lake, folder)
    row_counts = dict(lake.info().tables.select("table", "rows").iter_rows())
    for table, values in tables.items():
        with progress_bar(f"Loading {table} into {', '.join(folders)}", row_counts[table], "ticks") as bar:
            for ticks in _batches(lake, table, values, row_counts[table]):
                for loader in loading.values():
                    loader.add(table, ticks)
                bar.update(len(ticks))
    for peer, loader in loading.items():
        loader.finish()
        _receipt(folders[peer]).touch()


def _batches(lake, table, values, row_count):
    """Whole symbols in tick order, with times as nanoseconds and `seq` as the row's number in the table."""
    symbols = lake.symbols()
    step = max(1, _BATCH_ROWS * len(symbols) // row_count)
    present = lake.scan(table).collect_schema()
    adhoc = [name for name in loaders.ADHOC_COLUMNS[table] if name in present]
    columns = ["symbol", "time", "seq", "exchange", *values, *adhoc]
    rows_before = 0
    for first in range(0, len(symbols), step):
        ticks = lake.read(table, symbols[first : first + step], columns=columns)
        if len(ticks):
            numbers = {"lake_seq": "seq", "seq": pl.int_range(pl.len()) + rows_before}
            yield ticks.with_columns(pl.selectors.datetime().dt.epoch("ns"), **numbers)
        rows_before += len(ticks)


@click.command()
@click.argument("lake")
@click.argument("folder")
@click.argument("peers", nargs=-1, type=click.Choice(list(LOADERS)))
def main(lake, folder, peers):
    """Build the stores of PEERS (by default, all) for LAKE under FOLDER."""
    for built in store_folders(m3lake.open(lake), folder, peers or LOADERS).values():
        click.echo(built)


if __name__ == "__main__":
    main()
