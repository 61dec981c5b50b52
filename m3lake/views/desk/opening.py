"""The public ways to open a view. They check their arguments, so that a mistake fails here and not in a browser."""

import datetime as dt
import warnings
from dataclasses import asdict
from difflib import get_close_matches
from typing import TYPE_CHECKING

from m3lake.core.arguments import whole_number
from m3lake.core.clock import Instant
from m3lake.core.errors import LakeError, UnknownNameWarning, listing
from m3lake.core.extras import require_extra
from m3lake.core.tracebacks import with_short_traceback
from m3lake.lake import Lake
from m3lake.live.writer import Live
from m3lake.scan.query import Names, name_list
from m3lake.views.desk.blotter import MOST_ROWS, USUAL_TABLES
from m3lake.views.desk.points import MAX_POINTS, Selection, counted_rows
from m3lake.views.desk.source import Source
from m3lake.views.desk.tables import readable_tables
from m3lake.views.desk.wording import OF_THE_CALL

if TYPE_CHECKING:
    from anywidget import AnyWidget

    from m3lake.views.desk.server import Page

# A pixel keeps its point's number in 32 bits.
_HIGHEST_MAX_POINTS = 2**31 - 1


@with_short_traceback
def serve(lake: Lake | Live, *, port: int = 0, max_points: int = MAX_POINTS) -> "Page":
    """Serve a page with the newest rows and an XY chart, on loopback, from a thread. Open the result's `url`.

    Args:
        lake: A lake, or its live writer.
        port: 0 takes any free one.
        max_points: The chart refuses more rows than this.
    """
    require_extra("views", "aiohttp", "The page")
    from m3lake.views.desk.server import Page, listen

    source, max_points = Source(lake), whole_number("max_points", max_points, 1, _HIGHEST_MAX_POINTS)
    return Page(source, listen(whole_number("port", port, 0, 65_535)), max_points)


@with_short_traceback
def newest_rows(
    lake: Lake | Live, tables: Names = None, *, symbols: Names = None, rows: int = 20, paused: bool = False
) -> "AnyWidget":
    """A Jupyter widget with the newest rows of each table, which updates itself.

    Args:
        lake: A lake, or its live writer.
        tables: By default two, starting with `orders` and `executions` where the lake has them. A name that the lake
            lacks is an error, or a warning while a live writer may yet add it.
        symbols: One name, several, or None for all.
        rows: How many each table shows.
        paused: Fetch the rows once, and again only on request.
    """
    require_extra("views", "anywidget", "A widget")
    from m3lake.views.desk.widgets import View

    source, names = Source(lake), _names(tables, "tables")
    _check_tables(source, names or [])
    return View(
        source,
        MAX_POINTS,
        view="rows",
        tables=names,
        symbols=_names(symbols, "symbols"),
        rows=whole_number("rows", rows, 1, MOST_ROWS),
        paused=bool(paused),
    )


@with_short_traceback
def xy_chart(
    lake: Lake | Live,
    table: str,
    x: str = "time",
    y: str | None = None,
    *,
    symbols: Names = None,
    start: Instant | None = None,
    end: Instant | None = None,
    follow: bool = False,
    max_points: int = MAX_POINTS,
) -> "AnyWidget":
    """A Jupyter widget that draws every row as a point, with zoom, and a hover that shows the whole row.

    Args:
        lake: A lake, or its live writer.
        table: The table whose rows are drawn.
        x: The column along the bottom: times or numbers.
        y: By default `price`, `bid`, or else the first column of numbers.
        symbols: One name, several, or None for all.
        start: An instant; a time such as "9:30", on the date of `end` or else the table's last; or text such as "-5m"
            for so long before the table's last tick.
        end: Likewise. A time alone is on the date of `start`.
        follow: Redraw as rows arrive.
        max_points: More rows than this are refused. None is ever left out.
    """
    require_extra("views", "anywidget", "A widget")
    from m3lake.views.desk.widgets import View

    source, max_points = Source(lake), whole_number("max_points", max_points, 1, _HIGHEST_MAX_POINTS)
    snapshot = source.internals.snapshot()
    selection = Selection(table, x, y, _names(symbols, "symbols"), _as_text(start), _as_text(end))
    selection, span = source.internals.run_on(
        snapshot, "numba", selection.with_columns(snapshot).with_span, OF_THE_CALL
    )
    source.internals.run_on(snapshot, "numba", counted_rows, selection, span, max_points, OF_THE_CALL)
    return View(source, max_points, view="chart", selection=asdict(selection), follow=bool(follow))


def _check_tables(source: Source, tables: list[str]) -> None:
    """A view may be opened before its feed, so the usual tables pass, and any other may come to an empty lake."""
    held = readable_tables(source.tables())
    known = {*held, *USUAL_TABLES, "nbbo"}
    for table in tables:
        if table in known:
            continue
        guess = "".join(f" Did you mean {name!r}?" for name in get_close_matches(table.lower(), known, 1))
        message = f"The lake has no table {table!r}.{guess} Its tables are {listing(held)}."
        if held and not source.expects_rows():
            raise LakeError(f"{message} To wait for a new one, open the live writer first.")
        warnings.warn(f"{message} The view waits for its first row.", UnknownNameWarning, stacklevel=3)


def _names(names: Names, argument: str) -> list[str] | None:
    return None if names is None else name_list(names, argument)


def _as_text(instant: Instant | None) -> str | None:
    """For the chart's form. Text keeps nanoseconds, and whether it is a bare date."""
    return instant.isoformat() if isinstance(instant, dt.date) else None if instant is None else str(instant)
