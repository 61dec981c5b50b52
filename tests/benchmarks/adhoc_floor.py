"""What the ad hoc queries take when reading costs nothing: Polars and DuckDB on just their rows, already in memory.

No scan can beat that, so it bounds the suite's ratios. "no Python" is a closer bound for this design of `scan`: Polars
fed its frames through an IO source, and then only the compiled kernels that make them, spread evenly over the cores.

python -m tests.benchmarks.adhoc_floor LAKE
"""

from contextlib import ExitStack
from functools import cache
from statistics import geometric_mean, median
from unittest.mock import patch

import click
import polars as pl

import m3lake
from m3lake.bench.adhoc import ways
from m3lake.bench.adhoc.running import QUERIES, can_answer
from m3lake.bench.adhoc.selection import draw_selection
from m3lake.engines.duckdb.connection import connect
from m3lake.engines.polars.source import _Source
from tests.benchmarks.kernel_time import least_seconds
from tests.benchmarks.measuring import LAKE

_RUNS, _ENOUGH_MILLISECONDS = 5, 1500
_COLUMNS = ("scan", "no Python", "polars, read", "sql", "duckdb, read")


class _Read(ways._Scans):
    """Each table's selected rows are read once, with the columns that the query's SQL names."""

    def __init__(self, lake, selection, query):
        super().__init__(lake, selection, query)
        scanned = super().ordered

        @cache
        def rows(table):
            names = [name for name in scanned(table).collect_schema() if query.mentions(name)]
            return scanned(table).select(*dict.fromkeys(["symbol", "time", "seq", *names])).collect()

        self.rows = rows
        self.ordered = self.unordered = self.interleaved = lambda table: rows(table).lazy()


def _floors(lake, selection, query, stack):
    read, database = _Read(lake, selection, query), stack.enter_context(connect())
    database.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    for table in query.tables:
        # DuckDB's own tables are the quickest that it reads.
        database.from_arrow(read.rows(table).to_arrow(compat_level=pl.CompatLevel.newest())).create(table)
    text, parameters = ways._statement(lake, selection, query, on_all_files=False)
    return {
        "polars, read": lambda: query.polars(read).collect(),
        "duckdb, read": lambda: database.sql(text, params=parameters).pl(),
    }


def _replayed(scan):
    """The same call, with a source that hands over the frames that it read the first time."""
    read, frames = {}, _Source.frames

    def remembered(source, columns, predicate, limit):
        if (key := (source.table, *columns)) not in read:
            read[key] = list(frames(source, columns, predicate, limit))
        return iter(read[key])

    def call():
        with patch.object(_Source, "frames", remembered):
            return scan()

    call()
    return call


def _medians(lake, selection, query):
    with ExitStack() as stack:
        calls = {way: stack.enter_context(ways.warmed_up(lake, selection, query, way)) for way in ways.WAYS}
        calls |= _floors(lake, selection, query, stack) | {"no Python": _replayed(calls["scan"])}
        samples, answers = {way: [] for way in calls}, {}
        for _ in range(_RUNS):
            for way in (way for way in calls if sum(samples[way]) < _ENOUGH_MILLISECONDS):
                milliseconds, answers[way] = ways.timed(calls[way])
                kernels = 1000 * least_seconds(calls["scan"]) if way == "no Python" else 0
                samples[way].append(milliseconds + kernels)
    for way, answer in answers.items():
        if problem := ways.disagreement(answer, answers["polars" if way == "duckdb" else "duckdb"]):
            raise click.ClickException(f"{query.name} by {way}: {problem}")
    return {way: median(own) for way, own in samples.items()}


@click.command(help=__doc__.splitlines()[0])
@click.argument("lake", type=LAKE)
def main(lake):
    lake = m3lake.open(lake)
    selection = draw_selection(lake, seed=0)
    click.echo(f"{'times the faster baseline':28}{'its ms':>8}" + "".join(f"{way:>14}" for way in _COLUMNS))
    ratios = {"up to 50 symbols": [], "all symbols": []}
    for query in (query for query in QUERIES if can_answer(lake, selection, query)):
        medians = _medians(lake, selection, query)
        baseline = min(medians[way] for way in ways.BASELINES)
        own = [baseline / medians[way] for way in _COLUMNS]
        ratios["all symbols" if query.symbols == "all" else "up to 50 symbols"].append(own)
        click.echo(f"{query.name:28}{baseline:8,.1f}" + "".join(f"{ratio:14.2f}" for ratio in own))
    for kind, rows in ratios.items():
        for name, summary in (("geometric mean", geometric_mean), ("worst", min)):
            figures = "".join(f"{summary(column):14.2f}" for column in zip(*rows, strict=True))
            click.echo(f"{f'{kind}, {name}':36}{figures}")


if __name__ == "__main__":
    main()
