"""Answers one browser's requests for the newest rows of some tables."""

import math
import time
from collections.abc import Callable

from m3lake.live.buffers import Generation, pieces_of
from m3lake.live.last_rows import Wanted, last_in_tick_order
from m3lake.live.latest import Latest
from m3lake.live.writer import internals_of_writer
from m3lake.views.desk.cells import text_columns
from m3lake.views.desk.source import Message, Source, State
from m3lake.views.desk.tables import follows_quotes, known_and_unknown, readable_tables
from m3lake.views.desk.tally import Tally

MOST_ROWS = 500
USUAL_TABLES = ("orders", "executions", "trades", "quotes")
# A request that waits for a change is answered after this long anyway, so the browser can tell quiet from dead.
_HEARTBEAT_SECONDS = 1.0
_GLANCE_SECONDS = 0.05
# A view that updates itself waits so long for each table's next batch, to show rows that have only just arrived.
_NEXT_BATCH_SECONDS = 0.01
# A lake that another process writes counts as live for so long after it was last seen to change.
_LIVE_SECONDS = 5.0


class Blotter:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._last_state: State | None = None
        self._changed_at = -math.inf
        # For a writer in another process, or none. Its rows are taken before the files, so a flush hides none.
        self._waiting: list[Generation] = []
        self._followed = Latest(source.internals.catalog, lambda: self._waiting)
        self._tallies: dict[str, Tally] = {}
        self._tallied: Wanted = None

    def rows(self, request: Message, superseded: Callable[[], bool]) -> Message:
        """With `after`, the `state` of an earlier reply, this first waits for the lake to change."""
        source, after, deadline = self._source, request.get("after"), time.monotonic() + _HEARTBEAT_SECONDS
        if after:
            source.wait_for_next_batches(request.get("tables") or _usual_tables(source.tables()), _NEXT_BATCH_SECONDS)
        while (state := source.state()) == after and time.monotonic() < deadline and not superseded():
            source.wait(state, _GLANCE_SECONDS)
        if self._last_state not in (None, state):
            self._changed_at = time.monotonic()
        self._last_state = state
        is_live = source.writer is not None or time.monotonic() - self._changed_at < _LIVE_SECONDS
        reply = {"state": state, "live": is_live, "now_ms": time.time() * 1e3}
        if state == after:
            return reply
        symbols, unknown = None, list[str]()
        if request.get("symbols") is not None:
            symbols, unknown = known_and_unknown(source.internals.snapshot(), request["symbols"])
        written, count = source.tables(), min(max(int(request["rows"]), 1), MOST_ROWS)
        names = readable_tables(written)
        wanted = None if symbols is None else frozenset(symbols)
        # Without `after`, the browser starts its rates afresh too.
        if not after or wanted != self._tallied:
            self._tallies, self._tallied = {}, wanted
        panels = [
            self._panel(table, count, wanted, written)
            if table in names
            else {"table": table, "total": 0, "columns": []}
            for table in request.get("tables") or _usual_tables(written)
        ]
        return reply | {"tables": names, "unknown_symbols": unknown, "panels": panels, "now_ms": time.time() * 1e3}

    def _panel(self, table: str, count: int, symbols: Wanted, written: list[str]) -> Message:
        """`total` rises with each row of the symbols, for the browser to work out the rate. None if nobody counts."""
        total: int | None = None
        if follows_quotes(table, written):
            rows = self._source.internals.run("numba", last_in_tick_order, table, count, symbols).reverse().to_arrow()
        elif writer := self._source.writer:
            rows = internals_of_writer(writer).latest.oldest_first(table, count, symbols)
            total = writer.counts.get(table, 0)
        else:
            stored, self._waiting = self._source.stored_and_waiting()
            rows = self._followed.oldest_first(table, count, symbols)
            total = int(stored.table(table).segments.rows.sum()) + sum(map(len, pieces_of(self._waiting, table)))
            # Or a view that is paused would keep them in memory after their flush.
            self._waiting = []
        if symbols is not None and total is not None:
            total = self._tallies.setdefault(table, Tally(self._source, table, symbols)).total()
        columns = text_columns(rows, self._source.lake.timezone)
        for column in columns:
            column["cells"].reverse()
        return {"table": table, "total": total, "columns": columns}


def _usual_tables(names: list[str]) -> list[str]:
    preferred = [name for name in USUAL_TABLES if name in names]
    return list(dict.fromkeys([*preferred, *names]))[:2] or list(USUAL_TABLES[:2])
