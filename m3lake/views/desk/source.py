"""What a view shows: a lake, and its live writer while this process holds one."""

import time
from typing import Any

from m3lake.catalog.snapshot import Snapshot
from m3lake.core.errors import LakeError
from m3lake.lake import Lake, internals_of
from m3lake.live.buffers import Generation, tables_of
from m3lake.live.flushing import has_log
from m3lake.live.writer import Live, internals_of_writer
from m3lake.views.desk.tables import readable_tables

# The lake's version, and a count that rises with each live row.
State = list[int]
# A browser's request, or the reply to one.
Message = dict[str, Any]


class Source:
    def __init__(self, given: Lake | Live) -> None:
        if not isinstance(given, Lake | Live):
            raise LakeError(f"lake={given!r} is neither a lake nor a live writer. Give m3lake.open(folder).")
        self.lake = given if isinstance(given, Lake) else Lake(internals_of_writer(given).catalog)
        self.internals = internals_of(self.lake)
        if self.internals.catalog.is_adjusted:
            raise LakeError("A view shows ticks as they are stored. Give the lake that this adjusted one came from.")

    @property
    def writer(self) -> Live | None:
        writer = self.internals.unflushed.writer
        return writer if isinstance(writer, Live) and not self.internals.catalog.pinned else None

    def stored_and_waiting(self) -> tuple[Snapshot, list[Generation]]:
        return self.internals.unflushed.stored_and_waiting(self.internals.catalog)

    def tables(self) -> list[str]:
        """Unlike `lake.tables`, it does not put the live rows in order first."""
        stored, waiting = self.stored_and_waiting()
        return sorted({*stored.tables, *tables_of(waiting)})

    def state(self) -> State:
        if writer := self.writer:
            return [self.lake.version, writer.rows]
        stored, waiting = self.stored_and_waiting()
        return [stored.version, sum(generation.bytes for generation in waiting)]

    def wait(self, state: State, seconds: float) -> None:
        """Rows from a writer in this process end the wait at once."""
        if (writer := self.writer) and not writer.closed:
            writer.wait(state[1], seconds)
        else:
            time.sleep(seconds)

    def wait_for_next_batches(self, tables: list[str], seconds: float) -> None:
        """Until each table that a writer in this process feeds has had another row, or the seconds pass."""
        if not (writer := self.writer):
            return
        deadline = time.monotonic() + seconds
        seen = {table: count for table, count in writer.counts.items() if table in tables}
        while not writer.closed and (left := deadline - time.monotonic()) > 0:
            rows, counts = writer.rows, writer.counts
            if all(counts[table] > count for table, count in seen.items()):
                return
            writer.wait(rows, left)

    def expects_rows(self) -> bool:
        """Whether a live writer has the lake open, in any process, or left its log behind."""
        catalog = self.internals.catalog
        return not catalog.pinned and has_log(catalog)

    def is_live(self, table: str) -> bool:
        writer, waiting = self.writer, self.stored_and_waiting()[1]
        return table in readable_tables([*(writer.counts if writer else ()), *tables_of(waiting)])
