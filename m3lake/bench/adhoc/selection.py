"""Draws the symbols, the exchange, the date and the time that the queries ask about."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from m3lake.bench.adhoc.query import Query
from m3lake.core.errors import LakeError
from m3lake.lake import Lake

_BASKET = 50
_WINDOWS = {"5 minutes": dt.timedelta(minutes=5), "1 hour": dt.timedelta(hours=1)}


@dataclass(frozen=True)
class Selection:
    quiet: str
    busy: str
    fifty: list[str]
    exchange: str
    date: dt.date
    # Where the windows of five minutes and of an hour begin, in the lake's zone.
    start: dt.datetime

    def symbols_of(self, query: Query) -> list[str] | None:
        """None stands for all."""
        return {"quiet": [self.quiet], "busy": [self.busy], "fifty": self.fifty, "all": None}[query.symbols]

    def window_of(self, query: Query) -> tuple[dt.datetime, dt.datetime] | None:
        """None for a query of whole dates."""
        if query.span not in _WINDOWS:
            return None
        return self.start, (self.start.astimezone(dt.UTC) + _WINDOWS[query.span]).astimezone(self.start.tzinfo)

    def dates_of(self, query: Query) -> list[dt.date] | None:
        """None stands for all. A window can pass midnight."""
        if window := self.window_of(query):
            return sorted({moment.date() for moment in window})
        return [self.date] if query.span == "1 date" else None


def draw_selection(lake: Lake, seed: int) -> Selection:
    """The same lake and seed always give the same selection. Symbols are ranked by their quotes on the date."""
    random = np.random.default_rng(seed)
    dates = sorted(set(lake.dates("quotes")) & set(lake.dates("trades")))
    date = dates[random.integers(len(dates))] if dates else None
    ranked = [] if date is None else _busiest_first(lake, date)
    if date is None or not ranked:
        raise LakeError(
            f"The ad hoc suite needs quotes and trades of the same symbols and dates, and the lake at {lake.path} "
            "lacks them. Import some, or make a lake with: m3lake generate NEW_FOLDER"
        )
    # One symbol from each fiftieth of the ranks, so that the basket is as mixed as the market.
    ranks = np.array_split(np.arange(len(ranked)), min(_BASKET, len(ranked)))
    fifty = sorted(ranked[random.choice(part)] for part in ranks)
    quiet = ranked[random.choice(ranks[len(ranks) // 2])]
    # The exchange and the minute are those of the quiet symbol's middle quote, so that its queries find a tick.
    quotes = lake.quotes(quiet, date, date).select("exchange", pl.col("time").dt.truncate("1m"))
    exchange, start = quotes.row(len(quotes) // 2)
    return Selection(quiet, ranked[0], fifty, exchange, date, start)


def files_on(lake: Lake, table: str, dates: list[dt.date] | None) -> list[Path]:
    """A table's files of those dates, or of all."""
    folders = {f"date={date}" for date in dates or ()}
    return [path for path in map(Path, lake.files(table)) if dates is None or path.parent.parent.name in folders]


def _busiest_first(lake: Lake, date: dt.date) -> list[str]:
    """The symbols that have both quotes and trades on the date."""
    quotes, trades = (
        pl.scan_parquet(files_on(lake, table, [date]), glob=False, extra_columns="ignore").group_by("symbol").len()
        for table in ("quotes", "trades")
    )
    ranked = quotes.join(trades, on="symbol", how="semi").sort("len", "symbol", descending=[True, False])
    return ranked.collect()["symbol"].to_list()
