"""The six read operations on each engine and peer.

Cases run contender by contender, so that only one store needs to fit in the page cache.
"""

import itertools
import time
from functools import cache, partial

import pytest

from tests.benchmarks.workloads import ENGINES, READ_OPERATIONS, assert_same_answer, label, warm_up_java

# Each peer's package, its class in `peers`, and its operations.
PEERS = {
    "clickhouse": ("chdb", "clickhouse.ClickHouse", READ_OPERATIONS),
    "questdb": ("questdb", "questdb.QuestDB", READ_OPERATIONS),
    "arcticdb": ("arcticdb", "arctic.Arctic", ("high_bid", "vwab", "snapshot")),
    "duckdb_tables": ("duckdb", "duckdb_tables.DuckDBTables", READ_OPERATIONS),
    "flat_arrays": ("numba", "flat_arrays.FlatArrays", ("high_bid", "vwab")),
}
# Quick cases go through their requests several times, for a steadier median.
_SECONDS_TO_FILL = 1.5
_MOST_PASSES = 9


@pytest.fixture(scope="module")
def numba_answers(lake, requests_for):
    return cache(lambda operation: [request.answer(lake, "numba") for request in requests_for(operation)])


@pytest.mark.parametrize(("engine", "operation"), list(itertools.product(ENGINES, READ_OPERATIONS)))
def test_engine(benchmark, lake, requests_for, numba_answers, engine, operation):
    label(benchmark, operation, engine)
    requests = requests_for(operation)
    answers = timed_answers(benchmark, partial(getattr(lake, operation), engine=engine), requests)
    # The other engines' cases compare all of Numba's answers. This keeps its own case honest when run alone.
    expected = [requests[0].answer(lake, "polars")] if engine == "numba" else numba_answers(operation)
    for answer, reference in zip(answers, expected, strict=False):
        assert_same_answer(answer, reference)


@pytest.mark.peers
@pytest.mark.parametrize(
    ("peer", "operation"), [(peer, operation) for peer, (_, _, operations) in PEERS.items() for operation in operations]
)
def test_peer(benchmark, open_peer, requests_for, numba_answers, peer, operation):
    label(benchmark, operation, peer)
    package, home, _ = PEERS[peer]
    ask, requests = getattr(open_peer(peer, package, home), operation), requests_for(operation)
    warm_up_java(benchmark, peer, partial(ask, **requests[0].arguments))
    answers = timed_answers(benchmark, ask, requests)
    for answer, reference in zip(answers, numba_answers(operation), strict=True):
        assert_same_answer(answer, reference)


def timed_answers(benchmark, ask, requests):
    """Runs each request once untimed, then times them in turn. Gives the last answer to each."""
    answers, seconds = [], []
    for request in requests:
        started = time.perf_counter()
        answers.append(ask(**request.arguments))
        seconds.append(time.perf_counter() - started)
    passes = min(max(int(_SECONDS_TO_FILL / (min(seconds) * len(requests))), 1), _MOST_PASSES)
    turns = itertools.cycle(range(len(requests)))

    def answer(turn):
        answers[turn] = ask(**requests[turn].arguments)

    benchmark.pedantic(answer, setup=lambda: ((next(turns),), {}), rounds=passes * len(requests))
    return answers
