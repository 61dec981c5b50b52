"""Lays a run's results out as a report card: the engines side by side, then each operation, then the storage."""

import polars as pl

from m3lake.bench.card_storage import device_reads, drives, storage
from m3lake.bench.card_times import engines_side_by_side, operations, spans_years
from m3lake.bench.results import Results
from m3lake.bench.wording import DISCLAIMER, conditions, moment
from m3lake.core.documents import Document, Section
from m3lake.core.quantities import counted, figure

_MOST_PROBLEMS_SHOWN = 20
_METRICS = {
    "10T.": "The start of an ID is its number of clients. They start together, and each has a request of its own.",
    "TIME": (
        "From that start until a client holds its whole answer, waiting included. Its statistics are over all "
        "requests of all runs; std is the standard deviation, and p99 the 99th percentile. Lower is better."
    ),
    "req/s": "Requests answered a second, by all clients together.",
    "MBPS": (
        "MB a second that came from the drives, as the mean of all runs and as the highest run's. It is 0 when all "
        "came from memory. It shows the load on the drives, not speed: a faster engine may read less."
    ),
    "answers": "Whether the answers that were checked agree with a second engine's.",
}
_METRICS_OF_YEARS = {
    "WVF": "The ticks in a request's years, over those in the base year.",
    "VTIME": "TIME ÷ WVF. It stays level where time grows in step with the ticks.",
}


def report_card(results: Results, *, in_full: bool = False) -> Document:
    """`in_full` adds what a terminal has no room for."""
    about = results.about
    facts = {"Engines": ", ".join(results.engines), "Lake": about["lake"]["path"], **conditions(about)}
    facts["Run"] = (
        f"{moment(about['started'])}, {figure(about['seconds'])} s in all; "
        f"compilation, timed apart, took {figure(about['compile_seconds'])} s"
    )
    sections = [
        engines_side_by_side(results),
        _failures(results),
        Section("Warnings", notes=results.warnings) if results.warnings else None,
        Section("Metrics", facts=_METRICS | (_METRICS_OF_YEARS if spans_years(results) else {})),
        *operations(results, in_full),
        Section("Scaling", figures=["time_by_clients", "throughput_by_clients", "time_by_years"]) if in_full else None,
        storage(about["lake"]),
        drives(results),
        device_reads(results, in_full),
        _checks(results),
    ]
    title = f"m3lake report card: {about['suite'].capitalize()}"
    return Document(title, facts, [section for section in sections if section], DISCLAIMER)


def _failures(results: Results) -> Section | None:
    problems = results.failures.group_by("id", "engine", maintain_order=True).agg(pl.len(), pl.col("problem").first())
    notes = [
        f"{name} on {engine}, {counted(count, 'request')}: {problem}"
        for name, engine, count, problem in problems.head(_MOST_PROBLEMS_SHOWN).rows()
    ]
    if problems.height > _MOST_PROBLEMS_SHOWN:
        notes.append(f"{problems.height - _MOST_PROBLEMS_SHOWN} more benchmarks failed. The raw samples list them.")
    return Section("FAILURES", notes=notes) if notes else None


def _checks(results: Results) -> Section:
    sample = results.about["checks"]
    chosen = "every request" if sample is None else f"a seeded sample of up to {sample} per benchmark and engine"
    wrong, failed = (int(results.summary[column].sum()) for column in ("wrong", "failed"))
    note = (
        f"{results.checks.height:,} of {counted(results.samples.height, 'request')} were checked against a second "
        f"engine, outside the timing ({chosen}). Wrong answers: {wrong:,}. Failed requests: {failed:,}."
    )
    return Section("Checks", notes=[note])
