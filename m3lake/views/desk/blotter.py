"""Answers one browser's requests for the newest rows of some tables."""

import math
import time
from collections.abc import Callable

import polars as pl

from m3lake.live.latest import last_in_tick_order
from m3lake.views.desk.cells import text_columns
from m3lake.views.desk.pinned import PinnedLake
from m3lake.views.desk.source import Message, Source, State

MOST_ROWS = 500
# A request that waits for a change is answered after this long anyway, so the browser can tell quiet from dead.
_HEARTBEAT_SECONDS = 1.0
_GLANCE_SECONDS = 0.05
# A lake that another process writes counts as live for so long after it was last seen to change.
_LIVE_SECONDS = 5.0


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
            wanted = None if symbols is None else frozenset(symbols)
            frame, total = last_in_tick_order(lake.snapshot, table, count, wanted), lake.rows(table)
        return {"table": table, "total": total, "columns": text_columns(frame, self._source.lake.timezone)}


def _usual_tables(names: list[str]) -> list[str]:
    preferred = [name for name in ("orders", "executions", "trades", "quotes") if name in names]
    return list(dict.fromkeys([*preferred, *names]))[:2] or ["orders", "executions"]
