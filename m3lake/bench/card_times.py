"""The sections of the report card that give times."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from m3lake.bench.results import TIME_COLUMNS, VTIME_COLUMNS, Results
from m3lake.bench.suites import SPEC
from m3lake.bench.wording import geometric_mean, times
from m3lake.core.documents import Section, Table
from m3lake.core.quantities import figure, size
from m3lake.engines.registry import ENGINE_NAMES

_GROUPS: dict[str, dict[str, str]] = SPEC["groups"]
# Whether a benchmark's requests are smaller than its description says. To draw from fewer dates does not make them so.
IS_SMALLER = pl.col("cut").str.contains("^draws from [^;]*$").not_().fill_null(False)


def spans_years(results: Results) -> bool:
    return bool((results.summary["wvf"] != 1).any())


def table_by_operation(
    benchmarks: pl.DataFrame, headers: Sequence[str], cells_of: Callable[[str], list[str]], total: list[str] | None
) -> Table:
    """A row for each benchmark, with its description, under its operation's title. `cells_of` takes an ID."""
    rows: list[list[str]] = []
    headings, remarks = {}, []
    for (operation,), own in benchmarks.group_by("operation", maintain_order=True):
        headings[len(rows)] = _GROUPS[operation]["title"]
        for name, description, is_smaller in own.select("id", "description", IS_SMALLER).rows():
            rows.append([name, *cells_of(name)])
            remarks.append(f"{description} (cut)" if is_smaller else description)
    return Table(["benchmark", *headers], rows, total, headings=headings, remarks=remarks)


def engines_side_by_side(results: Results) -> Section:
    engines = results.engines
    means = {(row["id"], row["engine"]): _mean_or_problem(row) for row in results.summary.iter_rows(named=True)}
    ratio_columns = {} if results.ratios.is_empty() else {"ratio": "ratio", "by medians": "median_ratio"}
    ratios = [dict(results.ratios.select("id", column).rows()) for column in ratio_columns.values()]

    def cells_of(name: str) -> list[str]:
        return [*(means.get((name, engine), "-") for engine in engines), *(times(own.get(name)) for own in ratios)]

    overall = ["geometric mean", *[""] * len(engines), *(times(geometric_mean(own.values())) for own in ratios)]
    table = table_by_operation(results.benchmarks, [*engines, *ratio_columns], cells_of, overall if ratios else None)
    notes = []
    if ratios:
        notes.append(
            "The ratio is the fastest other engine's time over numba's, on the same requests and the same files, so "
            "above 1 numba is faster. A benchmark with a failure or a wrong answer has none."
        )
    if results.benchmarks.filter(IS_SMALLER).height:
        notes.append("A workload marked (cut) was made smaller to fit this lake. Its own section says how.")
    title = "Engines side by side" if len(engines) > 1 else f"The {engines[0]} engine"
    return Section(f"{title}: mean TIME in ms", table, notes, _which_engines(engines), figures=["mean_times"])


def _mean_or_problem(row: dict[str, Any]) -> str:
    return _verdict(row) if row["failed"] or row["wrong"] else figure(row["mean_ms"])


def _which_engines(engines: Sequence[str]) -> str:
    missing = [engine for engine in ENGINE_NAMES if engine not in engines]
    if not missing:
        return "All three engines were timed. numba is the default, and duckdb and polars read the same Parquet files."
    return (
        f"Only {' and '.join(engines)} {'was' if len(engines) == 1 else 'were'} timed. To time "
        f"{' and '.join(missing)} on the same requests, run again with --engines {','.join(ENGINE_NAMES)}, or in "
        f"Python with engines={list(ENGINE_NAMES)}."
    )


def operations(results: Results, in_full: bool) -> Iterator[Section]:
    """For each operation, its TIME, and its VTIME if it covers other years than the base year."""
    statistics = [name for name in TIME_COLUMNS if in_full or name != "p99"]
    of_time = {name: TIME_COLUMNS[name] for name in statistics}
    of_time |= {"req/s": "requests_per_s", "MBPS": "mbps", "max MBPS": "max_mbps"}
    of_time |= {"read per run": "bytes_read"} if in_full else {}
    of_vtime = {"engine": "engine", "WVF": "wvf"} | {name: VTIME_COLUMNS[name] for name in statistics}
    for (operation,), benchmarks in results.benchmarks.group_by("operation", maintain_order=True):
        own = results.summary.join(benchmarks.select("id", "description"), on="id", maintain_order="left")
        group = _GROUPS[operation]
        figures = [f"response_times/{name}" for name in benchmarks["id"]]
        figures += ["snapshots", "snapshot_times"] if operation == "snapshot" else []
        title = group["title"]
        yield Section(f"{title}: TIME in ms", _times(own, of_time), cuts(benchmarks), group["about"], figures=figures)
        if (own["wvf"] != 1).any():
            rows = [[row["id"], *_cells(row, of_vtime)] for row in own.iter_rows(named=True)]
            yield Section(f"{title}: VTIME in ms", Table(["benchmark", *of_vtime], rows, text_columns=2))


def cuts(benchmarks: pl.DataFrame) -> list[str]:
    by_cut = benchmarks.drop_nulls("cut").group_by("cut", maintain_order=True)
    return [
        f"{', '.join(names)}, cut to fit this lake: {cut}."
        for cut, names in by_cut.agg(pl.col("workload").unique(maintain_order=True)).rows()
    ]


def _times(summary: pl.DataFrame, columns: Mapping[str, str]) -> Table:
    rows: list[list[str]] = []
    headings = {}
    for (name, description), own in summary.group_by("id", "description", maintain_order=True):
        headings[len(rows)] = f"{name}: {description}"
        rows += [[row["engine"], *_cells(row, columns), _verdict(row)] for row in own.iter_rows(named=True)]
    return Table(["", *columns, "answers"], rows, headings=headings)


def _cells(row: dict[str, Any], columns: Mapping[str, str]) -> list[str]:
    forms: dict[str, Callable[[Any], str]] = {"engine": str, "bytes_read": size}
    return [forms.get(column, figure)(row[column]) for column in columns.values()]


def _verdict(row: dict[str, Any]) -> str:
    if row["failed"]:
        return f"{row['failed']} FAILED"
    if row["wrong"]:
        return f"{row['wrong']} WRONG"
    return "agree" if row["checked"] else "unchecked"
