"""The report of a run of a suite, and its files."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from m3lake.bench.card import report_card
from m3lake.bench.descriptions import description
from m3lake.bench.results import SCHEMAS, Results
from m3lake.bench.suites import benchmark_named
from m3lake.core.documents import as_html, as_text
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.forks import check_fork
from m3lake.core.tracebacks import with_short_traceback
from m3lake.store.volumes import PathLike, absolute
from m3lake.views.pages import MISSING_EXTRA, as_page, can_draw

if TYPE_CHECKING:
    from m3lake.views.chart_style import Chart

_FORMAT = 2
_RECORD = "report.json"


class Report:
    """Print it for the report card. In Jupyter it shows as tables."""

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def summary(self) -> pl.DataFrame:
        """One row per benchmark and engine. Times leave out failed requests; `bytes_read` is a run's mean.

        `mbps` is over all runs, and `max_mbps` is the highest run's. `vtime_ms` is VTIME's mean, and
        `vtime_median_ms` and the like are its other statistics.
        """
        return self._results.summary

    @property
    def benchmarks(self) -> pl.DataFrame:
        """One row per benchmark: its `id`, `operation`, `clients` and `description`, and how it was `cut`."""
        return self._results.benchmarks

    @property
    def samples(self) -> pl.DataFrame:
        """One row per request: `id`, `engine`, `run`, `client`, `time_ms`, `rows`, `error`."""
        return self._results.samples

    @property
    def ratios(self) -> pl.DataFrame:
        """Per benchmark, the time of the fastest other engine over the Numba engine's, by mean and by median."""
        return self._results.ratios

    @property
    def devices(self) -> pl.DataFrame:
        """Per run and block device, the `bytes_read` and `reads` of all processes."""
        return self._results.devices

    @property
    def read_rates(self) -> pl.DataFrame:
        """The pre-test: per `volume`, `pattern` and count of `readers`, the `mbps` and `reads_per_s`.

        A volume that could not be measured has one row, whose `problem` says why.
        """
        return self._results.read_rates

    @property
    def checks(self) -> pl.DataFrame:
        """One row per checked answer, with the engine it was checked `against` and any `problem`."""
        return self._results.checks

    @property
    def failures(self) -> pl.DataFrame:
        """One row per request that raised or failed its check."""
        return self._results.failures

    @property
    def warnings(self) -> list[str]:
        """Reasons to read the figures with care."""
        return self._results.warnings

    @property
    def about(self) -> dict[str, Any]:
        """The options, `workloads_version`, `compile_seconds`, and the `lake`, `hardware`, `drives` and `versions`."""
        return self._results.about

    @property
    def storage_efficiency(self) -> float:
        """STORAGE.EFF: the ticks' reference bytes over their bytes on disk. Higher is better."""
        return float(self.about["lake"]["storage_efficiency"])

    @property
    def bytes_per_tick(self) -> float:
        """Bytes on disk per quote or trade, index and manifests included."""
        return float(self.about["lake"]["bytes_per_tick"])

    def charts(self) -> "dict[str, Chart]":
        """The Altair charts that this run has data for, by name."""
        # Altair takes a second to import, which a run that draws nothing should not pay.
        from m3lake.views.benchmark_charts import benchmark_charts

        return benchmark_charts(self.summary, self.samples, self.benchmarks, self.read_rates)

    def save(self, folder: PathLike) -> Path:
        """Write `report.json`, `report.txt`, `report.html`, `samples.parquet` and `summary.csv`. Gives the folder.

        Args:
            folder: It is made if it is missing.
        """
        path = absolute(folder)
        record = {"format": _FORMAT, "about": self.about}
        record |= {name: getattr(self._results, name).to_dicts() for name in SCHEMAS}
        with explaining_os_errors(f"save the report in {path}"):
            path.mkdir(parents=True, exist_ok=True)
            (path / _RECORD).write_text(json.dumps(record), encoding="utf-8")
            (path / "report.txt").write_text(f"{self}\n", encoding="utf-8")
            self.samples.write_parquet(path / "samples.parquet")
            self.summary.write_csv(path / "summary.csv")
            if not can_draw():
                warnings.warn(MISSING_EXTRA, stacklevel=2)
            page = as_page(report_card(self._results, in_full=True), self.charts() if can_draw() else {})
            (path / "report.html").write_text(page, encoding="utf-8")
        return path

    def __str__(self) -> str:
        return as_text(report_card(self._results))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(report_card(self._results))


@with_short_traceback
def load(folder: PathLike) -> Report:
    """Read a report back.

    Args:
        folder: The one that `Report.save` wrote, or its `report.json`.
    """
    check_fork()
    path = absolute(folder)
    path = path if path.is_file() else path / _RECORD
    if not path.is_file():
        raise LakeError(f"There is no report at {path}. Give a folder that Report.save or --save wrote.")
    with explaining_os_errors(f"read {path}"):
        content = path.read_bytes()
    try:
        record = json.loads(content)
        if record["format"] > _FORMAT:
            raise LakeError(f"{path} is in report format {record['format']}, not {_FORMAT}. Upgrade m3lake.")
        if record["format"] == 1:
            _complete_format_1(record)
        rows = {name: [[row[key] for key in schema] for row in record[name]] for name, schema in SCHEMAS.items()}
        results = Results.of_rows(record["about"], rows)
        # Reads every field, so that a damaged one is refused here and not when the report is shown.
        report_card(results, in_full=True)
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        raise LakeError(f"{path} is not a benchmark report, or is damaged. Save the report again.") from error
    return Report(results)


def _complete_format_1(record: dict[str, Any]) -> None:
    """It has the first version of the workloads, and no facts of the drives."""
    record["read_rates"] = []
    record["about"] |= {"workloads_version": 1, "pretest": False, "drives": []}
    record["about"]["hardware"]["numa_nodes"] = None
    for row in record["benchmarks"]:
        benchmark = benchmark_named(row["id"])
        row["first_year"] = row["last_year"] - len(benchmark.workload.years) + 1
        row["description"] = description(benchmark, row["first_year"], row["last_year"])
        row["series"] = benchmark.workload.series
