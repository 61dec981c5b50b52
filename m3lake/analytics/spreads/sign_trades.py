"""Each trade with the NBBO that stood just before it, and whether it was a buy or a sell."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from m3lake.analytics.spreads.rules import Rule, checked_rule, no_trade_yet, signs_of
from m3lake.analytics.spreads.standing import Standing, TradesAndQuotes, in_tick_order
from m3lake.core.arrays import NO_VALUE
from m3lake.core.clock import Instant, shifted
from m3lake.core.durations import Duration
from m3lake.scan.output import to_frame
from m3lake.scan.query import Names, Query
from m3lake.scan.read import refuse_too_many
from m3lake.scan.request import Request
from m3lake.scan.runs import Spans
from m3lake.scan.sources import exchange_set


def sign_trades(
    query: Query, symbols: Names, start: Instant | None, end: Instant | None, rule: Rule, lag: Duration | None
) -> pl.DataFrame:
    (rule_number, length), (first, stop) = checked_rule(rule, lag), query.span("trades", start, end)
    wanted, trades = query.symbols(symbols), query.segments_in("trades", first, stop, None)
    schema = {"symbol": pa.string(), "time": query.clock.arrow_type, "seq": pa.int64(), "exchange": pa.string()}
    schema |= dict.fromkeys(("price", "size", "bid", "ask"), pa.float64()) | {"sign": pa.int64()}
    refuse_too_many(query, Request(trades, wanted, np.arange(len(wanted)), Spans.one(first, stop), pa.schema(schema)))
    nbbo = query.segments_on("nbbo", np.unique(trades.days), None, wanted)
    density = 1 + int(nbbo.rows.sum()) / max(int(trades.rows.sum()), 1)
    tasks = []
    for own, positions in query.split(trades, wanted, by_day=True, density=density):
        quoted, spans = nbbo.on_days(np.unique(own.days)), Spans.one(query.clock.start_of(own.days[0]), stop)
        tasks.append(SignTrades(own, wanted, positions, own, quoted, spans, first, rule_number, length, schema))
    frames = [frame for result in query.run(tasks) for frame in result]
    if not frames:
        return pl.DataFrame(pa.schema(schema).empty_table())
    found: pl.DataFrame = pl.concat(frames, rechunk=False)
    split_by_day = any(len(task.segments) < len(trades) for task in tasks)
    return found.sort("symbol", maintain_order=True) if split_by_day and len(wanted) > 1 else found


@dataclass(frozen=True)
class SignTrades(TradesAndQuotes):
    """Gives a frame for each batch, of the trades from `start` on."""

    start: int
    rule: int
    lag: int
    schema: dict[str, pa.DataType]

    def compute(self) -> list[pl.DataFrame]:
        standing, last_trade, frames = Standing(self.quotes(), 1), no_trade_yet(), []
        schema = self.schema | {"symbol": self.symbols, "exchange": exchange_set(self.trades)}
        for batch in self.batches_of(self.trades):
            keys, (times, seqs, prices, sizes), order = in_tick_order(batch, ("time", "seq", "price", "size"))
            (sides,) = standing.before(keys, shifted(times, -self.lag))
            signs = signs_of(self.rule, keys, prices.view(np.float64), sides, last_trade)
            exchanges = batch.of_runs(batch.sources.records["exchange"][batch.runs["source"]])
            columns = {
                "symbol": batch.of_runs(batch.runs["symbol"], merged=True),
                "time": times,
                "seq": seqs,
                "exchange": exchanges if order is None else exchanges.take(order),
                "price": prices.view(np.float64),
                "size": sizes.view(np.float64),
                "bid": sides[0],
                "ask": sides[1],
                "sign": np.where(signs == 0, NO_VALUE, signs),
            }
            frame, is_wanted = to_frame(columns, schema), times >= self.start
            frames.append(frame if is_wanted.all() else frame.filter(is_wanted))
        return frames
