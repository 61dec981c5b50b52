"""Answers one browser's requests for the newest rows of some tables."""

import math
import time
from collections.abc import Callable
from typing import Any

import polars as pl

from m3lake.views.desk.cells import text_columns
from m3lake.views.desk.pinned import PinnedLake
from m3lake.views.desk.source import Source, State

Message = dict[str, Any]

MOST_ROWS = 500
# A request that waits for a change is answered after this long anyway, so the browser can tell quiet from dead.
_HEARTBEAT_SECONDS = 1.0
_GLANCE_SECONDS = 0.05
# A lake that another process writes counts as live for so long after it was last seen to change.
_LIVE_SECONDS = 5.0
# The search for the last ticks stops at a range that holds no more rows than this.
_FEW_ROWS = 5_000


class Blotter:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._last_state: State | None = None
        self._changed_at = -math.inf

    def rows(self, request: Message, superseded: Callable[[], bool]) -> Message:
        """With `after`, the `state` of an earlier reply, this first waits for the lake to change."""
        source, deadline = self._source, time.monotonic() + _HEARTBEAT_SECONDS
        while (state := source.state()) == request.get("after") and time.monotonic() < deadline and not superseded():
            source.wait(state, _GLANCE_SECONDS)
        if self._last_state not in (None, state):
            self._changed_at = time.monotonic()
        self._last_state = state
        is_live = source.writer is not None or time.monotonic() - self._changed_at < _LIVE_SECONDS
        reply = {"state": state, "live": is_live, "now_ms": time.time() * 1e3}
        if state == request.get("after"):
            return reply
        symbols, unknown = None, list[str]()
        if request.get("symbols") is not None:
            symbols, unknown = PinnedLake(source.lake).known(request["symbols"])
        names, count = source.tables(), min(max(int(request["rows"]), 1), MOST_ROWS)
        panels = [self._panel(table, names, symbols, count) for table in request.get("tables") or _usual_tables(names)]
        return reply | {"tables": names, "unknown_symbols": unknown, "panels": panels, "now_ms": time.time() * 1e3}

    def _panel(self, table: str, names: list[str], symbols: list[str] | None, count: int) -> Message:
        """`total` rises with each row of the table, for the browser to work out the rate."""
        if table not in names:
            frame, total = pl.DataFrame(), 0
        elif writer := self._source.writer:
            frame, total = writer.latest(table, count, symbols=symbols), writer.counts.get(table, 0)
        else:
            lake = PinnedLake(self._source.lake)
            frame, total = last_ticks(lake, table, symbols, count), lake.rows(table)
        return {"table": table, "total": total, "columns": text_columns(frame, self._source.lake.timezone)}


def last_ticks(lake: PinnedLake, table: str, symbols: list[str] | None, count: int) -> pl.DataFrame:
    """In reverse tick order. It counts in the indexes to find a short range that holds them, and reads only that."""
    first, last = lake.time_range(table)
    end = max(last, first) + 1

    def rows_from(start: int) -> int:
        return int(lake.rows_per_symbol(table, symbols, start, end).sum())

    too_late, start = end, max(end - 10**6, first)
    while (rows := rows_from(start)) < count and start > first:
        too_late, start = start, max(end - 16 * (end - start), first)
    while rows > _FEW_ROWS and too_late - start > 1:
        middle = (start + too_late) // 2
        if (fewer := rows_from(middle)) < count:
            too_late = middle
        else:
            start, rows = middle, fewer
    ticks = lake.read(table, symbols, start, end)
    return ticks.sort("time", "seq", "exchange", maintain_order=True).tail(count).reverse()


def _usual_tables(names: list[str]) -> list[str]:
    preferred = [name for name in ("orders", "executions", "trades", "quotes") if name in names]
    return list(dict.fromkeys([*preferred, *names]))[:2] or ["orders", "executions"]
