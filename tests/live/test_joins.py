"""Joins and bars give the same on live rows as on the same rows appended."""

import polars as pl
from polars.testing import assert_frame_equal

import m3lake


def research(lake, fills):
    window = {"volume": ("size", "sum"), "venue": ("venue", "last")}
    return [
        lake.asof_join(fills),
        lake.asof_join(fills, "quotes", offset="-1h"),
        lake.window_join(fills, "trades", "1d", "10m", window, prevailing=True),
        lake.markouts(fills, ["-1m", "5m"]),
        lake.bars(None, volume=2_000),
    ]


def test_live_rows_count_in_joins_and_outdate_the_stored_nbbo(tiny_lake, tmp_path):
    symbols, first_date = tiny_lake.symbols()[:3], tiny_lake.dates("quotes")[-2]
    ticks = {
        "quotes": tiny_lake.quotes(symbols, first_date),
        "trades": tiny_lake.trades(symbols, first_date).with_columns(venue=pl.col("exchange")),
    }
    fills = ticks["trades"].select("symbol", "time", "price", side=1).reverse()
    appended, streamed = m3lake.create(tmp_path / "appended"), m3lake.create(tmp_path / "streamed")
    for table, rows in ticks.items():
        appended.append(table, rows)
        streamed.append(table, rows.gather_every(2))
    streamed.write_nbbo(streamed.dates("quotes"))
    without_live_rows = research(streamed, fills)

    with streamed.live() as live:
        for table, rows in ticks.items():
            live.append(table, rows.gather_every(2, offset=1))
        with_live_rows = research(streamed, fills)

    for answer, expected, earlier in zip(with_live_rows, research(appended, fills), without_live_rows, strict=True):
        assert_frame_equal(answer, expected)
        assert not answer.equals(earlier)
