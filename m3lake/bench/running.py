"""Runs a suite from start to end, and makes its report."""

import datetime as dt
import gc
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from m3lake.bench import caches, machine
from m3lake.bench.descriptions import description
from m3lake.bench.drives import drive_facts
from m3lake.bench.lake_facts import lake_facts
from m3lake.bench.measuring import Measurer
from m3lake.bench.pretest import read_rates
from m3lake.bench.report import Report
from m3lake.bench.requests import Draw
from m3lake.bench.results import Results
from m3lake.bench.settings import Settings, checked_engines, checked_settings
from m3lake.bench.suites import WORKLOADS_VERSION, Benchmark, chosen_benchmarks
from m3lake.bench.survey import TICK_TABLES, Survey, check_is_lake, survey_of
from m3lake.core.errors import LakeError
from m3lake.core.progress import progress_bar
from m3lake.core.tracebacks import with_short_traceback
from m3lake.lake import Lake, internals_of
from m3lake.runners.threads import ThreadRunner

# Each benchmark, with the engines to time it on.
Schedule = Mapping[Benchmark, Sequence[str]]


@with_short_traceback
def run(
    lake: Lake,
    suite: str = "antuco",
    *,
    engines: str | Iterable[str] = ("numba",),
    only: str | Iterable[str] | None = None,
    runs: int = 5,
    seed: int = 0,
    clients: int | Iterable[int] | None = None,
    threads: int | None = None,
    cache: str | None = None,
    preload: bool | int | str | None = None,
    writes: bool = True,
    checks: int | str = 2,
    pretest: bool = True,
    progress: bool = True,
) -> Report:
    """Run a suite on a lake, and leave the lake as it was. A request that fails is kept in the report.

    Args:
        lake: It must have quotes and trades, and lie on drives.
        suite: "antuco", "shasta" or "kanaga", or "demo" for the seven operations with one client each.
        engines: Every engine answers the same requests.
        only: IDs ("10T.MKTSNAP"), workloads ("STATS-UI") or patterns ("*HIBID").
        runs: How often each benchmark is timed. Each run draws new requests from `seed`.
        seed: The same one gives the same requests.
        clients: Counts from 1 to 450, in place of the suite's. They apply to the reads that `only` names, or
            without it to the benchmarks that have several clients.
        threads: How many requests are served at once, and the Numba engine's threads. By default, the cores.
            On a cluster, the workers' own threads decide.
        cache: "cold" clears the caches before each run, "keep" leaves them alone, and "warm" first makes each
            request once untimed. By default "antuco" and "demo" are "cold", and the others are "keep".
        preload: A budget for loading the newest files into memory first: bytes, a size such as "8GB", True
            for half of memory, or 0. By default Shasta preloads and Kanaga does not; Antuco cannot.
        writes: Whether to run 1T.NBBO and 1T.WRITE, which commit to a scratch lake on the same volumes.
        checks: How many requests of each benchmark are checked against a second engine, or "all".
        pretest: Whether to measure each volume's sequential and random read rates first, in about a second each.
            A warm run never does.
        progress: Whether to show progress bars.

    >>> report = m3lake.bench.run(lake, "shasta", only="1T.WKHIBID", runs=3)
    >>> report.samples.height, report.failures.height
    (3, 0)
    """
    check_is_lake(lake)
    settings = checked_settings(
        internals_of(lake).catalog,
        suite,
        runs=runs,
        seed=seed,
        threads=threads,
        cache=cache,
        preload=preload,
        checks=checks,
        pretest=pretest,
    )
    names = checked_engines(engines)
    # WRITE is the same work whatever the engine, so it is timed once.
    writer = ["numba"] if "numba" in names else names[:1]
    schedule = {
        benchmark: writer if benchmark.workload.operation == "write" else names
        for benchmark in chosen_benchmarks(suite, only, clients)
        if writes or not benchmark.workload.writes
    }
    if not schedule:
        raise LakeError(f"only={only!r} names only write benchmarks, and writes are turned off. Name a read.")
    return _run_schedule(lake, schedule, settings, progress=progress)


def _run_schedule(lake: Lake, schedule: Schedule, settings: Settings, *, progress: bool) -> Report:
    started, clock = dt.datetime.now(dt.UTC), time.perf_counter()
    survey = survey_of(lake)
    # Before anything slow, so that a lake that lacks a year is refused at once.
    days = np.unique(np.concatenate([survey.days_of(benchmark.workload) for benchmark in schedule]))
    if settings.threads:
        lake = Lake(internals_of(lake).catalog, ThreadRunner(settings.threads))
    measurer = Measurer(lake, survey, settings)
    _rehearse(measurer, schedule, progress)
    described = [_described(survey, benchmark, settings) for benchmark in schedule]

    catalog = internals_of(lake).catalog
    if settings.cache == "cold":
        # Pages that are not yet written back, as in a lake that was just copied, cannot be dropped.
        catalog.hosts.on_every_worker(os.sync)
    rates = read_rates(catalog, survey.snapshot, settings.seed) if settings.pretest else []
    preloaded = 0
    if settings.preload_budget:
        tables = [survey.snapshot.table(table).segments.on_days(days) for table in TICK_TABLES]
        preloaded = caches.load(lake, caches.newest_within(tables, settings.preload_budget), show_progress=progress)
    # The compiler's garbage would otherwise be collected during some request.
    gc.collect()

    with progress_bar("Timing", settings.runs * sum(map(len, schedule.values())), "runs", show=progress) as bar:
        for chain in _chains(schedule):
            bar.set_description(chain[0].id, refresh=False)
            measurer.measure(chain, schedule[chain[0]], bar.update)
    with progress_bar("Checking answers", len(measurer.checker.waiting), "requests", show=progress) as bar:
        while measurer.checker.waiting:
            measurer.checker.check_next()
            bar.update()

    about: dict[str, Any] = asdict(settings) | {
        "threads": internals_of(lake).runner.threads,
        "workloads_version": WORKLOADS_VERSION,
        "preloaded_bytes": preloaded,
        "started": started.isoformat(timespec="seconds"),
        "seconds": time.perf_counter() - clock,
        "compile_seconds": measurer.compile_seconds,
        "lake": lake_facts(catalog, survey),
        "hardware": machine.hardware(catalog),
        "drives": drive_facts(catalog),
        "versions": machine.versions(),
    }
    rows: dict[str, Sequence[Any]] = {
        "benchmarks": described,
        "samples": measurer.samples,
        "runs": measurer.runs,
        "devices": measurer.devices,
        "checks": measurer.checker.done,
        "read_rates": rates,
    }
    return Report(Results.of_rows(about, rows))


def _chains(schedule: Schedule) -> list[list[Benchmark]]:
    """Each benchmark, followed by any that repeats its request."""
    chains: dict[tuple[str, int], list[Benchmark]] = {}
    for benchmark in schedule:
        workload = benchmark.workload
        chains.setdefault((workload.repeats or workload.name, benchmark.clients), []).append(benchmark)
    return list(chains.values())


def _rehearse(measurer: Measurer, schedule: Schedule, progress: bool) -> None:
    rehearsals = {
        (benchmark.workload.operation, engine): benchmark
        for benchmark, engines in schedule.items()
        for engine in engines
    }
    with progress_bar("Compiling", len(rehearsals), "operations", show=progress) as bar:
        for (_, engine), benchmark in rehearsals.items():
            measurer.rehearse(benchmark, engine)
            bar.update()


def _described(survey: Survey, benchmark: Benchmark, settings: Settings) -> tuple[Any, ...]:
    workload = benchmark.workload
    cuts = Draw(survey, benchmark, settings.seed, 0).cuts
    years = survey.years_of(workload)
    return (
        benchmark.id,
        workload.name,
        workload.operation,
        benchmark.clients,
        description(benchmark, years[0], years[-1]),
        workload.series,
        years[0],
        years[-1],
        survey.volume_factor(workload),
        "; ".join(cuts) or None,
    )
