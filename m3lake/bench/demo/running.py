"""Makes the demo's lake, and times each part of the demo on it."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from m3lake.bench.adhoc.running import measured_ways, run_adhoc_suite
from m3lake.bench.adhoc.selection import draw_selection
from m3lake.bench.adhoc.ways import BASELINES, JUDGES, warmed_up
from m3lake.bench.compilation import seconds_compiling
from m3lake.bench.demo.kernel import WORST_FALLS, worst_falls
from m3lake.bench.demo.report import FOLD, DemoReport, KernelRuns, Seconds
from m3lake.bench.running import run
from m3lake.bench.suites import SPEC
from m3lake.bench.survey import survey_of
from m3lake.core.arguments import whole_number
from m3lake.core.errors import LakeError
from m3lake.engines.registry import ENGINE_NAMES
from m3lake.lake import Lake, generate
from m3lake.lake import open as open_lake

_SEED = 0


def run_demo(folder: Path, profile: str | None, runs: int, announce: Callable[[str], None]) -> DemoReport:
    """`announce` hears of each step as it starts."""
    whole_number("runs", runs, 1)
    started, compiled_before = time.perf_counter(), seconds_compiling()
    announce(f"1/5  Generating ticks in {folder}, unless they are there already.")
    lake = _lake_in(folder, profile)
    generating = time.perf_counter() - started - (seconds_compiling() - compiled_before)
    operations = partial(run, lake, "demo", engines=ENGINE_NAMES, runs=runs, seed=_SEED, checks="all")
    announce("2/5  Timing the seven operations on three engines, cold: from the drive.")
    cold = operations(cache="cold")
    announce("3/5  Timing them warm: from memory.")
    warm = operations(cache="warm")
    announce("4/5  Timing ad hoc queries in Polars and SQL.")
    adhoc = run_adhoc_suite(lake, only=list(SPEC["demo"]["queries"]), runs=runs, seed=_SEED)
    announce("5/5  Compiling and timing a kernel like one of your own.")
    kernel = _kernel_runs(lake, runs)
    seconds = Seconds(time.perf_counter() - started, generating, seconds_compiling() - compiled_before)
    return DemoReport(cold, warm, adhoc, kernel, seconds)


def _lake_in(folder: Path, profile: str | None) -> Lake:
    if profile:
        return generate(folder, profile)
    # `generate` makes the profile "demo" by default. Such a lake is measured as it is, not refused.
    with suppress(LakeError):
        if survey_of(lake := open_lake(folder)).profile == "demo":
            return lake
    return generate(folder, **SPEC["demo"]["lake"])


def _kernel_runs(lake: Lake, runs: int) -> KernelRuns:
    selection = draw_selection(lake, _SEED)
    fold, compiled_before = partial(worst_falls, lake, selection.fifty), seconds_compiling()
    fold()
    compiling = seconds_compiling() - compiled_before
    ways = {way: warmed_up(lake, selection, WORST_FALLS, way) for way in BASELINES} | {FOLD: nullcontext(fold)}
    samples, problems = measured_ways(WORST_FALLS.name, ways, JUDGES | {FOLD: "polars"}, runs)
    return KernelRuns(len(selection.fifty), compiling, samples, problems)
