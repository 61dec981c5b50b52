"""`m3lake bench --suite live`: the page's times and the ingest comparison, in one report."""

import datetime as dt
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from m3lake.bench import machine
from m3lake.bench.browser import chromium_path
from m3lake.bench.ingest import measure_ingest
from m3lake.bench.live_views import ViewTimes, measure_views
from m3lake.bench.scratch import scratch_lake
from m3lake.bench.survey import check_is_lake
from m3lake.bench.wording import machine_and_software, moment
from m3lake.core.documents import Document, Section, Table, as_text
from m3lake.core.errors import LakeError, check_choice, explaining_os_errors
from m3lake.core.extras import require_extra
from m3lake.core.quantities import figure
from m3lake.core.specs import load_spec
from m3lake.lake import Lake, internals_of
from m3lake.store.volumes import PathLike, absolute
from m3lake.views.pages import as_page

PARTS = ("views", "ingest")
_DISCLAIMER = (
    "The published times are from STAC's 2019 test of 3Forge AMI, on other machines and by another method. These "
    "results are independent, unaudited and not comparable with official ones. STAC is a trademark of its owner."
)


@dataclass(frozen=True)
class LiveReport:
    about: dict[str, Any]
    views: ViewTimes
    ingest: pl.DataFrame | None

    @property
    def samples(self) -> pl.DataFrame:
        rows = [(measure, ms) for measure, times in self.views.samples.items() for ms in times]
        return pl.DataFrame(rows, {"measure": pl.String, "ms": pl.Float64}, orient="row")

    @property
    def summary(self) -> pl.DataFrame:
        measures = pl.DataFrame(
            [{"measure": name, **each} for name, each in load_spec("live_suite")["measures"].items()]
        )
        ms = pl.col("ms")
        figures = self.samples.group_by("measure").agg(
            mean_ms=ms.mean(), p99_ms=ms.quantile(0.99, "higher"), max_ms=ms.max(), samples=pl.len()
        )
        return measures.join(figures, on="measure", maintain_order="left")

    def save(self, folder: PathLike) -> Path:
        path = absolute(folder)
        record = self.about | self.views.facts | {"problems": self.views.problems}
        record["ingest"] = None if self.ingest is None else self.ingest.to_dicts()
        with explaining_os_errors(f"save the report in {path}"):
            path.mkdir(parents=True, exist_ok=True)
            (path / "live.json").write_text(json.dumps(record), encoding="utf-8")
            (path / "live.txt").write_text(f"{self}\n", encoding="utf-8")
            (path / "live.html").write_text(as_page(self._card(), None), encoding="utf-8")
            self.samples.write_parquet(path / "live_samples.parquet")
            self.summary.write_csv(path / "live_summary.csv")
        return path

    def __str__(self) -> str:
        return as_text(self._card())

    def _card(self) -> Document:
        about = self.about
        facts = {
            "Lake": f"a scratch lake in {about['lake']}, since removed",
            "Feed": f"{about['rate']:,} orders and executions a second, each batch synced, seed {about['seed']}",
            **machine_and_software(about),
            "Run": moment(about["started"]),
        }
        sections = [self._views_section()] if self.views.samples else []
        sections += [] if self.ingest is None else [_ingest_section(self.ingest, about["rate"])]
        sections += [Section("FAILURES", notes=self.views.problems)] if self.views.problems else []
        return Document("m3lake report card: Live", facts, sections, _DISCLAIMER)

    def _views_section(self) -> Section:
        rows = [
            [
                row["title"],
                *(figure(row[name]) for name in ("mean_ms", "p99_ms")),
                *("-" if row[name] is None else f"{row[name]:,}" for name in ("samples", "published_ms", "target_ms")),
                "" if row["target_ms"] is None else "met" if row["mean_ms"] <= row["target_ms"] else "MISSED",
            ]
            for row in self.summary.iter_rows(named=True)
        ]
        facts = self.views.facts
        note = (
            "Times end when the browser presents the frame; a reply's age, when the page has taken it in. Targets are "
            f"for the mean. The feed sent {facts['messages']:,} messages, {facts['feed_per_s']:,.0f} a second, and the "
            f"live table refreshed {facts['refreshes_per_s']:.1f} times a second."
        )
        table = Table(["measure", "mean", "p99", "samples", "published", "target", ""], rows)
        return Section(f"The page in headless Chromium {facts['chromium']}, in ms", table, [note])


def run_live_suite(lake: Lake, *, only: Sequence[str] | None, runs: int, seed: int) -> LiveReport:
    check_is_lake(lake)
    parts, spec = only or PARTS, load_spec("live_suite")
    for part in parts:
        check_choice("only", part, PARTS)
    if runs < 1 or seed < 0:
        raise LakeError(f"runs={runs} and seed={seed} cannot be used. Give 1 or more runs, and a seed of 0 or more.")
    if "views" in parts:
        require_extra("views", "aiohttp", "The page")
        chromium_path()
    about = {"lake": str(lake.path), "rate": spec["rate"], "runs": runs, "seed": seed}
    about |= {"hardware": machine.hardware(internals_of(lake).catalog), "versions": machine.versions()}
    about["started"] = dt.datetime.now(dt.UTC).isoformat()
    with scratch_lake(internals_of(lake).catalog, "UTC") as scratch:
        views = measure_views(Lake(scratch), spec, runs, seed) if "views" in parts else ViewTimes()
        ingest = measure_ingest(absolute(scratch.root), rate=spec["rate"]) if "ingest" in parts else None
    return LiveReport(about, views, ingest)


def _ingest_section(ingest: pl.DataFrame, rate: int) -> Section:
    rows = [
        [row["system"], *(figure(row[name]) for name in ("sustained_per_s", "age_mean_ms", "age_p99_ms"))]
        for row in ingest.iter_rows(named=True)
    ]
    notes = [f"Ages are of the newest row in a query, in ms, at {rate:,} messages a second."]
    notes += [f"{system}: {note}" for system, note in ingest.select("system", "note").rows() if note]
    return Section("Ingest, side by side", Table(["system", "sustained a second", "mean age", "p99 age"], rows), notes)
