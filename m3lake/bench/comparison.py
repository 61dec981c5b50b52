"""Two reports side by side."""

import warnings
from pathlib import Path

import polars as pl

from m3lake.bench.card_storage import efficiency
from m3lake.bench.card_times import IS_SMALLER, table_by_operation
from m3lake.bench.report import Report, load
from m3lake.bench.wording import DISCLAIMER, conditions, drive_setup, geometric_mean, moment, times
from m3lake.core.documents import Document, Section, Table, as_html, as_text
from m3lake.core.errors import LakeError, explaining_os_errors, listing
from m3lake.core.quantities import figure
from m3lake.core.tracebacks import with_short_traceback
from m3lake.store.volumes import PathLike, absolute
from m3lake.views.pages import MISSING_EXTRA, as_page, can_draw


class Comparison:
    """Print it for a table.

    Attributes:
        before: The first report.
        after: The second.
        summary: `id`, `engine`, `before_ms`, `after_ms` (mean times), `ratio` and `median_ratio`. A ratio is
            before over after, so above 1 the second report is faster. It is null where either report lacks
            the benchmark, or has a failure in it.
    """

    def __init__(self, before: Report, after: Report) -> None:
        self.before, self.after = before, after
        old, new = (report.about["workloads_version"] for report in (before, after))
        if old != new:
            raise LakeError(
                f"The first report has version {old} of the workloads, and the second version {new}, so an ID does not "
                "mean the same requests in both. Run both with one version of m3lake."
            )
        joined = _side(before, "before").join(
            _side(after, "after"), on=["id", "engine"], how="full", coalesce=True, maintain_order="left_right"
        )
        sound = pl.col("before_sound") & pl.col("after_sound")
        if joined.drop_nulls(["before_sound", "after_sound"]).is_empty():
            first, second = (
                listing((f"{name} on {engine}" for name, engine in report.summary.select("id", "engine").rows()), 3)
                for report in (before, after)
            )
            raise LakeError(
                f"The reports share no benchmark on one engine: the first has {first}, and the second {second}. "
                "Run the same suite and engines for both."
            )
        self.summary = joined.select(
            "id",
            "engine",
            "before_ms",
            "after_ms",
            ratio=pl.when(sound).then(pl.col("before_ms") / pl.col("after_ms")),
            median_ratio=pl.when(sound).then(pl.col("before_median") / pl.col("after_median")),
        )

    def save(self, folder: PathLike) -> Path:
        """Write `comparison.html` and `comparison.csv`. Gives the folder.

        Args:
            folder: It is made if it is missing.
        """
        from m3lake.views.benchmark_charts import ratio_charts

        path = absolute(folder)
        if not can_draw():
            warnings.warn(MISSING_EXTRA, stacklevel=2)
        page = as_page(self._document(), ratio_charts(self.summary))
        with explaining_os_errors(f"save the comparison in {path}"):
            path.mkdir(parents=True, exist_ok=True)
            self.summary.write_csv(path / "comparison.csv")
            (path / "comparison.html").write_text(page, encoding="utf-8")
        return path

    def __str__(self) -> str:
        return as_text(self._document())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(self._document())

    def _document(self) -> Document:
        before, after = self.before, self.after
        facts = {
            label: f"{about['suite'].capitalize()} on {about['lake']['path']}, {moment(about['started'])}"
            for label, about in (("Before", before.about), ("After", after.about))
        }
        sections = [
            self._times_of(engine, own)
            for (engine,), own in self.summary.partition_by("engine", as_dict=True, maintain_order=True).items()
        ]
        storage = [
            [label, efficiency(report.storage_efficiency), f"{report.bytes_per_tick:.1f}"]
            for label, report in (("before", before), ("after", after))
        ]
        sections.append(Section("Storage", Table(["report", "STORAGE.EFF", "bytes per tick"], storage)))
        old, new = (conditions(report.about) | {"Drives": _drives_of(report)} for report in (before, after))
        changes = [f"{name} before: {old[name]}. After: {new[name]}." for name in old if old[name] != new[name]]
        sections.append(
            Section("What differs", notes=changes or ["The data, rules, machine, drives and software are the same."])
        )
        return Document("m3lake: two reports compared", facts, sections, DISCLAIMER)

    def _times_of(self, engine: str, own: pl.DataFrame) -> Section:
        cells = {
            name: [figure(before), figure(after), times(by_mean), times(by_median)]
            for name, _, before, after, by_mean, by_median in own.rows()
        }
        # The second report's words, where it has the benchmark.
        described = pl.concat([self.after.benchmarks, self.before.benchmarks]).unique("id", keep="first")
        benchmarks = own.select("id").join(described, on="id", maintain_order="left")
        overall = [times(geometric_mean(own[column].drop_nulls().to_list())) for column in ("ratio", "median_ratio")]
        notes = ["The ratio is before over after: above 1, the second report is faster."]
        if benchmarks.filter(IS_SMALLER).height:
            notes.append("A workload marked (cut) was made smaller to fit the lake. Its report says how.")
        if own["ratio"].null_count():
            notes.append("There is no ratio where a report lacks the benchmark or has a failure in it.")
        headers, total = ["before", "after", "ratio", "by medians"], ["geometric mean", "", "", *overall]
        table = table_by_operation(benchmarks, headers, cells.__getitem__, total)
        return Section(f"Mean TIME on the {engine} engine, in ms", table, notes)


@with_short_traceback
def compare(before: Report | PathLike, after: Report | PathLike) -> Comparison:
    """Compare two reports. They must have the same version of the workloads.

    Args:
        before: A report, or the folder that it was saved in.
        after: The same, for the one that is compared with it.
    """
    return Comparison(*(report if isinstance(report, Report) else load(report) for report in (before, after)))


def _drives_of(report: Report) -> str:
    """Without the volumes' paths, so that two lakes on the same drives are alike."""
    return " and ".join(dict.fromkeys(map(drive_setup, report.about["drives"]))) or "not on record"


def _side(report: Report, side: str) -> pl.DataFrame:
    return report.summary.select(
        "id",
        "engine",
        pl.col("mean_ms").alias(f"{side}_ms"),
        pl.col("median_ms").alias(f"{side}_median"),
        (pl.col("failed") + pl.col("wrong") == 0).alias(f"{side}_sound"),
    )
