"""The demo's example of a user's kernel, and the same question in SQL and in Polars."""

from typing import Any

import polars as pl

from m3lake.bench.adhoc.query import Query, Ticks
from m3lake.core.arrays import Floats
from m3lake.lake import Lake


def worst_fall(state: Any, price: Floats) -> None:
    for i in range(len(price)):
        state.peak = max(state.peak, price[i])
        state.fall = max(state.fall, 1 - price[i] / state.peak)


def worst_falls(lake: Lake, symbols: list[str]) -> pl.DataFrame:
    start = {"peak": 0.0, "fall": 0.0}
    return lake.fold(worst_fall, "trades", symbols, state=start)


def _in_polars(ticks: Ticks) -> pl.LazyFrame:
    price = pl.col("price")
    falls = ticks.interleaved("trades").group_by("symbol")
    return falls.agg(peak=price.max(), fall=(1 - price / price.cum_max()).max()).sort("symbol")


WORST_FALLS = Query(
    "worst_falls",
    "fifty",
    "all dates",
    """SELECT symbol, max(price) AS peak, max(1 - price / peak_so_far) AS fall
    FROM (
        SELECT symbol, price,
            max(price) OVER (PARTITION BY symbol ORDER BY time, seq ROWS UNBOUNDED PRECEDING) AS peak_so_far
        FROM trades WHERE {where}
    )
    GROUP BY symbol ORDER BY symbol""",
    _in_polars,
)
