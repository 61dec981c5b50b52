"""What the demo prints: a table for each of its parts, and a short summary last."""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from m3lake.bench.adhoc.report import AdhocReport, Problem, Sample
from m3lake.bench.adhoc.ways import BASELINES, OURS
from m3lake.bench.card_times import IS_SMALLER, cuts
from m3lake.bench.demo.kernel import worst_fall, worst_falls
from m3lake.bench.report import Report
from m3lake.bench.suites import SPEC
from m3lake.bench.wording import DISCLAIMER, conditions, geometric_mean, times
from m3lake.core.documents import Document, Section, Table, as_text
from m3lake.core.errors import explaining_os_errors
from m3lake.core.quantities import counted, figure, size
from m3lake.engines.registry import ENGINE_NAMES
from m3lake.store.volumes import PathLike
from m3lake.views.pages import as_page, can_draw

if TYPE_CHECKING:
    from m3lake.views.chart_style import Chart

FOLD = "fold"
_QUERIES: dict[str, str] = SPEC["demo"]["queries"]
_NO_RATIO = "no ratio: see the failures"


class KernelRuns(NamedTuple):
    symbols: int
    compile_seconds: float
    samples: list[Sample]
    problems: list[Problem]


class Seconds(NamedTuple):
    in_all: float
    generating: float
    # Or loading kernels that were compiled before.
    compiling: float


@dataclass(frozen=True)
class DemoReport:
    cold: Report
    warm: Report
    adhoc: AdhocReport
    kernel: KernelRuns
    seconds: Seconds

    @property
    def problems(self) -> list[str]:
        of_operations = [
            f"{name} on {engine}, {cache}: {problem}"
            for cache, report in (("cold", self.cold), ("warm", self.warm))
            for name, engine, problem in report.failures.select("id", "engine", "problem")
            .unique(["id", "engine"], maintain_order=True)
            .rows()
        ]
        of_queries = [*self.adhoc.problems, *self.kernel.problems]
        return of_operations + [f"{query} by {way}: {problem}" for query, way, problem in of_queries]

    def save(self, folder: PathLike) -> Path:
        """The cold run's report, the ad hoc queries' and the demo's own page, with the warm run's report in `warm`."""
        path = self.cold.save(folder)
        with warnings.catch_warnings():
            # That there are no charts has just been said.
            warnings.simplefilter("ignore")
            self.warm.save(path / "warm")
        self.adhoc.save(path)
        charts = self._charts() if can_draw() else {}
        with explaining_os_errors(f"save the report in {path}"):
            (path / "demo.txt").write_text(f"{self}\n", encoding="utf-8")
            (path / "demo.html").write_text(as_page(self._document(), charts), encoding="utf-8")
        return path

    def __str__(self) -> str:
        return as_text(self._document())

    def _charts(self) -> "dict[str, Chart]":
        # Altair takes a second to import, which a run that draws nothing should not pay.
        from m3lake.views.benchmark_charts import mean_times

        titles = pl.col("id").replace(_titles(self.cold))
        runs = {"cold": self.cold, "warm": self.warm}
        timed = {cache: report.summary.drop_nulls("mean_ms").with_columns(titles) for cache, report in runs.items()}
        return {cache: mean_times(summary) for cache, summary in timed.items() if summary.height}

    def _document(self) -> Document:
        about = self.cold.about
        shared = conditions(about)
        facts = {"Lake": about["lake"]["path"]} | {name: shared[name] for name in shared if name != "Rules"}
        facts["Rules"] = (
            f"One client, and medians of up to {counted(about['runs'], 'run')}. A ratio is the time of the faster of "
            "DuckDB and Polars on the same Parquet files, over m3lake's. No time includes compiling."
        )
        sections = [
            self._warm_section(),
            self._cold_section(),
            self._adhoc_section(),
            self._kernel_section(),
            *([Section("FAILURES", notes=self.problems)] if self.problems else []),
            Section("Small print", notes=[DISCLAIMER]),
            self._summary(),
        ]
        return Document("m3lake demo", facts, sections)

    def _warm_section(self) -> Section:
        lead = "Each is written three times. numba, the default engine, jumps straight to the rows that it needs."
        benchmarks = self.warm.benchmarks
        notes = cuts(benchmarks.filter(IS_SMALLER))
        table = _operations(self.warm, benchmarks["description"].to_list())
        return Section("The seven operations, warm, in ms", table, notes, lead, figures=["warm"])

    def _cold_section(self) -> Section:
        lead = "The same requests, with the lake's files dropped from memory before each."
        notes, rates = list(self.cold.warnings), self.cold.read_rates
        read = dict(self.cold.summary.group_by("engine").agg(pl.col("bytes_read").sum()).rows())
        if any(read.values()):
            amounts = ", ".join(f"{engine} {size(read[engine])}" for engine in ENGINE_NAMES)
            notes.append(f"Read from the drive for one request of each kind: {amounts}.")
        for (volume,), own in rates.group_by("volume", maintain_order=True):
            of_volume = f"The drive of {volume}" if rates["volume"].n_unique() > 1 else "The drive"
            notes.append(f"{of_volume} {_drive_rates(own)}.")
        return Section("The seven operations, cold, in ms", _operations(self.cold), notes, lead, figures=["cold"])

    def _adhoc_section(self) -> Section:
        summary = self.adhoc.summary.rows_by_key("query", named=True, unique=True)
        ways = (*OURS, *BASELINES)
        rows = [
            [
                name,
                *(figure(summary[name][f"{way}_ms"]) for way in ways),
                *(times(summary[name][f"{way}_ratio"]) for way in OURS),
            ]
            for name in _QUERIES
        ]
        table = Table(["query", *ways, *(f"{way} ratio" for way in OURS)], rows, remarks=list(_QUERIES.values()))
        lead = "Any Polars query can run on lake.scan, and any SQL in lake.sql. Both read through the same index."
        note = "The index helps most for a few symbols over many dates, and not at all for a query of every symbol."
        return Section("Ad hoc queries, warm, in ms", table, [note], lead)

    def _kernel_section(self) -> Section:
        ways = (FOLD, *BASELINES)
        row = ["worst_fall", *(figure(self._kernel_median(way)) for way in ways), times(self._kernel_ratio())]
        return Section(
            "Your own kernel, warm, in ms",
            Table(["kernel", *ways, "ratio"], [row]),
            [f"Compiling it took {figure(self.kernel.compile_seconds)} s."],
            f"The worst fall from a peak, for each of {counted(self.kernel.symbols, 'symbol')} over all dates, as a "
            "plain loop that lake.fold compiles. DuckDB and Polars must sort the ticks, and use a running maximum.",
            code=f"{inspect.getsource(worst_fall)}\n{inspect.getsource(worst_falls)}",
        )

    def _kernel_median(self, way: str) -> float | None:
        if any(problem.way == way for problem in self.kernel.problems):
            return None
        return median(sample.time_ms for sample in self.kernel.samples if sample.way == way)

    def _kernel_ratio(self) -> float | None:
        medians = [ms for way in (FOLD, *BASELINES) if (ms := self._kernel_median(way))]
        return None if self.kernel.problems else min(medians[1:]) / medians[0]

    def _summary(self) -> Section:
        lake, queries, seconds = self.cold.about["lake"], self.adhoc.summary, self.seconds
        plain_bytes = lake["bytes_per_tick"] * lake["storage_efficiency"]
        takes_all = pl.col("symbols") == "all"
        facts = {
            "Seven operations, warm": _spread(_ratios(self.warm)),
            "Seven operations, cold": _spread(_ratios(self.cold)) + ", but see its warning" * bool(self.cold.warnings),
            "Queries of a few symbols": _by_way(queries.filter(~takes_all)),
            "A query of every symbol": _by_way(queries.filter(takes_all)),
            "Your own kernel": times(self._kernel_ratio()) if self._kernel_ratio() else _NO_RATIO,
            "Storage": f"{lake['bytes_per_tick']:.1f} bytes a tick, against {plain_bytes:.0f} as plain arrays",
            "Answers": self._verdict(),
            "This run": (
                f"{seconds.in_all:.0f} s, with {seconds.generating:.0f} s to generate ticks and "
                f"{seconds.compiling:.0f} s to compile or load kernels. Later runs reuse both."
            ),
        }
        lead = "How many times as fast as the faster of DuckDB and Polars, as geometric means:"
        return Section("In short", lead=lead, facts=facts)

    def _verdict(self) -> str:
        if self.problems:
            return f"FAILED: {counted(len(self.problems), 'problem')}, listed above"
        ways = {(sample.query, sample.way) for sample in self.kernel.samples}
        checked = self.cold.checks.height + self.warm.checks.height + len(ways)
        checked += self.adhoc.samples.n_unique(["query", "way"])
        return f"{checked:,} checked against a second engine; all agree"


def _ratios(report: Report) -> dict[str, float | None]:
    """By each benchmark's ID. One with a failure has none."""
    return dict.fromkeys(report.benchmarks["id"]) | dict(report.ratios.select("id", "median_ratio").rows())


def _titles(report: Report) -> dict[str, str]:
    operations = report.benchmarks.select("id", "operation").rows()
    return {name: SPEC["groups"][operation]["title"] for name, operation in operations}


def _operations(report: Report, descriptions: Sequence[str] = ()) -> Table:
    sound = report.summary.filter(failed=0, wrong=0)
    medians = {(name, engine): figure(ms) for name, engine, ms in sound.select("id", "engine", "median_ms").rows()}
    ratios = _ratios(report)
    rows = [
        [
            title,
            *(medians.get((name, engine), "FAILED") for engine in ENGINE_NAMES),
            times(ratios[name]),
        ]
        for name, title in _titles(report).items()
    ]
    return Table(["operation", *ENGINE_NAMES, "ratio"], rows, remarks=descriptions)


def _drive_rates(rates: pl.DataFrame) -> str:
    if problem := rates["problem"][0]:
        return f"was not measured: {problem}"
    sequential = max(rates.filter(pattern="sequential")["mbps"])
    random = max(rates.filter(pattern="random")["reads_per_s"])
    return f"gave up to {figure(sequential)} MB a second in sequence, and {random:,.0f} small random reads a second"


def _all_known(ratios: Sequence[float | None]) -> list[float]:
    """Empty if one is missing, so that a failure cannot improve a figure."""
    known = [ratio for ratio in ratios if ratio is not None]
    return known if len(known) == len(ratios) else []


def _spread(ratios: dict[str, float | None]) -> str:
    if not (known := _all_known(list(ratios.values()))):
        return _NO_RATIO
    return f"{times(geometric_mean(known))}, from {times(min(known))} to {times(max(known))}"


def _by_way(queries: pl.DataFrame) -> str:
    means = {way: geometric_mean(_all_known(queries[f"{way}_ratio"].to_list())) for way in OURS}
    return ", ".join(f"{times(mean)} by {way}" for way, mean in means.items()) if all(means.values()) else _NO_RATIO
