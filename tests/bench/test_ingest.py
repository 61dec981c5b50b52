import importlib.util
import sys
import time

import numpy as np
import pytest

import m3lake
from m3lake.bench import ingest, ingest_systems
from m3lake.synthetic.messages import Messages


class Delayed:
    """Takes `rows_per_s`, and answers with the rows that it had `delay` seconds ago."""

    def __init__(self, delay=0.0, rows_per_s=float("inf"), loses=0):
        self.delay, self.rows_per_s, self.rows, self.seq = delay, rows_per_s, -loses, 0

    def append(self, table, rows):
        time.sleep(len(rows) / self.rows_per_s)
        self.rows += len(rows)
        if table == ingest_systems.QUERIED:
            self.seq = rows["seq"][-1].as_py()

    def newest_seq(self):
        seq = self.seq
        time.sleep(self.delay)
        return seq

    def finish(self):
        return self.rows

    def start_queries(self):
        pass

    remove = start_queries


def test_every_system_is_measured_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_MOST_LAG_SECONDS", 60)
    measured = ingest.measure_ingest(tmp_path, rate=2000, seconds=0.1, trial_seconds=0.05)
    assert measured["system"].to_list() == ["m3lake", "m3lake, lake.read", "perspective", "perspective, limited"]
    assert (measured["age_mean_ms"] > 0).all() and (measured["age_p99_ms"] >= measured["age_mean_ms"]).all()
    assert (measured["sustained_per_s"] > 0).to_list() == [True, None, True, True]
    assert not list(tmp_path.iterdir())


def test_ages_that_share_one_reply_have_that_age_as_mean_and_percentile(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_sustained_rate", lambda *arguments: 1.0)
    for age in np.random.default_rng(0).uniform(1, 500, 50):
        monkeypatch.setattr(ingest, "_ages_ms", lambda *arguments, age=age: np.full(6, age))
        row = ingest.measure_ingest(tmp_path).row(0, named=True)
        assert (row["age_mean_ms"], row["age_p99_ms"], row["samples"]) == (age, age, 6)


def test_without_perspective_its_row_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(ingest, "_sustained_rate", lambda *arguments: 1.0)
    monkeypatch.setattr(ingest, "_ages_ms", lambda *arguments: np.ones(1))
    row = ingest.measure_ingest(tmp_path).row(-1)
    assert row == (
        "perspective",
        None,
        None,
        None,
        None,
        f"not run: {sys.executable} -m pip install perspective-python",
    )


@pytest.mark.parametrize("limit", [None, 30])
def test_perspectives_query_finds_its_newest_row(limit):
    system, messages = ingest_systems.Perspective(limit), batches_of_25()
    system.start_queries()
    for newest in (24, 49, 74):
        system.append("executions", next(messages))
        assert system.newest_seq() == newest
    system.remove()


def batches_of_25():
    source = Messages("executions", 5, 0)
    while True:
        yield source.take(time.time_ns() + np.arange(25))["executions"]


def test_a_slow_reply_counts_in_the_age():
    ages = ingest._query_for(ingest.Entrant("slow", lambda: Delayed(delay=0.1), ""), 1000, 0.2)
    assert len(ages) == 11 and ages.min() >= 100


def test_no_rate_is_reported_above_what_a_system_takes():
    assert ingest._sustained_rate(ingest.Entrant("slow", lambda: Delayed(rows_per_s=100_000), ""), 0.1) <= 100_000


def test_a_system_that_loses_a_message_is_not_timed():
    with pytest.raises(m3lake.LakeError, match="lossy holds"):
        ingest._query_for(ingest.Entrant("lossy", lambda: Delayed(loses=1), ""), 1000, 0.0)
