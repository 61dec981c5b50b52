"""The one object that a user holds. It documents each call, and delegates."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from m3lake.analytics import actions
from m3lake.analytics.add_columns import add_columns
from m3lake.analytics.bars import BarOptions, bars
from m3lake.analytics.delete import delete
from m3lake.analytics.grid import Value, grid
from m3lake.analytics.high_bid import high_bid
from m3lake.analytics.joins.aggregates import Spec
from m3lake.analytics.joins.asof_join import AsOfOptions, Direction, asof_join
from m3lake.analytics.joins.markouts import markouts
from m3lake.analytics.joins.window_ends import Length
from m3lake.analytics.joins.window_join import WindowOptions, window_join
from m3lake.analytics.kernels.arguments import Arguments, Per
from m3lake.analytics.kernels.fold import fold
from m3lake.analytics.kernels.transform import transform
from m3lake.analytics.nbbo import nbbo
from m3lake.analytics.replace import refuse_nbbo_fragments
from m3lake.analytics.snapshot import snapshot
from m3lake.analytics.spreads.liquidity import LiquidityOptions, liquidity
from m3lake.analytics.spreads.rules import Rule
from m3lake.analytics.spreads.sign_trades import sign_trades
from m3lake.analytics.stats import stats
from m3lake.analytics.theoretical_pnl import theoretical_pnl
from m3lake.analytics.volume_curve import volume_curve
from m3lake.analytics.vwab import vwab
from m3lake.analytics.write_nbbo import write_nbbo
from m3lake.catalog.adjustments import Action, Adjustments
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.creation import create_lake
from m3lake.catalog.summary import LakeInfo, summarize
from m3lake.core.arguments import one_or_several
from m3lake.core.clock import Dates, Instant, date_of
from m3lake.core.durations import Duration, TimeOfDay
from m3lake.core.errors import LakeError
from m3lake.core.forks import check_fork
from m3lake.core.frames import Frame
from m3lake.core.ticks import checked_ticks
from m3lake.core.tracebacks import with_short_traceback, with_short_tracebacks
from m3lake.engines.polars.source import lazy_table
from m3lake.internals import Internals
from m3lake.live.writer import Live
from m3lake.runners.choosing import runner_and_hosts
from m3lake.runners.reopening import LakeAddress
from m3lake.runners.running import Runner, query_on
from m3lake.runners.threads import shared_runner
from m3lake.scan import streaming
from m3lake.scan.query import Names
from m3lake.scan.read import read
from m3lake.scan.request import Order
from m3lake.scan.stored import merged_files
from m3lake.store.access import Access, CacheArgument, StorageOptions
from m3lake.store.volumes import PathLike, Volumes, as_shown, is_url, location_of, refuse_url
from m3lake.synthetic.dataset import checked_dataset
from m3lake.synthetic.generation import generate_lake
from m3lake.write.appending import stage_ticks
from m3lake.write.transaction import Transaction, retrying
from m3lake.write.upkeep.attaching import attach
from m3lake.write.upkeep.compaction import compact
from m3lake.write.upkeep.dropping import drop_columns
from m3lake.write.upkeep.history import versions
from m3lake.write.upkeep.rebalancing import rebalance
from m3lake.write.upkeep.replacing import replace_ticks
from m3lake.write.upkeep.rewriting import UpkeepSummary
from m3lake.write.upkeep.salvaging import salvage_lake
from m3lake.write.upkeep.vacuuming import vacuum
from m3lake.write.upkeep.verification import verify

if TYPE_CHECKING:
    from distributed import Client

    from m3lake.importers.summary import ImportSummary


@with_short_tracebacks
class Lake:
    """A lake of ticks, from `m3lake.create`, `m3lake.generate` or `m3lake.open`. Threads may share one.

    It pickles, with its version pin and its cluster's address, so it can be passed to processes started with `spawn`.
    An instant may also be a `numpy.datetime64` or a `pandas.Timestamp`. One day is `start=day, end=day`.
    """

    def __init__(self, catalog: Catalog, runner: Runner | None = None, adjustments: Adjustments | None = None) -> None:
        self._address, self._adjustments = LakeAddress.of(catalog), adjustments
        self._opened = Internals(catalog, runner, adjustments)

    def __getstate__(self) -> dict[str, object]:
        return {"_address": self._address, "_adjustments": self._adjustments}

    def __repr__(self) -> str:
        with suppress(LakeError):
            return f"<m3lake.Lake at {str(self.path)!r}, version {self.version}>"
        return f"<m3lake.Lake at {str(self.path)!r}>"

    def _repr_html_(self) -> str:
        return self.info()._repr_html_()

    @property
    def path(self) -> Path | str:
        """The lake's folder, or as text its URL."""
        return as_shown(self._address.root)

    @property
    def timezone(self) -> str:
        """The zone of the lake's dates, times of day and results."""
        return self._catalog.clock.timezone

    @property
    def day_starts(self) -> str:
        """The time of day at which a date starts. Any but "00:00" is on the calendar day before."""
        return self._catalog.clock.day_starts

    @property
    def version(self) -> int:
        """The number of the commit that calls see. A new lake is at 0."""
        self._catalog.refresh()
        return self._catalog.version

    def versions(self) -> pl.DataFrame:
        """The versions that `m3lake.open` can still open, oldest first, with what each commit did.

        >>> lake.versions().columns
        ['version', 'time', 'action', 'row_change', 'files_added', 'files_removed']
        """
        return versions(self._catalog)

    def tables(self) -> list[str]:
        """The tables that have been written to, sorted."""
        return list(self._internals.snapshot().tables)

    def dates(self, table: str) -> list[dt.date]:
        """The dates on which a table has ticks, sorted.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
        """
        return [date_of(day) for day in self._internals.snapshot().table(table).days.tolist()]

    def symbols(self) -> list[str]:
        """Every symbol that the lake has held, sorted."""
        return list(self._internals.snapshot().all_symbols.names)

    def exchanges(self) -> list[str]:
        """Every exchange that the lake has held, sorted."""
        return sorted(self._internals.snapshot().known_exchanges)

    def files(self, table: str) -> list[Path | str]:
        """A table's Parquet files, by date, exchange and arrival. Live rows are in none until they are flushed.

        One in a bucket is given as the text of its URL.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
        """
        return [path if is_url(path) else Path(path) for path in self._internals.snapshot().table(table).files.paths()]

    def info(self) -> LakeInfo:
        """Rows, files and bytes per table and per volume."""
        return summarize(self._catalog, self._internals.snapshot())

    def append(self, table: str, frame: Frame) -> None:
        """Store a frame's rows, in any order, in one atomic commit. If any row is refused, none is stored.

        Args:
            table: "quotes", "trades", "nbbo", or any other name, which makes a table of your own.
            frame: A Polars, pandas or Arrow frame, or a dict of columns, with at least `symbol` and `time`.

        >>> lake.append("trades", pl.DataFrame(
        ...     {"symbol": ["NEW"], "time": ["2012-01-03 10:00:00.5"], "price": [10.25], "size": [100]}
        ... ))
        >>> lake.trades("NEW").select("exchange", "price", "sets_price").rows()
        [('UNKNOWN', 10.25, True)]
        """
        each = self._internals.ready_to_write("append", [table]).map
        with Transaction(self._catalog, "append") as transaction:
            transaction.extra_columns(table)
            stage_ticks(transaction, table, checked_ticks(table, frame, self._catalog.clock), each)
            transaction.commit()

    def live(self, *, sync: bool = True, flush_every: Duration = "5m", memory_mb: float = 256) -> Live:
        """Open the lake's one live writer, whose rows every query sees as soon as they are appended.

        Args:
            sync: Wait for the drive at each append, so that even a power cut loses no acknowledged row.
                False is quicker, and a power cut can then lose the last half minute.
            flush_every: The longest that a row waits to become Parquet.
            memory_mb: The most unflushed rows to hold. A flush starts at half of it, and appends wait at all of it.

        >>> with lake.live() as live:
        ...     live.append("trades", {"symbol": "NEW", "time": "2012-01-03 10:00", "price": 10.25, "size": 100})
        ...     lake.trades("NEW")["price"].to_list(), live.latest("trades", 1)["symbol"].to_list()
        ([10.25], ['NEW'])
        """
        self._catalog.check_volumes_are_here("live")
        return Live(self._catalog, sync, flush_every, memory_mb)

    def replace(self, table: str, frame: Frame, start: Instant | None = None, end: Instant | None = None) -> None:
        """Store a frame's rows in place of its symbols' ticks, on every exchange, in one commit.

        Without a range, it removes the ticks of the frame's (symbol, date) pairs, but refuses if one of them lies
        before the frame's first or after its last of that pair. Either way, it refuses a frame that lacks a column
        in which the removed ticks hold more than the default. Only `seq` may always be left out.
        Where `nbbo` comes from the quotes, it takes only a symbol's whole date.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            frame: A Polars, pandas or Arrow frame, or a dict of columns, with at least `symbol` and `time`.
            start: With `end`, the range in which the ticks of the frame's symbols are removed. Every row of the
                frame must lie in it. If only one of the two is given, the other end is open.
            end: The instant before which that range ends. A bare date includes that day.

        >>> start, end = "2011-12-30 10:00", "2011-12-30 11:00"
        >>> lake.replace("trades", lake.trades("AAA", start, end).with_columns(price=10.25), start, end)
        >>> lake.trades("AAA", start, end)["price"].unique().to_list()
        [10.25]
        """
        runner = self._internals.ready_to_write("replace", [table])
        check = (
            partial(refuse_nbbo_fragments, query_on(runner, self._internals.snapshot())) if table == "nbbo" else None
        )
        with Transaction(self._catalog, "replace") as transaction:
            replace_ticks(transaction, runner.map, table, frame, start, end, check)

    def delete(self, table: str, start: Instant | None, end: Instant | None, *, symbols: Names = None) -> int:
        """Delete the rows that `read` gives for these arguments, in one commit, and return their number.

        Earlier versions keep them until `vacuum`.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            symbols: One name, several, or None for all. An unknown name gives a warning.

        >>> lake.delete("quotes", "2011-12-30", "2011-12-30")
        20000
        """
        runner = self._internals.ready_to_write("delete", [table])
        with Transaction(self._catalog, "delete") as transaction:
            query = query_on(runner, self._catalog.snapshot())
            return delete(query, transaction, runner.map, table, start, end, symbols)

    def add_columns(
        self, table: str, start: Instant | None = None, end: Instant | None = None, **expressions: pl.Expr
    ) -> None:
        """Store Polars expressions as extra columns of the ticks in a range, in one commit.

        Each is evaluated over one symbol's whole date, on all exchanges and in tick order, wherever the range cuts
        that date. A column that exists keeps its type, and its values outside the range. Ticks that are appended later
        have what they come with, or null.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            expressions: Each column's name, with an expression that gives a value for each tick or one for all.

        >>> lake.add_columns("trades", "2011-12-30", "2011-12-30", volume=pl.col("size").cum_sum())
        >>> trades = lake.trades("AAA", "2011-12-30", "2011-12-30")
        >>> trades["volume"][-1] == trades["size"].sum()
        True
        """
        runner = self._internals.ready_to_write("add_columns", [table, "quotes"] if table == "nbbo" else [table])
        query = query_on(runner, self._catalog.snapshot())
        add_columns(query, self._catalog, runner.map, table, start, end, expressions)

    def drop_columns(self, table: str, names: str | Iterable[str]) -> None:
        """Drop extra columns in one commit, which frees their names and types. Earlier versions keep them.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            names: One column, or several.

        >>> lake.add_columns("trades", "2011-12-30", notional=pl.col("price") * pl.col("size"))
        >>> lake.drop_columns("trades", "notional")
        >>> "notional" in lake.trades("AAA").columns
        False
        """
        each = self._internals.ready_to_write("drop_columns", [table]).map
        drop_columns(self._catalog, each, partial(self._internals.unflushed.paused, self._catalog), table, names)

    def import_files(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        format: str | None = None,
        table: str | None = None,
        columns: Mapping[str, str | None] | None = None,
        timezone: str | None = None,
        symbol: str | None = None,
        date: str | dt.date | None = None,
        epoch_unit: str | None = None,
        lot_size: float | None = None,
        conditions: str | None = None,
        raw: bool = False,
        on_overlap: str = "error",
        decimal: str | None = None,
        date_order: str | None = None,
        names: list[str] | None = None,
        time_format: str | None = None,
        date_format: str | None = None,
        price_scale: float | None = None,
        where: Mapping[str, object] | None = None,
        empty_side: str | None = None,
    ) -> "ImportSummary":
        """Stream tick files into the lake in one commit. A failed import stores nothing.

        Args:
            paths: A file, a folder, a glob, or a list of them. URLs are reached with the lake's `storage_options`.
            format: A vendor's format. By default it is recognised from the header or the name, and so is `table`.
            table: The table to fill. By default, what the format or the header shows.
            columns: Our column names mapped to the file's, as in `{"time": "DT", "ask": "OFR"}`. None says that
                the file has no such column, whatever it looks like.
            timezone: The zone of times that have none.
            symbol: For a file without a symbol column.
            date: For a file with times of day only.
            epoch_unit: "s", "ms", "us" or "ns", where the size of the numbers does not settle it.
            lot_size: Shares per round lot, for quote sizes in lots.
            conditions: The rules for the corrections and conditions of a mapped file: "taq", "monthly_taq" or
                "polygon", or "none" if its codes change nothing.
            raw: Set no row aside.
            on_overlap: For ticks that interleave with stored ones: "error", "append" or "replace". "replace" removes
                that symbol's date on that exchange, but refuses if a removed tick lies before the import's first or
                after its last of that symbol and date. "replace_date" removes those too. "replace_range" removes only
                the ticks within the time that the new ones span.
            decimal: "." or ",", where numbers such as 1,234 read both ways.
            date_order: "dmy" or "mdy", where dates such as 01/02/2024 read both ways.
            names: The columns of a file without a header.
            time_format: A `strftime` pattern for the time column, such as "%H%M%S".
            date_format: A `strftime` pattern for dates, such as "%d/%m/%y".
            price_scale: Multiplies prices. With 1e-4, 2238200 becomes exactly 223.82.
            where: The rows to take, by the file's columns, as in `{"type": ["TRADE"]}`. The summary counts the rest.
            empty_side: Whether an empty side of a quote is "absent", or "unchanged" since the row before.
        """
        from m3lake.importers.importing import import_files

        paths = one_or_several(paths)
        for path in paths:
            if not is_url(path):
                refuse_url(path)
        each = self._internals.ready_to_write("import_files").map
        return import_files(
            self._catalog,
            each,
            paths,
            format=format,
            table=table,
            columns=columns,
            timezone=timezone,
            symbol=symbol,
            date=date,
            epoch_unit=epoch_unit,
            lot_size=lot_size,
            conditions=conditions,
            raw=raw,
            on_overlap=on_overlap,
            decimal=decimal,
            date_order=date_order,
            names=names,
            time_format=time_format,
            date_format=date_format,
            price_scale=price_scale,
            where=where,
            empty_side=empty_side,
        )

    def read(
        self,
        table: str,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        columns: Names = None,
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """Ticks by symbol, then in tick order.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            columns: The columns, and their order. By default, all.
            exchanges: Only their ticks: one name, several, or None for all.

        >>> lake.read("trades", "AAA", start="2011-12-30", end="2011-12-30", columns=["time", "price"]).columns
        ['time', 'price']
        """
        return self._internals.run("numba", read, table, symbols, start, end, columns, exchanges)

    def quotes(
        self,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        columns: Names = None,
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """`read` for the table `quotes`.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            columns: The columns, and their order. By default, all.
            exchanges: Only their ticks: one name, several, or None for all.
        """
        return self.read("quotes", symbols, start, end, columns=columns, exchanges=exchanges)

    def trades(
        self,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        columns: Names = None,
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """`read` for the table `trades`.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            columns: The columns, and their order. By default, all.
            exchanges: Only their ticks: one name, several, or None for all.
        """
        return self.read("trades", symbols, start, end, columns=columns, exchanges=exchanges)

    def batches(
        self,
        table: str,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        columns: Names = None,
        exchanges: Names = None,
        order: Order = "symbol",
        rows: int = 250_000,
    ) -> Iterator[pl.DataFrame]:
        """The ticks that `read` would give, a frame at a time, in bounded memory. All are of the version at the call.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            columns: The columns, and their order. By default, all.
            exchanges: Only their ticks: one name, several, or None for all.
            order: "symbol" for `read`'s; "time" for `time`, `seq`, `exchange`, `symbol` and then arrival; or None
                for any order, which is quickest.
            rows: The most that a frame holds. No frame is empty.

        >>> sum(frame.height for frame in lake.batches("quotes", None, "2011-12-30", "2011-12-30", rows=5000))
        20000
        """
        return self._internals.stream(streaming.batches, table, symbols, start, end, columns, exchanges, order, rows)

    def replay(
        self,
        tables: str | Iterable[str],
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        rows: int = 250_000,
    ) -> Iterator[pl.DataFrame]:
        """Several tables as one stream in order of time, a frame at a time, for a backtest.

        The first column, `table`, names each row's. A column that its table lacks is null. Ticks of one instant come
        in the order of `tables`, and then as `batches` gives them with `order="time"`.

        Args:
            tables: Their names, such as ["quotes", "trades"].
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            rows: The most that a frame holds. No frame is empty.

        >>> first = next(lake.replay(["quotes", "trades"], "AAA", "2011-12-30"))
        >>> first.columns[:3], first["time"].is_sorted()
        (['table', 'symbol', 'time'], True)
        """
        return self._internals.stream(streaming.replay, tables, symbols, start, end, rows)

    def sql(
        self,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        frames: Mapping[str, Frame] | None = None,
    ) -> pl.DataFrame:
        """Run DuckDB SQL on the lake's tables, which have `year` and `date` as columns too.

        Filters on `symbol`, `time`, `date`, `year` and `exchange`, the columns used and a `LIMIT` cut what is read.
        Rows come in no particular order without `ORDER BY`. A time without a zone is in the lake's zone wherever it
        meets a zoned one, and a date is its first instant.

        Args:
            query: One statement, or several with semicolons between them.
            params: A list for `?` and `$1`, or a dict for `$name`. They are for the last statement.
            frames: Polars, pandas or Arrow frames by name, which are tables too in this call.

        >>> lake.sql("SELECT count(*) FROM quotes WHERE date = ?", ["2011-12-30"]).item()
        20000
        >>> watched = pl.DataFrame({"symbol": ["AAA"]})
        >>> lake.sql("SELECT DISTINCT symbol FROM trades JOIN w USING (symbol)", frames={"w": watched}).item()
        'AAA'
        """
        # Imported here, so that a process that never uses DuckDB does not wait for it.
        from m3lake.engines.duckdb.adhoc import checked_frames, run_sql

        state = self._internals.snapshot()
        # Before this call takes its turn, because a lazy frame may need one to read a lake.
        tables = checked_frames(frames, state.table_names())
        return self._internals.run_on(state, "numba", run_sql, query, params, tables)

    def scan(
        self,
        table: str,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        order: Order = "symbol",
    ) -> pl.LazyFrame:
        """The ticks that `read` would give, as a Polars LazyFrame, with `year` and `date` as columns too.

        It streams, and sees the version at the call. Filters on `symbol`, `time`, `date`, `year` and `exchange`, the
        columns used and a `head` all cut what is read.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            order: As for `batches`.

        >>> lake.scan("quotes").filter(date=dt.date(2011, 12, 30)).select(pl.len()).collect().item()
        20000
        """
        state = self._internals.snapshot()
        query = query_on(self._internals.runner, state)
        return lazy_table(query, lambda: self._internals.reading(state), table, symbols, start, end, order)

    def high_bid(
        self,
        symbols: Names,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        exchanges: Names = None,
        engine: str = "numba",
    ) -> pl.DataFrame:
        """The highest bid of each symbol in the range. A symbol with no bid there has no row.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            exchanges: Only their ticks: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> lake.high_bid("AAA", "2011-12-01", "2011-12-30").columns
        ['symbol', 'high_bid']
        """
        return self._internals.run(engine, high_bid, symbols, start, end, exchanges)

    def vwab(
        self,
        symbols: Names,
        dates: Dates,
        start: TimeOfDay = "10:00",
        end: TimeOfDay = "14:00",
        *,
        exchanges: Names = None,
        engine: str = "numba",
    ) -> pl.DataFrame:
        """The bid, weighted by its size, within a window of each date. No row where the sizes sum to 0.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            dates: One date, several, or None for all.
            start: The time of day at which the window opens, such as "10:00".
            end: The time of day before which it closes.
            exchanges: Only their ticks: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> lake.vwab("AAA", ["2011-12-29", "2011-12-30"]).columns
        ['symbol', 'date', 'vwab']
        """
        return self._internals.run(engine, vwab, symbols, dates, start, end, exchanges)

    def stats(
        self,
        symbols: Names,
        start: Instant,
        end: Instant,
        *,
        every: Duration | None = None,
        exchanges: Names = None,
        engine: str = "numba",
    ) -> pl.DataFrame:
        """Quote and trade statistics per symbol, in intervals of `every` counted from `start`.

        An interval has a row if it holds a tick. Without `every` the range is one interval.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: The first instant, as ISO text, a date or a datetime, in the lake's zone unless it has its own.
            end: The instant before which the range ends. A bare date includes that day.
            every: The length of an interval, such as "1m".
            exchanges: Only their ticks: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> lake.stats("AAA", "2011-12-30 10:00", "2011-12-30 12:00", every="1h").shape
        (2, 20)
        """
        return self._internals.run(engine, stats, symbols, start, end, every, exchanges)

    def snapshot(
        self, symbols: Names, at: Instant | None, *, exchanges: Names = None, engine: str = "numba"
    ) -> pl.DataFrame:
        """The latest quote row and the latest trade at or before `at`, however many days back.

        The quote is one exchange's, not the market's.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            at: An instant, in the lake's zone unless it has its own. A bare date is its end, and None the newest.
            exchanges: Only their ticks: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> lake.snapshot("AAA", at="2011-12-25")["quote_time"].item().date()
        datetime.date(2011, 12, 23)
        """
        return self._internals.run(engine, snapshot, symbols, at, exchanges)

    def volume_curve(
        self,
        symbols: Names,
        dates: Dates,
        start: TimeOfDay = "09:30",
        end: TimeOfDay = "16:00",
        *,
        exchanges: Names = None,
        engine: str = "numba",
    ) -> pl.DataFrame:
        """Each clock minute's share of the window's volume, averaged over the dates that have any.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            dates: One date, several, or None for all.
            start: The time of day at which the window opens, such as "10:00".
            end: The time of day before which it closes.
            exchanges: Only their ticks: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> curve = lake.volume_curve("AAA", lake.dates("trades")[-20:])
        >>> curve.height, round(curve["share"].sum(), 9)
        (390, 1.0)
        """
        return self._internals.run(engine, volume_curve, symbols, dates, start, end, exchanges)

    def theoretical_pnl(
        self,
        orders: Frame,
        *,
        multiples: Iterable[float] = (2, 4, 20),
        days: int = 5,
        exchanges: Names = None,
        engine: str = "numba",
    ) -> pl.DataFrame:
        """When, and at what average price, the market had traded each multiple of each order's size.

        A walk takes the trades strictly after an order's `time`. If it falls short, `end_time` and `elapsed` are null.

        Args:
            orders: A frame with `symbol`, `time` and `size`.
            multiples: How many times an order's size the market must trade. Each gives a row.
            days: The most trading dates that a walk takes, its order's own among them.
            exchanges: Only their ticks: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> orders = pl.DataFrame({"symbol": ["AAA"], "time": ["2011-12-19 10:00"], "size": [500]})
        >>> lake.theoretical_pnl(orders).columns
        ['order', 'symbol', 'multiple', 'end_time', 'elapsed', 'volume', 'vwap']
        """
        return self._internals.run(engine, theoretical_pnl, orders, multiples, days, exchanges)

    def nbbo(self, symbols: Names, dates: Dates, *, exchanges: Names = None, engine: str = "numba") -> pl.DataFrame:
        """The best bid and offer across exchanges, computed from `quotes`, with a row for each change.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            dates: One date, several, or None for all.
            exchanges: The best of only their quotes: one name, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> lake.nbbo("AAA", "2011-12-30").columns
        ['symbol', 'time', 'bid', 'bid_size', 'ask', 'ask_size']
        """
        return self._internals.run(engine, nbbo, symbols, dates, exchanges)

    def write_nbbo(self, dates: Dates, *, engine: str = "numba") -> None:
        """Store the NBBO of all symbols as those dates of the table `nbbo`, in place of what they held.

        A later change to a date's quotes drops what this stored for that date.

        Args:
            dates: One date, several, or None for all.
            engine: "numba", "duckdb" or "polars". All give the same answer, and the first is the fastest.

        >>> lake.write_nbbo("2011-12-30")
        >>> lake.dates("nbbo")
        [datetime.date(2011, 12, 30)]
        """
        days = None if dates is None else [date_of(day) for day in self._catalog.clock.days(dates)]
        self._internals.unflushed.flush(self._catalog, ["quotes", "nbbo"])
        retrying(
            self._catalog,
            "write_nbbo",
            lambda transaction: self._internals.run_on(self._catalog.snapshot(), engine, write_nbbo, transaction, days),
        )

    def compact(
        self, table: str | None = None, start: Instant | None = None, end: Instant | None = None
    ) -> UpkeepSummary:
        """Merge each partition's files into one sorted run, in one commit. No result changes.

        It also brings files of an older format to the newest. By default it takes every table and date. Others may
        read and write meanwhile.

        Args:
            table: Only this table. By default, all.
            start: Only the dates from this one on.
            end: Only the dates up to this one.

        >>> lake.append("trades", lake.trades("AAA", "2011-12-30", "2011-12-30", exchanges="N"))
        >>> lake.compact().files_removed, lake.compact().files_removed
        (2, 0)
        """
        each = self._internals.ready_to_write("compact").map
        return compact(self._catalog, each, merged_files, table, start, end)

    def rebalance(self, volumes: Volumes, *, hot_days: int | None = None) -> UpkeepSummary:
        """Stripe the lake over these volumes and retire all others, in one commit. No result changes.

        Args:
            volumes: Folders or `Volume`s, old and new. None stands for those in use.
            hot_days: How many of the newest dates go to hot volumes; the rest go to cold ones.
                By default each date keeps its tier, where that tier has a volume.

        >>> _ = lake.rebalance([lake.path, m3lake.Volume("archive", tier="cold")], hot_days=5)
        >>> lake.info().volumes["tier"].to_list()
        ['hot', 'cold']
        """
        return rebalance(self._catalog, self._internals.here("rebalance").map, volumes, hot_days)

    def attach(self, volumes: Volumes = None) -> None:
        """Reconnect the lake and its volumes after a move, a copy or a remount. No tick is moved.

        Args:
            volumes: The present folders of those that have moved, or their copies if this lake is a copy.
                None if only the lake's own folder has moved.
        """
        self._catalog.check_volumes_are_here("attach")
        attach(self._catalog, volumes)

    def vacuum(self, *, keep: Duration = "7d", dry_run: bool = False) -> UpkeepSummary:
        """Free the files that no version of the last `keep` needs. Versions that needed them no longer open.

        Args:
            keep: How long a version stays readable after the next replaced it, such as "7d" or "0s".
            dry_run: Only count what would be freed.

        >>> _ = lake.delete("quotes", "2011-12-30", "2011-12-30")
        >>> lake.vacuum().files_removed, lake.vacuum(keep="0s").files_removed
        (0, 10)
        """
        freed = vacuum(self._catalog, keep, dry_run)
        # Afterwards, because it needs room. A dead writer's log stays if there is still none, or if it is damaged.
        if not dry_run:
            with suppress(LakeError):
                self._internals.unflushed.recover(self._catalog)
        return freed

    def verify(self, *, repair: bool = False) -> list[str]:
        """Check every byte that any kept version needs. Returns the problems, each naming its file.

        Args:
            repair: Rebuild damaged indexes, and store the intact rows of a damaged live log. Only the problems
                that remain are returned.

        >>> lake.verify()
        []
        """
        problems = verify(self._catalog, self._internals.runner.map, repair)
        return problems + self._internals.unflushed.problems(self._catalog, repair)

    def asof_join(
        self,
        events: Frame,
        table: str = "nbbo",
        *,
        columns: Names = None,
        offset: Duration | None = None,
        strict: bool = False,
        tolerance: Duration | None = None,
        by: Literal["exchange"] | None = None,
        direction: Direction = "backward",
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """`events`, a frame with `symbol` and `time`, with `matched_time` and the columns of each one's latest tick.

        The NBBO is read where it is stored and computed where not, and never matches from an earlier date.

        Args:
            events: A frame with `symbol` and `time`, in any order. Its rows and other columns are kept.
            table: The table to look into.
            columns: The table's columns to add. By default, all but `symbol`, `time`, `seq` and `exchange`.
            offset: Look up `time + offset`.
            strict: Take only ticks before that instant, not at it.
            tolerance: How long before that instant a match may lie. By default, however far back.
            by: "exchange" matches only ticks of each event's own `exchange`.
            direction: "forward" takes the first tick at or after the instant, and mirrors `strict` and `tolerance`.
            exchanges: Only their ticks. The NBBO is then the best of their quotes.

        >>> trades = lake.trades("AAA", "2011-12-30", "2011-12-30", columns=["symbol", "time", "price"])
        >>> lake.asof_join(trades, columns=["bid", "ask"]).columns
        ['symbol', 'time', 'price', 'matched_time', 'bid', 'ask']
        """
        options = AsOfOptions(columns, offset, strict, tolerance, by, direction, exchanges)
        return self._internals.run("numba", asof_join, events, table, options)

    def window_join(
        self,
        events: Frame,
        table: str,
        before: Length,
        after: Length,
        aggregates: Mapping[str, Spec],
        *,
        prevailing: bool = False,
        where: pl.Expr | None = None,
        exchanges: Names = None,
        all_prices: bool = False,
    ) -> pl.DataFrame:
        """`events`, with aggregates of the ticks from `time - before` to `time + after`, both included.

        Args:
            events: A frame with `symbol` and `time`, in any order. Its rows and other columns are kept.
            table: The table whose ticks are aggregated.
            before: A duration, or a Polars expression over the events that gives each its own.
            after: The same, such as `pl.col("done") - pl.col("time")`.
            aggregates: Each new column's name, with a column of the table or an expression, and one of count, sum,
                min, max, mean, first, last, std, twap, and wavg with its weights. They skip nulls. Over no values,
                count and sum are 0 and the rest null.
            prevailing: Add the last tick before the window.
            where: An expression over the table's columns. Only the ticks for which it is true count.
            exchanges: Only their ticks. The NBBO is then the best of their quotes.
            all_prices: Let the min, max, first and last of the trades' `price` use the prints that `bars` leaves out.

        >>> news = pl.DataFrame({"symbol": ["AAA"], "time": ["2011-12-30 10:00"]})
        >>> lake.window_join(news, "trades", "1m", "5m", {"volume": ("size", "sum")}).columns
        ['symbol', 'time', 'volume']
        """
        options = WindowOptions(prevailing, where, exchanges, all_prices)
        return self._internals.run("numba", window_join, events, table, (before, after), aggregates, options)

    def bars(
        self,
        symbols: Names,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        every: Duration | None = None,
        ticks: int | None = None,
        volume: float | None = None,
        notional: float | None = None,
        all_prices: bool = False,
        table: Literal["trades", "nbbo"] = "trades",
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """Bars of trades. Give exactly one of `every`, `ticks`, `volume` and `notional`. No bar spans two dates.

        Time bars are counted from the date's start and labelled by their start. The others close on the trade that
        reaches the threshold, and are labelled by their first. `open` to `close` use only trades with `sets_price`,
        and `open` and `close` none with `high_low_only`, unless `all_prices`. A bar is known only at its `end_time`, so
        join on that. With `table="nbbo"`, the prices are midpoints.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            every: A length of time, such as "5m".
            ticks: So many ticks in each bar.
            volume: So much `size` in each.
            notional: So much price times size in each.
            all_prices: Let every trade set the prices, odd lots and late reports too.
            table: "trades", or "nbbo" for bars of midpoints.
            exchanges: Only their ticks: one name, several, or None for all.

        >>> lake.bars("AAA", "2011-12-30", "2011-12-30", every="5m").columns
        ['symbol', 'time', 'open', 'high', 'low', 'close', 'volume', 'vwap', 'trades', 'end_time']
        """
        rules = {"every": every, "ticks": ticks, "volume": volume, "notional": notional}
        return self._internals.run("numba", bars, symbols, start, end, rules, BarOptions(all_prices, table, exchanges))

    def grid(
        self, symbols: Names, start: Instant, end: Instant, every: Duration, *, value: Value = "mid"
    ) -> pl.DataFrame:
        """`time`, and a column for each symbol with its value as of `start`, `start + every` and so on before `end`.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: The first instant, as ISO text, a date or a datetime, in the lake's zone unless it has its own.
            end: The instant before which the range ends. A bare date includes that day.
            every: The step from one row to the next, such as "1s".
            value: "mid", "bid" or "ask" of the NBBO, or "price": the last that sets a close. It is null where that
                date has none yet.

        >>> lake.grid("AAA", "2011-12-30 10:00", "2011-12-30 11:00", "1m").shape
        (60, 2)
        """
        return self._internals.run("numba", grid, symbols, start, end, every, value)

    def sign_trades(
        self,
        symbols: Names,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        rule: Rule = "lee_ready",
        lag: Duration | None = None,
    ) -> pl.DataFrame:
        """Each trade with the NBBO from strictly before it, and its `sign`: 1 for a buy, -1 for a sell, or null.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            rule: "lee_ready", "quote", "tick", "emo" or "clnv".
            lag: Take the NBBO so much earlier.

        >>> lake.sign_trades("AAA", "2011-12-30", "2011-12-30").columns
        ['symbol', 'time', 'seq', 'exchange', 'price', 'size', 'bid', 'ask', 'sign']
        """
        return self._internals.run("numba", sign_trades, symbols, start, end, rule, lag)

    def liquidity(
        self,
        symbols: Names,
        dates: Dates,
        start: TimeOfDay = "09:30",
        end: TimeOfDay = "16:00",
        *,
        horizon: Duration = "5m",
        rule: Rule = "lee_ready",
        lag: Duration | None = None,
    ) -> pl.DataFrame:
        """Each symbol's mean spreads and price impact in basis points, from `start` to before `end` on each date.

        The quoted spread is weighted by time, and the others by price times size. Markets that are one-sided, locked
        or crossed are left out.

        Args:
            symbols: One name, several, or None for all. An unknown name gives a warning.
            dates: One date, several, or None for all.
            start: The time of day at which the window opens, such as "10:00".
            end: The time of day before which it closes.
            horizon: How long after a trade its realised spread and price impact are taken.
            rule: As for `sign_trades`.
            lag: As for `sign_trades`.

        >>> lake.liquidity("AAA", "2011-12-30").columns
        ['symbol', 'date', 'trades', 'quoted_spread', 'effective_spread', 'realized_spread', 'price_impact']
        """
        return self._internals.run("numba", liquidity, symbols, dates, LiquidityOptions(start, end, horizon, rule, lag))

    def markouts(
        self,
        fills: Frame,
        horizons: Duration | Iterable[Duration],
        *,
        strict: bool = False,
        until: TimeOfDay | None = None,
    ) -> pl.DataFrame:
        """Each fill's gain in basis points against the NBBO midpoint as of each horizon, which may be negative.

        `fills` has `symbol`, `time`, `price` and `side`: 1, "buy" or "B"; -1, "sell" or "S". The gain is measured
        against the absolute price. A one-sided or crossed market gives nulls, and so does a horizon past the time
        of day `until` on the fill's date.

        Args:
            fills: A frame with `symbol`, `time`, `price` and `side`.
            horizons: Durations after each fill, such as ["1s", "1m"].
            strict: Take the NBBO from before each instant, not at it.
            until: A time of day, such as "16:00", after which no midpoint counts.

        >>> fills = pl.DataFrame({"symbol": ["AAA"], "time": ["2011-12-30 10:00"], "price": [50.0], "side": ["buy"]})
        >>> lake.markouts(fills, ["0s", "1m"], until="16:00").columns
        ['fill', 'horizon', 'mid', 'markout_bps']
        """
        return self._internals.run("numba", markouts, fills, horizons, strict, until)

    def set_actions(self, frame: Frame) -> None:
        """Replace the lake's list of splits, dividends and renames, in one commit. No stored tick changes.

        A row has `symbol`, its name until then; `date`, the first on which the action holds; and any of `split` (new
        shares for each old one), `dividend` (cash for each share) and `new_symbol`.

        Args:
            frame: All actions, each a row. An empty frame clears the list.

        >>> lake.set_actions({"symbol": "AAA", "date": "2011-12-30", "split": 4})
        >>> lake.actions().rows()
        [('AAA', datetime.date(2011, 12, 30), 4.0, None, None)]
        """
        with Transaction(self._catalog, "set_actions") as transaction:
            transaction.settings["actions"] = actions.checked_actions(frame, self._catalog.clock)
            transaction.commit()

    def actions(self) -> pl.DataFrame:
        """The list that `set_actions` stored, by date and symbol."""
        return actions.as_frame(self._actions())

    def adjusted(self, on: Instant | None = None, *, dividends: bool = False) -> "Lake":
        """A read-only lake that shows history as of a date. It keeps the actions of this moment, and sees new ticks.

        Before a split, prices are divided by it and sizes multiplied. Earlier ticks have the name of that date.

        Args:
            on: The last date whose actions count. By default, all do.
            dividends: Also multiply earlier prices by 1 - dividend / the close before it.

        >>> lake.set_actions({"symbol": "AAA", "date": "2011-12-30", "split": 4, "new_symbol": "NEW"})
        >>> lake.adjusted().high_bid("NEW")["high_bid"].item() * 4 == lake.high_bid("AAA", end="2011-12-29").item(0, 1)
        True
        """
        catalog = self._catalog
        if catalog.is_adjusted:
            raise LakeError("This lake is adjusted already. Call adjusted on the lake that it came from.")
        last_day = None if on is None else catalog.clock.days([on], "on")[0]
        listed = [own for own in self._actions() if last_day is None or own.day <= last_day]
        adjustments = self._internals.run("numba", actions.adjustments_of, listed, bool(dividends))
        own_catalog = Catalog(catalog.root, self._address.pinned_version, catalog.hosts)
        return Lake(own_catalog, self._internals.own_runner, adjustments)

    def _actions(self) -> list[Action]:
        self._catalog.refresh()
        return [Action(*row) for row in self._catalog.settings.get("actions", ())]

    def fold(
        self,
        function: Callable[..., object],
        table: str,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        state: Mapping[str, Any],
        per: Per = "symbol",
        order: Literal["symbol"] | None = "symbol",
        params: Mapping[str, Any] | None = None,
        nulls: Mapping[str, Any] | None = None,
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """Run your own loop over each symbol's ticks, and give its final state, for each symbol with a tick.

        Args:
            function: `function(state, COLUMN, ...)`, in Python that Numba can compile. It is called with arrays of one
                symbol's next ticks: times as int64 nanoseconds, a null float as NaN, and `exchange` as a position in
                `exchanges()`. Indexing is checked.
            table: "quotes", "trades", "nbbo", or a table of your own.
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            state: The numbers, booleans or numeric arrays that each symbol starts from. They last from call to call.
            per: "date" starts the state afresh on each date, and gives a row for each.
            order: "symbol" gives each symbol's ticks in tick order. None gives them in any, which is quickest.
            params: Numbers or arrays for the function's other parameters. New values need no new compile.
            nulls: What stands for null in a column. One that is not a float is otherwise refused if it holds a null.
            exchanges: Only their ticks: one name, several, or None for all.

        >>> def add_up(state, size):
        ...     for i in range(len(size)):
        ...         state.volume += size[i]
        >>> lake.fold(add_up, "trades", "AAA", state={"volume": 0.0}, per="date").columns
        ['symbol', 'date', 'volume']
        """
        given = Arguments(function, table, symbols, start, end, exchanges, state, per, params, nulls)
        return self._internals.run("numba", fold, given, order)

    def transform(
        self,
        function: Callable[..., object],
        table: str,
        symbols: Names = None,
        start: Instant | None = None,
        end: Instant | None = None,
        *,
        out: Mapping[str, Any],
        state: Mapping[str, Any] | None = None,
        where: str | None = None,
        per: Per = "symbol",
        params: Mapping[str, Any] | None = None,
        nulls: Mapping[str, Any] | None = None,
        exchanges: Names = None,
    ) -> pl.DataFrame:
        """Run your own loop over each symbol's ticks, and give `symbol`, `time` and its outputs for each tick.

        Rows come as `read` gives them.

        Args:
            function: `function(state, out, COLUMN, ...)`, as for `fold`. It writes tick `i`'s outputs to `out[i]`.
            table: "quotes", "trades", "nbbo", or a table of your own.
            symbols: One name, several, or None for all. An unknown name gives a warning.
            start: ISO text, a date or a datetime, in the lake's zone unless it has its own. None is the first tick.
            end: The instant before which the range ends. A bare date includes that day, and None the last tick.
            out: Each output's name and Polars type. One that is not written is null if it is a float or a time, and
                otherwise 0 or false.
            state: As for `fold`.
            where: A boolean output. Only the rows where it is true are kept, and only those take memory.
            per: "date" starts the state afresh on each date.
            params: As for `fold`.
            nulls: As for `fold`.
            exchanges: Only their ticks: one name, several, or None for all.

        >>> def change(state, out, price):
        ...     for i in range(len(price)):
        ...         out[i].change, state.last = price[i] - state.last, price[i]
        >>> lake.transform(change, "trades", "AAA", state={"last": float("nan")}, out={"change": pl.Float64}).columns
        ['symbol', 'time', 'change']
        """
        given = Arguments(function, table, symbols, start, end, exchanges, state, per, params, nulls)
        return self._internals.run("numba", transform, given, out, where)

    @cached_property
    def _opened(self) -> Internals:
        """An unpickled lake opens at its first call. An error during unpickling would make a `Pool` wait for ever."""
        return Internals(*self._address.reopen(), self._adjustments)

    @property
    def _internals(self) -> Internals:
        """Every call starts here, so this one check keeps them all from hanging in a forked process.

        `open` itself must not refuse: a `Pool` whose initializer raises starts new workers without end.
        """
        check_fork()
        return self._opened

    @property
    def _catalog(self) -> Catalog:
        return self._internals.catalog


def internals_of(lake: Lake) -> Internals:
    """The one way in for the package's own views, benchmarks and commands."""
    return lake._internals  # noqa: SLF001 (It is private so that users do not find it among the verbs.)


@with_short_traceback
def create(
    path: PathLike,
    *,
    timezone: str = "America/New_York",
    day_starts: TimeOfDay = "00:00",
    volumes: Volumes = None,
    compression: str | None = None,
    cluster: "Client | None" = None,
    storage_options: StorageOptions = None,
    cache: CacheArgument = None,
) -> Lake:
    """Make an empty lake in a new or empty folder.

    Args:
        path: The folder, or a URL such as "s3://bucket/ticks".
        timezone: The zone of the lake's dates and times of day.
        day_starts: For markets that trade through midnight. With "17:00", each date runs from that time on the
            calendar day before. It cannot be changed later.
        volumes: Folders or `Volume`s to stripe the files over. By default, the lake's own folder.
        compression: None for the fastest queries, or "zstd" for smaller files.
        cluster: As for `open`.
        storage_options: As for `open`.
        cache: As for `open`.
    """
    runner, hosts = runner_and_hosts(cluster, Access.checked(storage_options, cache))
    return Lake(create_lake(location_of(path, hosts.access), timezone, volumes, compression, hosts, day_starts), runner)


@with_short_traceback
def open(
    path: PathLike,
    *,
    version: int | None = None,
    cluster: "Client | None" = None,
    storage_options: StorageOptions = None,
    cache: CacheArgument = None,
) -> Lake:
    """Open a lake.

    Args:
        path: Its folder, or a URL that starts with s3://, gs:// or az://.
        version: One of `Lake.versions`, read-only. Without it, each call sees the newest commit.
        cluster: A Dask client, whose workers then read and write the ticks.
        storage_options: For a lake or volumes in buckets, such as `{"region": "eu-west-1"}`. What they leave out comes
            from the provider's usual variables. They are never stored in the lake, but they are part of its pickle.
        cache: Where to keep what is fetched from buckets: a folder, or a folder and a size, as in
            `("/scratch/ticks", "50GB")`. Processes may share it. By default, 10 GB in `~/.cache/m3lake/objects`.
    """
    runner, hosts = runner_and_hosts(cluster, Access.checked(storage_options, cache))
    return Lake(Catalog(location_of(path, hosts.access), version, hosts), runner)


@with_short_traceback
def generate(
    path: PathLike,
    profile: str = "demo",
    *,
    symbols: int | None = None,
    days: int | None = None,
    quotes_per_day: int | None = None,
    scale: float = 1.0,
    years: Iterable[int] = (2011,),
    prices: str = "walk",
    seed: int = 0,
    volumes: Volumes = None,
    compression: str | None = None,
    cluster: "Client | None" = None,
    storage_options: StorageOptions = None,
    cache: CacheArgument = None,
) -> Lake:
    """Make a lake of seeded, TAQ-like quotes and trades, or add the days that such a lake still lacks.

    Args:
        path: The folder, or a URL.
        profile: "tiny", "demo", "year", "dense", "full", or "market", whose ticks are shaped like a real day's. It
            sets the next three unless they are given.
        symbols: How many symbols. Every tenth has 20 times the ticks of the others; in "market", a power law decides.
        days: How many of the last trading days of each year.
        quotes_per_day: In 2011. Each later year has 1.6 times as many, and there is a trade per 10 quotes.
        scale: Multiplies the ticks.
        years: Each gets `days` dates.
        prices: "walk" follows one path per symbol; "random" draws each price and size afresh.
        seed: The same one gives the same ticks.
        volumes: As for `create`.
        compression: As for `create`.
        cluster: A Dask client, whose workers then make the files, and answer the lake's queries.
        storage_options: As for `open`.
        cache: As for `open`.
    """
    dataset, dates = checked_dataset(profile, symbols, days, quotes_per_day, scale, years, prices, seed)
    runner, hosts = runner_and_hosts(cluster, Access.checked(storage_options, cache))
    each = (runner or shared_runner()).map
    return Lake(
        generate_lake(location_of(path, hosts.access), dataset, dates, volumes, compression, hosts, each), runner
    )


@with_short_traceback
def salvage(path: PathLike, *, cluster: "Client | None" = None, storage_options: StorageOptions = None) -> pl.DataFrame:
    """Let a lake whose newest manifests are lost go on from the version before them.

    Files that no version lists are moved to `_salvaged` on their volume, and none is deleted. Returns the `table`,
    `date`, `exchange` and `path` of every file that lies there. A sound lake is left as it is.

    Args:
        path: The lake's folder.
        cluster: A Dask client, for a lake whose volumes belong to hosts.
        storage_options: As for `open`.

    >>> m3lake.salvage(lake.path).height
    0
    """
    hosts = runner_and_hosts(cluster, Access.checked(storage_options, None))[1]
    return salvage_lake(location_of(path, hosts.access), hosts)
