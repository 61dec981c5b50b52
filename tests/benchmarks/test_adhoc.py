"""The ad hoc queries in the four ways and on the peers, and the smallest requests by `sql` beside `read`."""

from functools import cache, partial

import pytest

from m3lake.bench.adhoc.running import ENOUGH_MILLISECONDS, QUERIES, can_answer
from m3lake.bench.adhoc.selection import draw_selection
from m3lake.bench.adhoc.ways import JUDGES, WAYS, disagreement, timed, warmed_up
from tests.benchmarks.workloads import assert_same_answer, label, warm_up_java

# Each peer's package, and its class in `peers`.
PEERS = {
    "clickhouse": ("chdb", "adhoc_clickhouse.ClickHouseAdhoc"),
    "questdb": ("questdb", "adhoc_questdb.QuestDBAdhoc"),
}
_QUERY_ROUNDS, _SMALL_ROUNDS = 5, 50


@pytest.fixture(scope="module")
def selection(lake):
    return draw_selection(lake, seed=0)


@pytest.fixture(scope="module", params=QUERIES, ids=lambda query: query.name)
def query(request):
    return request.param


@pytest.fixture(scope="module")
def answer_by(lake, selection, query):
    """Gives a baseline's answer to the query, and keeps it only while that query's cases run."""

    def answer(way):
        with warmed_up(lake, selection, query, way) as call:
            return call()

    return cache(answer)


def skip_unless_answerable(lake, selection, query):
    if not can_answer(lake, selection, query):
        pytest.skip(f"The lake's quotes have no column {query.extra_column}, as the market profile's do.")


def timed_answer(benchmark, call, most_rounds):
    milliseconds = timed(call)[0] if benchmark.enabled else ENOUGH_MILLISECONDS
    return benchmark.pedantic(call, rounds=min(max(int(ENOUGH_MILLISECONDS / milliseconds), 1), most_rounds))


@pytest.mark.parametrize("way", WAYS)
def test_query(benchmark, lake, selection, query, answer_by, way):
    label(benchmark, query.name, way)
    skip_unless_answerable(lake, selection, query)
    with warmed_up(lake, selection, query, way) as call:
        answer = timed_answer(benchmark, call, _QUERY_ROUNDS)
    assert len(answer), "The query matches no tick, so it checks nothing."
    assert disagreement(answer, answer_by(JUDGES[way])) is None


def test_select_1(benchmark, lake):
    label(benchmark, "SELECT 1", "sql")
    lake.sql("SELECT 1")
    assert timed_answer(benchmark, partial(lake.sql, "SELECT 1"), _SMALL_ROUNDS).item() == 1


@pytest.mark.parametrize("way", ["read", "sql"])
@pytest.mark.parametrize("kind", ["quiet", "busy"])
def test_five_minutes(benchmark, lake, selection, kind, way):
    label(benchmark, f"five minutes, {kind}", way)
    [query] = [query for query in QUERIES if query.name == "five_minutes"]
    arguments = [getattr(selection, kind), *selection.window_of(query)]
    text = "SELECT time, bid, ask FROM quotes WHERE symbol = ? AND time >= ? AND time < ? ORDER BY time, seq"
    calls = {
        "read": partial(lake.read, "quotes", *arguments, columns=["time", "bid", "ask"]),
        "sql": partial(lake.sql, text, arguments),
    }
    assert_same_answer(calls["sql"](), calls["read"]())
    timed_answer(benchmark, calls[way], _SMALL_ROUNDS)


@pytest.mark.peers
@pytest.mark.parametrize("asked", QUERIES, ids=lambda query: query.name)
@pytest.mark.parametrize("peer", PEERS)
def test_peer(benchmark, lake, selection, open_peer, peer, asked):
    """Last, and peer by peer, so that no server runs while another way is timed."""
    label(benchmark, asked.name, peer)
    skip_unless_answerable(lake, selection, asked)
    call = open_peer(peer, *PEERS[peer]).warmed_up(selection, asked)
    warm_up_java(benchmark, peer, call)
    answer = timed_answer(benchmark, call, _QUERY_ROUNDS)
    with warmed_up(lake, selection, asked, "scan") as ours:
        assert_same_answer(answer, ours())
