import time

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import m3lake
from m3lake.synthetic.messages import Messages
from tests.live.helpers import TEN, eventually

TABLES = ("orders", "executions", "quotes", "trades")


def messages(*counts, seed=0):
    source, ends = Messages(TABLES, 50, seed), np.cumsum(counts)
    blocks = [source.take(TEN + np.arange(end - count, end)) for count, end in zip(counts, ends, strict=True)]
    return {table: pl.DataFrame(pa.Table.from_batches(block[table] for block in blocks)) for table in TABLES}


def test_messages_depend_on_the_seed_and_not_on_the_batches():
    whole, in_parts, other = messages(2100), messages(1, 99, 2000), messages(2100, seed=1)
    assert {table: frame.shape for table, frame in whole.items()} == {
        "orders": (500, 20),
        "executions": (500, 33),
        "quotes": (1000, 9),
        "trades": (100, 8),
    }
    for table in TABLES:
        assert_frame_equal(whole[table], in_parts[table])
        assert not whole[table].equals(other[table])


def test_messages_make_sense():
    orders, executions, quotes, trades = messages(21_000).values()
    terms = ["cl_ord_id", "symbol", "exchange", "account", "side", "order_qty", "ord_type", "price", "stop_px"]
    assert_frame_equal(executions.select(terms), orders.select(terms))
    assert (executions["time"] > orders["time"]).all()
    assert orders["cl_ord_id"].is_unique().all() and orders["symbol"].n_unique() == 50
    assert (orders["price"].is_null() == (orders["ord_type"] == "Market")).all()
    status, done, left, ordered = (executions[name] for name in ("ord_status", "cum_qty", "leaves_qty", "order_qty"))
    assert status.n_unique() == 5
    assert ((done + left == ordered) != status.is_in(["Canceled", "Rejected"])).all()
    assert ((done == ordered) == (status == "Filled")).all()
    assert (executions["last_px"].is_null() == (done == 0)).all()
    assert (quotes["bid"] < quotes["ask"]).all() and (trades["sets_price"] == (trades["size"] >= 100)).all()


def test_a_feed_stores_every_message_with_the_time_it_was_due(lake, live):
    before = time.time_ns()
    with m3lake.SimulatedFeed(live, 20_000, tables=TABLES) as feed:
        eventually(lambda: feed.sent > 9000)
    stored = [lake.read(table, columns=["time", "seq"]) for table in TABLES]
    assert sum(map(len, stored)) == feed.sent == live.rows
    for frame in stored:
        assert frame["seq"].sort().to_list() == list(range(len(frame)))
    times = pl.concat(stored)["time"].to_physical().sort()
    assert before <= times[0] and times[-1] <= time.time_ns()
    assert times.diff().drop_nulls().unique().to_list() == [50_000]


def test_a_slow_sink_gets_every_message_late_and_none_early():
    delays = []

    class Slow:
        def append(self, table, rows):
            delays.extend(time.time_ns() - rows["time"].cast(pa.int64()).to_numpy())
            time.sleep(0.05)

    with m3lake.SimulatedFeed(Slow(), 1_000_000, tables="trades") as feed:
        eventually(lambda: feed.behind > 0.1 and feed.sent > 100_000)
    assert len(delays) == feed.sent and min(delays) >= 0 and delays[-1] > delays[0]
    assert feed.behind == 0


def test_stop_raises_the_error_that_ended_the_feed(live):
    live.close()
    feed = m3lake.SimulatedFeed(live).start()
    feed._thread.join()
    with pytest.raises(m3lake.LakeError, match="is closed"):
        feed.stop()
    with pytest.raises(m3lake.LakeError, match="started before"):
        feed.start()


@pytest.mark.parametrize(
    "options", [{"rate": 0}, {"rate": "9"}, {"tables": "fills"}, {"tables": []}, {"symbols": 0}, {"every": "0s"}]
)
def test_a_bad_option_is_named(live, options):
    with pytest.raises(m3lake.LakeError, match=next(iter(options))):
        m3lake.SimulatedFeed(live, **options)
