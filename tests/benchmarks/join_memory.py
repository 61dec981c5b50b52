"""Peak memory of joining all of a day's trades as of the stored NBBO, each contender in a process of its own.

python -m tests.benchmarks.join_memory LAKE STORES [CONTENDER ...]
"""

import multiprocessing
import os
import tempfile
from pathlib import Path

import click
import polars as pl

import m3lake
from tests.benchmarks.footprint import anonymous_bytes, peak_anonymous_bytes
from tests.benchmarks.join_work import CONTENDERS, contender_named, drawn_arguments


@click.command(help=__doc__.splitlines()[0])
@click.argument("lake")
@click.argument("stores")
@click.argument("contenders", nargs=-1, type=click.Choice(list(CONTENDERS)))
def main(lake, stores, contenders):
    context = multiprocessing.get_context("spawn")
    click.echo(f"{'MB of RssAnon':14}{'before':>8}{'peak':>8}{'added':>8}")
    with tempfile.TemporaryDirectory() as folder:
        # From a file, so that no process starts with freed memory that it could use again unseen.
        path = Path(folder, "trades.arrow")
        [(trades,)] = drawn_arguments(m3lake.open(lake), "asof_nbbo", 1)
        trades.rechunk().write_ipc(path, compression="uncompressed")
        for name in contenders or CONTENDERS:
            before = context.Value("q")
            child = context.Process(target=_join, args=(name, lake, stores, path, before))
            peak = peak_anonymous_bytes(child, name)
            click.echo(f"{name:14}{before.value / 1e6:8.0f}{peak / 1e6:8.0f}{(peak - before.value) / 1e6:8.0f}")


def _join(name, lake, stores, path, before):
    trades, contender = pl.read_ipc(path), contender_named(name, m3lake.open(lake), stores)
    contender.prepare("asof_nbbo")
    before.value = anonymous_bytes(os.getpid())
    assert len(contender.asof_nbbo(trades)) == len(trades)
    contender.close()


if __name__ == "__main__":
    main()
