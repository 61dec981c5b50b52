"""A long stream with queries going on: does it lose anything, and does memory level off?

    python -m tests.benchmarks.live_soak FOLDER [--minutes 10] [--rate 25000]

It exits non-zero if a message is missing, doubled or changed, or if memory is still rising.
"""

import argparse
import re
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import m3lake
from m3lake.synthetic.messages import Messages

TABLES = ("orders", "executions")
BLOCK = 500_000
# The last third of the run may peak this much above the middle third.
MOST_GROWTH = 1.1


def private_megabytes():
    """Without mapped files, which the system takes back when it needs the room."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def stream(lake, seconds, rate):
    """The messages sent, and ten samples a second of time, memory and lag."""
    samples = []
    # Compiling the reader during the stream would take minutes of samples away on a busy machine.
    lake.append("first", {"symbol": "A", "time": time.time_ns(), "note": ""})
    lake.read("first", "A", "2000-01-01"), lake.read("first", "A", f"{np.datetime64(time.time_ns(), 'ns')}Z")
    lake.delete("first", None, None)
    with lake.live() as live, m3lake.SimulatedFeed(live, rate) as feed:
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds and feed.running:
            time.sleep(0.1)
            newest = [live.latest(table) for table in TABLES][-1]
            if len(samples) % 20 == 0 and len(newest):
                symbol, instant, seq = newest.select("symbol", "time", "seq").row(0)
                assert lake.read("executions", symbol, instant, columns="seq")["seq"].eq(seq).sum() == 1
            if len(samples) % 300 == 299:
                acknowledged = live.counts["orders"]
                rows, highest = lake.sql("SELECT count(*), max(seq) FROM orders").row(0)
                assert acknowledged <= rows == highest + 1
            samples.append((elapsed, private_megabytes(), feed.behind))
    return feed.sent, pl.DataFrame(samples, ["seconds", "megabytes", "lag"], orient="row")


def wrong_blocks(lake, sent, rate):
    """Compares every field of every stored row with the same messages made again."""
    start = lake.scan("orders").select(pl.col("time").min().to_physical()).collect().item()
    messages, wrong = Messages(TABLES, 100, 0), 0
    for first in range(0, sent, BLOCK):
        times = start + (np.arange(first, min(first + BLOCK, sent)) * (1e9 / rate)).astype(np.int64)
        for table, batch in messages.take(times).items():
            expected = pl.DataFrame(batch).with_columns(pl.col("time").dt.convert_time_zone(lake.timezone))
            stored = lake.scan(table).filter(pl.col("seq").is_between(expected["seq"][0], expected["seq"][-1]))
            wrong += not stored.select(expected.columns).sort("seq").collect().equals(expected)
    return wrong


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="A new folder for the lake.")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=25_000)
    options = parser.parse_args(arguments)
    lake, seconds = m3lake.create(options.folder), 60 * options.minutes
    sent, samples = stream(lake, seconds, options.rate)

    def peaks(parts):
        part = (pl.col("seconds") * parts // seconds).alias("part")
        return samples.group_by(part, maintain_order=True).agg(pl.col("megabytes").max())["megabytes"].to_list()

    info, wrong = lake.info().tables, wrong_blocks(lake, sent, options.rate)
    print(f"sent {sent:,}; stored {info['rows'].sum():,}; blocks that differ: {wrong}")
    print(f"{lake.version} commits, {info['files'].sum()} files, {info['bytes'].sum() / 1e6:,.0f} MB")
    print(f"lag in seconds: median {samples['lag'].median():.3f}, most {samples['lag'].max():.3f}")
    print("peak MB in each tenth of the run:", *(f"{peak:.0f}" for peak in peaks(10)))
    *_, middle, last = peaks(3)
    return int(bool(wrong) or info["rows"].sum() != sent or last > middle * MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
