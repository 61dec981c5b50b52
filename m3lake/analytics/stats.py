"""Statistics of quotes and trades for each symbol and interval."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics import stats_quotes, stats_trades
from m3lake.analytics.results import by_symbol, result_frame
from m3lake.analytics.stats_prints import has_marks, trade_batches
from m3lake.analytics.stats_quotes import absorb_interval
from m3lake.analytics.stats_trades import absorb_bar
from m3lake.core.arrays import Columns, Ints, Records
from m3lake.core.clock import Instant
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError
from m3lake.jit.compiled import kernel, lean_kernel, named_after
from m3lake.scan.driver import Output, as_records
from m3lake.scan.query import Names, Query
from m3lake.scan.tasks import Task

QUOTE_MEASURES = [
    f"{side}_{measure}" for side in ("bid", "ask") for measure in ("min", "max", "mean", "std", "size_mean")
]
TRADE_MEASURES = ["volume", "open", "high", "low", "close", "vwap"]
_ZERO_WHERE_NONE = ("quotes", "trades", "volume")


@dataclass(frozen=True)
class Stats(Task):
    """Gives `symbol`, `time`, and for each interval with a tick either `quotes` or `trades` with its measures.

    Each side of the quotes also has its `count`, and its `excess`: the mean less the minimum, to all its digits.
    """

    start: int
    end: int
    every: int
    # Whether some of the segments have the column `high_low_only`.
    marked: bool

    def compute(self) -> Columns:
        intervals = -(-(self.end - self.start) // self.every)
        if self.segments.table == "trades":
            state = stats_trades.Intervals(self.every, int(self.segments.days[0]), np.array([self.start]), False)
            bars = stats_trades.add_to_intervals.run(
                trade_batches(self, self.start, self.end, self.marked), state, Output(stats_trades.BAR), intervals
            )
            return stats_trades.bar_columns(bars)
        runs = self.runs().between(self.start, self.end)
        cutting = stats_quotes.Cutting(self.start, self.every, np.empty(len(self.segments), stats_quotes.PIECE))
        add, batches = stats_quotes.add_to_intervals, runs.batches()
        if intervals == 1:
            add, batches = stats_quotes.add_to_one_interval, runs.unordered_batches()
        return stats_quotes.interval_columns(add.run(batches, cutting, Output(stats_quotes.INTERVAL), intervals))


def stats(
    query: Query, symbols: Names, start: Instant, end: Instant, every: Duration | None, exchanges: Names
) -> pl.DataFrame:
    if start is None or end is None:
        raise LakeError(f"stats needs both ends of its range, but got start={start!r} and end={end!r}. Give both.")
    first, stop = query.span("quotes", start, end)
    if stop - first >= 2**63:
        raise LakeError(f"The range from {start!r} to {end!r} is over 292 years long. Shorten it.")
    length = stop - first if every is None else parse_duration(every, "every")
    if every is not None and length <= 0:
        raise LakeError(f"every={every!r} is not positive. Give a length such as '1m', or None for one interval.")
    wanted, venues = query.symbols(symbols), query.exchanges(exchanges)
    tasks = [
        Stats(segments, wanted, positions, first, stop, min(length, stop - first), has_marks(query, segments))
        for table in ("quotes", "trades")
        for segments, positions in query.split(query.segments_in(table, first, stop, venues), wanted, by_day=False)
    ]
    results = query.run(tasks)
    sides = (("quotes", QUOTE_MEASURES), ("trades", TRADE_MEASURES))
    columns = _side_by_side(*(_of_table(results, *side) for side in sides))
    schema = {"symbol": pa.string(), "time": query.clock.arrow_type, "quotes": pa.int64()}
    schema |= dict.fromkeys(QUOTE_MEASURES, pa.float64()) | {"trades": pa.int64()}
    return result_frame(columns, schema | dict.fromkeys(TRADE_MEASURES, pa.float64()), wanted)


def _of_table(results: list[Columns], table: str, measures: list[str]) -> Columns:
    if not (own := [result for result in results if table in result]):
        return dict.fromkeys(("symbol", "time", table), np.empty(0, np.int64)) | dict.fromkeys(measures, np.empty(0))
    columns = by_symbol(own)
    symbols, times = columns["symbol"], columns["time"]
    # An interval comes in parts where its days were read by different tasks.
    if len(own) > 1 and ((symbols[1:] == symbols[:-1]) & (times[1:] == times[:-1])).any():
        if table == "quotes":
            columns = stats_quotes.interval_columns(_whole_intervals(stats_quotes.as_intervals(columns)))
        else:
            notionals = np.nan_to_num(columns["vwap"] * columns["volume"])
            columns = stats_trades.bar_columns(
                _whole_bars(as_records(columns | {"notional": notionals}, stats_trades.BAR))
            )
    return {name: columns[name] for name in ("symbol", "time", table, *measures)}


def _joining_parts(absorb: Callable[..., None]) -> Callable[[Records], Records]:
    def joined(parts: Records) -> int:
        count = 0
        for part in parts:
            if count and (parts[count - 1].symbol, parts[count - 1].time) == (part.symbol, part.time):
                absorb(parts[count - 1], part)
            else:
                parts[count], count = part, count + 1
        return count

    count_joined = lean_kernel(named_after(absorb, joined))
    return lambda parts: parts[: count_joined(parts)]


_whole_intervals, _whole_bars = _joining_parts(absorb_interval), _joining_parts(absorb_bar)


def _side_by_side(quotes: Columns, trades: Columns) -> Columns:
    """A full outer join on `symbol` and `time`."""
    keys = (np.array(side[key]) for side in (quotes, trades) for key in ("symbol", "time"))
    quote_rows, trade_rows, count = _merged_rows(*keys)
    columns: Columns = {}
    for side, rows in ((quotes, quote_rows), (trades, trade_rows)):
        for name, values in side.items():
            if len(rows) == count:
                columns[name] = values
                continue
            if name not in columns:
                blank = 0 if name in _ZERO_WHERE_NONE or values.dtype == np.int64 else np.nan
                columns[name] = np.full(count, blank, values.dtype)
            elif len(quote_rows) == count:
                continue
            columns[name][rows] = values
    return columns


@kernel
def _merged_rows(
    left_symbols: Ints, left_times: Ints, right_symbols: Ints, right_times: Ints
) -> tuple[Ints, Ints, int]:
    """The row of the join that each row of two sorted sides goes to, and the number of rows."""
    left_rows, right_rows = np.empty(len(left_times), np.int64), np.empty(len(right_times), np.int64)
    left = right = count = 0
    while left < len(left_rows) or right < len(right_rows):
        takes_left, takes_right = left < len(left_rows), right < len(right_rows)
        if takes_left and takes_right:
            left_key, right_key = (
                (left_symbols[left], left_times[left]),
                (right_symbols[right], right_times[right]),
            )
            takes_left, takes_right = left_key <= right_key, right_key <= left_key
        if takes_left:
            left_rows[left] = count
            left += 1
        if takes_right:
            right_rows[right] = count
            right += 1
        count += 1
    return left_rows, right_rows, count
