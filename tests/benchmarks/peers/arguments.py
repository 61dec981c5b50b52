"""Turns the arguments of the lake's operations into the nanoseconds that peers are queried with."""

from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core.clock import Clock, day_number
from m3lake.core.durations import DAY, HOUR, MINUTE, parse_duration, parse_time_of_day

_FIRST_LOOK_BACK = {"quotes": 15 * MINUTE, "trades": 2 * HOUR}


class Calendar:
    """The lake's clock and dates, read once so that no timed query touches the lake."""

    def __init__(self, lake):
        self.clock = Clock(lake.timezone)
        self.trade_days = np.array([day_number(date) for date in lake.dates("trades")])
        self.quote_days = np.array([day_number(date) for date in lake.dates("quotes")])
        days = [*self.trade_days, *self.quote_days]
        self.opens, self.closes = self.clock.start_of(min(days)), self.clock.start_of(max(days) + 1)

    def span(self, start, end):
        """`[first, stop)`, or None if that holds every tick: a peer then need not read the times."""
        first, stop = self.clock.span(start, end)
        return None if first <= self.opens and self.closes <= stop else (first, stop)

    def windows(self, dates, start, end):
        """Each date's window, as rows of day, first instant, stop and midnight."""
        bounds = parse_time_of_day(start, "start"), parse_time_of_day(end, "end")
        return np.column_stack(self.clock.windows(self.clock.days(dates), *bounds)).tolist()

    def intervals(self, start, end, every):
        first, stop = self.clock.span(start, end)
        return first, stop, stop - first if every is None else parse_duration(every, "every")

    def look_backs(self, at, table):
        """Ever longer `[first, stop)` that end with `at`. Most symbols have a tick in the first."""
        stop, length = self.clock.last_instant(at, "at") + 1, _FIRST_LOOK_BACK[table]
        while True:
            yield stop - length, stop
            if stop - length <= self.opens:
                return
            length = max(4 * length, 4 * DAY)

    def walks(self, orders, days):
        """Rows of order, symbol, size, and the `[first, stop)` of the trades that the order may walk."""
        times = orders["time"].dt.epoch("ns").to_numpy()
        lasts = self.trade_days.searchsorted(self.clock.days_of(times)) + days - 1
        stops = [self.clock.start_of(day + 1) for day in self.trade_days.take(lasts, mode="clip")]
        return list(zip(range(len(orders)), orders["symbol"], orders["size"], (times + 1).tolist(), stops, strict=True))


class AdhocArguments(NamedTuple):
    """An ad hoc query's symbols and its `[first, stop)`. None stands for all."""

    symbols: list[str] | None
    span: tuple[int, int] | None

    @classmethod
    def of(cls, lake, selection, query):
        bounds = selection.window_of(query) or (selection.date, selection.date)
        span = None if query.span == "all dates" else Clock(lake.timezone).span(*bounds)
        return cls(selection.symbols_of(query), span)


def minutes_of(start, end):
    return range(parse_time_of_day(start, "start") // MINUTE, -(-parse_time_of_day(end, "end") // MINUTE))


def with_every_minute(shares, minutes):
    """From the minutes with volume, counted from midnight, to the rows of `Lake.volume_curve`."""
    grid = shares.select(pl.col("symbol").unique().sort()).join(
        pl.int_range(minutes.start, minutes.stop, eager=True).to_frame("minute"),
        how="cross",
        maintain_order="left_right",
    )
    return grid.join(shares, on=["symbol", "minute"], how="left", maintain_order="left").select(
        "symbol", pl.col("minute") * MINUTE, pl.col("share").fill_null(0)
    )
