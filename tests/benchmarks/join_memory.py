"""Peak memory of joining all of a day's trades as of the stored NBBO, each contender in a process of its own.

Each first does the same work on a tiny lake. What that adds is its code and threads, and is shown as `start-up`.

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
    click.echo(f"{'MB of RssAnon':14}{'start-up':>10}{'before':>8}{'peak':>8}{'added':>8}")
    with tempfile.TemporaryDirectory() as folder:
        # From a file, so that no process starts with freed memory that it could use again unseen.
        path = Path(folder, "trades.arrow")
        [(trades,)] = drawn_arguments(m3lake.open(lake), "asof_nbbo", 1)
        trades.rechunk().write_ipc(path, compression="uncompressed")
        tiny = m3lake.generate(Path(folder, "tiny"), "tiny", days=1)
        tiny.write_nbbo(tiny.dates("quotes"))
        drawn_arguments(tiny, "asof_nbbo", 1)[0][0].write_ipc(path.with_name("few.arrow"))
        for name in contenders or CONTENDERS:
            start_up, before = context.Value("q"), context.Value("q")
            child = context.Process(target=_join, args=(name, lake, stores, path, start_up, before))
            peak = peak_anonymous_bytes(child, name)
            figures = f"{before.value / 1e6:8.0f}{peak / 1e6:8.0f}{(peak - before.value) / 1e6:8.0f}"
            click.echo(f"{name:14}{start_up.value / 1e6:10.0f}{figures}")


def _join(name, lake, stores, path, start_up, before):
    trades, few, tiny = pl.read_ipc(path), pl.read_ipc(path.with_name("few.arrow")), m3lake.open(path.with_name("tiny"))
    start_up.value = _joined(contender_named(name, tiny, path.with_name("stores")), few, before)
    _joined(contender_named(name, m3lake.open(lake), stores), trades, before)


def _joined(contender, trades, before):
    """Gives the memory that the join added."""
    contender.prepare("asof_nbbo")
    before.value = anonymous_bytes(os.getpid())
    assert len(contender.asof_nbbo(trades)) == len(trades)
    added = anonymous_bytes(os.getpid()) - before.value
    contender.close()
    return added


if __name__ == "__main__":
    main()
