"""As-of joins, a window join and bars, beside the best queries found for DuckDB, Polars, ClickHouse and QuestDB."""

import itertools
from functools import cache, partial

import pytest

from tests.benchmarks.join_work import CONTENDERS, WORK, Day, LakeJoins, contender_named, drawn_arguments
from tests.benchmarks.peers.opening import skip_without
from tests.benchmarks.workloads import assert_same_answer, label, warm_up_java

_ROUNDS = {"asof_quotes": 25, "asof_nbbo": 5, "window_join": 10, "bars": 25}
# These take tens of seconds on `dense`, so they run once and without a warm-up.
_SLOW = {("duckdb", "asof_nbbo"), ("clickhouse", "asof_nbbo")}


@pytest.fixture(scope="module")
def arguments_for(pytestconfig, lake):
    if not pytestconfig.getoption("--lake"):
        lake.write_nbbo(Day.last_of(lake).date)
    return cache(lambda work: drawn_arguments(lake, work, pytestconfig.getoption("--requests")))


@pytest.fixture(scope="module", params=CONTENDERS)
def contender(request, lake, store_parent, arguments_for):
    skip_without(CONTENDERS[request.param][0])
    opened = contender_named(request.param, lake, store_parent)
    yield request.param, opened
    opened.close()


@pytest.mark.parametrize("work", WORK)
def test_join(benchmark, lake, arguments_for, contender, work):
    name, opened = contender
    label(benchmark, work, name)
    if work == "asof_nbbo" and (date := Day.last_of(lake).date) not in lake.dates("nbbo"):
        pytest.skip(f"The lake has no stored NBBO for its last date. Call write_nbbo('{date}').")
    requests, ask, slow = arguments_for(work), getattr(opened, work), (name, work) in _SLOW
    opened.prepare(work)
    warm_up_java(benchmark, name, partial(ask, *requests[0]))
    answers = [None if slow else ask(*arguments) for arguments in requests]
    turns = itertools.cycle(range(len(requests)))

    def answer(turn):
        answers[turn] = ask(*requests[turn])

    rounds = 1 if slow else _ROUNDS[work]
    benchmark.pedantic(answer, setup=lambda: ((next(turns),), {}), rounds=rounds)
    # The others' cases compare all of Numba's answers. Polars keeps its own case honest when it runs alone.
    judge = contender_named("polars", lake, None) if name == "numba" else LakeJoins(lake, None)
    for arguments, given in zip(requests[:1] if name == "numba" else requests, answers, strict=False):
        theirs = getattr(judge, work)(*arguments)
        assert_same_answer(*((theirs, given) if name == "numba" else (given, theirs)))
