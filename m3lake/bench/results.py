"""The raw records of a run of a suite, and the figures worked out from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

_KEY = ["id", "engine"]
_RUN: dict[str, Any] = {"id": pl.String, "engine": pl.String, "run": pl.Int64}
SCHEMAS: dict[str, dict[str, Any]] = {
    "benchmarks": {
        "id": pl.String,
        "workload": pl.String,
        "operation": pl.String,
        "clients": pl.Int64,
        "description": pl.String,
        "series": pl.String,
        "first_year": pl.Int64,
        "last_year": pl.Int64,
        "wvf": pl.Float64,
        "cut": pl.String,
    },
    "samples": _RUN | {"client": pl.Int64, "time_ms": pl.Float64, "rows": pl.Int64, "error": pl.String},
    "runs": _RUN | {"wall_ms": pl.Float64, "bytes_read": pl.Int64},
    "devices": _RUN | {"device": pl.String, "bytes_read": pl.Int64, "reads": pl.Int64},
    "checks": _RUN | {"client": pl.Int64, "against": pl.String, "problem": pl.String},
    "read_rates": {
        "volume": pl.String,
        "pattern": pl.String,
        "readers": pl.Int64,
        "mbps": pl.Float64,
        "reads_per_s": pl.Float64,
        "problem": pl.String,
    },
}
# The summary's columns for each statistic of TIME, and of VTIME.
TIME_COLUMNS = {name: f"{name}_ms" for name in ("mean", "median", "min", "max", "std", "p99")}
VTIME_COLUMNS = {name: "vtime_ms" if name == "mean" else f"vtime_{name}_ms" for name in TIME_COLUMNS}
_SUMMARY_COLUMNS = [
    *("id", "engine", "mean_ms", "median_ms", "min_ms", "max_ms", "std_ms", "p99_ms", "requests_per_s"),
    *("bytes_read", "mbps", "wvf", "vtime_ms", "clients", "requests", "failed", "checked", "wrong", "cut"),
    *("max_mbps", "vtime_median_ms", "vtime_min_ms", "vtime_max_ms", "vtime_std_ms", "vtime_p99_ms"),
]


@dataclass(frozen=True, eq=False)
class Results:
    about: dict[str, Any]
    benchmarks: pl.DataFrame
    samples: pl.DataFrame
    runs: pl.DataFrame
    devices: pl.DataFrame
    checks: pl.DataFrame
    read_rates: pl.DataFrame

    @classmethod
    def of_rows(cls, about: dict[str, Any], rows: Mapping[str, Sequence[Any]]) -> "Results":
        return cls(about, **{name: pl.DataFrame(rows[name], schema, orient="row") for name, schema in SCHEMAS.items()})

    @cached_property
    def summary(self) -> pl.DataFrame:
        answered = pl.col("error").is_null()
        times, read = pl.col("time_ms").filter(answered), pl.col("bytes_read")
        requests = self.samples.group_by(_KEY, maintain_order=True).agg(
            mean_ms=times.mean(),
            median_ms=times.median(),
            min_ms=times.min(),
            max_ms=times.max(),
            std_ms=times.std(ddof=0),
            p99_ms=times.quantile(0.99, "linear"),
            requests=pl.len(),
            failed=(~answered).sum(),
        )
        seconds = pl.col("wall_ms").sum() / 1000
        runs = self.runs.group_by(_KEY).agg(
            seconds=seconds,
            bytes_read=read.mean().round(),
            mbps=pl.when(read.count() > 0).then(read.sum() / 1e6 / seconds),
            max_mbps=(read / 1e3 / pl.col("wall_ms")).max(),
        )
        checks = self.checks.group_by(_KEY).agg(checked=pl.len(), wrong=pl.col("problem").count())
        joined = requests
        for other in (runs, checks):
            joined = joined.join(other, on=_KEY, how="left", maintain_order="left")
        joined = self.benchmarks.join(joined, on="id", maintain_order="left_right")
        served = pl.col("requests") - pl.col("failed")
        return joined.with_columns(
            pl.col("requests", "failed", "checked", "wrong").fill_null(0).cast(pl.Int64),
            read.cast(pl.Int64),
            requests_per_s=pl.when(served > 0).then(served / pl.col("seconds")),
            **{VTIME_COLUMNS[name]: pl.col(column) / pl.col("wvf") for name, column in TIME_COLUMNS.items()},
        ).select(_SUMMARY_COLUMNS)

    @cached_property
    def engines(self) -> list[str]:
        return self.summary["engine"].unique(maintain_order=True).to_list()

    @cached_property
    def ratios(self) -> pl.DataFrame:
        # A failure or a wrong answer on any engine leaves no ratio, because that engine may be the fastest.
        sound = self.summary.filter((pl.col("failed") + pl.col("wrong")).sum().over("id") == 0)
        others = sound.filter(pl.col("engine") != "numba").group_by("id")
        baselines = others.agg(
            baseline=pl.col("engine").sort_by("mean_ms").first(),
            baseline_ms=pl.col("mean_ms").min(),
            baseline_median_ms=pl.col("median_ms").min(),
        )
        return (
            sound.filter(engine="numba")
            .join(baselines, on="id", maintain_order="left")
            .select(
                "id",
                pl.col("mean_ms").alias("numba_ms"),
                "baseline",
                "baseline_ms",
                ratio=pl.col("baseline_ms") / pl.col("mean_ms"),
                median_ratio=pl.col("baseline_median_ms") / pl.col("median_ms"),
            )
        )

    @cached_property
    def failures(self) -> pl.DataFrame:
        request = [*_KEY, "run", "client"]
        wrong = pl.format("Checked against {}: {}", "against", "problem")
        return pl.concat(
            [
                self.samples.drop_nulls("error").select(*request, problem="error"),
                self.checks.drop_nulls("problem").select(*request, problem=wrong),
            ]
        )

    @cached_property
    def warnings(self) -> list[str]:
        about, found = self.about, []
        if about["cache"] != "cold" and about["lake"]["bytes"] < about["hardware"]["memory_bytes"]:
            found.append(
                "Nothing was cleared and the lake fits in memory, so these times say little about its storage."
            )
        if about["suite"] == "antuco" and about["cache"] != "cold":
            found.append("Antuco's rules clear the caches before each run, and this run did not.")
        if not self.runs["bytes_read"].count():
            found.append("The operating system gave no count of the bytes read, so there is no MBPS.")
        elif about["cache"] == "cold":
            must_read = self.benchmarks.filter(pl.col("operation") != "write", pl.col("workload") != "YRHIBID-2")
            unread = self.summary.join(must_read, on="id", how="semi").filter(bytes_read=0, failed=0)
            if names := ", ".join(unread["id"].unique(maintain_order=True)):
                found.append(
                    f"Nothing was read from storage in the cold runs of {names}. "
                    "The lake is on a file system in memory or without counters, or another process has it mapped."
                )
        elif about["cache"] == "keep" and self.ratios.height and self.runs["bytes_read"].sum():
            found.append(
                "An engine may have found in the cache what another had just read from storage. "
                "For fair ratios, run cold or warm."
            )
        if about["checks"] == 0:
            found.append("No answer was checked against a second engine.")
        return found
