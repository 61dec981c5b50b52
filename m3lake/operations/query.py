"""What every operation starts from: one version of the lake, and the arguments they all share."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import FrameType

import numpy as np

from m3lake.core.arguments import one_or_several
from m3lake.core.arrays import Ints
from m3lake.core.clock import Clock, Dates, Windows
from m3lake.core.durations import TimeOfDay, parse_time_of_day
from m3lake.core.errors import LakeError, UnknownNameWarning, listing
from m3lake.operations.tasks import Crew, Engine, split
from m3lake.storage.segments import Segments
from m3lake.storage.snapshot import Snapshot
from m3lake.storage.symbols import Symbols

Names = str | Iterable[str] | None
# Numbers the worker that is to read each segment. One day's segments share it, and it holds for a whole query.
Places = Callable[[Segments], Ints]
_PACKAGE = f"{Path(__file__).parents[1]}/"


@dataclass(frozen=True)
class Query:
    snapshot: Snapshot
    engine: Engine
    # Of one worker.
    threads: int
    # None without a cluster.
    places: Places | None = None
    # This process's threads, where they run the tasks.
    own_threads: Crew | None = None

    @property
    def clock(self) -> Clock:
        return self.snapshot.clock

    def symbols(self, names: Names) -> Symbols:
        if names is None:
            return self.snapshot.all_symbols
        return Symbols.of(sorted(_known(names, self.snapshot.known_symbols, "symbol")))

    def exchanges(self, names: Names) -> set[str] | None:
        return None if names is None else _known(names, self.snapshot.known_exchanges, "exchange")

    def days(self, table: str, dates: Dates) -> Ints:
        return self.snapshot.table(table).days if dates is None else self.clock.days(dates)

    def windows(self, days: Ints, start: TimeOfDay, end: TimeOfDay) -> tuple[Windows, int, int]:
        first, stop = parse_time_of_day(start, "start"), parse_time_of_day(end, "end")
        if first > stop:
            raise LakeError(f"start={start!r} is after end={end!r}. A window lies within one date, so swap them.")
        return self.clock.windows(days, first, stop), first, stop

    def segments_in(self, table: str, start: int, end: int, exchanges: Collection[str] | None) -> Segments:
        segments = self.snapshot.table(table).segments
        if start >= end:
            return segments[:0]
        return segments.between_days(self.clock.day_of(start), self.clock.day_of(end - 1)).on_exchanges(exchanges)

    def segments_on(self, table: str, days: Ints, exchanges: Collection[str] | None) -> Segments:
        return self.snapshot.table(table).segments.on_days(days).on_exchanges(exchanges)

    def split(
        self,
        segments: Segments,
        symbols: Symbols | Ints,
        *,
        by_day: bool,
        density: float = 1.0,
        most_rows: int = sys.maxsize,
        weights: Ints | None = None,
        any_order: bool = False,
    ) -> list[tuple[Segments, Ints]]:
        """Shares of the work. `density` is the part of the symbols' rows that the tasks will read.

        `weights` compare the work for each symbol, where it is known to differ. On a cluster, shares part the
        days whatever `by_day` says. They come in order of day, unless the merge can take them in `any_order`.
        """
        positions = np.arange(len(symbols)) if isinstance(symbols, Symbols) else symbols
        if not len(positions):
            # Nothing is read, so no host need be up.
            return []
        shares = []
        for own in self.by_place(segments) if any_order else self.stretches(segments):
            rows = int(own.estimated_rows(len(positions)) * density)
            parts = max(self.engine.task_count(rows, self.threads), -(-rows // most_rows))
            shares += split(own, positions, parts, by_day=by_day, weights=weights)
        return shares

    def crew_for(self, rows: int) -> Crew | None:
        """None on a cluster, and for more rows than one task for each thread should hold."""
        size = self.engine.task_count(rows, self.threads)
        return Crew(size, self.own_threads.map) if self.own_threads and size <= self.threads else None

    def by_place(self, segments: Segments) -> list[Segments]:
        """Each worker's segments."""
        if self.places is None:
            return [segments]
        places = self.places(segments)
        return [segments[places == place] for place in np.unique(places)]

    def stretches(self, segments: Segments) -> list[Segments]:
        """The segments in order, cut wherever another worker's day begins."""
        if self.places is None:
            return [segments]
        starts = np.flatnonzero(np.diff(self.places(segments), prepend=-1)).tolist()
        return [segments[start:end] for start, end in pairwise([*starts, len(segments)])]


def name_list(names: str | Iterable[str], argument: str) -> list[str]:
    listed = one_or_several(names)
    for name in listed:
        if not isinstance(name, str):
            raise LakeError(f"{argument} holds {name!r}, which is not text. Give one name, several, or None for all.")
    return listed


def _known(names: str | Iterable[str], known: frozenset[str], kind: str) -> set[str]:
    asked = set(name_list(names, f"{kind}s"))
    if unknown := asked - known:
        message = f"The lake has never held the {kind} {listing(sorted(map(str, unknown)))}."
        warnings.warn(message, UnknownNameWarning, stacklevel=_depth_of_caller())
    return asked - unknown


def _depth_of_caller() -> int:
    """A warning should point at the user's line, however deep the operation is."""
    frame: FrameType | None = sys._getframe(1)
    depth = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return depth
