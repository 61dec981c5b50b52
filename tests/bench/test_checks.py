import math

import polars as pl
import pytest

from m3lake.bench.checks import difference, sampled_clients
from m3lake.bench.settings import checked_settings
from m3lake.bench.suites import benchmark_named

EXPECTED = pl.DataFrame({"symbol": ["A", "B"], "price": [100.0, None]})


def test_rounding_is_no_difference():
    assert difference(EXPECTED.with_columns(pl.col("price") + 1e-8), EXPECTED) is None


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (EXPECTED.with_columns(pl.col("price") + 1e-6), "price in row 0"),
        (EXPECTED.fill_null(0), "price in row 1"),
        (EXPECTED.with_columns(pl.col("price") * math.nan), "price in row 0"),
        (EXPECTED.reverse(), "symbol in row 0"),
        (EXPECTED.head(1), "1 rows, not 2"),
        (EXPECTED.drop("price"), "the columns"),
    ],
)
def test_a_difference_is_located(answer, message):
    assert message in difference(answer, EXPECTED)
    assert difference(EXPECTED, answer)


def test_the_sample_is_seeded_and_of_the_stated_size(empty_lake):
    def sample(**options):
        usual = {"seed": 0, "threads": None, "cache": None, "preload": None, "pretest": False}
        settings = checked_settings(empty_lake._catalog, "antuco", runs=5, **usual | options)
        return sampled_clients(benchmark_named("100T.STATS-UI"), settings)

    assert sum(map(len, sample(checks=7))) == 7
    assert sample(checks=7) == sample(checks=7) != sample(checks=7, seed=1)
    assert sample(checks="all") == sample(checks=9_999) == [set(range(100))] * 5
