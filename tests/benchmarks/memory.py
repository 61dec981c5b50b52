"""The anonymous memory that reads add, each in a process of its own. Linux only.

Each process first does the same work on a tiny lake, so that loading code and starting threads are not counted.

python -m tests.benchmarks.memory --help
"""

import datetime as dt
import os
import tempfile
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import click
import polars as pl

import m3lake
from m3lake.bench.clients import FAILURES
from tests.benchmarks.join_work import CONTENDERS, contender_named, drawn_arguments
from tests.benchmarks.measuring import LAKE, anonymous_bytes, keep_option, kept_or_temporary, measured, writable_copy

# The last trading day of 2011, and the name that a generated lake gives its only symbol.
_DATE, _SYMBOL = dt.date(2011, 12, 30), "AAA"
_TABLES = ["quotes", "trades"]
# QuestDB is a server, whose memory this process does not show.
_IN_PROCESS = [name for name in CONTENDERS if name != "questdb"]


@click.group(help=__doc__.splitlines()[0])
def main():
    pass


def _event(clock, **columns):
    return pl.DataFrame({"symbol": [_SYMBOL], "time": [f"{_DATE} {clock}"], **columns})


def _rows_in(frames):
    return sum(map(len, frames))


_WHOLE_DAY = {"high": ("bid", "max"), "mean": ("ask", "mean"), "last": ("bid", "last")}
_MEAN_SPREAD = (pl.col("ask") - pl.col("bid")).mean()
# Each gives a small frame or a count.
CALLS = {
    "high_bid": lambda lake: lake.high_bid(_SYMBOL),
    "vwab": lambda lake: lake.vwab(_SYMBOL, _DATE, "09:30", "16:00"),
    "stats": lambda lake: lake.stats(_SYMBOL, _DATE, _DATE),
    "stats_by_minute": lambda lake: lake.stats(_SYMBOL, _DATE, _DATE, every="1m"),
    "snapshot": lambda lake: lake.snapshot(_SYMBOL, f"{_DATE} 15:59"),
    "volume_curve": lambda lake: lake.volume_curve(_SYMBOL, _DATE),
    "theoretical_pnl": lambda lake: lake.theoretical_pnl(_event("09:30", size=[1e12])),
    "bars_by_minute": lambda lake: lake.bars(_SYMBOL, every="1m"),
    "bars_by_ticks": lambda lake: lake.bars(_SYMBOL, ticks=10_000),
    "asof_join_quotes": lambda lake: lake.asof_join(_event("15:59"), "quotes"),
    "asof_join_nbbo": lambda lake: lake.asof_join(_event("15:59"), "nbbo"),
    "window_join_quotes": lambda lake: lake.window_join(_event("12:00"), "quotes", "4h", "4h", _WHOLE_DAY),
    "window_join_nbbo": lambda lake: lake.window_join(_event("12:00"), "nbbo", "4h", "4h", _WHOLE_DAY),
    "markouts": lambda lake: lake.markouts(_event("15:50", price=[50.0], side=["buy"]), ["0s", "5m"]),
    "sql_mean": lambda lake: lake.sql("SELECT avg(ask - bid) FROM quotes WHERE symbol = ?", [_SYMBOL]),
    "sql_nbbo": lambda lake: lake.sql("SELECT count(bid) FROM nbbo WHERE symbol = ?", [_SYMBOL]).item(),
    "sql_limit": lambda lake: lake.sql("FROM quotes LIMIT 5"),
    "scan_mean": lambda lake: lake.scan("quotes").filter(symbol=_SYMBOL).select(_MEAN_SPREAD).collect(),
    "scan_head": lambda lake: lake.scan("quotes").head(5).collect(),
    "batches": lambda lake: _rows_in(lake.batches("quotes")),
    "batches_by_time": lambda lake: _rows_in(lake.batches("quotes", order="time")),
    "replay": lambda lake: _rows_in(lake.replay(_TABLES)),
    "write_nbbo": lambda lake: lake.write_nbbo(_DATE) or len(lake.dates("nbbo")),
}


@main.command()
@click.option("--quotes", "sizes", type=int, multiple=True, default=[10_000_000, 100_000_000], show_default=True)
@click.option("--only", multiple=True, default=["*"], help=f"Names or patterns. The calls are {', '.join(CALLS)}.")
@keep_option
def calls(sizes, only, keep):
    """Each call that does not return its ticks, on one symbol with so many quotes in a day."""
    names = [name for name in CALLS if any(fnmatchcase(name, pattern) for pattern in only)]
    if not names:
        raise click.BadParameter(f"It matches none of {', '.join(CALLS)}.", param_hint="--only")
    failures = []
    with kept_or_temporary(keep) as folder:
        tiny, *lakes = (
            m3lake.generate(Path(folder, str(quotes)), "tiny", symbols=1, days=1, quotes_per_day=quotes)
            for quotes in (2_000, *sizes)
        )
        click.echo(f"{'MB added, and seconds':22}" + "".join(f"{f'{quotes:,} quotes':>22}" for quotes in sizes))
        for name in names:
            cells = []
            for lake in lakes:
                try:
                    found = _measured_call(name, tiny, lake, folder)
                    cells.append(f"{found.added / 1e6:14,.0f}{found.seconds:8.2f}")
                except FAILURES as failure:
                    failures.append(f"{name}: {failure}")
                    cells.append(f"{'FAILED':>22}")
            click.echo(f"{name:22}{''.join(cells)}")
    if failures:
        raise click.ClickException("\n".join(dict.fromkeys(failures)))


def _measured_call(name, tiny, lake, folder):
    # On copies, so that no call finds the NBBO that another has stored.
    with tempfile.TemporaryDirectory(dir=folder) as copies:
        paths = [writable_copy(each, Path(copies, role)) for role, each in (("tiny", tiny), ("large", lake))]
        # Compiled here, because the memory that a compiler frees could be used again unseen.
        CALLS[name](m3lake.open(paths[0]))
        found = measured(_prepared_call, name, *paths)
    if not (found.result if isinstance(found.result, int) else len(found.result)):
        raise click.ClickException("The answer is empty.")
    return found


def _prepared_call(name, tiny, path):
    CALLS[name](m3lake.open(tiny))
    return partial(CALLS[name], m3lake.open(path))


_WHOLE_DATES = {
    "read": lambda lake, date: (lake.read(table, None, date, date) for table in _TABLES),
    "replay": lambda lake, date: lake.replay(_TABLES, None, date, date),
}


@main.command()
@click.argument("lake", type=LAKE)
@click.option("--runs", default=3, show_default=True, type=click.IntRange(1))
def replay(lake, runs):
    """The rate and memory of `replay` of the quotes and trades of LAKE's last date, against `read` of them."""
    opened = m3lake.open(lake)
    date = opened.dates("quotes")[-1]
    # This also compiles the kernels and fills the page cache.
    rows = _checked_replay(opened, date)
    with tempfile.TemporaryDirectory() as folder:
        tiny = m3lake.generate(Path(folder, "tiny"), "tiny", days=1).path
        turns = [[measured(_prepared_date, way, tiny, lake, date) for way in _WHOLE_DATES] for _ in range(runs)]
    click.echo(f"{rows:,} ticks of {date}, the median of {runs} runs and the most memory")
    click.echo(f"{'':8}{'M rows a second':>17}{'MB added':>10}{'MB at the peak':>16}")
    rates = {}
    for way, own in zip(_WHOLE_DATES, zip(*turns, strict=True), strict=True):
        if any(found.result != rows for found in own):
            raise click.ClickException(f"{way} gave {[found.result for found in own]} rows, not {rows:,}.")
        rates[way] = rows / pl.Series([found.seconds for found in own]).median()
        most = max(own, key=lambda found: found.added)
        click.echo(f"{way:8}{rates[way] / 1e6:17.1f}{most.added / 1e6:10,.0f}{most.peak / 1e6:16,.0f}")
    click.echo(f"replay has {rates['replay'] / rates['read']:.2f} times the rate of read")


def _checked_replay(lake, date):
    """Gives the rows, having checked that they are those of `read`, and in order of time."""
    digest = [pl.len(), pl.struct("symbol", "time", "seq", "exchange").hash().cast(pl.Int128).sum()]
    expected = pl.concat(frame.select(digest) for frame in _WHOLE_DATES["read"](lake, date)).sum().row(0)
    digests, latest = [], None
    for frame in _WHOLE_DATES["replay"](lake, date):
        times = frame["time"].to_physical()
        if (times.diff() < 0).any() or (latest is not None and times[0] < latest):
            raise click.ClickException("replay is not in order of time.")
        latest = times[-1]
        digests.append(frame.select(digest))
    if pl.concat(digests).sum().row(0) != expected:
        raise click.ClickException("replay does not give the ticks that read does.")
    return expected[0]


def _prepared_date(way, tiny, path, date):
    _rows_in(_WHOLE_DATES[way](m3lake.open(tiny), _DATE))
    lake = m3lake.open(path)
    return lambda: _rows_in(_WHOLE_DATES[way](lake, date))


@main.command()
@click.argument("lake", type=LAKE)
@click.argument("stores")
@click.argument("contenders", nargs=-1, type=click.Choice(_IN_PROCESS))
def joins(lake, stores, contenders):
    """Joining all of a day's trades as of the stored NBBO, beside the peers. `start-up` is the tiny lake's join."""
    click.echo(f"{'MB of RssAnon':14}{'start-up':>10}{'before':>8}{'peak':>8}{'added':>8}")
    with tempfile.TemporaryDirectory() as folder:
        # From a file, so that no process starts with freed memory that it could use again unseen.
        path = Path(folder, "trades.arrow")
        [(trades,)] = drawn_arguments(m3lake.open(lake), "asof_nbbo", 1)
        trades.rechunk().write_ipc(path, compression="uncompressed")
        tiny = m3lake.generate(Path(folder, "tiny"), "tiny", days=1)
        tiny.write_nbbo(tiny.dates("quotes"))
        drawn_arguments(tiny, "asof_nbbo", 1)[0][0].write_ipc(path.with_name("few.arrow"))
        for name in contenders or _IN_PROCESS:
            found = measured(_prepared_join, name, lake, stores, path)
            figures = "".join(f"{count / 1e6:8.0f}" for count in (found.before, found.peak, found.added))
            click.echo(f"{name:14}{found.result / 1e6:10.0f}{figures}")


def _prepared_join(name, lake, stores, path):
    """The call gives the memory that the tiny lake's join added."""
    trades, few, tiny = pl.read_ipc(path), pl.read_ipc(path.with_name("few.arrow")), m3lake.open(path.with_name("tiny"))
    rehearsal = contender_named(name, tiny, path.with_name("stores"))
    rehearsal.prepare("asof_nbbo")
    before = anonymous_bytes(os.getpid())
    rehearsal.asof_nbbo(few)
    start_up = anonymous_bytes(os.getpid()) - before
    rehearsal.close()
    contender = contender_named(name, m3lake.open(lake), stores)
    contender.prepare("asof_nbbo")

    def join():
        assert len(contender.asof_nbbo(trades)) == len(trades)
        contender.close()
        return start_up

    return join


if __name__ == "__main__":
    main()
