"""Many clients, many files, many commits, and the memory of upkeep.

python -m tests.benchmarks.crowds --help
"""

import datetime as dt
import itertools
import multiprocessing
import os
import resource
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import m3lake
from m3lake.bench.adhoc.ways import timed as timed_call
from m3lake.bench.clients import FAILURES, described
from m3lake.core.quantities import counted
from m3lake.write.transaction import CHECKPOINT_EVERY
from tests.benchmarks.kernel_time import seconds_in_kernels
from tests.benchmarks.measuring import LAKE, anonymous_bytes, folder_option, keep_option, kept_or_temporary
from tests.benchmarks.workloads import assert_same_answer, drawn_requests

_SAMPLE_SECONDS = 0.02
_TURNS = 5
_EXCHANGES = 16
_FIRST_DATE = dt.date(2000, 1, 1)
_DATES_PER_COMMIT = 252


@click.group(help=__doc__.splitlines()[0])
def main():
    pass


@contextmanager
def _peaks():
    """Gives a dict that follows this process's most anonymous MB and descriptors."""
    peaks, done = {"MB": 0, "descriptors": 0}, threading.Event()

    def sample():
        now = {"MB": anonymous_bytes(os.getpid()) // 10**6, "descriptors": len(os.listdir("/proc/self/fd"))}  # noqa: PTH208
        peaks.update({name: max(peaks[name], value) for name, value in now.items()})

    def watch():
        while not done.wait(_SAMPLE_SECONDS):
            sample()

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield peaks
        finally:
            done.set()
        watcher.result()
    sample()


def _in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


@main.command()
@click.argument("lake", type=click.Path(exists=True, file_okay=False))
@click.option("--clients", default=450, show_default=True)
@click.option("--engines", default="numba,duckdb,polars", show_default=True)
def clients(lake, clients, engines):
    """Threads that all ask LAKE at once, with 1,024 descriptors, in a new process for each engine."""
    click.echo(f"{counted(m3lake.open(lake).info().tables['files'].sum(), 'file')}, {counted(clients, 'client')}")
    click.echo(f"{'engine':8}{'round':>6}{'requests':>10}{'seconds':>9}{'peak MB':>9}{'descriptors':>13}")
    for engine in engines.split(","):
        for number, (seconds, peaks) in enumerate(_in_new_process(crowd, lake, engine, clients), 1):
            click.echo(f"{engine:8}{number:6}{clients:10}{seconds:9.1f}{peaks['MB']:9,}{peaks['descriptors']:13}")


def crowd(path, engine, count, rounds=2, descriptors=1_024):
    """Each client has a stretch of dates, and together they read every file. A failure or a wrong answer raises."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    lake = m3lake.open(path)
    symbols, dates = lake.symbols(), lake.dates("quotes")
    together = threading.Barrier(count)

    def ask(client, engine):
        first = client * len(dates) // count
        last = max((client + 1) * len(dates) // count - 1, first)
        basket = np.random.default_rng(client).choice(symbols, min(10, len(symbols)), replace=False).tolist()
        return lake.stats(basket, dates[first], dates[last], engine=engine)

    def client(number):
        together.wait()
        return ask(number, engine)

    ask(0, engine)
    measured = []
    for _ in range(rounds):
        with _peaks() as peaks, ThreadPoolExecutor(count) as pool:
            started = time.perf_counter()
            answers = list(pool.map(client, range(count)))
            measured.append((time.perf_counter() - started, peaks))
    for number, answer in enumerate(answers):
        assert_frame_equal(answer, ask(number, "numba"), rel_tol=1e-9, abs_tol=1e-12)
    return measured


@main.command()
@click.argument("lake", type=LAKE)
@click.option("--clients", "counts", type=click.IntRange(2), multiple=True, default=[2, 4, 16], show_default=True)
@click.option("--seconds", default=1.0, show_default=True, help=f"For each count, in each of {_TURNS} turns.")
def snapshots(lake, counts, seconds):
    """The rate of snapshots of 1% of LAKE's symbols from one client, and from several that ask without a pause."""
    lake = m3lake.open(lake)
    requests = drawn_requests(lake, "snapshot", 20)
    expected = [request.answer(lake, "polars") for request in requests]
    for request in requests:
        request.answer(lake, "numba")
    rates = {count: [] for count in (1, *counts)}
    # In turns, so that a busy spell slows all alike.
    for _, count in itertools.product(range(_TURNS), rates):
        rate, answers = _rate_of(lake, requests, count, seconds)
        rates[count].append(rate)
        for nth, answer in answers.items():
            assert_same_answer(answer, expected[nth])
    click.echo(f"{'clients':>8}{'a second':>10}{'of one client':>15}")
    for count, own in rates.items():
        rate = statistics.median(own)
        click.echo(f"{count:8}{rate:10,.0f}{rate / statistics.median(rates[1]):14.2f}x")
    free = seconds_in_kernels(
        lambda: [lake.snapshot(**request.arguments) for request in requests], only_without_the_gil=True
    )
    share = free / len(requests) * statistics.median(rates[1])
    click.echo(f"Kernels that give up the GIL run for {share:.0%} of one client's time.")


def _rate_of(lake, requests, count, seconds):
    """Gives the answers a second, and the last answer to each request."""
    answers, starts = {}, []
    together = threading.Barrier(count, action=lambda: starts.append(time.perf_counter()))

    def client(number):
        together.wait()
        for asked in itertools.count(1):
            nth = (number + asked) % len(requests)
            answers[nth] = lake.snapshot(**requests[nth].arguments)
            if time.perf_counter() - starts[0] > seconds:
                return asked

    with ThreadPoolExecutor(count) as pool:
        return sum(pool.map(client, range(count))) / (time.perf_counter() - starts[0]), answers


@main.command()
@click.option("--dates", default=17 * 252, show_default=True, type=click.IntRange(1), help=f"Of {_EXCHANGES} files.")
@keep_option
def files(dates, keep):
    """Queries over very many files, and a small read just after a commit."""
    with kept_or_temporary(keep) as folder:
        lake = m3lake.open(_lake_of_many_files(Path(folder, f"{dates}-dates"), dates))
        count = dates * _EXCHANGES
        click.echo(f"{counted(len(lake.files('quotes')), 'file')}\n{'ms':12}{'first':>10}{'again':>10}")
        # A's bids are 1, 2, 3 and so on, one in each file.
        total, bids = count * (count + 1) / 2, pl.col("bid").sum()
        queries = {
            "high_bid": (lambda: lake.high_bid("A").select("high_bid"), count),
            "read": (lambda: lake.quotes("A", columns=["bid"]).select(bids), total),
            "sql": (lambda: lake.sql("SELECT sum(bid) FROM quotes WHERE symbol = 'A'"), total),
            "scan": (lambda: lake.scan("quotes").filter(symbol="A").select(bids).collect(), total),
        }
        passed = [_show_query(name, *query) for name, query in queries.items()]
        # With a new handle, so that the figures below do not depend on what failed above.
        _show_reads_around_commits(m3lake.open(lake.path))
    if not all(passed):
        raise click.ClickException("A query failed or gave a wrong answer.")


def _lake_of_many_files(path, dates):
    lake = m3lake.open(path) if path.exists() else m3lake.create(path, timezone="UTC")
    stored = len(lake.dates("quotes")) if "quotes" in lake.tables() else 0
    for first in range(stored, dates, _DATES_PER_COMMIT):
        numbers = np.arange(first * _EXCHANGES, min(first + _DATES_PER_COMMIT, dates) * _EXCHANGES)
        times = (np.datetime64(_FIRST_DATE) + numbers // _EXCHANGES).astype("datetime64[ns]") + np.timedelta64(15, "h")
        exchanges = pl.Series(numbers % _EXCHANGES).cast(pl.String)
        quotes = pl.DataFrame({"time": times, "exchange": exchanges, "bid": numbers + 1.0, "ask": numbers + 2.0})
        lake.append("quotes", quotes.join(pl.DataFrame({"symbol": ["A", "B"]}), how="cross"))
    return path


def _show_query(name, call, expected):
    """Gives whether the query had the right answer."""
    try:
        runs = [timed_call(call) for _ in range(2)]
        assert all(answer.item() == expected for _, answer in runs), f"The answer is not {expected}."
    except FAILURES as failure:
        click.echo(f"{name:12}FAILED: {described(failure)}")
        return False
    click.echo(f"{name:12}{runs[0][0]:10,.0f}{runs[1][0]:10,.0f}")
    return True


def _show_reads_around_commits(lake):
    date = lake.dates("quotes")[-1]
    read = partial(lake.quotes, "B", date, date)
    rows, times = len(read()), []
    for added in range(1, _TURNS + 1):
        lake.append("quotes", {"symbol": ["B"], "time": [f"{date} 16:00"], "bid": [1.0], "ask": [2.0]})
        runs = [timed_call(read) for _ in range(2)]
        assert all(len(answer) == rows + added for _, answer in runs), "A read lacks the rows just committed."
        times.append([milliseconds for milliseconds, _ in runs])
    first, again = np.median(times, axis=0)
    click.echo(f"One symbol's date takes {first:,.2f} ms just after a commit, and {again:,.2f} ms when read again.")


@main.command()
@click.option("--few", default=100, show_default=True)
@click.option("--many", default=10_000, show_default=True)
@click.option("--timed", default=CHECKPOINT_EVERY, show_default=True, help="By default, enough for one checkpoint.")
@folder_option
def commits(few, many, timed, folder):
    """The time of a one-row append after few commits and after many, all to one partition."""
    row = pl.DataFrame({"symbol": ["A"], "time": ["2011-01-03 10:00"], "price": [1.0], "size": [1.0]})
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        lakes = {count: m3lake.create(Path(temporary, str(count))) for count in (few, many)}
        for count, lake in lakes.items():
            for _ in range(count):
                lake.append("trades", row)
        times = {count: [] for count in lakes}
        # In turns, so that a busy spell slows both alike.
        for _ in range(timed):
            for count, lake in lakes.items():
                started = time.perf_counter(), time.process_time()
                lake.append("trades", row)
                times[count].append((time.perf_counter() - started[0], time.process_time() - started[1]))
    click.echo(f"{'commits':>8}{'mean ms':>10}{'median ms':>11}{'mean CPU ms':>13}")
    rows = {}
    for count, samples in times.items():
        wall, cpu = np.array(samples).T * 1000
        rows[f"{count:,}"] = np.array([wall.mean(), statistics.median(wall), cpu.mean()])
    rows["ratio"] = rows[f"{many:,}"] / rows[f"{few:,}"]
    for name, (mean, median, cpu) in rows.items():
        click.echo(f"{name:>8}{mean:10.2f}{median:11.2f}{cpu:13.2f}")


@main.command()
@click.option("--appends", default=40, show_default=True)
@click.option("--rows", default=500_000, show_default=True, help="In each append.")
@folder_option
def upkeep(appends, rows, folder):
    """Time and peak anonymous memory of each kind of upkeep, on one partition of overlapping appends."""
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        lake, rng = m3lake.create(Path(temporary, "lake")), np.random.default_rng(0)
        names = pl.Series([f"S{number}" for number in range(1_000)])
        for _ in range(appends):
            times = np.datetime64("2011-01-03T09:30", "ns") + rng.integers(0, 23_400 * 10**9, rows)
            bids = rng.integers(1_000, 2_000, rows) / 100
            ticks = {"symbol": names.gather(rng.integers(0, 1_000, rows)), "time": times, "bid": bids, "ask": bids + 1}
            lake.append("quotes", pl.DataFrame(ticks))
        click.echo(f"{appends * rows:,} quotes in {counted(appends, 'file')}")
        click.echo(f"{'step':12}{'seconds':>9}{'CPU seconds':>13}{'peak MB':>9}")
        for step in _STEPS:
            seconds, cpu, peak = _in_new_process(_measured, lake.path, step)
            click.echo(f"{step:12}{seconds:9.1f}{cpu:13.1f}{peak:9,}")


_STEPS = {
    "verify": lambda lake: lake.verify(),
    "compact": lambda lake: lake.compact(),
    "delete": lambda lake: lake.delete("quotes", None, None, symbols="S0"),
    "move": lambda lake: lake.rebalance(lake.path.parent / "hot"),
    "to zstd": lambda lake: lake.rebalance(m3lake.Volume(lake.path.parent / "cold", tier="cold")),
}


def _measured(path, step):
    lake = m3lake.open(path)
    with _peaks() as peaks:
        started = time.perf_counter(), time.process_time()
        _STEPS[step](lake)
        seconds, cpu = time.perf_counter() - started[0], time.process_time() - started[1]
    return seconds, cpu, peaks["MB"]


if __name__ == "__main__":
    main()
