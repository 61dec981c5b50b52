"""What a view shows: a lake, and its live writer while this process holds one."""

import time
from typing import Any

from m3lake.core.errors import LakeError
from m3lake.lake import Lake
from m3lake.live.writer import Live
from m3lake.views.desk.pinned import PinnedLake

# The lake's version, and a count that rises with each live row.
State = list[int]
# A browser's request, or the reply to one.
Message = dict[str, Any]


class Source:
    def __init__(self, given: Lake | Live) -> None:
        if not isinstance(given, Lake | Live):
            raise LakeError(f"lake={given!r} is neither a lake nor a live writer. Give m3lake.open(folder).")
        self.lake = given if isinstance(given, Lake) else Lake(given._catalog)

    @property
    def writer(self) -> Live | None:
        return None if self.lake._catalog.pinned else self.lake._unflushed.writer

    def tables(self) -> list[str]:
        """Asked at each refresh, so with a writer at hand it does not gather the live rows."""
        writer = self.writer
        return sorted({*self.lake._catalog.snapshot().tables, *writer.counts}) if writer else self.lake.tables()

    def state(self) -> State:
        if writer := self.writer:
            return [self.lake.version, writer.rows]
        snapshot = PinnedLake(self.lake).snapshot
        return [snapshot.version, sum(len(chunk) for table in snapshot.tables.values() for chunk in table.chunks)]

    def wait(self, state: State, seconds: float) -> None:
        """Rows from a writer in this process end the wait at once."""
        if (writer := self.writer) and not writer.closed:
            writer.wait(state[1], seconds)
        else:
            time.sleep(seconds)

    def is_live(self, table: str) -> bool:
        writer = self.writer
        return bool((writer and table in writer.counts) or PinnedLake(self.lake).snapshot.table(table).chunks)
