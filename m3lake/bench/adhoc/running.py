"""Times each ad hoc query in the four ways, and checks the answers against each other."""

import datetime as dt
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from m3lake.bench import machine
from m3lake.bench.adhoc.query import Query
from m3lake.bench.adhoc.report import AdhocReport, Problem, Sample
from m3lake.bench.adhoc.selection import Selection, draw_selection, files_on
from m3lake.bench.adhoc.sequences import SEQUENCES
from m3lake.bench.adhoc.summaries import SUMMARIES
from m3lake.bench.adhoc.ways import JUDGES, WAYS, Call, disagreement, timed, warmed_up
from m3lake.bench.clients import FAILURES, described
from m3lake.bench.survey import check_is_lake, survey_of
from m3lake.core.arguments import whole_number
from m3lake.core.errors import LakeError
from m3lake.core.progress import progress_bar
from m3lake.lake import Lake
from m3lake.lake import open as open_lake

QUERIES = [*SEQUENCES, *SUMMARIES]
# A way is not run again once its runs of a query have taken this long. Long runs vary little.
ENOUGH_MILLISECONDS = 1_500


def run_adhoc_suite(lake: Lake, *, only: Sequence[str] | None, runs: int, seed: int) -> AdhocReport:
    """`only` holds names of queries, or patterns such as `*_bars`."""
    check_is_lake(lake)
    chosen = _chosen(only)
    runs, seed = whole_number("runs", runs, 1), whole_number("seed", seed, 0)
    # All four ways must see the same rows, whatever is written meanwhile.
    lake = open_lake(lake.path, version=lake.version)
    started, about = time.perf_counter(), _about(lake) | {"runs": runs, "seed": seed}
    selection = draw_selection(lake, seed)
    queries = [query for query in chosen if can_answer(lake, selection, query)]
    samples: list[Sample] = []
    problems: list[Problem] = []
    with progress_bar("Ad hoc queries", len(queries), "queries") as bar:
        for query in queries:
            ways = {way: warmed_up(lake, selection, query, way) for way in WAYS}
            own_samples, own_problems = measured_ways(query.name, ways, JUDGES, runs)
            samples += own_samples
            problems += own_problems
            bar.update()
    about["selection"] = asdict(selection) | {"date": str(selection.date), "start": selection.start.isoformat()}
    about["left_out"] = {query.name: query.extra_column for query in chosen if query not in queries}
    about["seconds"] = time.perf_counter() - started
    return AdhocReport(about, queries, samples, problems)


def can_answer(lake: Lake, selection: Selection, query: Query) -> bool:
    """Whether the lake has the extra column that the query needs, if it needs one."""
    return query.extra_column is None or all(
        query.extra_column in pl.scan_parquet(path, glob=False).collect_schema()
        for path in files_on(lake, "quotes", selection.dates_of(query))
    )


def _chosen(only: Sequence[str] | None) -> list[Query]:
    for pattern in only or ():
        if not any(fnmatchcase(query.name, pattern) for query in QUERIES):
            raise LakeError(
                f"only={pattern!r} matches no ad hoc query. They are {', '.join(query.name for query in QUERIES)}."
            )
    return [query for query in QUERIES if any(fnmatchcase(query.name, pattern) for pattern in only or ["*"])]


def measured_ways(
    name: str, ways: Mapping[str, AbstractContextManager[Call]], judges: Mapping[str, str], runs: int
) -> tuple[list[Sample], list[Problem]]:
    """Times each way to answer one query, and holds its answer to that of the way that `judges` names for it."""
    samples, problems = [], []
    calls, answers = {}, {}
    spent = dict.fromkeys(ways, 0.0)
    with ExitStack() as opened:
        # The ways take turns, so that a busy spell slows all alike.
        for run in range(runs):
            for way in [way for way in spent if spent[way] < ENOUGH_MILLISECONDS]:
                try:
                    if way not in calls:
                        calls[way] = opened.enter_context(ways[way])
                    milliseconds, answers[way] = timed(calls[way])
                except FAILURES as failure:
                    problems.append(Problem(name, way, described(failure)))
                    del spent[way]
                else:
                    samples.append(Sample(name, way, run, milliseconds, answers[way].height))
                    spent[way] += milliseconds
    for way, answer in answers.items():
        judge = judges[way]
        if judge not in answers:
            problems.append(Problem(name, way, f"unchecked, because {judge} failed"))
        elif found := disagreement(answer, answers[judge]):
            problems.append(Problem(name, way, f"against {judge}: {found}"))
    return samples, problems


def _about(lake: Lake) -> dict[str, Any]:
    survey = survey_of(lake)
    tables = lake.info().tables.select("table", "rows", "files", "bytes").rows_by_key("table", named=True, unique=True)
    facts = {"path": str(lake.path), "version": lake.version, "profile": survey.profile, "dataset": survey.dataset}
    return {
        "suite": "adhoc",
        "lake": facts | {"symbols": len(lake.symbols()), "dates": len(lake.dates("quotes")), "tables": tables},
        "hardware": machine.local_hardware(),
        "versions": machine.versions(),
        "started": dt.datetime.now(dt.UTC).isoformat(),
    }
