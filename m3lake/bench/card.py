"""Lays a run's results out as a report card."""

from typing import Any

import polars as pl

from m3lake.bench.results import Results
from m3lake.bench.wording import DISCLAIMER, conditions, geometric_mean, moment, times
from m3lake.core.documents import Document, Section, Table
from m3lake.core.quantities import counted, figure, size

_TIMES = {"mean": "mean_ms", "median": "median_ms", "min": "min_ms", "max": "max_ms", "std": "std_ms"}
_MOST_PROBLEMS_SHOWN = 20


def report_card(results: Results, *, in_full: bool = False) -> Document:
    """`in_full` adds what a terminal has no room for."""
    about = results.about
    facts = {"Lake": about["lake"]["path"], **conditions(about)}
    facts["Run"] = (
        f"{moment(about['started'])}, {figure(about['seconds'])} s in all; "
        f"compilation, timed apart, took {figure(about['compile_seconds'])} s"
    )
    engines = results.summary["engine"].unique(maintain_order=True)
    sections = [
        *(_times_of(results, engine, in_full) for engine in engines),
        _ratios(results),
        _storage(about["lake"]),
        _devices(results, in_full),
        _cuts(results),
        _checks(results),
        Section("Warnings", notes=results.warnings) if results.warnings else None,
    ]
    title = f"m3lake report card: {about['suite'].capitalize()}"
    return Document(title, facts, [section for section in sections if section], DISCLAIMER)


def _times_of(results: Results, engine: str, in_full: bool) -> Section:
    columns = _TIMES | ({"p99": "p99_ms"} if in_full else {}) | {"req/s": "requests_per_s", "MBPS": "mbps"}
    spans_years = (results.summary["wvf"] != 1).any()
    if in_full or not spans_years:
        columns |= {"read per run": "bytes_read"}
    if spans_years:
        columns |= {"WVF": "wvf", "VTIME": "vtime_ms"}
    rows = [
        [
            row["id"],
            *((size if name == "bytes_read" else figure)(row[name]) for name in columns.values()),
            _verdict(row),
        ]
        for row in results.summary.filter(engine=engine).iter_rows(named=True)
    ]
    return Section(f"TIME on the {engine} engine, in ms", Table(["benchmark", *columns, "answers"], rows))


def _verdict(row: dict[str, Any]) -> str:
    if row["failed"]:
        return f"{row['failed']} FAILED"
    if row["wrong"]:
        return f"{row['wrong']} WRONG"
    return "agree" if row["checked"] else "unchecked"


def _ratios(results: Results) -> Section | None:
    if results.ratios.is_empty():
        return None
    engines = results.summary["engine"].unique(maintain_order=True).to_list()
    means = {(row[0], row[1]): row[2] for row in results.summary.select("id", "engine", "mean_ms").rows()}
    rows = [
        [name, *(figure(means.get((name, engine))) for engine in engines), times(by_mean), times(by_median)]
        for name, by_mean, by_median in results.ratios.select("id", "ratio", "median_ratio").rows()
    ]
    overall = [times(geometric_mean(results.ratios[column].to_list())) for column in ("ratio", "median_ratio")]
    table = Table(
        ["benchmark", *engines, "ratio", "by medians"], rows, total=["geometric mean", *[""] * len(engines), *overall]
    )
    note = "The ratio is the fastest other engine's time over numba's, on the same requests and the same files."
    return Section("Engines side by side: mean TIME in ms", table, [note])


def _storage(lake: dict[str, Any]) -> Section:
    held = {name: table for name, table in lake["tables"].items() if table["rows"]}

    def line(name: str, rows: int, stored: int, reference: int) -> list[str]:
        per_tick = [f"{stored / rows:.1f}", f"{reference / rows:.1f}"]
        return [name, f"{rows:,}", size(stored), *per_tick, f"{reference / stored:.2f}"]

    references = {name: table["rows"] * table["reference_bytes_per_row"] for name, table in held.items()}
    rows = [line(name, table["rows"], table["bytes"], references[name]) for name, table in held.items()]
    ticks = sum(table["rows"] for table in held.values())
    total = line("with manifests", ticks, lake["bytes"], sum(references.values()))
    prices = f"{lake['dataset']['prices']} prices" if lake["dataset"] else "imported ticks"
    return Section(
        f"STORAGE.EFF {lake['storage_efficiency']:.2f}: {lake['bytes_per_tick']:.1f} bytes per tick, {prices}",
        Table(["table", "ticks", "on disk", "bytes per tick", "reference", "STORAGE.EFF"], rows, total=total),
    )


def _devices(results: Results, in_full: bool) -> Section | None:
    if results.devices.is_empty():
        return None
    keys = ["id", "engine", "device"] if in_full else ["device"]
    totals = results.devices.group_by(keys, maintain_order=True).agg(pl.col("bytes_read", "reads").sum())
    rows = [
        [*names, size(read), f"{reads:,}", size(read / reads if reads else None)]
        for *names, read, reads in totals.rows()
        if reads or not in_full
    ]
    headers = [*(["benchmark", *keys[1:]] if in_full else keys), "bytes", "reads", "per read"]
    title = "Reads per device during the timed runs, by all processes"
    return Section(title, Table(headers, rows, text_columns=len(keys))) if rows else None


def _cuts(results: Results) -> Section | None:
    cuts = results.benchmarks.drop_nulls("cut").group_by("cut", maintain_order=True)
    notes = [
        f"{', '.join(names)}: {cut}." for cut, names in cuts.agg(pl.col("workload").unique(maintain_order=True)).rows()
    ]
    return Section("Workloads cut to fit this lake", notes=notes) if notes else None


def _checks(results: Results) -> Section:
    sample = results.about["checks"]
    chosen = "every request" if sample is None else f"a seeded sample of up to {sample} per benchmark and engine"
    wrong, failed = (int(results.summary[column].sum()) for column in ("wrong", "failed"))
    notes = [
        f"{results.checks.height:,} of {counted(results.samples.height, 'request')} were checked against a second "
        f"engine, outside the timing ({chosen}). Wrong answers: {wrong:,}. Failed requests: {failed:,}."
    ]
    problems = results.failures.group_by("id", "engine", maintain_order=True).agg(pl.len(), pl.col("problem").first())
    notes += [
        f"{name} on {engine}, {counted(count, 'request')}: {problem}"
        for name, engine, count, problem in problems.head(_MOST_PROBLEMS_SHOWN).rows()
    ]
    if problems.height > _MOST_PROBLEMS_SHOWN:
        notes.append(f"{problems.height - _MOST_PROBLEMS_SHOWN} more benchmarks failed. The raw samples list them.")
    return Section("FAILURES" if problems.height else "Checks", notes=notes)
