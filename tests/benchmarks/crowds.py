"""Many clients on many files, many commits, and the memory of upkeep.

python -m tests.benchmarks.crowds --help
"""

import multiprocessing
import os
import re
import resource
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import m3lake
from m3lake.core.quantities import counted
from m3lake.storage.transaction import CHECKPOINT_EVERY
from tests.benchmarks.footprint import folder_option

_SAMPLE_SECONDS = 0.02


@click.group(help=__doc__.splitlines()[0])
def main():
    pass


@contextmanager
def _peaks():
    """Gives a dict that follows this process's most anonymous MB and descriptors."""
    peaks, done = {"MB": 0, "descriptors": 0}, threading.Event()

    def sample():
        kilobytes = int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])
        now = {"MB": kilobytes * 1024 // 10**6, "descriptors": len(os.listdir("/proc/self/fd"))}  # noqa: PTH208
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
